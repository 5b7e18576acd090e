"""A member's card."""

from .common import Cursor, Fields, Json, Refused

TRAFFIC: Fields = [("saved", "u64"), ("origin", "u64"), ("served", "u64")]


def decode(given: Json) -> Json:
    cursor = Cursor(bytes.fromhex(given["bytes"]))
    card, name = cursor.unpack([("machine", "x20"), ("serving", "flag")]), cursor.take(cursor.number(1))
    card |= {"name": name.decode(errors="replace"), "total": cursor.unpack(TRAFFIC)}
    card["days"] = [{"day": cursor.number(4), "traffic": cursor.unpack(TRAFFIC)} for _ in range(cursor.number(1))]
    if len(name) > 64 or card["name"].encode() != name or len(card["days"]) > 31:
        raise Refused("malformed")
    return {"card": card}
