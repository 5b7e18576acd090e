"""Steps that many tests of the command take."""

import filecmp
import json
import random
import sys
from pathlib import Path
from typing import Any

from harness import Lan, Process, Word

MIB = 1 << 20
RUNTIMES = ["smol", "std"]
READ_URL = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], timeout=10).read().decode())"


def noise(path: Path, size: int, seed: int = 1) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(random.Random(seed).randbytes(size))
    return path


def same(first: Path | str, second: Path | str) -> bool:
    filecmp.clear_cache()
    return filecmp.cmp(first, second, shallow=False)


def share(lan: Lan, host: int, path: Path, *options: Word, **env: str) -> tuple[Process, str]:
    """Starts to share, and gives the link too."""
    process = lan.lanfirst(host, "share", path, *options, **env)
    return process, process.line("magnet:")


def serve(lan: Lan, host: int, *options: Word, **env: str) -> tuple[Process, str]:
    """Starts to serve, and gives the node's ID too."""
    process = lan.lanfirst(host, "serve", "--json", *options, **env)
    return process, process.event("serving")["id"]


def stay(lan: Lan, host: int, source: str, *options: Word, **env: str) -> Process:
    """Gets something, and goes on serving it."""
    process = lan.lanfirst(host, "get", source, "--json", "--stay", *options, **env)
    process.event()
    return process


def finish(process: Process) -> Any:
    """The `done` event of a `get --json` that must succeed."""
    assert process.wait() == 0, process.stderr
    done = process.event()
    assert done["lan_bytes"] + done["origin_bytes"] + done["reused_bytes"] == done["bytes"]
    return done


def get(lan: Lan, host: int, source: str, *options: Word, **env: str) -> Any:
    return finish(lan.lanfirst(host, "get", source, "--json", *options, **env))


def suppliers(done: Any) -> set[str]:
    """The IP addresses of the members that a download took bytes from."""
    return {ip_of(source) for source in done["sources"] if source["kind"] == "member" and source["bytes"] > 0}


def ip_of(peer: Any) -> str:
    return str(peer["address"]).rpartition(":")[0].strip("[]")


def host_of(ip: str) -> int:
    """Which host has this address on eth0."""
    return int(ip.partition("%")[0].replace(":", ".").rpartition(".")[2])


def origin_bytes(lan: Lan, host: int) -> int:
    """The body bytes that the origin on this host has sent, by its own count."""
    return int(json.loads(lan.run(host, sys.executable, "-c", READ_URL, f"http://10.77.0.{host}:8000/_stats"))["bytes"])
