"""What the command makes of .torrent files, sound and unsound."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import LANFIRST
from torrents import make_file, make_torrent

# file | bytes | kind | entries | total length | piece length | pieces | v1 info hash
ROW = re.compile(r"^\| (\S+\.torrent) \|(?: \w+ \|){3} (\d+) \| (\d+) \| (\d+) \| ([0-9a-f]{40}) \|$", re.MULTILINE)


def bencode(value):
    if isinstance(value, dict):
        return "d" + "".join(bencode(key) + bencode(value[key]) for key in sorted(value)) + "e"
    if isinstance(value, list):
        return "l" + "".join(map(bencode, value)) + "e"
    return f"i{value}e" if isinstance(value, int) else f"{len(value)}:{value}"


def torrent(**fields):
    info = {"name": "it", "piece length": 16384, "pieces": "h" * 20} | fields
    return bencode({"info": info, "url-list": "http://10.77.0.1:8000/"}).encode()


def with_path(*path):
    return torrent(files=[{"length": 1, "path": list(path)}])


# Each with words that its refusal must hold. A number stands for a file of that length.
UNSOUND = {
    "empty": (b"", "not a torrent"),
    "a web page": (b"<!DOCTYPE html>", "not a torrent"),
    "cut short": (torrent(length=1)[:-40], "ends in the middle"),
    "a string longer than the file": (b"d4:info99999999999999:x", "ends in the middle"),
    "no info": (b"de", "`info` is missing"),
    "a negative length": (torrent(length=-1), "`length` is missing or malformed"),
    "too few hashes": (torrent(length=16385), "hashes do not match"),
    "pieces of no length": (torrent(length=1, **{"piece length": 0}), "piece length"),
    "an exabyte": (torrent(length=1 << 60), "limit of 2,097,152 pieces"),
    "lengths that overflow": (torrent(files=[{"length": (1 << 63) - 1, "path": [n]} for n in "abc"]), "add up"),
    "a huge file": (1 << 40, "larger than the limit"),
    "nested lists": (b"d4:info" + b"l" * 1_000_000, "nested deeper"),
    "nested dictionaries": (b"d4:info" * 100_000, "nested deeper"),
    "a deep path": (with_path(*["a"] * 10_000), "deeper than the limit"),
    "a name that climbs": (torrent(length=1, name="../escaped"), "a name in the torrent"),
    "a path that climbs": (with_path("..", "..", "escaped"), "a name in the torrent"),
    "a slash in a path": (with_path("a/../../../escaped"), "a name in the torrent"),
}


@pytest.mark.skipif("LANFIRST_TORRENTS" not in os.environ, reason="LANFIRST_TORRENTS names no folder of torrents")
def test_inspect_agrees_with_a_table(make_lan):
    """The folder holds torrents of other programs, and their figures as rows of SOURCES.md."""
    lan, folder = make_lan(1), Path(os.environ["LANFIRST_TORRENTS"]).resolve()
    listed = {name: figures for name, *figures in ROW.findall((folder / "SOURCES.md").read_text())}
    found = {}
    for path in folder.rglob("*.torrent"):
        told = json.loads(lan.run(1, LANFIRST, "inspect", "--json", path))
        found[path.name] = [str(told[key]) for key in ("length", "piece_length", "pieces", "info_hash")]
    assert found == listed != {}
    print(f"{len(found)} torrents agree")


@pytest.mark.parametrize("case", UNSOUND)
def test_an_unsound_torrent_is_refused(make_lan, tmp_path, case):
    lan, path, (data, cause) = make_lan(1), tmp_path / "bad.torrent", UNSOUND[case]
    with path.open("wb") as file:
        file.truncate(data) if isinstance(data, int) else file.write(data)
    for command in "inspect", "get":
        process = lan.lanfirst(1, command, path)
        assert process.wait(10) == 2
        assert cause in process.stderr
    assert {child.name for child in lan.home(1).iterdir()} <= {"state"}
    assert not list(tmp_path.rglob("escaped"))


def test_a_v2_only_torrent_is_refused(make_lan, tmp_path):
    lan = make_lan(1)
    for source in make_torrent(lan, make_file(tmp_path), "--format", "v2"):
        process = lan.lanfirst(1, "get", source, "--bittorrent")
        assert process.wait(10) == 2
        assert "v2-only" in process.stderr
