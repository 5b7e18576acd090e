"""Keys and IDs."""

import hashlib
import hmac

from .common import Json, Refused

MIB = 1 << 20


def mac(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


def group_key(secret: str, purpose: str) -> bytes:
    return mac(bytes.fromhex(secret), f"lanfirst {purpose}".encode())


def identify(given: Json) -> Json:
    text = bytes.fromhex(given["bytes"])
    if given["of"] == "version":
        text = bytes.fromhex(given["name"]) + given["length"].to_bytes(8, "big") + text
    return {"id": hashlib.sha256(f"lanfirst {given['of']}\0".encode() + text).digest()[:20].hex()}


def xor(a: str, b: str) -> int:
    return int(a, 16) ^ int(b, 16)


def distance(given: Json) -> Json:
    apart = xor(given["a"], given["b"])
    return {"distance": f"{apart:040x}", "shared_prefix": 160 - apart.bit_length()}


def layout(given: Json) -> Json:
    length, piece_length = given["length"], 2 * MIB
    while length > piece_length << 20 and piece_length < 256 * MIB:
        piece_length *= 2
    pieces = -(-length // piece_length)
    if pieces > 1 << 21:
        raise Refused("too many pieces")
    return {"piece_length": piece_length, "pieces": pieces}


def verify_proof(given: Json) -> Json:
    role = bytes([["initiator", "responder"].index(given["sender"])])
    expected = mac(group_key(given["secret"], "proof"), bytes.fromhex(given["handshake_hash"]) + role)[:16]
    if not hmac.compare_digest(expected, bytes.fromhex(given["proof"])):
        raise Refused("not this group's proof")
    return {}
