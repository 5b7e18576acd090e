"""A torrent's info dictionary: the limits on its pieces, and the keys of a folder."""

from collections.abc import Iterator
from typing import Any

from .kit import Cases, Json, protocol

MIB = 1 << 20
FILE = {"length": 5, "path": ["a", "file"]}
LINK = {"attr": "l", "length": 0, "path": ["a", "b", "link"], "symlink path": ["a", "file"]}


def bencode(value: Any) -> bytes:
    if isinstance(value, int):
        return b"i%de" % value
    if isinstance(value, str):
        return b"%d:%b" % (len(value.encode()), value.encode())
    if isinstance(value, list):
        return b"l%be" % b"".join(map(bencode, value))
    return b"d%be" % b"".join(bencode(key) + bencode(value[key]) for key in sorted(value))


def info(entries: Json, piece_length: int = 16384, hashes: int = 1) -> Json:
    return {"bytes": bencode({"name": "top", "piece length": piece_length, **entries}).hex(), "hashes": hashes}


def pieces() -> Iterator[Json]:
    cases = Cases("lanfirst/piece-limits", "lanfirst.info.decode", "piece-limits", protocol("Keys and IDs"))
    for name, (length, piece_length, count, about) in {
        "shortest": (3, 1, 3, "A piece may have one byte."),
        "longest": (256 * MIB + 1, 256 * MIB, 2, "It may have 256 MiB, and the last may be shorter."),
        "most": (3 << 21, 3, 1 << 21, "There may be 2,097,152 pieces."),
    }.items():
        yield cases.valid(
            name, about, info({"length": length}, piece_length, count), piece_length=piece_length, pieces=count
        )
    for name, (length, piece_length, count, about) in {
        "empty": (0, 0, 0, "A piece length of zero."),
        "too-long": (5, 256 * MIB + 1, 1, "A piece length one byte above 256 MiB."),
        "past-32-bits": (5, (1 << 32) + 16384, 1, "A piece length whose low 32 bits would do."),
        "too-many": ((3 << 21) + 1, 3, (1 << 21) + 1, "One piece too many."),
    }.items():
        yield cases.invalid(name, about, info({"length": length}, piece_length, count))


def folders() -> Iterator[Json]:
    cases = Cases("lanfirst/folder-keys", "lanfirst.info.decode", "folder-keys", protocol("Folders"))
    bare: Json = {"folders": [], "omitted": [], "excluded": 0}
    bare["files"] = [{"path": FILE["path"], "length": 5, "executable": False, "private": False, "link": None}]
    yield cases.valid("none", "A folder needs none of the keys.", info({"files": [FILE]}), **bare)
    omitted = [{"path": ["a", why], "why": why} for why in ("outside", "broken", "special", "unfinished", "name")]
    keys = {"folders": [["a", "empty"], ["b"]], "omitted": omitted, "excluded": 7}
    for key, value in keys.items():
        given = info({"files": [FILE], f"lanfirst.{key}": value})
        yield cases.valid(key, f"Reads `lanfirst.{key}`.", given, **bare | {key: value})
    for name, (entry, shown, about) in {
        "executable": (FILE | {"attr": "x"}, {"executable": True, "private": False}, "Reads the attribute `x`."),
        "private": (
            FILE | {"lanfirst.private": 1},
            {"executable": False, "private": True},
            "Only its owner may read it.",
        ),
        "shortest-link": (LINK, {"link": "../file"}, "A link's text is the shortest way to its `symlink path`."),
        "link": (LINK | {"lanfirst.link": "../../a/file"}, {"link": "../../a/file"}, "Unless its entry gives another."),
    }.items():
        given = info({"files": [{"length": 1, "path": ["first"]}, entry]})
        yield cases.valid(name, about, given, files=[{"private": False, "link": None}, shown])
    for name, (entries, about) in {
        "not-private": ({"files": [FILE | {"lanfirst.private": 0}]}, "Zero does not make a file private."),
        "not-a-link": ({"files": [FILE | {"lanfirst.link": "b"}]}, "A text does not make a file a link."),
        "private-on-top": ({"files": [FILE], "lanfirst.private": 1}, "An entry's key means nothing in the dictionary."),
        "in-an-entry": (
            {"files": [FILE | {f"lanfirst.{key}": value for key, value in keys.items()}]},
            "The dictionary's keys mean nothing in an entry.",
        ),
    }.items():
        yield cases.declines(name, about, info(entries), **bare)


def vectors() -> Iterator[Json]:
    yield from pieces()
    yield from folders()
