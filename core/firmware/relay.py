"""Plays the firmware's network module: one multicast socket and one TCP socket, behind two pipes.

It knows nothing of lanfirst but the group address and the port. Run it in the folder of the pipes.

A command is a u8 kind, a u16 length and a payload. A report has a u64 of milliseconds after the length.

    kind      command              report
    TICK                           nothing has happened for a second
    DATAGRAM  multicast this       IPv4 address, u16 port, datagram
    DIAL      address, u16 port    the dial has connected
    ACCEPTED                       a connection has come in
    STREAM    send this            this has arrived
    CLOSED                         the connection has ended, or the dial has failed
"""

import contextlib
import select
import socket
import struct
import time
from typing import BinaryIO

TICK, DATAGRAM, DIAL, ACCEPTED, STREAM, CLOSED = range(6)
GROUP, PORT = "239.255.0.251", 17500
MAX_PACKET = 576


class Module:
    def __init__(self, udp: socket.socket, listener: socket.socket, reports: BinaryIO) -> None:
        self.udp, self.listener, self.reports = udp, listener, reports
        self.tcp: socket.socket | None = None
        self.start = time.monotonic()

    def run(self, commands: BinaryIO) -> None:
        self.report(TICK)
        while True:
            sources: list[BinaryIO | socket.socket] = [commands, self.udp, self.listener]
            ready = select.select(sources + ([self.tcp] if self.tcp else []), [], [], 1)[0]
            if not ready:
                self.report(TICK)
            elif commands in ready:
                kind, length = struct.unpack(">BH", read(commands, 3))
                self.obey(kind, read(commands, length))
            elif self.udp in ready:
                datagram, (address, port) = self.udp.recvfrom(MAX_PACKET - 6)
                self.report(DATAGRAM, socket.inet_aton(address) + struct.pack(">H", port) + datagram)
            elif self.listener in ready:
                self.adopt(self.listener.accept()[0], ACCEPTED)
            elif self.tcp:
                self.receive(self.tcp)

    def obey(self, kind: int, payload: bytes) -> None:
        if kind == DATAGRAM:
            self.udp.sendto(payload, (GROUP, PORT))
        elif kind == STREAM and self.tcp:
            with contextlib.suppress(ConnectionError):  # The next read reports it.
                self.tcp.sendall(payload)
        elif kind == DIAL and not self.tcp:
            address, port = struct.unpack(">4sH", payload)
            try:
                self.adopt(socket.create_connection((socket.inet_ntoa(address), port), timeout=3), DIAL)
            except OSError:
                self.report(CLOSED)

    def adopt(self, tcp: socket.socket, kind: int) -> None:
        if self.tcp:
            tcp.close()
        else:
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.tcp = tcp
            self.report(kind)

    def receive(self, tcp: socket.socket) -> None:
        with contextlib.suppress(ConnectionError):
            if packet := tcp.recv(MAX_PACKET):
                self.report(STREAM, packet)
                return
        tcp.close()
        self.tcp = None
        self.report(CLOSED)

    def report(self, kind: int, payload: bytes = b"") -> None:
        millis = int((time.monotonic() - self.start) * 1000)
        self.reports.write(struct.pack(">BHQ", kind, len(payload), millis) + payload)


def read(pipe: BinaryIO, length: int) -> bytes:
    data = b""
    while len(data) < length:
        more = pipe.read(length - len(data))
        if not more:
            raise EOFError
        data += more
    return data


def main() -> None:
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("", PORT))
    udp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(GROUP) + bytes(4))
    listener = socket.create_server(("", PORT))
    with (
        contextlib.suppress(EOFError, BrokenPipeError),  # The firmware has ended.
        open("module-out", "wb", buffering=0) as reports,
        open("module-in", "rb", buffering=0) as commands,
    ):
        Module(udp, listener, reports).run(commands)


if __name__ == "__main__":
    main()
