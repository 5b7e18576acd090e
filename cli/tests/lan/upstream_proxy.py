"""An office's own HTTP proxy, on port 3128, which wants the login me:word. It reaches only the registry beside it."""

import contextlib
import socket
import socketserver
import threading


def copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.read1(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
        if b"Proxy-Authorization: Basic bWU6d29yZA==" not in head:
            return self.wfile.write(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
        is_tunnel = head.startswith(b"CONNECT")
        with socket.create_connection(("10.77.0.1", 443 if is_tunnel else 80), timeout=60) as far:
            if is_tunnel:
                self.wfile.write(b"HTTP/1.1 200 Go on\r\n\r\n")
            else:
                far.sendall(head + b"\r\n")
            threading.Thread(target=copy, args=(self.rfile, far), daemon=True).start()
            copy(far.makefile("rb"), self.connection)


if __name__ == "__main__":
    server = socketserver.ThreadingTCPServer(("10.77.0.1", 3128), Handler)
    print("READY", flush=True)
    server.serve_forever()
