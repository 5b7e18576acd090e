"""A shim around a whole libtorrent session, which it talks to over a socket on 127.0.0.1.

libtorrent cannot be told what to request, offer or choke, so it takes only the traces without such steps.
"""

import contextlib
import hashlib
import itertools
import json
import socket
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import libtorrent as lt

Json = dict[str, Any]

BLOCK = ("piece", "begin", "length")
# Each message's ID and numbers.
MESSAGES: dict[str, tuple[int, tuple[str, ...]]] = {
    "choke": (0, ()),
    "unchoke": (1, ()),
    "interested": (2, ()),
    "not_interested": (3, ()),
    "have": (4, ("piece",)),
    "bitfield": (5, ()),
    "request": (6, BLOCK),
    "piece": (7, ("piece", "begin")),
    "cancel": (8, BLOCK),
    "suggest": (13, ("piece",)),
    "have_all": (14, ()),
    "have_none": (15, ()),
    "reject": (16, BLOCK),
    "allowed_fast": (17, ("piece",)),
}
SETTINGS: Any = {
    "listen_interfaces": "127.0.0.1:0",
    "enable_dht": False,
    "enable_lsd": False,
    "enable_upnp": False,
    "enable_natpmp": False,
    "dht_bootstrap_nodes": "",
    "webtorrent_stun_server": "",
    "allowed_fast_set_size": 0,
    "close_redundant_connections": False,
}
_serials = itertools.count()
# libtorrent makes and deletes its files in its own time.
_folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def wait_for(condition: Callable[[], object], seconds: float = 5) -> None:
    """What does not come in time is missing from the answer, and fails the vector there."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)


def start_session() -> Any:
    session = lt.session(SETTINGS)
    # Peers on private addresses need no upload slot, unless they are taken out of their class.
    everyone = lt.ip_filter()
    everyone.add_rule("0.0.0.0", "255.255.255.255", 1 << lt.session.global_peer_class_id)
    session.set_peer_class_filter(everyone)
    return session


@contextlib.contextmanager
def torrent(session: Any, length: int, piece_length: int, have: list[int]) -> Iterator[Any]:
    """A torrent of zeros, of which the session has these pieces and wants no more."""
    sizes = [min(piece_length, length - start) for start in range(0, length, piece_length)]
    hashes = b"".join(hashlib.sha1(bytes(size)).digest() for size in sizes)
    name = f"zeros-{next(_serials)}"
    info: Any = {b"length": length, b"name": name.encode(), b"piece length": piece_length, b"pieces": hashes}
    (Path(_folder.name) / name).write_bytes(b"".join(bytes([at not in have]) * size for at, size in enumerate(sizes)))
    params = lt.load_torrent_buffer(lt.bencode({b"info": info}))
    params.save_path = _folder.name
    params.flags &= ~(lt.torrent_flags.paused | lt.torrent_flags.auto_managed)
    session.apply_settings({"unchoke_slots_limit": 0})
    handle = session.add_torrent(params)
    states = lt.torrent_status
    wait_for(lambda: handle.status().state not in (states.checking_files, states.checking_resume_data))
    handle.prioritize_pieces([0] * len(sizes))
    yield handle
    session.remove_torrent(handle, lt.session.delete_files)


class Peer:
    """The far end of one of the session's connections."""

    def __init__(self, session: Any, handle: Any, reserved: bytes) -> None:
        self.handle, self.is_closed, self.heard = handle, False, b""
        self.socket = socket.create_connection(("127.0.0.1", session.listen_port()), timeout=5)
        self.socket.sendall(b"\x13BitTorrent protocol" + reserved + handle.info_hash().to_bytes() + b"p" * 20)
        wait_for(lambda: self.receive() or len(self.heard) >= 68)

    def receive(self) -> bool:
        """Takes what has come, and says whether the connection is closed."""
        # Each call waits for libtorrent's network thread, which sends and closes in between.
        for _ in range(3):
            self.handle.status()
        self.socket.setblocking(False)
        try:
            while chunk := self.socket.recv(1 << 20):
                self.heard += chunk
            self.is_closed = True
        except BlockingIOError:
            pass
        except ConnectionError:
            self.is_closed = True
        self.socket.settimeout(5)
        return self.is_closed

    def send(self, message: Json) -> None:
        """Returns once libtorrent has read it."""
        code, names = MESSAGES[message["type"]]
        tail = bytes(message["length"]) if message["type"] == "piece" else bytes.fromhex(message.get("bits", ""))
        body = struct.pack(f">B{len(names)}I", code, *(message[name] for name in names)) + tail
        goal = self.handle.status().total_download + 4 + len(body)
        self.socket.sendall(struct.pack(">I", len(body)) + body)
        wait_for(lambda: self.handle.status().total_download >= goal or self.receive())
        self.receive()

    def messages(self) -> list[Json]:
        messages, rest = [], self.heard[68:]
        while len(rest) >= (end := 4 + int.from_bytes(rest[:4], "big")):
            body, rest = rest[4:end], rest[end:]
            for kind, (code, names) in MESSAGES.items():
                if body[:1] == bytes([code]):
                    numbers = dict(zip(names, struct.unpack_from(f">{len(names)}I", body, 1), strict=True))
                    tails: dict[str, Json] = {"bitfield": {"bits": body[1:].hex()}, "piece": {"length": len(body) - 9}}
                    messages.append({"type": kind, **numbers, **tails.get(kind, {})})
        return messages

    def await_messages(self, kinds: set[str], count: int) -> None:
        wait_for(lambda: self.receive() or sum(it["type"] in kinds for it in self.messages()) >= count)


def trace(session: Any, given: Json) -> Json:
    steps = given["steps"]
    if not (given["fast"] and given["metadata"] and all(it["do"] in ("receive", "unchoke", "serve") for it in steps)):
        return {"status": "unsupported"}
    with torrent(session, given["length"], given["piece_length"], given["have"]) as handle:
        peer, requests = Peer(session, handle, bytes.fromhex(given["peer_reserved"])), 0
        with peer.socket:
            for index, step in enumerate(steps):
                if step["do"] == "receive":
                    peer.send(step["message"])
                    requests += step["message"]["type"] == "request"
                elif step["do"] == "unchoke":
                    session.apply_settings({"unchoke_slots_limit": -1})
                    peer.await_messages({"unchoke"}, 1)
                else:
                    peer.await_messages({"piece", "reject"}, requests)
                if peer.is_closed:
                    return {"status": "refused", "step": index}
            peer_has = [piece for it in handle.get_peer_info() for piece, has in enumerate(it.pieces) if has]
            return {"status": "ok", "sent": peer.messages(), "pending": [], "received": [], "peer_has": peer_has}


def main() -> None:
    session = start_session()
    for line in sys.stdin:
        request = json.loads(line)
        answer = trace(session, request["input"]) if request["op"] == "bt.peer" else {"status": "unsupported"}
        print(json.dumps({"seq": request["seq"], **answer}), flush=True)


if __name__ == "__main__":
    main()
