"""What the other modules share: refusals, and tables of fields."""

from typing import Any

Json = dict[str, Any]

# A field is its name and its kind: "u" and a number of bits, "x" and a number of bytes that JSON shows as hex,
# "flag", or "rest" for all remaining bytes.
Fields = list[tuple[str, str]]


class Refused(Exception):
    """The input breaks the protocol."""

    def __init__(self, reason: str, **details: int | str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details


class Cursor:
    """Reads off the front of some bytes, and refuses to read past their end."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, count: int) -> bytes:
        if count > len(self.rest):
            raise Refused("malformed")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "big")

    def unpack(self, fields: Fields) -> Json:
        values: Json = {}
        for name, kind in fields:
            if kind == "rest":
                values[name] = self.take(len(self.rest)).hex()
            elif kind == "flag":
                values[name] = self.number(1) % 2 == 1
            elif kind[0] == "x":
                values[name] = self.take(int(kind[1:])).hex()
            else:
                values[name] = self.number(int(kind[1:]) // 8)
        return values


def pack(fields: Fields, values: Json) -> bytes:
    packed = b""
    for name, kind in fields:
        if kind == "flag":
            packed += bytes([values[name]])
        elif kind[0] == "u":
            packed += values[name].to_bytes(int(kind[1:]) // 8, "big")
        else:
            packed += bytes.fromhex(values[name])
    return packed


def code_of(table: dict[int, tuple[str, Fields]], name: str) -> int:
    return next(code for code, (known, _) in table.items() if known == name)
