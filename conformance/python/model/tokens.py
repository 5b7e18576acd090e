"""Invites and links."""

import base64
import hashlib
import re

from .common import Json, Refused

PREFIX = "lanfirst-"


def check(label: str, context: bytes, start: bytes) -> bytes:
    return hashlib.sha256(f"lanfirst {label}\0".encode() + context + start).digest()[:4]


def write(label: str, context: bytes, body: bytes) -> str:
    start = b"\x01" + body
    return base64.b32encode(start + check(label, context, start)).decode().rstrip("=").lower()


def read(label: str, context: bytes, text: str) -> bytes:
    try:
        token = base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)
    except ValueError:
        raise Refused("malformed") from None
    if len(token) < 5 or token[-4:] != check(label, context, token[:-4]):
        raise Refused("malformed")
    if token[0] != 1:
        raise Refused("version")
    return token[1:-4]


def pasted(given: Json) -> str:
    return re.sub(r"[\r\n]", "", given["text"]).strip(" '\"").lower()


def decode_invite(given: Json) -> Json:
    text = pasted(given)
    if not text.startswith(PREFIX):
        raise Refused("malformed")
    body = read("invite", b"", text.removeprefix(PREFIX))
    if not 1 <= len(body) - 32 <= 64:
        raise Refused("malformed")
    try:
        return {"name": body[32:].decode(), "secret": body[:32].hex()}
    except UnicodeDecodeError:
        raise Refused("malformed") from None


def encode_invite(given: Json) -> Json:
    return {"text": PREFIX + write("invite", b"", bytes.fromhex(given["secret"]) + given["name"].encode())}


def decode_link(given: Json) -> Json:
    parameters = dict(re.findall(r"[?&]([^=&]+)=([^&]*)", pasted(given)))
    info_hash = parameters["xt"].removeprefix("urn:btih:")
    token = parameters.get("x.lanfirst")
    secret = b"" if token is None else read("link", bytes.fromhex(info_hash), token)
    if len(secret) not in (0, 32):
        raise Refused("malformed")
    return {"info_hash": info_hash, "secret": secret.hex() or None}


def encode_link(given: Json) -> Json:
    token = write("link", bytes.fromhex(given["info_hash"]), bytes.fromhex(given["secret"] or ""))
    return {"text": f"magnet:?xt=urn:btih:{given['info_hash']}&x.lanfirst={token}"}
