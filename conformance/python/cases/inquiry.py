"""The messages of an inquiry. Each body is written out from the protocol's table."""

from collections.abc import Iterator
from dataclasses import replace

from .kit import Cases, Json, protocol, sample

NUMBER, CLOCK = "f102030405060708", "8000000000000001"
KEY, OTHER = (sample(label, 20).hex() for label in ("key", "other key"))
ASK, HAVE = {"type": "ask", "clock": CLOCK}, {"type": "have", "length": 256 << 10}
MESSAGES: dict[str, tuple[int, str, Json]] = {
    "ask": (1, f"{CLOCK} 01 01 {KEY}", ASK | {"wants_body": True, "keys": [KEY]}),
    "ask-four": (1, f"{CLOCK} fe 04 {KEY * 3} {OTHER}", ASK | {"wants_body": False, "keys": [KEY] * 3 + [OTHER]}),
    "no": (2, "", {"type": "no"}),
    "wait": (3, "", {"type": "wait"}),
    "transfer": (4, "", {"type": "transfer"}),
    "have": (5, "00040000 00 00", HAVE | {"sends_body": False}),
    "have-version": (
        5,
        f"00040000 01 01 {KEY} 000000006b000001",
        HAVE | {"sends_body": True, "version": {"content": KEY, "seen": 0x6B000001}},
    ),
}


def wire(code: int, body: str) -> Json:
    return {"bytes": bytes.fromhex(f"{code:02x} {NUMBER} {body}").hex()}


def vectors() -> Iterator[Json]:
    cases = Cases("lanfirst/inquiry", "lanfirst.inquiry.decode", "inquiry-messages", protocol("Inquiries"))
    encoding = replace(cases, op="lanfirst.inquiry.encode")
    for name, (code, body, fields) in MESSAGES.items():
        message, given = fields | {"number": NUMBER}, wire(code, body)
        yield cases.valid(name, f"Reads `{fields['type']}`.", given, message=message)
        written = wire(code, body.replace(" fe ", " 00 "))  # A flag's other bits are sent as zero.
        yield encoding.valid(f"encode-{name}", f"Writes `{fields['type']}`.", {"message": message}, **written)
        yield cases.valid(f"grown-{name}", "Later bytes are ignored.", wire(code, body + KEY), message=message)
        cut = {"bytes": given["bytes"][:-2]}
        yield cases.invalid(f"short-{name}", "The last byte is missing.", cut, reason="malformed")
    yield cases.valid("body", "A body is all the rest.", wire(6, KEY), message={"type": "body", "bytes": KEY})
    given = {"message": {"type": "body", "number": NUMBER, "bytes": KEY}}
    yield encoding.valid("encode-body", "Writes `body`.", given, **wire(6, KEY))
    for code in (0, 7):
        yield cases.invalid(f"unknown-{code}", "A type from a later version.", wire(code, KEY), reason="unknown")
    for name, (given, about) in {
        "no-key": (wire(1, f"{CLOCK} 00 00"), "A question names an object."),
        "five-keys": (wire(1, f"{CLOCK} 00 05 {KEY * 5}"), "One key too many."),
        "too-long": (wire(5, "00040001 00 00"), "An object past 256 KiB takes a transfer."),
    }.items():
        yield cases.invalid(name, about, given, reason="malformed")
