"""The names of shares, and which symbolic links may be made."""

import hashlib
from collections.abc import Iterator

from .kit import Cases, Json, protocol


def names() -> Iterator[Json]:
    cases = Cases("lanfirst/share-name", "lanfirst.share_name", "share-name", protocol("Named shares"))
    loose = "Case, and the spaces around a name, do not count."
    for label, (typed, plain, about) in {
        "plain": ("data", "data", loose),
        "typed": (" Büro ÄB\t", "büro äb", loose),
        "capital-sigma": ("ΟΔΟΣ", "οδοσ", "Each character is lowered alone, so a last sigma gets no final form."),
        "final-sigma": ("οδος", "οδος", "A final sigma is in lower case already, and stays."),
    }.items():
        key = hashlib.sha256(b"lanfirst share\0" + hashlib.sha256(plain.encode()).digest()).digest()[:20]
        yield cases.valid(label, about, {"name": typed}, id=key.hex())


def path(count: int) -> str:
    return "/".join("x" * count)


def chain(length: int, end: str) -> dict[str, str]:
    """The links of a chain from its second on, each named by its number. The last has the text `end`."""
    return {f"a/{number}": str(number + 1) for number in range(2, length)} | {f"a/{length}": end}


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

    good, absolute = {"a/good": "b"}, {"a/root": "/"}
    for label, (text, others, about) in {
        "through-good-link": ("good/file", good, "It may pass through a link that stays inside."),
        "absolute-elsewhere": ("b/file", absolute, "A link that is not on its way does not count."),
        "names-256": (path(256), {}, "256 names are followed."),
        "names-256-in-all": (f"far/{path(127)}", {"a/far": path(128)}, "Those of the links on its way count too."),
        "links-64": ("2", chain(64, "file"), "A chain of 64 links may end inside."),
        "links-65": ("2", chain(65, "/etc"), "A chain of 65 links leads nowhere, whatever the last one says."),
    }.items():
        yield cases.valid(label, about, tree | {"text": text, "links": others})
    for label, (text, others, about) in {
        "absolute-on-the-way": ("root/etc", absolute, "A link on its way is not relative."),
        "behind-good-link": ("good/out", good | {"a/b/out": "../../.."}, "A good link leads to one that climbs out."),
        "names-257": (path(257), {}, "It has more than 256 names."),
        "names-257-in-all": (f"far/{path(128)}", {"a/far": path(128)}, "So it has with the link on its way."),
        "links-64-outside": ("2", chain(64, "/etc"), "A chain of 64 links is followed to its end."),
    }.items():
        yield cases.invalid(label, about, tree | {"text": text, "links": others}, reason="outside")
