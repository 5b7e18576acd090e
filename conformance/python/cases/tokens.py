"""Invites and links."""

import base64
from collections.abc import Iterator
from dataclasses import replace

from .kit import Cases, Json, derive, flip, protocol, sample

SECRET, INFO_HASH = sample("invited group", 32), sample("linked content", 20)


def checked(label: str, start: bytes, context: bytes = b"") -> bytes:
    return start + bytes.fromhex(derive(f"lanfirst {label}", context + start))[:4]


def base32(token: bytes) -> str:
    return base64.b32encode(token).decode().lower().replace("=", "")


def invite(name: bytes, version: bytes = b"\x01", label: str = "invite") -> str:
    return "lanfirst-" + base32(checked(label, version + SECRET + name))


def link(token: bytes | None, info_hash: bytes = INFO_HASH) -> str:
    return f"magnet:?xt=urn:btih:{info_hash.hex()}" + ("" if token is None else f"&x.lanfirst={base32(token)}")


def invites() -> Iterator[Json]:
    cases = Cases("lanfirst/invite", "lanfirst.invite.decode", "invite", protocol("Invites and links"))
    for name, group in {"plain": "office", "shortest": "x", "longest": "ä" * 32}.items():
        text, fields = invite(group.encode()), {"name": group, "secret": SECRET.hex()}
        size = len(group.encode())
        yield cases.valid(f"decode-{name}", f"Reads a name of {size} bytes.", {"text": text}, **fields)
        encoding = replace(cases, op="lanfirst.invite.encode")
        yield encoding.valid(f"encode-{name}", f"Writes a name of {size} bytes.", fields, text=text)
    text = invite(b"office")
    given = {"text": f' "{text[:30]}\r\n{text[30:]}" '.upper()}
    yield cases.valid("pasted", "Case, line breaks, spaces and quotes are ignored.", given, name="office")
    for name, (wrong, about) in {
        "no-prefix": (text.removeprefix("lanfirst-"), "The token alone is no invite."),
        "typo": ("lanfirst-" + base32(flip(checked("invite", b"\x01" + SECRET + b"office"), 9)), "One bit differs."),
        "typo-in-version": (
            "lanfirst-" + base32(flip(checked("invite", b"\x01" + SECRET + b"office"), 0)),
            "A typo is never taken for a new format.",
        ),
        "cut": (text[:-8], "Its end is missing."),
        "not-base32": (text[:-2] + "18", "The digits 1 and 8 are not in base32."),
        "no-name": (invite(b""), "A name has at least one byte."),
        "long-name": (invite(b"x" * 65), "A name has at most 64 bytes."),
        "not-utf-8": (invite(b"\xff"), "A name is UTF-8."),
        "label-of-a-link": (invite(b"office", label="link"), "The check has the invite's own label."),
    }.items():
        yield cases.invalid(name, about, {"text": wrong}, reason="malformed")
    about = "A later version is told from a typo by its check."
    yield cases.invalid("version-2", about, {"text": invite(b"office", b"\x02")}, reason="version")


def links() -> Iterator[Json]:
    cases = Cases("lanfirst/magnet", "lanfirst.magnet.decode", "magnet", protocol("Invites and links"))
    for name, secret in {"one-off": SECRET, "named-group": b""}.items():
        text = link(checked("link", b"\x01" + secret, INFO_HASH))
        fields: Json = {"info_hash": INFO_HASH.hex(), "secret": secret.hex() or None}
        yield cases.valid(f"decode-{name}", f"Reads a secret of {len(secret)} bytes.", {"text": text}, **fields)
        encoding = replace(cases, op="lanfirst.magnet.encode")
        yield encoding.valid(f"encode-{name}", f"Writes a secret of {len(secret)} bytes.", fields, text=text)
    token = checked("link", b"\x01" + SECRET, INFO_HASH)
    yield cases.valid("foreign", "Any other magnet URI has no check.", {"text": link(None)}, secret=None)
    given = {"text": f"'{link(token)[:40]}\n{link(token)[40:]}&dn=a' ".upper()}
    yield cases.valid("pasted", "Case, line breaks, spaces and quotes are ignored.", given, secret=SECRET.hex())
    for name, (wrong, about) in {
        "typo-in-hash": (link(token, flip(INFO_HASH, 19)), "The check covers the info hash."),
        "typo-in-secret": (link(flip(token, 9)), "The check covers the secret."),
        "empty-token": (link(b""), "The parameter holds at least a version and a check."),
        "short-secret": (link(checked("link", b"\x01" + SECRET[1:], INFO_HASH)), "A secret has 0 or 32 bytes."),
    }.items():
        yield cases.invalid(name, about, {"text": wrong}, reason="malformed")
    given = {"text": link(checked("link", b"\x02" + SECRET, INFO_HASH))}
    yield cases.invalid("version-2", "A later version is told from a typo by its check.", given, reason="version")


def vectors() -> Iterator[Json]:
    yield from invites()
    yield from links()
