"""Destination hashes and names."""

import base64
import hashlib
from collections.abc import Iterator

from .kit import Cases, Json, sample

KEYS = sample("destination keys", 384)
DESTINATIONS = {
    "null-certificate": (KEYS + bytes.fromhex("000000"), "A destination of 387 bytes, with an empty certificate."),
    "ed25519": (KEYS + bytes.fromhex("05000400070000"), "A key certificate makes 391 bytes, and pads the base64."),
    "p521": (KEYS + bytes.fromhex("05000800030000c0ffee00"), "A certificate with the rest of a long signing key."),
}


def text(binary: bytes) -> Json:
    return {"base64": base64.b64encode(binary).decode().translate(str.maketrans("+/", "-~"))}


def named(binary: bytes) -> Json:
    digest = hashlib.sha256(binary).digest()
    return {"hash": digest.hex(), "name": base64.b32encode(digest)[:52].decode().lower() + ".b32.i2p"}


def vectors() -> Iterator[Json]:
    source = "I2P common structures, Destination; computed"
    cases = Cases("i2p/destination", "i2p.destination", "i2p-destination", source)
    for name, (binary, about) in DESTINATIONS.items():
        yield cases.valid(name, about, text(binary), **named(binary))
    binary = KEYS + b"\x01\x01\x02" + sample("certificate", 258)
    about = "A rare certificate may be refused. If it is read, both bytes of its length count."
    yield cases.acceptable("long-certificate", about, text(binary), **named(binary))
    binary = DESTINATIONS["ed25519"][0]
    about = "Of a private key, only the destination may be hashed."
    yield cases.acceptable("private-key", about, text(binary + sample("private", 288)), **named(binary))
    about = "Standard base64 is not I2P's, but if it is read, it is the same destination."
    yield cases.acceptable("standard-base64", about, {"base64": base64.b64encode(binary).decode()}, **named(binary))
    yield cases.invalid("empty", "No bytes are no destination.", text(b""))
    yield cases.invalid("no-certificate", "The keys alone are no destination.", text(KEYS))
    yield cases.invalid("cut-certificate", "The certificate is shorter than it says.", text(binary[:-1]))

    cases = Cases("i2p/name", "i2p.name", "i2p-destination", "I2P naming; computed")
    name, digest = named(binary)["name"], named(binary)["hash"]
    yield cases.valid("plain", "A name is the hash in base32.", {"name": name}, hash=digest)
    yield cases.acceptable("upper-case", "Capitals, if read, name the same hash.", {"name": name.upper()}, hash=digest)
    yield cases.invalid("short", "51 characters hold no hash.", {"name": name[1:]})
    yield cases.invalid("not-base32", "The digit 1 is not in base32.", {"name": "1" + name[1:]})
    yield cases.invalid("host-name", "An address-book name holds no hash.", {"name": "example.i2p"})
