"""Content to trade, and what the tests know of BitTorrent apart from lanfirst."""

import random
import struct
import sys
import time
from hashlib import sha1, sha256
from pathlib import Path

from harness import HERE, Lan, Process, Word

PIECE = 32 << 10


def make_file(parent: Path, length: int = 3_000_017) -> Path:
    path = parent / "disk.img"
    path.write_bytes(random.Random(length).randbytes(length))
    return path


def make_folder(parent: Path) -> Path:
    """Its files end inside pieces, and have names that a URL must escape."""
    lengths = {"a.bin": 1_200_001, "empty": 0, "sub/100% #1.txt": 5, "sub/deep/größe.bin": 700_003, "z": PIECE}
    for name, length in lengths.items():
        path = parent / "our photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(random.Random(name).randbytes(length))
    return parent / "our photos"


def contents(path: Path, ignoring: str | tuple[()] = ()) -> dict[str, str]:
    """The SHA-256 of this file, or of each one below this folder whose path does not start with `ignoring`."""
    files = {str(file.relative_to(path)): file for file in [path, *path.rglob("*")] if file.is_file()}
    return {
        name: sha256(file.read_bytes()).hexdigest() for name, file in files.items() if not name.startswith(ignoring)
    }


def wait_for_copy(original: Path, folder: Path, seconds: float = 60, ignoring: str | tuple[()] = ()) -> None:
    wanted, deadline = contents(original, ignoring), time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.2)
        try:
            if contents(folder / original.name, ignoring) == wanted:
                return
        except FileNotFoundError:
            continue  # The client has renamed a file just now.
    raise TimeoutError(f"after {seconds} s, {folder} has {contents(folder)} instead of {wanted}")


def libtorrent(lan: Lan, host: int, *arguments: Word) -> Process:
    return lan.start(host, sys.executable, HERE / "lt_peer.py", *arguments)


def make_torrent(lan: Lan, path: Path, *options: Word) -> tuple[Path, str]:
    """Has libtorrent describe `path`. Gives the torrent file and its magnet URI."""
    torrent = path.with_name(path.name + ".torrent")
    return torrent, libtorrent(lan, 1, "create", path, torrent, "--piece-size", PIECE, *options).line()


def allowed_fast(four_bytes: bytes, info_hash: bytes, pieces: int, k: int = 10) -> list[int]:
    """The set of BEP 6, in order."""
    digest, chosen = four_bytes + info_hash, dict[int, None]()
    while len(chosen) < k:
        digest = sha1(digest).digest()
        chosen |= {word % pieces: None for word in struct.unpack(">5I", digest)}
    return list(chosen)[:k]
