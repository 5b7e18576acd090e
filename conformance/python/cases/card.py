"""A member's card, written out from the protocol's table."""

from collections.abc import Iterator

from .kit import Cases, Json, protocol, sample

MACHINE = sample("machine", 20).hex()
TRAFFIC, TRAFFIC_HEX = {"saved": 1 << 32, "origin": 2, "served": 3}, f"{1 << 32:016x} {2:016x} {3:016x}"


def wire(name: bytes, days: int, more: str = "") -> Json:
    text = f"{MACHINE} 01 {len(name):02x} {name.hex()} {TRAFFIC_HEX} {days:02x} {f'00005000 {TRAFFIC_HEX}' * days} {more}"
    return {"bytes": bytes.fromhex(text).hex()}


def vectors() -> Iterator[Json]:
    cases = Cases("lanfirst/card", "lanfirst.card.decode", "card-fields", protocol("Cards"))
    for label, (name, days, more) in {"least": ("", 0, ""), "most": ("é" * 32, 31, ""), "grown": ("a", 1, "ff")}.items():
        card = {"machine": MACHINE, "serving": True, "name": name, "total": TRAFFIC}
        card["days"] = [{"day": 0x5000, "traffic": TRAFFIC}] * days
        yield cases.valid(label, "Reads a card, and no later bytes.", wire(name.encode(), days, more), card=card)
    for label, (given, about) in {
        "long-name": (wire(b"a" * 65, 0), "A name has at most 64 bytes."),
        "not-text": (wire(b"\xff", 0), "A name is UTF-8."),
        "32-days": (wire(b"a", 32), "One day too many."),
        "short": ({"bytes": wire(b"a", 1)["bytes"][:-2]}, "The last byte is missing."),
    }.items():
        yield cases.invalid(label, about, given, reason="malformed")
