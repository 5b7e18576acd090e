"""The messages of an inquiry."""

from .common import Cursor, Fields, Json, Refused, code_of, pack

MESSAGES: dict[int, tuple[str, Fields]] = {
    1: ("ask", [("clock", "x8"), ("wants_body", "flag")]),
    2: ("no", []),
    3: ("wait", []),
    4: ("transfer", []),
    5: ("have", [("length", "u32"), ("sends_body", "flag")]),
    6: ("body", [("bytes", "rest")]),
}
VERSION: Fields = [("content", "x20"), ("seen", "u64")]


def decode(given: Json) -> Json:
    cursor = Cursor(bytes.fromhex(given["bytes"]))
    code, number = cursor.number(1), cursor.take(8).hex()
    if code not in MESSAGES:
        raise Refused("unknown")
    name, fields = MESSAGES[code]
    message: Json = {"type": name, "number": number, **cursor.unpack(fields)}
    if name == "ask":
        message["keys"] = [cursor.take(20).hex() for _ in range(cursor.number(1))]
        if not 1 <= len(message["keys"]) <= 4:
            raise Refused("malformed")
    if name == "have":
        message["version"] = cursor.unpack(VERSION) if cursor.number(1) % 2 else None
        if message["length"] > 256 << 10:
            raise Refused("malformed")
    return {"message": message}


def encode(given: Json) -> Json:
    message = given["message"]
    code = code_of(MESSAGES, message["type"])
    data = bytes([code]) + pack([("number", "x8"), *MESSAGES[code][1]], message)
    if message["type"] == "ask":
        data += bytes([len(message["keys"])]) + bytes.fromhex("".join(message["keys"]))
    if message["type"] == "have":
        data += b"\1" + pack(VERSION, message["version"]) if message.get("version") else b"\0"
    return {"bytes": data.hex()}
