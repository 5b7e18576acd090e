#!/usr/bin/env python3
"""I2P names, and a tap in front of the SAM bridge.

The tap prints its address, and saves what connection N says as N.sent and what it hears as N.heard.
"""

import argparse
import base64
import contextlib
import hashlib
import itertools
import socket
import threading
from pathlib import Path

BRIDGE = ("127.0.0.1", 7656)
# Tunnels without hops, since a test network has too few routers for more.
OPTIONS = ["inbound.length=0", "outbound.length=0"]
_kept_open: list[socket.socket] = []


def destination_hash(text: str) -> bytes:
    """Of a destination in I2P's base64, which its private keys may follow."""
    blob = base64.b64decode(text, altchars=b"-~")
    certificate_length = int.from_bytes(blob[385:387], "big")
    return hashlib.sha256(blob[: 387 + certificate_length]).digest()


def name_of(destination: str) -> str:
    return base64.b32encode(destination_hash(destination)).decode().rstrip("=").lower() + ".b32.i2p"


def forward(port: int) -> str:
    """Makes a destination whose callers reach this local port, and gives its name."""
    options = " ".join(["SIGNATURE_TYPE=7", "i2cp.leaseSetEncType=4,0", *OPTIONS])
    reply = _command(f"SESSION CREATE STYLE=STREAM ID=port{port} DESTINATION=TRANSIENT {options}")
    _command(f"STREAM FORWARD ID=port{port} PORT={port} SILENT=true")
    return name_of(reply.split("DESTINATION=")[1].split()[0])


def _command(line: str) -> str:
    bridge = socket.create_connection(BRIDGE, timeout=120)
    _kept_open.append(bridge)
    replies = bridge.makefile()
    for command in "HELLO VERSION MIN=3.1 MAX=3.1", line:
        bridge.sendall(f"{command}\n".encode())
        reply = replies.readline()
        if "RESULT=OK" not in reply:
            raise RuntimeError(f"{command}: {reply}")
    return reply


def _relay(source: socket.socket, sink: socket.socket, log: Path) -> None:
    with log.open("wb", buffering=0) as file, contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            file.write(chunk)
            sink.sendall(chunk)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("port", type=int, nargs="?", default=0)
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir()
    listener = socket.create_server(("127.0.0.1", arguments.port))
    print(f"127.0.0.1:{listener.getsockname()[1]}", flush=True)
    for number in itertools.count():
        client, bridge = listener.accept()[0], socket.create_connection(BRIDGE)
        for ends in (client, bridge, folder / f"{number}.sent"), (bridge, client, folder / f"{number}.heard"):
            threading.Thread(target=_relay, args=ends, daemon=True).start()


if __name__ == "__main__":
    main()
