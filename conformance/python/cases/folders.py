"""The names of shares, and which symbolic links may be made."""

import hashlib
from collections.abc import Iterator

from .kit import Cases, Json, protocol


def names() -> Iterator[Json]:
    cases = Cases("lanfirst/share-name", "lanfirst.share_name", "share-name", protocol("Named shares"))
    for label, (typed, plain) in {"plain": ("data", "data"), "typed": (" Büro ÄB\t", "büro äb")}.items():
        key = hashlib.sha256(b"lanfirst share\0" + hashlib.sha256(plain.encode()).digest()).digest()[:20]
        yield cases.valid(label, "Case, and the spaces around a name, do not count.", {"name": typed}, id=key.hex())


def links() -> Iterator[Json]:
    cases = Cases("lanfirst/symlink", "lanfirst.symlink", "symlinks", protocol("Folders"))
    tree = {"path": "a/link", "folders": ["a", "a/b"], "links": {"a/top": "..", "a/out": "../..", "a/loop": "loop"}}
    for label, (text, about) in {
        "sibling": ("b/file", "It stays below its own folder."),
        "up": ("../other", "It may climb to the top."),
        "through-folder": ("b/../file", "`..` may follow a real folder."),
        "circle": ("loop", "A circle leads nowhere."),
    }.items():
        yield cases.valid(label, about, tree | {"text": text})
    for label, (text, about) in {
        "absolute": ("/etc", "It is not relative."),
        "above": ("../../other", "It climbs above the top."),
        "through-link": ("top/..", "`..` follows a link."),
        "through-nothing": ("missing/../file", "`..` follows what is no folder."),
        "chain": ("out", "A link on its way climbs above the top."),
    }.items():
        yield cases.invalid(label, about, tree | {"text": text}, reason="outside")
