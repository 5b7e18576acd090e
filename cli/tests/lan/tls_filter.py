"""A security agent for one host of the test LAN. It takes over the links that the host dials, and allows only TLS.

Usage: tls_filter.py reset|drop|resign PEM_FILE. With `resign` it ends TLS under that certificate and starts it anew.
It prints a line for each connection.
"""

import contextlib
import socket
import ssl
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from select import select

MODE, PEM = sys.argv[1:]
PORT, MARK, SO_ORIGINAL_DST = 9000, 7, 80
LONGEST_RECORD, PATIENCE = 2**14 + 256, 60
RULES = f"""
table ip agent {{
    chain dials {{
        type nat hook output priority -100
        meta mark != {MARK} tcp dport 17500-17510 redirect to :{PORT}
    }}
}}
"""


class NotTls(Exception):
    pass


def peek_record(source: socket.socket) -> int:
    """The size of the next record, or zero at the end."""
    header = source.recv(5, socket.MSG_PEEK | socket.MSG_WAITALL)
    if len(header) < 5:
        return 0
    kind, version, length = struct.unpack(">BHH", header)
    if not (20 <= kind <= 23 and 0x301 <= version <= 0x303 and 0 < length <= LONGEST_RECORD):
        raise NotTls
    return int(5 + length)


def pass_record(source: socket.socket, sink: socket.socket) -> bool:
    size = peek_record(source)
    sink.sendall(source.recv(size, socket.MSG_WAITALL))
    return size > 0


def pass_plaintext(source: socket.socket, sink: socket.socket) -> bool:
    text = source.recv(LONGEST_RECORD)
    sink.sendall(text)
    return bool(text)


def relay(near: socket.socket, far: socket.socket, step: Callable[[socket.socket, socket.socket], bool]) -> None:
    while ready := select([near, far], [], [], PATIENCE)[0]:
        if not all(step(source, far if source is near else near) for source in ready):
            return


def resign(near: socket.socket, far: socket.socket) -> None:
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.load_cert_chain(PEM)
    client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
    with server.wrap_socket(near, server_side=True) as inner, client.wrap_socket(far) as outer:
        relay(inner, outer, pass_plaintext)


def inspect(near: socket.socket) -> None:
    port, address = struct.unpack_from(">2xH4s", near.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))
    with near, socket.socket() as far, contextlib.suppress(OSError):
        far.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, MARK)
        far.connect((socket.inet_ntoa(address), port))
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            peek_record(near)
            sys.stdout.write("passed\n")
            resign(near, far) if MODE == "resign" else relay(near, far, pass_record)
        except NotTls:
            sys.stdout.write("stopped\n")
            while MODE == "drop" and select([near], [], [], PATIENCE)[0] and near.recv(1 << 16):
                pass
            near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def main() -> None:
    subprocess.run(["nft", "-f", "-"], input=RULES, text=True, check=True, timeout=20)
    # Otherwise links would go round it.
    subprocess.run(["sysctl", "-qw", "net.ipv6.conf.all.disable_ipv6=1"], check=True, timeout=20)
    with socket.create_server(("127.0.0.1", PORT)) as listener:
        print("READY")
        for _ in range(10_000):
            threading.Thread(target=inspect, args=[listener.accept()[0]], daemon=True).start()


if __name__ == "__main__":
    main()
