"""The frames of a link."""

from .common import Cursor, Fields, Json, code_of, pack

CHANNEL, GROUP = ("channel", "u32"), ("group", "u8")
LAYOUT: Fields = [("length", "u64"), ("piece_length", "u32")]
CUSTOM: Fields = [GROUP, ("payload", "rest")]
FRAMES: dict[int, tuple[str, Fields]] = {
    1: ("proof", [GROUP, ("proof", "x16")]),
    2: ("rpc", [GROUP, ("message", "rest")]),
    3: ("open", [CHANNEL, GROUP, ("content", "x20"), *LAYOUT]),
    4: ("accept", [CHANNEL, *LAYOUT]),
    5: ("close", [CHANNEL]),
    6: ("data", [CHANNEL, ("bytes", "rest")]),
    7: ("vouch", [CHANNEL, ("piece", "u32"), ("hash", "x20")]),
    8: ("bad_piece", [CHANNEL, ("piece", "u32")]),
    9: ("claim", [CHANNEL, ("node", "x20"), ("beat", "u32"), ("seniority", "u8"), ("capped", "flag"), ("rate", "u32")]),
    10: ("goodbye", [("leaving", "flag")]),
    11: ("inquiry", [GROUP, ("message", "rest")]),
    12: ("card", [GROUP, ("card", "rest")]),
}


def decode(given: Json) -> Json:
    record, frames = Cursor(bytes.fromhex(given["bytes"])), []
    while record.rest:
        code = record.number(1)
        body = Cursor(record.take(record.number(3)))
        if code >= 128:
            frames.append({"type": "custom", "kind": code - 128, **body.unpack(CUSTOM)})
        elif code in FRAMES:
            name, fields = FRAMES[code]
            frames.append({"type": name, **body.unpack(fields)})
    return {"frames": frames}


def encode(given: Json) -> Json:
    frame = given["frame"]
    code = 128 + frame["kind"] if frame["type"] == "custom" else code_of(FRAMES, frame["type"])
    body = pack(CUSTOM if code >= 128 else FRAMES[code][1], frame)
    return {"bytes": (bytes([code]) + len(body).to_bytes(3, "big") + body).hex()}
