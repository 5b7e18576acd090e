"""The handshake and records, with fixed keys. Noise comes from `noiseprotocol`, and the ciphers from `cryptography`."""

# mypy: disable-error-code="import-untyped, import-not-found"

import itertools
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from noise.connection import Keypair, NoiseConnection

from .kit import Cases, Json, derive, flip, mac, protocol, sample, unordered

ROLES = ("initiator", "responder")
SECRET, OTHER = sample("group 0", 32), sample("group 1", 32)
SOURCE = "computed with the Python library noiseprotocol"


@dataclass(frozen=True)
class Hello:
    nonce: int
    port: int
    record_size: int = 2048
    flags: int = 0
    size: int = 15

    def payload(self) -> bytes:
        return struct.pack(">QHIB", self.nonce, self.port, self.record_size, self.flags).ljust(256, b"\xee")[
            : self.size
        ]


HELLOS = (Hello(0xA1A2A3A4A5A6A7A8, 17500), Hello(0x0B0C0D0E0F101112, 17510))


def start(side: int, prologue: bytes, secret: bytes) -> Any:
    end = NoiseConnection.from_name(b"Noise_XXpsk0_25519_ChaChaPoly_SHA256")
    (end.set_as_initiator, end.set_as_responder)[side]()
    end.set_prologue(prologue)
    end.set_psks(mac(secret, b"lanfirst handshake"))
    end.set_keypair_from_private_bytes(Keypair.STATIC, sample(f"{ROLES[side]} static", 32))
    end.set_keypair_from_private_bytes(Keypair.EPHEMERAL, sample(f"{ROLES[side]} ephemeral", 32))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of the fixed ephemeral key.
        end.start_handshake()
    return end


def prefixed(message: bytes) -> bytes:
    return struct.pack(">H", len(message)) + message


class Talk:
    """A whole handshake, seen from `side`. `theirs` and `ours` change the two ends' hellos."""

    def __init__(self, side: int, theirs: Json | None = None, ours: Json | None = None, first: bytes = b"") -> None:
        self.side = side
        self.ours, self.theirs = replace(HELLOS[side], **ours or {}), replace(HELLOS[1 - side], **theirs or {})
        hellos = {side: self.ours, 1 - side: self.theirs}
        ends = [start(each, b"lanfirst/1", SECRET) for each in (0, 1)]
        self.peer = derive("lanfirst node", ends[1 - side].noise_protocol.handshake_state.s.public_bytes)
        messages = []
        for turn, payload in enumerate([first, hellos[1].payload(), hellos[0].payload()]):
            message = bytes(ends[turn % 2].write_message(payload))
            ends[1 - turn % 2].read_message(message)
            messages.append(prefixed(message))
        self.sent, self.heard = messages[side::2], messages[1 - side :: 2]
        self.hash: bytes = ends[0].get_handshake_hash()
        self.keys = [end.noise_protocol.cipher_state_encrypt.k for end in ends]
        self.aes = bool(self.ours.flags & self.theirs.flags & 1)

    def given(self, stream: bytes | None = None, /, **more: Any) -> Json:
        role = ROLES[self.side]
        hello = {"nonce": f"{self.ours.nonce:016x}", "port": self.ours.port, "record_size": self.ours.record_size}
        return {
            "role": role,
            "static_key": sample(f"{role} static", 32).hex(),
            "ephemeral_key": sample(f"{role} ephemeral", 32).hex(),
            "secrets": [SECRET.hex()],
            "hello": hello | {"aes": self.ours.flags == 1},
            "stream": (b"".join(self.heard) if stream is None else stream).hex(),
            "discard": 0,
            "seal": [],
            **more,
        }

    def then(self, *records: bytes) -> Json:
        return self.given(b"".join([*self.heard, *records]))

    def outcome(self, **agreed: Any) -> Json:
        session = {"peer": self.peer, "nonce": f"{self.theirs.nonce:016x}", "port": self.theirs.port}
        return {"sent": b"".join(self.sent).hex(), "session": session | {"handshake_hash": self.hash.hex()} | agreed}

    def record(self, count: int, plaintext: bytes, sender: int | None = None) -> bytes:
        """The record with this count, from the far end unless `sender` says otherwise."""
        return self.under(count // 65536, count, plaintext, sender)

    def under(self, rekeys: int, count: int, plaintext: bytes, sender: int | None = None) -> bytes:
        """The same, under the key that follows from so many rekeyings, be that right or wrong."""
        key = self.keys[1 - self.side if sender is None else sender]
        for _ in range(rekeys):
            key = self.encrypt(key, 2**64 - 1, bytes(32))[:32]
        return struct.pack(">I", len(plaintext) + 16) + self.encrypt(key, count, plaintext)

    def encrypt(self, key: bytes, count: int, plaintext: bytes) -> bytes:
        if self.aes:
            return bytes(AESGCM(key).encrypt(struct.pack(">4xQ", count), plaintext, None))
        return bytes(ChaCha20Poly1305(key).encrypt(struct.pack("<4xQ", count), plaintext, None))


def rule(name: str, section: str) -> Cases:
    return Cases(f"lanfirst/{name}", "lanfirst.link", name, protocol(f"{section}; {SOURCE}"))


def low_order(side: int, token: str, call: int) -> Any:
    """An end that shows the point zero as its key `token`, and knows the result of its exchange number `call`."""
    end = start(side, b"lanfirst/1", SECRET)
    getattr(end.noise_protocol.handshake_state, token).public_bytes = bytes(32)
    exchange, calls = end.noise_protocol.dh_fn.dh, itertools.count()
    end.noise_protocol.dh_fn.dh = lambda *keys: bytes(32) if next(calls) == call else exchange(*keys)
    return end


def handshakes() -> Iterator[Json]:
    cases = rule("link-handshake", "Handshake")
    for side, role in enumerate(ROLES):
        talk = Talk(side)
        stream, so_far = b"".join(talk.heard), talk.sent[0].hex()
        expected = talk.outcome(cipher="chacha20poly1305", record_size=2048)
        yield cases.valid(role, f"Every byte that the {role} sends, and what it learns.", talk.given(), **expected)
        about = "Nothing is established before the last byte."
        yield cases.valid(f"{role}-unfinished", about, talk.given(stream[:-1]), sent=so_far, session=None)
        last = len(stream) - len(talk.heard[-1])
        for name, index in {"start": last + 2, "static-key": -40, "hello": -20, "tag": -1}.items():
            about = "One bit of the last message heard was changed."
            yield cases.invalid(f"{role}-changed-{name}", about, talk.given(flip(stream, index)), sent=so_far)
        given = talk.given(stream[:last] + prefixed(talk.heard[-1][2:50]))
        yield cases.invalid(f"{role}-cut", "A message of 48 bytes is too short for a static key.", given, sent=so_far)
        given = talk.given(stream[:last] + prefixed(talk.heard[-1][2:49]))
        yield cases.invalid(f"{role}-hears-length-47", f"Message {side + 2} is below the least.", given, sent=so_far)
        longest, too_long = (Talk(side, {"size": length - (96, 64)[side]}) for length in (256, 257))
        about = f"A longer hello may bring message {side + 2} to 256 bytes."
        yield cases.valid(f"{role}-hears-length-256", about, longest.given(), **longest.outcome())
        about = f"Message {side + 2} is sound, but a byte too long."
        yield cases.invalid(f"{role}-hears-length-257", about, too_long.given(), sent=so_far)

    talk = Talk(0)
    for call, name in enumerate(["ephemeral", "static"]):
        end = low_order(1, name[0], call)
        end.read_message(talk.sent[0][2:])
        given = talk.given(prefixed(bytes(end.write_message(HELLOS[1].payload()))))
        about = f"A responder with a low-order {name} key gets no message 3."
        yield cases.invalid(f"initiator-hears-low-order-{name}", about, given, sent=talk.sent[0].hex())
    yield cases.invalid("initiator-reflected", "Its own message comes back.", talk.given(talk.sent[0]))
    yield cases.invalid("initiator-other-group", "The reply is for another group.", talk.given(secrets=[OTHER.hex()]))

    talk = Talk(1)
    given = talk.given(secrets=[OTHER.hex(), SECRET.hex()])
    yield cases.valid("second-group", "The responder tries each of its groups.", given, **talk.outcome())
    for name, (given, about) in {
        "other-group": (talk.given(secrets=[OTHER.hex()]), "A stranger gets no reply."),
        "no-groups": (talk.given(secrets=[]), "A node with no group does not link."),
        "other-version": (
            talk.given(prefixed(bytes(start(0, b"lanfirst/2", SECRET).write_message()))),
            "Another prologue gets no reply.",
        ),
        "changed-first-message": (talk.given(flip(talk.heard[0], 2)), "The ephemeral key was changed."),
        "length-47": (talk.given(b"\x00\x2f"), "A length below 48 is refused at once."),
        "length-257": (talk.given(b"\x01\x01"), "A length above 256 is refused at once."),
        "http": (talk.given(b"GET / HTTP/1.1\r\n\r\n"), "Another protocol gets no reply."),
    }.items():
        yield cases.invalid(name, about, given, sent="")
    about = "A replayed handshake meets a fresh ephemeral key, and fails at message 3."
    yield cases.invalid("replay", about, talk.given(ephemeral_key=sample("fresh", 32).hex()))
    given = talk.given(prefixed(bytes(low_order(0, "e", 0).write_message())))
    about = "A low-order ephemeral key gets no reply."
    yield cases.acceptable("low-order-ephemeral", about, given, sent="", session=None) | {"refusal": {"sent": ""}}
    end = low_order(0, "s", 2)
    first = prefixed(bytes(end.write_message()))
    end.read_message(talk.sent[0][2:])
    given = talk.given(first + prefixed(bytes(end.write_message(HELLOS[0].payload()))))
    yield cases.invalid(
        "low-order-static", "Anyone could pass for a low-order static key.", given, sent=talk.sent[0].hex()
    )
    talk = Talk(1, first=bytes(208))
    yield cases.valid(
        "first-payload", "A payload in message 1 is ignored, up to 256 bytes.", talk.given(), **talk.outcome()
    )


def hellos() -> Iterator[Json]:
    cases, portable = rule("link-hello", "Handshake"), {"cipher": "chacha20poly1305"}
    variants: dict[str, tuple[Json, Json, Json, str]] = {
        "their-size": ({"record_size": 4096}, {"record_size": 9000}, {"record_size": 4096}, "The smaller size holds."),
        "our-size": ({"record_size": 9000}, {"record_size": 4096}, {"record_size": 4096}, "Whoever gave it."),
        "size-ceiling": (
            {"record_size": 2**32 - 1},
            {"record_size": 1 << 20},
            {"record_size": 131136},
            "It has a ceiling.",
        ),
        "both-aes": ({"flags": 1}, {"flags": 1}, {"cipher": "aes256gcm"}, "Both offer AES."),
        "their-aes": ({"flags": 1}, {}, portable, "Only the far end offers AES."),
        "our-aes": ({}, {"flags": 1}, portable, "Only this end offers AES."),
        "other-flags": ({"flags": 0xFE}, {"flags": 1}, portable, "The flag's other bits are ignored."),
        "no-port": ({"port": 0}, {}, {}, "An end may accept no links."),
        "grown": ({"size": 40}, {}, {}, "Later bytes are ignored."),
    }
    for name, (theirs, ours, agreed, about) in variants.items():
        for side, prefix in enumerate(["", "responder-"]):
            talk = Talk(side, theirs, ours)
            yield cases.valid(prefix + name, about, talk.given(), **talk.outcome(**agreed))
    for side, role in enumerate(ROLES):
        yield cases.invalid(f"{role}-hears-short", "A hello of 14 bytes.", Talk(side, {"size": 14}).given())
        yield cases.invalid(f"{role}-hears-2047", "Too small a record size.", Talk(side, {"record_size": 2047}).given())


def records() -> Iterator[Json]:
    cases, texts = rule("link-records", "Records"), [b"first", b"", sample("third", 100)]
    shown = [text.hex() for text in texts]
    for cipher, hello in {"chacha": {"flags": 0}, "aes": {"flags": 1}}.items():
        for side, role in enumerate(ROLES):
            talk = Talk(side, hello, hello)
            given = talk.then(*(talk.record(count, text) for count, text in enumerate(texts))) | {"seal": shown}
            sealed = [talk.record(count, text, side).hex() for count, text in enumerate(texts)]
            yield cases.valid(
                f"{cipher}-{role}", "Three records each way, one empty.", given, opened=shown, sealed=sealed
            )
        for name, discard in {"rekey": 65535, "second-rekey": 131071}.items():
            sealed = [talk.record(count, text, 1).hex() for count, text in enumerate(texts, discard)]
            about = "The last record under one key, and the first two under the next."
            yield cases.valid(f"{cipher}-{name}", about, talk.given(discard=discard, seal=shown), sealed=sealed)
            given = talk.then(*(talk.record(count, text) for count, text in enumerate(texts, discard)))
            given |= {"skip": discard, "seal": shown[:1]}
            about, sealed = "The same on receipt, which leaves our own key alone.", [talk.record(0, texts[0], 1).hex()]
            yield cases.valid(f"{cipher}-hears-{name}", about, given, opened=shown, sealed=sealed)
        for name, (skip, rekeys, count, about) in {
            "old-key": (65536, 0, 65536, "The record with the count 65,536 is still under the first key."),
            "early-key": (65535, 1, 65535, "The one before it is already under the second."),
            "reset-count": (65536, 1, 0, "The count starts again with the second key."),
        }.items():
            given = talk.then(talk.under(rekeys, count, b"first")) | {"skip": skip}
            yield cases.invalid(f"{cipher}-hears-{name}", about, given)
        for name, index in {"text": 4, "tag": -1}.items():
            yield cases.invalid(
                f"{cipher}-changed-{name}", "One bit.", talk.then(flip(talk.record(0, b"first"), index))
            )

    talk = Talk(1)
    first, largest = talk.record(0, b"first"), sample("largest", 2048)
    yield cases.valid(
        "largest", "A record of the agreed size.", talk.then(talk.record(0, largest)), opened=[largest.hex()]
    )
    given = talk.then(first, talk.record(1, b"second")[:-1])
    yield cases.valid("unfinished", "Nothing of a record is used before its tag.", given, opened=shown[:1])
    yield cases.invalid("too-long", "A longer one is refused by its length alone.", talk.then(struct.pack(">I", 2065)))
    yield cases.invalid("4-gib", "The largest length.", talk.then(b"\xff" * 4))
    yield cases.invalid("shorter-than-tag", "A length of 15.", talk.then(struct.pack(">I", 15) + bytes(15)))
    yield cases.invalid("zero-length", "A length of zero.", talk.then(bytes(4)))
    yield cases.invalid("replayed", "A record comes twice.", talk.then(first, first))
    yield cases.invalid("skipped", "A record is missing.", talk.then(first, talk.record(2, b"third")))
    yield cases.invalid("reflected", "Our own record comes back.", talk.then(talk.record(0, b"first", 1)))


def agreements() -> Iterator[Json]:
    cases, text = rule("link-records", "Records"), sample("longer", 2049)
    for name, (theirs, ours) in {"their": (2049, 4096), "our": (4096, 2049)}.items():
        talk = Talk(1, {"record_size": theirs}, {"record_size": ours})
        about = f"The agreed size is that of {name} hello."
        yield cases.valid(f"at-{name}-size", about, talk.then(talk.record(0, text)), opened=[text.hex()])
        about = "A record one byte longer is refused, though one hello allows it."
        yield cases.invalid(f"above-{name}-size", about, talk.then(struct.pack(">I", 2050 + 16)))
    talk = Talk(1, {}, {"record_size": 4096})
    yield cases.invalid("seals-above-their-size", "Nor is one sent.", talk.given(seal=[text.hex()]))
    talk = Talk(1, {"record_size": 1 << 20}, {"record_size": 1 << 20})
    at, above = (talk.then(struct.pack(">I", size + 16)) for size in (131136, 131137))
    yield cases.valid("at-ceiling", "A record of 131,136 bytes is waited for.", at, opened=[])
    yield cases.invalid("above-ceiling", "A longer one is not, whatever the hellos say.", above)

    for name, (theirs, ours) in {"their": (1, 0), "our": (0, 1), "both": (1, 1)}.items():
        talk = Talk(1, {"flags": theirs}, {"flags": ours})
        if not talk.aes:
            given = talk.then(talk.record(0, b"first")) | {"seal": [""]}
            about, sealed = "After one offer of AES, records use ChaCha20-Poly1305.", [talk.record(0, b"", 1).hex()]
            yield cases.valid(f"{name}-aes", about, given, opened=[b"first".hex()], sealed=sealed)
        talk.aes = not talk.aes
        about = "A record under the cipher that was not agreed."
        yield cases.invalid(f"{name}-aes-other-cipher", about, talk.then(talk.record(0, b"first")))


def own_proofs() -> Iterator[Json]:
    cases = replace(rule("link-proof", "Proofs"), op="lanfirst.proofs")
    for side, role in enumerate(ROLES):
        talk = Talk(side)
        for name, secrets in {"one": [SECRET], "each": [SECRET, OTHER]}.items():
            due = [mac(mac(secret, b"lanfirst proof"), talk.hash + bytes([side]))[:16] for secret in secrets]
            given = talk.given(secrets=[secret.hex() for secret in secrets])
            about = f"The {role} first proves each of its groups, in its own role."
            frames = unordered([{"type": "proof", "proof": proof.hex()} for proof in due])
            yield cases.valid(f"{role}-sends-{name}", about, given, frames=frames)
        given = talk.given(b"".join(talk.heard)[:-1])
        yield cases.declines(f"{role}-sends-none", "Nothing is proved before the handshake ends.", given, frames=[])


def proofs() -> Iterator[Json]:
    cases = Cases("lanfirst/link-proof", "lanfirst.proof", "link-proof", protocol("Proofs; computed"))
    link = Talk(0).hash

    def given(sender: str, role: int, secret: bytes = SECRET, label: bytes = b"lanfirst proof") -> Json:
        proof = mac(mac(secret, label), link + bytes([role]))[:16]
        return {"secret": SECRET.hex(), "handshake_hash": link.hex(), "sender": sender, "proof": proof.hex()}

    for side, role in enumerate(ROLES):
        yield cases.valid(role, f"The {role}'s proof.", given(role, side))
        yield cases.invalid(f"{role}-reflects", f"The {role} sends back the other end's proof.", given(role, 1 - side))
    good = given("initiator", 0)
    yield cases.invalid("other-group", "Another group's proof.", given("initiator", 0, OTHER))
    yield cases.invalid(
        "other-key", "The handshake key proves nothing.", given("initiator", 0, label=b"lanfirst handshake")
    )
    yield cases.invalid("other-link", "A proof from another link.", good | {"handshake_hash": flip(link, 31).hex()})
    yield cases.invalid(
        "changed", "All 16 bytes count.", good | {"proof": flip(bytes.fromhex(good["proof"]), 15).hex()}
    )


def vectors() -> Iterator[Json]:
    for make in (handshakes, hellos, records, agreements, proofs, own_proofs):
        yield from make()
