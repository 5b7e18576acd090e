"""Allowed-fast sets. The BEP 6 and I2P vectors leave the order open, as their specifications speak of a set."""

import hashlib
import ipaddress
import itertools
from collections.abc import Iterator
from dataclasses import replace

from .kit import Cases, Json, any_of, protocol, sample, unordered

AA = b"\xaa" * 20
PUBLISHED = [1059, 431, 808, 1217, 287, 376, 1188, 353, 508]
OWN = sample("own destination", 32)
# The piece count, and what is particular about it.
COUNTS = {
    11: "One piece more than k, so that most words repeat an index.",
    16: "A power of two, where only a word's last bits count.",
    257: "Indices above one byte.",
    65537: "Indices above two bytes.",
    1_000_003: "A large count, where reading a word as signed gives another remainder.",
}


def pieces_of(four: bytes, info_hash: bytes, pieces: int, k: int) -> list[int]:
    """Steps 2 to 9 of BEP 6's pseudocode, for k no greater than the piece count."""
    x, found = four + info_hash, list[int]()
    for word in itertools.count():
        if len(found) == k:
            break
        if word % 5 == 0:
            x = hashlib.sha1(x).digest()
        index = int.from_bytes(x[word % 5 * 4 :][:4], "big") % pieces
        if index not in found:
            found.append(index)
    return found


def masked(ip: str) -> bytes:
    return (int(ipaddress.IPv4Address(ip)) & 0xFFFFFF00).to_bytes(4, "big")


def torrent(pieces: int = 1313, k: int = 10, info_hash: bytes = AA) -> Json:
    return {"info_hash": info_hash.hex(), "pieces": pieces, "k": k}


def common(cases: Cases, receiver: Json, four: bytes) -> Iterator[Json]:
    for pieces, about in COUNTS.items():
        info_hash = sample(f"torrent {pieces}", 20)
        expected = unordered(pieces_of(four, info_hash, pieces, 10))
        yield cases.valid(f"pieces-{pieces}", about, receiver | torrent(pieces, 10, info_hash), set=expected)
    for name, info_hash in {"zeros": bytes(20), "ones": b"\xff" * 20}.items():
        expected = unordered(pieces_of(four, info_hash, 1313, 10))
        about = f"An info hash of all {name} is binary data like any other."
        yield cases.valid(f"info-hash-{name}", about, receiver | torrent(info_hash=info_hash), set=expected)
    about = "With exactly k pieces, the set is all of them."
    yield cases.valid("pieces-10", about, receiver | torrent(10), set=unordered(list(range(10))))
    cases = replace(cases, source=cases.source.split(";")[0] + ", whose listing does not end below k pieces")
    for pieces in (9, 1, 0):
        about = f"With {pieces} of k = 10 pieces the computation must end: with all of them, none, or a refusal."
        expected = any_of(unordered(list(range(pieces))), [])
        yield cases.acceptable(f"pieces-{pieces}", about, receiver | torrent(pieces), set=expected)


def bep6() -> Iterator[Json]:
    cases = Cases("bep6/set", "bt.allowed_fast", "fast-set", "BEP 6, Example results")
    peer = {"ip": "80.4.4.200"}
    for k in (7, 9):
        about = f"The BEP's own example for k = {k}."
        yield cases.valid(f"published-k{k}", about, peer | torrent(k=k), set=unordered(PUBLISHED[:k]))
    for last in (0, 1, 255):
        about = "The last byte is masked, so this neighbour gets the published set."
        yield cases.valid(f"mask-{last}", about, {"ip": f"80.4.4.{last}"} | torrent(k=9), set=unordered(PUBLISHED))

    cases = replace(cases, source="BEP 6, Allowed Fast Set Generation; computed")
    for ip, about in {
        "80.4.5.200": "The third byte is not masked.",
        "80.5.4.200": "The second byte is not masked.",
        "200.4.4.80": "The address is in network byte order.",
        "0.0.0.1": "An address that masks to four zero bytes.",
        "255.255.255.254": "An address with its top bit set.",
        "127.0.0.1": "A loopback address is masked too.",
        "192.168.1.77": "A private address is masked to its /24 too.",
    }.items():
        expected = unordered(pieces_of(masked(ip), AA, 1313, 10))
        yield cases.valid(f"address-{ip.replace('.', '-')}", about, {"ip": ip} | torrent(), set=expected)
    yield from common(cases, peer, masked("80.4.4.200"))

    cases = replace(cases, rule="fast-11")
    for k, about in {
        0: "A k of zero gives nothing.",
        1: "A k of one gives the first word alone.",
        4: "The set ends within the first digest.",
        5: "The set ends with the first digest.",
        6: "The sixth piece comes from the digest of the digest.",
        10: "The default k adds one piece to the published nine.",
        11: "The eleventh piece comes from the third digest.",
        32: "A large k keeps to the same sequence.",
    }.items():
        expected = unordered(pieces_of(masked("80.4.4.200"), AA, 1313, k))
        yield cases.valid(f"prefix-k{k}", about, peer | torrent(k=k), set=expected)


def i2p() -> Iterator[Json]:
    source = "I2P proposal 172, Allowed Fast generation algorithm"
    cases = Cases("i2p/set", "i2p.allowed_fast", "i2p-set", f"{source}, with BEP 6's example")
    given = {"destination_hash": "50040400" + OWN[4:].hex()} | torrent(k=9)
    yield cases.valid("as-bep6", "A hash that starts like 80.4.4.0 gives BEP 6's set.", given, set=unordered(PUBLISHED))

    cases = replace(cases, source=f"{source}; computed")
    for name, (digest, about) in {
        "fourth-byte": (bytes([80, 4, 4, 200]) + OWN[4:], "The fourth byte is not zeroed."),
        "fourth-byte-only": (bytes([0, 0, 0, 1]) + bytes(28), "One bit of the fourth byte changes the set."),
        "counting": (bytes(range(32)), "The first four bytes count, and not the last four."),
        "fifth-byte": (bytes(range(4)) + b"\xff" * 28, "Nothing after the fourth byte counts."),
        "zeros": (bytes(32), "A hash that starts with four zero bytes."),
        "high-bits": (b"\xff\x80\xfe\x81" + OWN[4:], "Bytes with their top bit set."),
    }.items():
        expected = unordered(pieces_of(digest[:4], AA, 1313, 10))
        yield cases.valid(name, about, {"destination_hash": digest.hex()} | torrent(), set=expected)
    own = {"destination_hash": OWN.hex()}
    yield from common(cases, own, OWN[:4])
    for k in (1, 5, 6):
        about, expected = f"Under load, k = {k} gives a prefix.", unordered(pieces_of(OWN[:4], AA, 1313, k))
        yield replace(cases, rule="fast-11").valid(f"prefix-k{k}", about, own | torrent(k=k), set=expected)

    cases = Cases("i2p/offers", "i2p.offers", "i2p-offers", "I2P proposal 172, Implementation considerations")
    ours, zeros, foreign = candidates()
    yield cases.valid("own-set", "The receiver keeps its own set.", offers(ours), kept=unordered(ours))
    yield cases.valid("any-order", "Offers may come in any order.", offers(ours[::-1]), kept=unordered(ours))
    yield cases.valid("subset", "A sender offers only the pieces it has.", offers(ours[7:]), kept=unordered(ours[7:]))
    for index in (1313, 2**32 - 1):
        about = "An index at or past the piece count is ignored."
        yield cases.declines(f"index-{index}", about, offers([index, ours[0]]), kept=[ours[0]])
    about = "The check is optional, so the set for four zero bytes may be kept or dropped."
    yield cases.valid("zero-set", about, offers(zeros), kept=any_of(unordered(zeros), []))
    cases = replace(cases, level="should", source="I2P proposal 172, Open questions, 2")
    about = "An offer outside the receiver's set is dropped, and the others are kept."
    yield cases.declines("foreign", about, offers([ours[0], foreign, ours[1]]), kept=unordered(ours[:2]))


def candidates() -> tuple[list[int], list[int], int]:
    """Our own set, pieces that are only in the set for four zero bytes, and a piece that is in neither."""
    ours, zeros = pieces_of(OWN[:4], AA, 1313, 64), pieces_of(bytes(4), AA, 1313, 64)
    foreign = next(piece for piece in range(1313) if piece not in ours + zeros)
    return ours[:10], [piece for piece in zeros if piece not in ours][:5], foreign


def offers(pieces: list[int]) -> Json:
    return {"destination_hash": OWN.hex(), "info_hash": AA.hex(), "pieces": 1313, "offers": pieces}


def lanfirst() -> Iterator[Json]:
    cases = Cases("lanfirst/set", "lanfirst.allowed_fast", "other-sets", protocol("The allowed-fast set; computed"))
    node, site = sample("node", 20), hashlib.sha1(bytes.fromhex("20010db80001")).digest()
    for name, (receiver, four, about) in {
        "node": ({"node": node.hex()}, node, "A node ID gives its first four bytes."),
        "node-fourth-byte": ({"node": "500404c8" + "00" * 16}, bytes([80, 4, 4, 200]), "None of them is zeroed."),
        "ipv4": ({"ip": "80.4.4.200"}, masked("80.4.4.200"), "The set comes in BEP 6's order."),
        "ipv4-mapped": ({"ip": "::ffff:80.4.4.200"}, masked("80.4.4.200"), "A mapped address counts as IPv4."),
        "ipv6": ({"ip": "2001:db8:1::1"}, site, "An IPv6 address gives the hash of its /48."),
        "ipv6-same-site": ({"ip": "2001:db8:1:ffff::2"}, site, "One site gets one set."),
        "ipv6-other-site": (
            {"ip": "2001:db8:2::1"},
            hashlib.sha1(bytes.fromhex("20010db80002")).digest(),
            "The sixth byte counts.",
        ),
    }.items():
        yield cases.valid(name, about, receiver | torrent(), set=pieces_of(four[:4], AA, 1313, 10))
    for pieces in (0, 1, 9):
        about, given = "With fewer pieces than k, the set is all of them.", {"node": node.hex()} | torrent(pieces)
        yield cases.valid(f"pieces-{pieces}", about, given, set=pieces_of(node[:4], AA, pieces, pieces))

    cases = Cases("lanfirst/offers", "lanfirst.offers", "i2p-offers", protocol("The allowed-fast set"))
    ours, zeros, foreign = candidates()
    mixed = [ours[0], zeros[0], foreign, 1313]
    for policy, count in {"off": 3, "lenient": 2, "strict": 1}.items():
        about = "Of our own piece, one for four zero bytes, a foreign one and one past the end, it keeps its share."
        yield cases.declines(policy, about, offers(mixed) | {"policy": policy}, kept=unordered(mixed[:count]))
    last, beyond = pieces_of(OWN[:4], AA, 1313, 65)[-2:]
    about = "The comparison is with the set for k = 64."
    yield cases.declines("largest-k", about, offers([last, beyond]) | {"policy": "strict"}, kept=[last])
