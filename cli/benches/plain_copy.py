"""One file through one TCP connection, with no cipher and no hash: what the kernel's copies cost by themselves.

plain_copy.py send FILE ADDRESS, or plain_copy.py receive FILE ADDRESS
"""

import socket
import sys

PORT = 9000
BUFFER = memoryview(bytearray(256 << 10))


def send(path: str, address: str) -> None:
    with socket.create_server((address, PORT)) as server:
        print("READY", flush=True)
        while True:
            with server.accept()[0] as stream, open(path, "rb", buffering=0) as file:
                while length := file.readinto(BUFFER):
                    stream.sendall(BUFFER[:length])


def receive(path: str, address: str) -> None:
    with socket.create_connection((address, PORT)) as stream, open(path, "wb") as file:
        while length := stream.recv_into(BUFFER):
            file.write(BUFFER[:length])
    print("COMPLETE", flush=True)


if __name__ == "__main__":
    {"send": send, "receive": receive}[sys.argv[1]](*sys.argv[2:])
