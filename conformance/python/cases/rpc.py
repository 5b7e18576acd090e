"""Kademlia: its messages, the requests in flight and the routing table."""

from collections.abc import Iterator
from dataclasses import replace

from .kit import Cases, Json, protocol, sample, unordered

REQUEST_ID = "f102030405060708"
KEY, NODE, OTHER = (sample(label, 20).hex() for label in ("key", "node", "other node"))
IPV6 = "20010db8" + "00" * 11 + "01"
V4, V4_HEX = {"id": NODE, "address": "c0a80107", "port": 17500}, f"{NODE} 04 c0a80107 445c"
V6, V6_HEX = {"id": OTHER, "address": IPV6, "port": 65535}, f"{OTHER} 06 {IPV6} ffff"
HOLDER, HOLDER_HEX = {"type": "holder", **V4}, f"01 1b {V4_HEX}"
HOLDER6, HOLDER6_HEX = {"type": "holder", **V6}, f"01 27 {V6_HEX}"
VERSION = {"type": "version", "content": KEY, "length": 1 << 32, "seen": 0x6B000001}
VERSION_HEX = f"02 24 {KEY} 0000000100000000 000000006b000001"
STORE, STORE_HEX = {"type": "store", "key": KEY, "seconds": 3600}, f"{KEY} 00000e10"
MESSAGES: dict[str, tuple[int, str, Json]] = {
    "ping": (0x01, "", {"type": "ping"}),
    "pong": (0x81, "", {"type": "pong"}),
    "find-node": (0x02, KEY, {"type": "find_node", "target": KEY}),
    "nodes": (0x82, f"02 {V4_HEX} {V6_HEX}", {"type": "nodes", "contacts": [V4, V6]}),
    "no-nodes": (0x82, "00", {"type": "nodes", "contacts": []}),
    "store-holder": (0x03, STORE_HEX + HOLDER_HEX, STORE | {"value": HOLDER}),
    "store-version": (0x03, STORE_HEX + VERSION_HEX, STORE | {"value": VERSION}),
    "stored": (0x83, "", {"type": "stored"}),
    "find-value": (0x04, KEY, {"type": "find_value", "key": KEY}),
    "values": (
        0x84,
        f"02 {HOLDER_HEX} {VERSION_HEX} 01 {V6_HEX}",
        {"type": "values", "values": [HOLDER, VERSION], "contacts": [V6]},
    ),
    "longest": (
        0x84,
        f"14 {HOLDER6_HEX * 20} 14 {V6_HEX * 20}",
        {"type": "values", "values": [HOLDER6] * 20, "contacts": [V6] * 20},
    ),
}


def wire(code: int, body: str) -> Json:
    return {"bytes": bytes.fromhex(f"{code:02x} {REQUEST_ID} {body}").hex()}


def messages() -> Iterator[Json]:
    cases = Cases("lanfirst/rpc", "lanfirst.rpc.decode", "rpc-messages", protocol("RPC messages"))
    encoding = replace(cases, op="lanfirst.rpc.encode")
    for name, (code, body, fields) in MESSAGES.items():
        message, given = fields | {"request_id": REQUEST_ID}, wire(code, body)
        yield cases.valid(f"decode-{name}", f"Reads `{fields['type']}`.", given, message=message)
        yield encoding.valid(f"encode-{name}", f"Writes `{fields['type']}`.", {"message": message}, **given)
        cut = {"bytes": given["bytes"][:-2]}
        yield cases.invalid(f"short-{name}", "The last byte is missing.", cut, reason="malformed")
    for name in ("ping", "nodes"):
        code, body, fields = MESSAGES[name]
        yield cases.valid(f"grown-{name}", "Later bytes are ignored.", wire(code, body + V4_HEX), message=fields)
    given = wire(0x84, f"02 01 1d {V4_HEX} abcd {VERSION_HEX} 00")
    yield cases.valid("grown-value", "So are a value's.", given, message={"values": [HOLDER, VERSION], "contacts": []})
    given, expected = wire(0x84, f"02 09 02 abcd {HOLDER_HEX} 01 {V4_HEX}"), {"values": [HOLDER], "contacts": [V4]}
    yield cases.declines("unknown-listed-value", "A listed value of another type is skipped.", given, message=expected)
    for code in (0x00, 0x05, 0x80, 0x85):
        yield cases.invalid(f"unknown-type-{code}", "A type from a later version.", wire(code, KEY), reason="unknown")
    given = wire(0x03, f"{STORE_HEX} 09 02 abcd")
    yield cases.invalid("unknown-stored-value", "A Store of another type of value.", given, reason="unknown")
    for name, (given, about) in {
        "empty": ({"bytes": ""}, "No bytes."),
        "21-contacts": (wire(0x82, "15" + V4_HEX * 21), "One contact too many."),
        "21-values": (wire(0x84, f"15 {HOLDER_HEX * 21} 00"), "One value too many."),
        "fewer-than-counted": (wire(0x82, "02" + V4_HEX), "The count promises another contact."),
        "other-family": (wire(0x82, f"01 {NODE} 05 {IPV6} 445c"), "An address family that is neither 4 nor 6."),
        "value-too-short": (wire(0x03, f"{STORE_HEX} 01 1a {V4_HEX}"), "A value's fields run past its length."),
        "no-contact-list": (wire(0x84, "00"), "Values has two lists."),
    }.items():
        yield cases.invalid(name, about, given, reason="malformed")


def replies() -> Iterator[Json]:
    cases = Cases("lanfirst/rpc-replies", "lanfirst.rpc.trace", "rpc-replies", protocol("Requests and replies"))
    one, two = REQUEST_ID, "7102030405060708"

    def send(name: str = "ping", request_id: str = one, deadline: int = 2000) -> Json:
        message = MESSAGES[name][2] | {"request_id": request_id}
        return {"at": 0, "do": "send", "peer": NODE, "deadline": deadline, "message": message}

    def hear(at: int, name: str = "pong", request_id: str = one, peer: str = NODE) -> Json:
        return {"at": at, "do": "receive", "peer": peer, "message": MESSAGES[name][2] | {"request_id": request_id}}

    def wait(at: int) -> Json:
        return {"at": at, "do": "wait"}

    def end(by: str, step: int, request_id: str = one) -> Json:
        return {"request_id": request_id, "by": by, "step": step}

    for request, reply in {
        "ping": "pong",
        "find-node": "nodes",
        "store-holder": "stored",
        "find-value": "values",
    }.items():
        given = {"steps": [send(request), hear(5, reply), wait(9000)]}
        yield cases.valid(
            reply, f"`{reply}` ends its request, and no deadline follows.", given, ended=[end("reply", 1)]
        )
    for name, (stray, about) in {
        "other-id": (hear(5, request_id=two), "A reply must echo all 64 bits of the ID."),
        "other-node": (hear(5, peer=OTHER), "A reply must come from the node that was asked."),
        "other-type": (hear(5, "stored"), "A reply must be of the request's type."),
        "reflected": (hear(5, "ping"), "The request itself is no reply."),
    }.items():
        yield cases.declines(name, about, {"steps": [send(), stray, hear(6)]}, ended=[end("reply", 2)])
    given = {"steps": [send("find-value"), hear(5, "nodes"), wait(2000)]}
    yield cases.declines("nodes-for-find-value", "Nodes does not answer FindValue.", given, ended=[end("deadline", 2)])
    yield cases.declines("unasked", "A reply to nothing is dropped.", {"steps": [hear(0)]}, ended=[])
    given = {"steps": [send(), hear(5), hear(6)]}
    yield cases.declines("repeated", "A second reply is dropped.", given, ended=[end("reply", 1)])
    given = {"steps": [send(), hear(1999)]}
    yield cases.valid("just-in-time", "A reply just before the deadline counts.", given, ended=[end("reply", 1)])
    given = {"steps": [send(), hear(2000)]}
    yield cases.declines("too-late", "One at the deadline does not.", given, ended=[end("deadline", 1)])
    given = {"steps": [send(), wait(1999), wait(2000), wait(4000)]}
    yield cases.valid("unanswered", "The deadline ends a request once.", given, ended=[end("deadline", 2)])
    given = {"steps": [send(), send(request_id=two), hear(5, request_id=two), hear(6)]}
    yield cases.valid(
        "out-of-order", "Replies come in any order.", given, ended=[end("reply", 2, two), end("reply", 3)]
    )
    given = {"steps": [send(), send(request_id=two, deadline=500), wait(500), hear(600)]}
    yield cases.valid(
        "own-deadlines", "Each has its own deadline.", given, ended=[end("deadline", 2, two), end("reply", 3)]
    )
    given, expected = (
        {"steps": [send(), send(request_id=two), wait(9000)]},
        [end("deadline", 2), end("deadline", 2, two)],
    )
    yield cases.valid("all-expire", "A jump of the clock ends them all.", given, ended=unordered(expected))


def table() -> Iterator[Json]:
    cases = Cases("lanfirst/table", "lanfirst.table", "rpc-table", protocol("The routing table"))
    own = int(NODE, 16)

    def ids(distances: list[int]) -> list[str]:
        """IDs are written here as their distance from the table's own."""
        return [f"{own ^ distance:040x}" for distance in distances]

    def given(seen: list[int], removed: tuple[int, ...] = (), target: int = 0) -> Json:
        actions = [("see", node) for node in ids(seen)] + [("remove", node) for node in ids([*removed])]
        steps = [{"at": at, "do": action, "id": node} for at, (action, node) in enumerate(actions)]
        return {"own": NODE, "target": ids([target])[0], "steps": steps}

    far = [1 << 159 | n for n in range(22, 0, -1)]
    yield cases.declines("own-id", "A node never keeps itself.", given([0, 1]), size=1, closest=ids([1]))
    yield cases.valid("seen-twice", "A contact is kept once.", given([5, 5]), size=1, closest=ids([5]))
    about = "Closeness is by XOR, and not by difference."
    yield cases.valid("xor-order", about, given([7, 8, 15], target=8), closest=ids([8, 15, 7]))
    about = "The first byte outweighs the last."
    yield cases.valid("byte-order", about, given([1 << 152, 255, 1 << 32]), closest=ids([255, 1 << 32, 1 << 152]))
    about = "A full bucket keeps its 20, though the newcomers are closer."
    yield cases.declines("full-bucket", about, given(far), size=20, closest=ids(sorted(far[:20])))
    about, kept = "The newest that waits replaces a removed contact.", sorted([*far[1:20], far[21]])
    yield cases.valid("replacement", about, given(far, (far[0],)), size=20, closest=ids(kept))
    about, kept = "Removing one that waits frees no place.", sorted(far[:20])
    yield cases.declines("remove-waiting", about, given(far, (far[21],)), size=20, closest=ids(kept))
    near = [1 << 158 | n for n in range(20)]
    about = "Each length of shared prefix has its own 20."
    yield cases.valid("two-buckets", about, given(far[:20] + near), size=40, closest=ids(near))
    about = "Contacts that share almost every bit all have room."
    yield cases.valid("deep", about, given(list(range(31, 0, -1))), size=31, closest=ids(list(range(1, 21))))
    about, kept = "A reply is filled from other buckets.", [far[0], *near[:19]]
    yield cases.valid("across-buckets", about, given([*near, far[0]], target=1 << 159), size=21, closest=ids(kept))


def vectors() -> Iterator[Json]:
    for make in (messages, replies, table):
        yield from make()
