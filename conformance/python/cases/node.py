"""A whole member, as one other member sees it."""

# mypy: disable-error-code="import-untyped, import-not-found"

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from .kit import Cases, Json, any_of, derive, protocol, sample, unordered

FIRST, SECOND, FOREIGN = (sample(f"group {index}", 32).hex() for index in range(3))
HELD, HELD_IN_SECOND, LACKED, THIRD = (sample(f"content {index}", 20).hex() for index in range(4))
LAYOUT = {"length": (2 << 20) + 1, "piece_length": 2 << 20}
UNKNOWN_LAYOUT = {"length": 0, "piece_length": 0}
HASHES = [sample(f"piece {index}", 20).hex() for index in range(2)]
REQUEST_ID = "0102030405060708"
NOTHING: list[Json] = []
# Have None and Interested, on the peer wire.
GREETING = "00000001 0f 00000001 02"


def identity(label: str) -> Json:
    key = sample(label, 32)
    public = X25519PrivateKey.from_private_bytes(key).public_key().public_bytes_raw()
    return {"key": key.hex(), "id": derive("lanfirst node", public)}


OWN, PEER = identity("own key"), identity("peer's key") | {"address": "c0000209", "port": 17509}


def trace(*steps: Json) -> Json:
    holds = [
        {"group": group, "content": content, "length": LAYOUT["length"], "hashes": HASHES}
        for group, content in enumerate([HELD, HELD_IN_SECOND])
    ]
    timed = [{"at": 0, **step} for step in steps]
    return {**OWN, "secrets": [FIRST, SECOND], "holds": holds, "peer": PEER, "steps": timed}


def prove(secret: str = FIRST, group: int = 0) -> Json:
    return {"do": "prove", "secret": secret, "group": group}


def send(kind: str, /, **fields: Any) -> Json:
    return {"do": "send", "frame": {"type": kind, **fields}}


def opening(content: str = HELD, channel: int = 0, group: int = 0, layout: Json = UNKNOWN_LAYOUT) -> Json:
    return send("open", channel=channel, group=group, content=content, **layout)


def ask(kind: str, group: int = 0, **fields: Any) -> Json:
    return {"do": "ask", "group": group, "message": {"type": kind, "request_id": REQUEST_ID, **fields}}


def data(wire: str) -> Json:
    return send("data", channel=0, bytes=bytes.fromhex(wire).hex())


def request(piece: int, begin: int = 0) -> str:
    return f"0000000d 06 {piece:08x} {begin:08x} 00000001"


def served(piece: int) -> list[Json]:
    return [{"type": "vouch", "channel": 0, "piece": piece, "hash": HASHES[piece]}, {"type": "piece", "piece": piece}]


def accepted(channel: int = 0) -> list[Json]:
    return [{"type": "accept", "channel": channel, **LAYOUT}]


def closed(channel: int = 0) -> list[Json]:
    return [{"type": "close", "channel": channel}]


def rule(name: str, section: str) -> Cases:
    return Cases(f"lanfirst/{name}", "lanfirst.member", name, protocol(section))


def ends(make: Any, name: str, about: str, steps: list[Json], last: list[Json], **more: Any) -> Json:
    """A vector that is about the answer to its last step. Its input has `more` too."""
    before = [{"$all_of": []}] * (len(steps) - 1)
    return dict(make(name, about, trace(*steps) | more, answers=[*before, last]))


def groups() -> Iterator[Json]:
    cases, pong = rule("link-groups", "Proofs"), [{"type": "pong", "request_id": REQUEST_ID}]
    yield ends(cases.valid, "proved", "A request in a proved group is answered.", [prove(), ask("ping")], pong)
    about, steps = (
        "A frame names its group by the sender's number.",
        [prove(SECOND, 200), opening(HELD_IN_SECOND, 0, 200)],
    )
    yield ends(cases.valid, "senders-number", about, steps, accepted())
    about, steps = "A proof of an unshared group does no harm.", [prove(FOREIGN, 1), prove(), ask("ping")]
    yield ends(cases.valid, "unshared", about, steps, pong)
    for name, about, steps, last in [
        ("unproved", "The handshake alone proves no group.", [ask("ping")], NOTHING),
        ("unproved-open", "Without a proof, an Open gets Close.", [opening()], closed()),
        ("foreign", "An unshared group's number names no group.", [prove(FOREIGN), ask("ping")], NOTHING),
        ("receivers-number", "The receiver's own numbers mean nothing.", [prove(FIRST, 7), opening()], closed()),
        ("other-group", "One group's proof opens nothing of another.", [prove(), opening(HELD_IN_SECOND)], closed()),
    ]:
        yield ends(cases.declines, name, about, steps, last)


def own_proofs() -> Iterator[Json]:
    about = "A member proves each of its groups, without waiting for the far end's proofs."
    yield rule("link-proof", "Proofs").valid("member-sends-first", about, trace(), proofs=unordered([0, 1]))


def deliveries() -> Iterator[Json]:
    cases, card = rule("link-groups", "Proofs"), f"{THIRD}0101{b'a'.hex()}{'00' * 25}"
    for name, step, delivered in [
        ("custom", send("custom", kind=5, group=7, payload="ab"), {"type": "custom", "kind": 5, "payload": "ab"}),
        ("card", send("card", group=7, card=card), {"type": "card", "machine": THIRD}),
        ("card-wanted", send("card", group=7, card=""), {"type": "card_wanted"}),
    ]:
        about = "The frame counts in a proved group."
        yield cases.valid(name, about, trace(prove(SECOND, 7), step), delivered=[delivered])
        about, given = "In any other it is ignored.", trace(prove(), step)
        yield cases.declines(f"unproved-{name}", about, given, answers=[NOTHING, NOTHING], delivered=[])


def inquiries() -> Iterator[Json]:
    cases = rule("inquiry-answers", "Inquiries")

    def inquire(*keys: str, group: int = 0, wants_body: bool = False) -> Json:
        message = f"01{REQUEST_ID}{1:016x}{wants_body:02x}{len(keys):02x}{''.join(keys)}"
        return send("inquiry", group=group, message=message)

    def says(kind: int, group: int = 0) -> list[Json]:
        return [{"type": "inquiry", "group": group, "message": f"{kind:02x}{REQUEST_ID}"}]

    no, transfer = says(2), says(4)
    for name, about, steps, last in [
        ("held", "A holder of more than 256 KiB says Transfer.", [inquire(HELD)], transfer),
        ("wants-body", "So it does when asked for the body.", [inquire(HELD, wants_body=True)], transfer),
        ("last-key", "Any of the keys will do.", [inquire(LACKED, THIRD, HELD_IN_SECOND, HELD)], transfer),
        (
            "second-group",
            "Each end names the group by its own number.",
            [prove(SECOND, 200), inquire(HELD_IN_SECOND, group=200)],
            says(4, 1),
        ),
    ]:
        yield ends(cases.valid, name, about, [prove(), *steps], last)
    for name, about, step, last in [
        ("lacked", "A member that lacks it says No.", inquire(LACKED), no),
        ("other-group", "So does one that holds it for another group.", inquire(HELD_IN_SECOND), no),
        ("unproved", "An inquiry in an unproved group is ignored.", inquire(HELD_IN_SECOND, group=1), NOTHING),
        ("unknown", "So is a message of another kind.", send("inquiry", group=0, message="07" + REQUEST_ID), NOTHING),
    ]:
        yield ends(cases.declines, name, about, [prove(), step], last)


def channels() -> Iterator[Json]:
    cases = rule("link-channels", "Channels")
    yield ends(cases.valid, "held", "An Open for what is held gets Accept.", [prove(), opening()], accepted())
    about, steps = "The initiator may pick any even number.", [prove(), opening(channel=0xFFFFFFFE)]
    yield ends(cases.valid, "any-even", about, steps, accepted(0xFFFFFFFE))
    steps = [prove(), opening(), send("close", channel=0), opening(channel=2)]
    yield ends(cases.valid, "reopened", "After Close, the content can have a new channel.", steps, accepted(2))
    yield ends(cases.declines, "lacked", "An Open for anything else gets Close.", [prove(), opening(LACKED)], closed())
    steps = [prove(), opening(), send("close", channel=0), {"do": "request", "channel": 0, "piece": 0}]
    yield ends(cases.declines, "finished", "Nothing is served after Close.", steps, NOTHING)
    yield cases.invalid("odd", "Odd numbers are the responder's.", trace(prove(), opening(channel=1)), step=1)
    yield cases.invalid("in-use", "A number is not used twice.", trace(prove(), opening(), opening(LACKED)), step=2)
    wire = bytes.fromhex(GREETING + request(1))
    steps = [prove(), opening(), *(data(wire[start:end].hex()) for start, end in pairwise([0, 2, 2, 7, 17, 26, 27]))]
    about, answers = "Data may split the peer wire anywhere.", [NOTHING, accepted(), *[NOTHING] * 5, served(1)]
    yield cases.valid("split-data", about, trace(*steps), answers=answers)

    cases, load = rule("load-fields", "Loads"), "0000000200100000ff"
    whole, grown, short = (
        [prove(), opening(), data(f"{GREETING} {2 + size:08x} 14 02 {load[: 2 * size]}")] for size in (8, 9, 7)
    )
    yield ends(cases.valid, "on-channel", "A channel goes on after a load.", [*whole, data(request(1))], served(1))
    yield ends(cases.valid, "grown-on-channel", "Later bytes are ignored.", [*grown, data(request(1))], served(1))
    yield cases.invalid("short-on-channel", "A shorter load closes the link.", trace(*short), step=2)

    cases = rule("plain-content", "Content without a torrent")
    about, steps = "An Open may state the standard layout.", [prove(), opening(layout=LAYOUT)]
    yield ends(cases.valid, "same-layout", about, steps, accepted())
    steps = [prove(), opening(), {"do": "request", "channel": 0, "piece": 1}]
    yield ends(cases.valid, "vouch", "A Vouch comes before the block.", steps, served(1))
    steps = [prove(), opening(), data(GREETING + request(0) + request(0, 1))]
    yield ends(cases.valid, "vouch-again", "One comes before each block of a piece.", steps, served(0) * 2)
    for field, value in LAYOUT.items():
        steps = [prove(), opening(layout=LAYOUT | {field: 2 * value})]
        yield ends(cases.declines, f"other-{field}", f"Another `{field}` gets Close.", steps, closed())


def values() -> Iterator[Json]:
    cases = rule("values", "Keeping values")
    third = {"type": "holder", "id": THIRD, "address": "c0000203", "port": 17503}

    def store(value: Json, key: str = LACKED) -> Json:
        return ask("store", key=key, seconds=2, value=value)

    def find(key: str = LACKED, group: int = 0, at: int = 0) -> Json:
        return ask("find_value", group, key=key) | {"at": at}

    def found(*expected: Json) -> list[Json]:
        return [{"type": "values", "values": list(expected)}]

    version = {"type": "version", "content": THIRD, "length": 5, "seen": 1_700_000_000}
    own, seen_at = {"type": "holder", "id": OWN["id"]}, {key: PEER[key] for key in ("id", "address", "port")}
    for name, about, steps, last in [
        ("holder", "A stored holder is found.", [store(third), find(at=1999)], found(third)),
        ("version", "A stored version is found.", [store(version), find()], found(version)),
        ("own-first", "Its own holding comes first.", [store(third, HELD), find(HELD)], found(own, third)),
        ("twice", "A value that is stored again is there once.", [store(third), store(third), find()], found(third)),
    ]:
        yield ends(cases.valid, name, about, [prove(), *steps], last)
    for name, about, steps, last in [
        ("expired", "A value is kept no longer than was asked.", [store(third), find(at=2000)], found()),
        ("other-key", "A value is found only under its key.", [store(third), find(THIRD)], found()),
        ("other-group", "A value stays in its group.", [prove(SECOND, 1), store(third), find(group=1)], found()),
        ("holding-of-another-group", "So does a holding.", [find(HELD_IN_SECOND)], found()),
        (
            "senders-address",
            "The sender's own address is replaced by the one at which it is seen.",
            [store(third | {"id": PEER["id"]}), find()],
            found(seen_at),
        ),
    ]:
        yield ends(cases.declines, name, about, [prove(), *steps], last)


def contacts() -> Iterator[Json]:
    others = [identity(f"other {n}") | {"address": f"c00002{16 + n:02x}", "port": 17600 + n} for n in range(21)]
    # No node is further from this than the asker, whom a reply may or may not name.
    target = f"{int(PEER['id'], 16) ^ (1 << 160) - 1:040x}"

    def meet(index: int, secret: str = FIRST) -> list[Json]:
        return [step | {"from": index} for step in (prove(secret), ask("ping"))]

    def finds(make: Any, name: str, about: str, steps: list[Json], known: list[Json], kind: str = "nodes") -> Json:
        closest = sorted(known, key=lambda other: int(other["id"], 16) ^ int(target, 16))[:20]
        named = [{key: other[key] for key in ("id", "address", "port")} for other in closest]
        last = [{"type": kind, "contacts": any_of(named, [*named, {"id": PEER["id"]}]) if len(named) < 20 else named}]
        asking = ask("find_node", target=target) if kind == "nodes" else ask("find_value", key=target)
        count = 1 + max(step["from"] for step in steps)
        return ends(make, name, about, [*steps, prove(), asking], last, others=others[:count])

    cases, three = rule("rpc-table", "The routing table"), [*meet(0), *meet(1), *meet(2)]
    yield finds(cases.valid, "find-node", "FindNode gets the contacts, closest first.", three, others[:3])
    yield finds(cases.valid, "find-value", "So does FindValue.", three, others[:3], "values")
    everyone = [step for index in range(21) for step in meet(index)]
    yield finds(cases.declines, "find-node-of-21", "Only the 20 closest are named.", everyone, others)
    steps = [*meet(0), *meet(1, SECOND), *meet(2, FOREIGN)]
    yield finds(cases.declines, "find-node-in-group", "A table has only its own group's members.", steps, others[:1])

    cases = rule("goodbye", "Keeping links")
    staying, leaving = ([*three, send("goodbye", leaving=flag) | {"from": 2}] for flag in (False, True))
    yield finds(cases.valid, "staying", "The end of a link does not remove its contact.", staying, others[:3])
    yield finds(cases.declines, "leaving", "A Goodbye with `leaving` does.", leaving, others[:2])
    yield cases.invalid("closes", "Either closes the link.", trace(prove(), send("goodbye", leaving=False)), step=1)


def answering() -> Iterator[Json]:
    cases = replace(rule("answering", "Announcing and answering"), op="lanfirst.answer")
    seek = {"secrets": [FIRST], "secret": FIRST, "source": "192.0.2.9", "source_port": 17500}
    seek |= {"type": "seek", "port": 17509, "round": 1, "for_us": False}
    beckon, dial = seek | {"type": "beckon", "round": 0}, ["192.0.2.9:17509"]
    yield cases.valid("search", "A small group's member dials the source at the announced port.", seek, dials=dial)
    yield cases.valid("routine", "It answers a routine Seek too.", seek | {"round": 0}, dials=dial)
    yield cases.valid("beckoned", "The node with a Beckon's nonce dials.", beckon | {"for_us": True}, dials=dial)
    yield cases.declines("another-beckoned", "No other node does.", beckon, dials=[])
    yield cases.declines("foreign", "Another group's Seek gets no answer.", seek | {"secret": FOREIGN}, dials=[])
    yield cases.declines("source-port", "Nor does one that fails a check.", seek | {"source_port": 9}, dials=[])
    ipv6, dial_ipv6 = {"source": "2001:db8::9"}, ["[2001:db8::9]:17509"]
    yield cases.valid("ipv6", "A Seek over IPv6 is answered there.", seek | ipv6, dials=dial_ipv6)
    yield cases.valid("ipv6-beckoned", "So is a Beckon.", beckon | ipv6 | {"for_us": True}, dials=dial_ipv6)
    yield cases.declines("ipv6-source-port", "The checks are the same.", seek | ipv6 | {"source_port": 9}, dials=[])
    rejoin = seek | {"type": "rejoin", "round": 0, "wait": 100}
    yield cases.valid("rejoin", "A member dials a Rejoin's sender, to look itself up there.", rejoin, dials=dial)
    yield cases.declines("foreign-rejoin", "Not that of another group.", rejoin | {"secret": FOREIGN}, dials=[])


def duplicates() -> Iterator[Json]:
    cases = replace(rule("duplicate-links", "Keeping links"), op="lanfirst.duplicate")
    low = {"nonce": REQUEST_ID, "handshake_hash": "7f" + "ff" * 31}
    high = {"nonce": REQUEST_ID, "handshake_hash": "80" + "00" * 31}
    about = "Of two links that cross, the one with the lower hash stays."
    yield cases.valid("older-is-lower", about, {"older": low, "newer": high, "apart": 1999}, kept="older")
    yield cases.valid("newer-is-lower", about, {"older": high, "newer": low, "apart": 0}, kept="newer")
    given = {"older": low, "newer": high, "apart": 2000}
    yield cases.declines("far-apart", "After 2 s, the hash no longer counts.", given, kept="newer")
    given = {"older": low, "newer": high | {"nonce": "ff" * 8}, "apart": 0}
    yield cases.declines("restarted", "Nor does it against a new nonce.", given, kept="newer")


def claims() -> Iterator[Json]:
    cases = replace(rule("claims", "Claims"), op="lanfirst.claims")
    content = "80" + "00" * 19
    # The near node is the further one by subtraction.
    near = {"node": "ff" * 20, "beat": 1, "seniority": 3, "capped": False, "rate": 1}
    far = near | {"node": "7f" + "ff" * 19}
    for name, about, better, worse in [
        ("uncapped", "Not to be capped comes first.", far | {"seniority": 0}, near | {"capped": True}),
        ("senior", "Then the higher seniority.", far | {"seniority": 4}, near),
        (
            "closer",
            "Then the node closer to the content, whatever the beat and rate.",
            near,
            far | {"beat": 9, "rate": 9},
        ),
    ]:
        yield cases.valid(name, about, {"content": content, "claim": better, "other": worse}, better=True)
        yield cases.declines(f"not-{name}", about, {"content": content, "claim": worse, "other": better}, better=False)
    cases = replace(cases, op="lanfirst.seniority")
    for fetched, seniority in {0: 1, 65535: 1, 65536: 2, 196607: 2, 196608: 3, 1 << 40: 25}.items():
        about = f"After {fetched} bytes, the seniority is {seniority}."
        yield cases.valid(f"seniority-{fetched}", about, {"fetched": fetched}, seniority=seniority)


def vectors() -> Iterator[Json]:
    for make in (groups, own_proofs, deliveries, inquiries, channels, values, contacts, answering, duplicates, claims):
        yield from make()
