"""Frames. Each body is written out from the protocol's table."""

from collections.abc import Iterator
from dataclasses import replace

from .kit import Cases, Json, protocol, sample

ID, PROOF = sample("content", 20).hex(), sample("proof", 16).hex()
CHANNEL = {"channel": 0x01020304}
LAYOUT = {"length": 0x0102030405, "piece_length": 0x200000}
CLAIM = {"node": ID, "beat": 258, "seniority": 7, "capped": True, "rate": 0x80000001}
# The type, the fixed fields' bytes, the fields, and the name of the field that takes the rest.
FRAMES: dict[str, tuple[int, str, Json, str | None]] = {
    "proof": (1, f"05 {PROOF}", {"group": 5, "proof": PROOF}, None),
    "rpc": (2, "ff", {"group": 255}, "message"),
    "open": (3, f"01020304 02 {ID} 0000000102030405 00200000", CHANNEL | {"group": 2, "content": ID} | LAYOUT, None),
    "accept": (4, "01020304 0000000102030405 00200000", CHANNEL | LAYOUT, None),
    "close": (5, "01020304", CHANNEL, None),
    "data": (6, "01020304", CHANNEL, "bytes"),
    "vouch": (7, f"01020304 00000521 {ID}", CHANNEL | {"piece": 1313, "hash": ID}, None),
    "bad_piece": (8, "01020304 00000521", CHANNEL | {"piece": 1313}, None),
    "claim": (9, f"01020304 {ID} 00000102 07 01 80000001", CHANNEL | CLAIM, None),
    "goodbye": (10, "01", {"leaving": True}, None),
    "inquiry": (11, "07", {"group": 7}, "message"),
    "card": (12, "09", {"group": 9}, "card"),
    "custom": (0x85, "03", {"kind": 5, "group": 3}, "payload"),
}
TAIL = bytes.fromhex("01" + "ab" * 8)


def frame(code: int, body: bytes) -> bytes:
    return (code << 24 | len(body)).to_bytes(4, "big") + body


def record(*parts: bytes) -> Json:
    return {"bytes": b"".join(parts).hex()}


def vectors() -> Iterator[Json]:
    cases = Cases("lanfirst/frames", "lanfirst.frames.decode", "link-frames", protocol("Frames"))
    encoding = replace(cases, op="lanfirst.frames.encode")
    every: list[tuple[bytes, Json]] = []
    for name, (code, text, fixed, rest) in FRAMES.items():
        body, fields = bytes.fromhex(text), {"type": name, **fixed}
        whole, full = (frame(code, body + TAIL), fields | {rest: TAIL.hex()}) if rest else (frame(code, body), fields)
        every.append((whole, full))
        yield cases.valid(f"decode-{name}", f"Reads `{name}`.", record(whole), frames=[full])
        yield encoding.valid(f"encode-{name}", f"Writes `{name}`.", {"frame": full}, bytes=whole.hex())
        about = f"A `{name}` that lacks a byte takes none from the next frame."
        yield cases.invalid(f"short-{name}", about, record(frame(code, body[:-1]), whole))
        if rest:
            about = f"The frame is whole with no `{rest}`."
            yield cases.valid(f"empty-{name}", about, record(frame(code, body)), frames=[fields | {rest: ""}])
        else:
            about = f"Bytes after the last field of `{name}` are skipped."
            yield cases.valid(f"grown-{name}", about, record(frame(code, body + TAIL), whole), frames=[full, full])

    given = record(*(whole for whole, _ in every))
    yield cases.valid("sequence", "A record holds many frames.", given, frames=[full for _, full in every])
    yield cases.valid("none", "A record may hold no frame.", record(), frames=[])
    close, closed = frame(5, bytes(4)), {"type": "close", "channel": 0}
    for code in (0, 13, 127):
        given = record(frame(code, close), frame(code, b""), close)
        yield cases.declines(f"unknown-{code}", "A frame of an unknown type is skipped whole.", given, frames=[closed])
    for code in (128, 255):
        expected = [{"type": "custom", "kind": code - 128}]
        yield cases.valid(
            f"custom-{code}", "An end of the embedder's range.", record(frame(code, b"\0")), frames=expected
        )
    expected = [{"leaving": False}, {"leaving": True}]
    given = record(frame(10, b"\xfe"), frame(10, b"\xff"))
    yield cases.valid("flag-bits", "Only a flag's lowest bit counts.", given, frames=expected)
    given = record(frame(6, bytes(300)), close)
    yield cases.valid("two-byte-length", "A length above 255.", given, frames=[{"bytes": "00" * 296}, closed])
    yield cases.invalid("cut-header", "A record ends within a header.", record(close, close[:3]))
    yield cases.invalid("cut-body", "A frame runs past its record.", record(frame(6, bytes(9))[:-1]))
    yield cases.invalid("cut-unknown", "So may one of an unknown type.", record(frame(99, bytes(9))[:-1]))
    yield cases.invalid("third-length-byte", "The length has three bytes.", record(b"\x05\x01\x00\x04" + bytes(4)))
