"""A torrent's info dictionary, with the keys of a folder."""

from .common import Cursor, Json, Refused
from .extension import bdecode
from .ids import MIB


def names(path: list[bytes]) -> list[str]:
    return [name.decode() for name in path]


def shortest_way(folder: list[str], target: list[str]) -> str:
    while folder and target and folder[0] == target[0]:
        folder, target = folder[1:], target[1:]
    return "/".join([".."] * len(folder) + target) or "."


def decode(given: Json) -> Json:
    size = 20 * given["hashes"]
    top = bdecode(Cursor(bytes.fromhex(given["bytes"])[:-1] + b"6:pieces%d:%be" % (size, bytes(size))))
    files = []
    for entry in top.get(b"files", [top]):
        path, attributes, link = names(entry.get(b"path", [])), entry.get(b"attr", b""), None
        if b"l" in attributes:
            link = entry.get(b"lanfirst.link", b"").decode() or shortest_way(path[:-1], names(entry[b"symlink path"]))
        marks = {"executable": b"x" in attributes, "private": entry.get(b"lanfirst.private") == 1}
        files.append({"path": path, "length": entry.get(b"length", 0), "link": link, **marks})
    piece_length = top[b"piece length"]
    if not 1 <= piece_length <= 256 * MIB:
        raise Refused("piece length out of range")
    pieces = -(-sum(file["length"] for file in files) // piece_length)
    if pieces > 1 << 21 or 20 * pieces != len(top[b"pieces"]):
        raise Refused("wrong number of pieces")
    return {
        "piece_length": piece_length,
        "pieces": pieces,
        "files": files,
        "folders": [names(path) for path in top.get(b"lanfirst.folders", [])],
        "omitted": [
            {"path": names(it[b"path"]), "why": it[b"why"].decode()} for it in top.get(b"lanfirst.omitted", [])
        ],
        "excluded": top.get(b"lanfirst.excluded", 0),
    }
