"""The digests that a URL or an origin gives."""

import base64
import re
from collections.abc import Iterator

from .common import Json, Refused
from .headers import Head

SIZES = {"sha256": 32, "sha512": 64, "sha1": 20, "gitblob": 20, "md5": 16, "crc64nvme": 8, "crc32c": 4, "crc32": 4}
# An algorithm's name and a value, as they were written, and whether it is binding.
Claim = tuple[str, str, bool]


def algorithm(name: str) -> str:
    name = name.strip().lower().replace("-", "")
    return "sha1" if name == "sha" else name


def decode(name: str, text: str) -> str | None:
    size, text = SIZES.get(algorithm(name)), text.strip(' :"')
    if size and re.fullmatch(f"[0-9a-fA-F]{{{2 * size}}}", text):
        return f"{algorithm(name)}:{text.lower()}"
    is_base64 = len(text) % 4 == 0 and re.fullmatch("[0-9a-zA-Z+/]+={0,2}", text)
    value = base64.b64decode(text) if is_base64 else b""
    return f"{algorithm(name)}:{value.hex()}" if len(value) == size else None


def in_fragment(fragment: str) -> list[str | None]:
    pairs = [pair.partition("=") for pair in fragment.split("&") if "=" in pair]
    found = [decode(name, text) for name, _, text in pairs if algorithm(name) in SIZES]
    if None in found:
        raise Refused("no digest")
    return found


def listed(head: Head, field: str, binding: bool) -> list[Claim]:
    return [(name, text, binding) for name, _, text in (item.partition("=") for item in head.items(field))]


def prefixed(head: Head, prefix: str, binding: bool) -> list[Claim]:
    return [(name, head.get(prefix + name), binding) for name in SIZES]


def linked(head: Head) -> list[Claim]:
    return [("sha256", head.get("x-linked-etag"), True), ("gitblob", head.get("x-linked-etag"), False)]


def claims(heads: list[Head]) -> Iterator[Claim]:
    last, is_whole = heads[-1], heads[-1].status != 206
    yield from listed(last, "repr-digest", True) + listed(last, "digest", True)
    if is_whole:
        yield from [*listed(last, "content-digest", True), ("md5", last.get("content-md5"), False)]
    stored, served = (last.get(field) or "identity" for field in ("x-goog-stored-content-encoding", "content-encoding"))
    if stored.lower() == served.lower():
        yield from listed(last, "x-goog-hash", True)
    if last.is_encoded():
        return
    if last.get("x-amz-checksum-type") != "COMPOSITE":
        yield from prefixed(last, "x-amz-checksum-", is_whole)
    yield from [*prefixed(last, "x-checksum-", True), *linked(last), ("md5", last.get("x-ms-blob-content-md5"), False)]
    for head in heads[:-1]:
        pairs = [pair.partition("=") for pair in head.get("location").partition("#")[2].split("&")]
        yield from [(name, text, True) for name, _, text in pairs]
        yield from linked(head) + listed(head, "digest", False) + prefixed(head, "x-checksum-", False)


def offered(heads: list[Head]) -> list[Json]:
    found = {(digest, binding) for name, text, binding in claims(heads) if (digest := decode(name, text))}
    return [{"digest": digest, "binding": binding} for digest, binding in sorted(found)]
