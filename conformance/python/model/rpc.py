"""Kademlia's messages."""

from collections.abc import Callable

from .common import Cursor, Fields, Json, Refused, code_of, pack

MESSAGES: dict[int, tuple[str, Fields]] = {
    0x01: ("ping", []),
    0x02: ("find_node", [("target", "x20")]),
    0x03: ("store", [("key", "x20"), ("seconds", "u32")]),
    0x04: ("find_value", [("key", "x20")]),
    0x81: ("pong", []),
    0x82: ("nodes", []),
    0x83: ("stored", []),
    0x84: ("values", []),
}
VERSION: Fields = [("content", "x20"), ("length", "u64"), ("seen", "u64")]


def read_contact(cursor: Cursor) -> Json:
    node, family = cursor.take(20), cursor.number(1)
    if family not in (4, 6):
        raise Refused("malformed")
    return {"id": node.hex(), "address": cursor.take(4 if family == 4 else 16).hex(), "port": cursor.number(2)}


def read_value(cursor: Cursor) -> Json | None:
    code = cursor.number(1)
    body = Cursor(cursor.take(cursor.number(1)))
    if code == 1:
        return {"type": "holder", **read_contact(body)}
    return {"type": "version", **body.unpack(VERSION)} if code == 2 else None


def read_list(cursor: Cursor, read: Callable[[Cursor], Json | None]) -> list[Json]:
    count = cursor.number(1)
    if count > 20:
        raise Refused("malformed")
    return [item for item in [read(cursor) for _ in range(count)] if item is not None]


def decode(given: Json) -> Json:
    cursor = Cursor(bytes.fromhex(given["bytes"]))
    code, request_id = cursor.number(1), cursor.take(8).hex()
    if code not in MESSAGES:
        raise Refused("unknown")
    name, fields = MESSAGES[code]
    message: Json = {"type": name, "request_id": request_id, **cursor.unpack(fields)}
    if name == "store":
        message["value"] = read_value(cursor)
        if message["value"] is None:
            raise Refused("unknown")
    if name == "values":
        message["values"] = read_list(cursor, read_value)
    if name in ("nodes", "values"):
        message["contacts"] = read_list(cursor, read_contact)
    return {"message": message}


def write_contact(contact: Json) -> bytes:
    address = bytes.fromhex(contact["address"])
    family = 4 if len(address) == 4 else 6
    return bytes.fromhex(contact["id"]) + bytes([family]) + address + pack([("port", "u16")], contact)


def write_value(value: Json) -> bytes:
    code, body = (1, write_contact(value)) if value["type"] == "holder" else (2, pack(VERSION, value))
    return bytes([code, len(body)]) + body


def encode(given: Json) -> Json:
    message = given["message"]
    code = code_of(MESSAGES, message["type"])
    data = bytes([code]) + pack([("request_id", "x8"), *MESSAGES[code][1]], message)
    if "value" in message:
        data += write_value(message["value"])
    for key, write in (("values", write_value), ("contacts", write_contact)):
        if key in message:
            data += bytes([len(message[key])]) + b"".join(map(write, message[key]))
    return {"bytes": data.hex()}
