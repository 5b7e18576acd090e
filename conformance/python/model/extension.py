"""The extension handshake of BEP 10 and the metadata messages of BEP 9."""

import re
from ipaddress import IPv4Address
from typing import Any

from .common import Cursor, Json, Refused

DEEPEST = 32
METADATA_TYPES = ["request", "data", "reject"]


def bdecode(cursor: Cursor, depth: int = 0) -> Any:
    token = re.match(rb"i(0|-?[1-9]\d{0,18})e|(\d{1,9}):|[ld]", cursor.rest)
    if token is None or depth > DEEPEST:
        raise Refused("not bencode")
    cursor.take(token.end())
    if token[1]:
        return int(token[1])
    if token[2]:
        return cursor.take(int(token[2]))
    items = []
    while not cursor.rest.startswith(b"e"):
        items.append(bdecode(cursor, depth + 1))
    cursor.take(1)
    if token[0] == b"l":
        return items
    if len(items) % 2 or not all(isinstance(key, bytes) for key in items[::2]):
        raise Refused("not a dictionary")
    return dict(zip(items[::2], items[1::2], strict=True))


def number(dictionary: Any, key: str) -> int | None:
    value = dictionary.get(key.encode()) if isinstance(dictionary, dict) else None
    return value if isinstance(value, int) and value >= 0 else None


def decode_handshake(given: Json) -> Json:
    top = bdecode(Cursor(bytes.fromhex(given["bytes"])))
    if not isinstance(top, dict):
        raise Refused("not a dictionary")
    address = top.get(b"ipv4")
    return {
        "ut_metadata": number(top.get(b"m"), "ut_metadata"),
        "metadata_size": number(top, "metadata_size"),
        "reqq": number(top, "reqq"),
        "upload_only": bool(number(top, "upload_only")),
        "ipv4": str(IPv4Address(address)) if isinstance(address, bytes) and len(address) == 4 else None,
    }


def decode_load(given: Json) -> Json:
    return Cursor(bytes.fromhex(given["bytes"])).unpack([("downloads", "u32"), ("rate", "u32")])


def decode_metadata(given: Json) -> Json:
    cursor = Cursor(bytes.fromhex(given["bytes"]))
    top = bdecode(cursor)

    def required(key: str) -> int:
        value = number(top, key)
        if value is None:
            raise Refused(f"no {key}")
        return value

    if required("msg_type") >= len(METADATA_TYPES):
        return {"message": None}
    message = {"type": METADATA_TYPES[required("msg_type")], "piece": required("piece")}
    if message["type"] == "data":
        message |= {"total_size": required("total_size"), "data": cursor.rest.hex()}
    return {"message": message}


def encode_metadata(given: Json) -> Json:
    message = given["message"]
    entries = {**message, "msg_type": METADATA_TYPES.index(message["type"])}
    text = "".join(f"{len(key)}:{key}i{entries[key]}e" for key in ("msg_type", "piece", "total_size") if key in entries)
    return {"bytes": f"d{text}e".encode().hex() + message.get("data", "")}
