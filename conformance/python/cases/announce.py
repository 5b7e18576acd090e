"""Announcements, their checks and the duplicate window."""

import struct
from collections.abc import Iterator

from .kit import Cases, Json, flip, mac, protocol, sample

SECRETS = [sample(f"group {index}", 32) for index in range(33)]
OURS, OTHER = SECRETS[:2]
NONCE, TARGET = 0xF1F2F3F4F5F6F7F8, 0xA1A2A3A4A5A6A7A8
NAMES = {1: "seek", 2: "beckon", 3: "rejoin"}


def header(kind: int = 1, version: int = 1, message_id: int = 0x0102030405060708, port: int = 17501) -> bytes:
    fixed = struct.pack(">BBQQHB", kind, version, message_id, NONCE, port, 3)
    return fixed + struct.pack(">Q", TARGET) if kind == 2 else fixed


def tagged(head: bytes, *secrets: bytes) -> bytes:
    return head + b"".join(mac(mac(secret, b"lanfirst announcement"), head)[:16] for secret in secrets or [OURS])


def fields(kind: int) -> Json:
    common = {"type": NAMES[kind], "message_id": "0102030405060708", "nonce": f"{NONCE:x}", "port": 17501, "round": 3}
    return common | {"target": f"{TARGET:x}"} if kind == 2 else common


def arrival(datagram: bytes, source_port: int = 17500, secrets: tuple[bytes, ...] = (OURS,)) -> Json:
    return {"secrets": [secret.hex() for secret in secrets], "source_port": source_port, "datagram": datagram.hex()}


def check(reason: str) -> Cases:
    name = "announce-" + reason.replace("_", "-")
    return Cases(f"lanfirst/{name}", "lanfirst.announce.check", name, protocol("Announcements, Checks"))


def refused(reason: str, name: str, about: str, given: Json) -> Json:
    return check(reason).invalid(name, about, given, reason=reason)


def form() -> Iterator[Json]:
    cases = Cases("lanfirst/announce-format", "lanfirst.announce.encode", "announce-format", protocol("Announcements"))
    for kind, name in NAMES.items():
        good, given = tagged(header(kind)), {"secrets": [OURS.hex()], "announcement": fields(kind)}
        yield cases.valid(name, f"Writes `{name}`.", given, bytes=good.hex())
        yield check("type").valid(name, f"Reads `{name}`.", arrival(good), announcement=fields(kind), groups=[0])
        yield refused("size", f"{name}-no-tag", "A header needs a tag.", arrival(header(kind)))
        yield refused("size", f"{name}-short", "A tag lacks a byte.", arrival(good[:-1]))
        yield refused("size", f"{name}-long", "A byte follows the last tag.", arrival(good + b"\0"))
    for kind in (0, 4, 255):
        yield refused("type", f"type-{kind}", "An unknown type, with a good tag.", arrival(tagged(header(kind))))
    yield refused(
        "type", "json", "Another program's JSON on the same port.", arrival(b'{"host_int": 1, "port": 17500}')
    )
    yield refused("type", "before-size", "The type is checked before the size.", arrival(b"\x09"))

    yield refused("size", "empty", "An empty datagram.", arrival(b""))
    yield refused("size", "type-alone", "A type byte alone.", arrival(b"\x01"))
    given = arrival(tagged(b"\x02" + header()[1:]))
    yield refused("size", "beckon-as-seek", "A Beckon of the size of a Seek.", given)
    for kind in (1, 2):
        given = arrival(tagged(header(kind), *SECRETS[1:32], OURS))
        yield check("size").valid(f"{NAMES[kind]}-32-tags", "Ours is the last of 32 tags.", given, groups=[0])
    yield refused("size", "33-tags", "One tag too many.", arrival(tagged(header(), *SECRETS)))
    yield refused("size", "before-version", "The size is checked before the version.", arrival(header(version=2)))

    yield check("version").valid("1", "Version 1 is heard.", arrival(tagged(header(message_id=0))), groups=[0])
    for version in (0, 2):
        yield refused("version", str(version), "Another version, with a good tag.", arrival(tagged(header(1, version))))
    yield refused("version", "before-form", "The version comes first.", arrival(tagged(header(version=2, port=0))))

    for port in (1, 65535):
        about, given = "The TCP port may lie outside the working range.", arrival(tagged(header(port=port)))
        yield check("malformed").valid(f"port-{port}", about, given, announcement={"port": port})
    yield refused("malformed", "port-0", "Nobody can dial port zero.", arrival(tagged(header(port=0))))
    yield refused("malformed", "before-source-port", "The form comes first.", arrival(tagged(header(port=0)), 80))


def origin() -> Iterator[Json]:
    good = tagged(header())
    for port in (17500, 17505, 17510):
        yield check("source_port").valid(str(port), "Inside the range.", arrival(good, port), groups=[0])
    for port in (0, 17499, 17511):
        yield refused("source_port", str(port), "Outside the range.", arrival(good, port))
    yield refused("source_port", "before-tags", "The port comes first.", arrival(tagged(header(), OTHER), 17511))

    cases, two = check("foreign"), tagged(header(), OTHER, OURS)
    yield cases.valid("second-tag", "Ours need not be the first tag.", arrival(two), groups=[0])
    given = arrival(two, secrets=(OURS, SECRETS[2], OTHER))
    yield cases.valid("two-shared", "Every shared group is found, in any order.", given, groups=[0, 2])
    given = arrival(tagged(header(), SECRETS[31]), secrets=tuple(SECRETS[:32]))
    yield cases.valid("last-of-32", "The last of 32 groups is tried too.", given, groups=[31])
    yield refused("foreign", "other-group", "Another group's tag.", arrival(tagged(header(), OTHER)))
    yield refused("foreign", "no-groups", "A node with no group hears nothing.", arrival(good, secrets=()))
    yield refused("foreign", "raw-secret", "The secret is not the key.", arrival(header() + mac(OURS, header())[:16]))
    yield refused("foreign", "retyped", "The tag covers the type.", arrival(b"\x03" + good[1:]))
    given = arrival(header() + bytes(8) + good[-16:] + bytes(8))
    yield refused("foreign", "misaligned", "A tag counts only in a tag's place.", given)
    for name, index in {"message-id": 2, "nonce": 17, "port": 19, "round": 20, "tag-start": 21, "tag-end": 36}.items():
        yield refused("foreign", f"changed-{name}", "One bit was changed after tagging.", arrival(flip(good, index)))
    yield refused("foreign", "changed-target", "The tag covers the target.", arrival(flip(tagged(header(2)), 28)))


def duplicates() -> Iterator[Json]:
    cases = Cases("lanfirst/announce-duplicate", "lanfirst.announce.trace", "announce-duplicate", protocol("Checks"))

    def case(name: str, about: str, *steps: tuple[int, bytes, str], first_port: int = 17500) -> Json:
        sent = [{"at": at, "source_port": 17500, "datagram": datagram.hex()} for at, datagram, _ in steps]
        sent[0]["source_port"] = first_port
        make = cases.valid if steps[-1][2] == "accepted" else cases.declines
        return make(name, about, {"secrets": [OURS.hex()], "steps": sent}, results=[step[2] for step in steps])

    good, forged = tagged(header()), tagged(header(), OTHER)
    first = (0, good, "accepted")
    yield case("copy", "A copy is refused.", first, (0, good, "duplicate"))
    yield case("at-4999", "Still a duplicate just under 5 s later.", first, (4999, good, "duplicate"))
    yield case("at-5000", "New again 5 s later.", first, (5000, good, "accepted"))
    yield case("not-extended", "A copy adds no time.", first, (4000, good, "duplicate"), (5000, good, "accepted"))
    yield case("other-id", "Another ID is heard.", first, (1, tagged(header(message_id=9)), "accepted"))
    yield case("other-type", "The ID alone counts.", first, (1, tagged(header(3)), "duplicate"))
    yield case("other-port", "A copy from another port is one too.", first, (1, good, "duplicate"), first_port=17510)
    yield case("before-tags", "The window is checked before the tags.", first, (1, forged, "duplicate"))
    yield case("forged-first", "A stranger cannot occupy an ID.", (0, forged, "foreign"), (1, good, "accepted"))
    about = "A datagram from a bad port does not enter the window."
    yield case("bad-port-first", about, (0, good, "source_port"), (1, good, "accepted"), first_port=80)
    flood = [(index, tagged(header(message_id=index), OTHER), "foreign") for index in range(1, 101)]
    yield case("flood", "A stranger cannot flush the window.", first, *flood, (200, good, "duplicate"))


def window() -> Iterator[Json]:
    cases = Cases("lanfirst/window", "lanfirst.window", "window", protocol("The duplicate window"))

    def case(name: str, about: str, *steps: tuple[int, int, bool]) -> Json:
        given = {"steps": [{"at": at, "message_id": f"{number:016x}"} for at, number, _ in steps]}
        return (cases.valid if steps[-1][2] else cases.declines)(name, about, given, new=[step[2] for step in steps])

    yield case("zero", "The ID zero at time zero is new, once.", (0, 0, True), (0, 0, False))
    yield case("at-4999", "A duplicate just under 5 s later.", (1000, 7, True), (5999, 7, False))
    yield case("at-5000", "New exactly 5 s later.", (1000, 7, True), (6000, 7, True))
    yield case("not-extended", "Duplicates add no time.", (0, 7, True), (4999, 7, False), (5000, 7, True))
    yield case("re-entry", "An ID that is new again gets 5 s more.", (0, 7, True), (5000, 7, True), (9999, 7, False))
    steps = [(0, 1, True), (3000, 2, True), (5000, 1, True), (7999, 2, False), (8000, 2, True)]
    yield case("staggered", "Each ID has its own time.", *steps)
    yield case("all-64-bits", "IDs differ in any bit.", (0, 1, True), (0, 1 | 1 << 63, True), (0, 1 << 63, True))
    yield case("clock-wrap", "2^32 ms later is not the same time.", (0, 7, True), (1 << 32, 7, True))
    yield case("sixteen", "It holds 16 IDs.", *[(0, n, True) for n in range(16)], *[(1, n, False) for n in range(16)])
    many = [(n, n, True) for n in range(100)]
    yield case("keeps-newest", "However full, it holds the newest 16.", *many, (100, 99, False), (100, 84, False))


def vectors() -> Iterator[Json]:
    for make in (form, origin, duplicates, window):
        yield from make()
