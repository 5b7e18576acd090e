"""The BitTorrent handshake and the peer wire's messages."""

from .common import Cursor, Fields, Json, Refused, code_of, pack

GREETING = b"\x13BitTorrent protocol"
LONGEST = 1_048_585
PIECE: Fields = [("piece", "u32")]
BLOCK: Fields = [*PIECE, ("begin", "u32"), ("length", "u32")]
MESSAGES: dict[int, tuple[str, Fields]] = {
    0: ("choke", []),
    1: ("unchoke", []),
    2: ("interested", []),
    3: ("not_interested", []),
    4: ("have", PIECE),
    5: ("bitfield", [("bits", "rest")]),
    6: ("request", BLOCK),
    7: ("piece", [*PIECE, ("begin", "u32"), ("data", "rest")]),
    8: ("cancel", BLOCK),
    13: ("suggest", PIECE),
    14: ("have_all", []),
    15: ("have_none", []),
    16: ("reject", BLOCK),
    17: ("allowed_fast", PIECE),
    20: ("extended", [("id", "u8"), ("payload", "rest")]),
}


def decode_handshake(given: Json) -> Json:
    data = b"".join(map(bytes.fromhex, given["chunks"]))
    if not GREETING.startswith(data[:20]):
        raise Refused("not BitTorrent")
    if len(data) < 68:
        return {"handshake": None}
    bits = {"fast": data[27] & 0x04 != 0, "extended": data[25] & 0x10 != 0}
    return {"handshake": {**bits, "info_hash": data[28:48].hex(), "peer_id": data[48:68].hex()}}


def encode_handshake(given: Json) -> Json:
    reserved = bytearray(8)
    reserved[7] = 0x04 if given["fast"] else 0
    reserved[5] = 0x10 if given["extended"] else 0
    return {"bytes": (GREETING + reserved).hex() + given["info_hash"] + given["peer_id"]}


def parse(body: bytes) -> Json:
    if not body:
        return {"type": "keep_alive"}
    if body[0] not in MESSAGES:
        return {"type": "unknown"}
    name, fields = MESSAGES[body[0]]
    cursor = Cursor(body[1:])
    message = {"type": name, **cursor.unpack(fields)}
    if cursor.rest:
        raise Refused("message too long for its ID")
    return message


def decode(given: Json) -> Json:
    waiting, messages = b"", []
    for chunk in given["chunks"]:
        waiting += bytes.fromhex(chunk)
        while len(waiting) >= 4:
            length = int.from_bytes(waiting[:4], "big")
            if length > LONGEST:
                raise Refused("message above the limit")
            if len(waiting) < 4 + length:
                break
            messages.append(parse(waiting[4 : 4 + length]))
            waiting = waiting[4 + length :]
    return {"messages": messages}


def encode(given: Json) -> Json:
    message, body = given["message"], b""
    if message["type"] != "keep_alive":
        code = code_of(MESSAGES, message["type"])
        body = bytes([code]) + pack(MESSAGES[code][1], message)
    return {"bytes": (len(body).to_bytes(4, "big") + body).hex()}
