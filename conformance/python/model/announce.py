"""Announcements, their checks and the duplicate window."""

import hmac

from .common import Cursor, Fields, Json, Refused, code_of, pack
from .ids import group_key, mac

COMMON: Fields = [("message_id", "x8"), ("nonce", "x8"), ("port", "u16"), ("round", "u8")]
TYPES = {1: ("seek", COMMON), 2: ("beckon", [*COMMON, ("target", "x8")]), 3: ("rejoin", COMMON)}


class Window:
    SPAN_MS = 5000
    CAPACITY = 1024

    def __init__(self) -> None:
        self.entered: dict[str, int] = {}

    def holds(self, now: int, message_id: str) -> bool:
        return message_id in self.entered and now < self.entered[message_id] + self.SPAN_MS

    def admit(self, now: int, message_id: str) -> bool:
        if self.holds(now, message_id):
            return False
        self.entered.pop(message_id, None)
        if len(self.entered) == self.CAPACITY:
            del self.entered[next(iter(self.entered))]
        self.entered[message_id] = now
        return True


def tag(secret: str, header: bytes) -> bytes:
    return mac(group_key(secret, "announcement"), header)[:16]


def receive(window: Window, secrets: list[str], now: int, source_port: int, datagram: bytes) -> Json:
    if datagram and datagram[0] not in TYPES:
        raise Refused("type")
    header_size = 29 if datagram[:1] == b"\x02" else 21
    if len(datagram) - header_size not in range(16, 32 * 16 + 1, 16):
        raise Refused("size")
    if datagram[1] != 1:
        raise Refused("version")
    name, fields = TYPES[datagram[0]]
    heard = {"type": name, **Cursor(datagram[2:]).unpack(fields)}
    message_id = str(heard["message_id"])
    if heard["port"] == 0:
        raise Refused("malformed")
    if not 17500 <= source_port <= 17510:
        raise Refused("source_port")
    if window.holds(now, message_id):
        raise Refused("duplicate")
    tags = [datagram[start : start + 16] for start in range(header_size, len(datagram), 16)]
    ours = [tag(secret, datagram[:header_size]) for secret in secrets]
    groups = [index for index, our in enumerate(ours) if any(hmac.compare_digest(our, their) for their in tags)]
    if not groups:
        raise Refused("foreign")
    window.admit(now, message_id)
    return {"announcement": heard, "groups": groups}


def encode(given: Json) -> Json:
    code = code_of(TYPES, given["announcement"]["type"])
    header = bytes([code, 1]) + pack(TYPES[code][1], given["announcement"])
    return {"bytes": (header + b"".join(tag(secret, header) for secret in given["secrets"])).hex()}


def check(given: Json) -> Json:
    return receive(Window(), given["secrets"], 0, given["source_port"], bytes.fromhex(given["datagram"]))


def trace(given: Json) -> Json:
    window, results = Window(), []
    for step in given["steps"]:
        try:
            receive(window, given["secrets"], step["at"], step["source_port"], bytes.fromhex(step["datagram"]))
            results.append("accepted")
        except Refused as refusal:
            results.append(refusal.reason)
    return {"results": results}


def window_trace(given: Json) -> Json:
    window = Window()
    return {"new": [window.admit(step["at"], step["message_id"]) for step in given["steps"]]}
