#!/usr/bin/env python3
"""Shows how CPU time and memory grow with the size of a file and with the number of files.

Each case moves random data from `share` to `get` on loopback, under a limit of 256 open files, and compares the copy
with the original. It needs Linux, and twice the largest case in free space. It fails if ten times the content takes
more than 12 times the CPU time, and more than 1.2 times the growth of the control, which is `cp` of the same content.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

MOST_GROWTH = 12
FILES_IN_A_FOLDER = 1000


class Cost(NamedTuple):
    user_seconds: float
    system_seconds: float
    peak_mib: float

    @property
    def seconds(self) -> float:
        return self.user_seconds + self.system_seconds


class Node:
    """A `lanfirst` that goes on serving, so that its peak memory can be read when its work is done."""

    def __init__(self, command: list[str], state: Path, *arguments: str | Path) -> None:
        options: list[str | Path] = ["--json", "-q", "--interface", "lo", "--port", "0", "--state-dir", state]
        self.process = subprocess.Popen(
            ["prlimit", "--nofile=256", *command, *options, *arguments], stdout=subprocess.PIPE
        )

    def result(self, event: str) -> Any:
        assert self.process.stdout
        line = json.loads(self.process.stdout.readline())
        if line["event"] != event:
            sys.exit(f"expected {event}, got {line}")
        return line

    def stop(self) -> Cost:
        # `ru_maxrss` would count this script's memory from before the exec.
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]
        os.kill(self.process.pid, signal.SIGINT)
        usage = os.wait4(self.process.pid, 0)[2]
        return Cost(usage.ru_utime, usage.ru_stime, int(peak) / 1024)


def make_file(path: Path, mib: int) -> None:
    with path.open("wb") as file:
        for _ in range(mib):
            file.write(os.urandom(1 << 20))


def make_folder(path: Path, files: int) -> None:
    for index in range(files):
        folder = path / f"folder-{index // FILES_IN_A_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file-{index}.bin").write_bytes(os.urandom(1 + index * 2654435761 % 8192))


def evict(original: Path) -> None:
    """Otherwise the small case would be read from the page cache, and the large one from the disk."""
    os.sync()
    for path in original.rglob("*.bin") if original.is_dir() else [original]:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def transfer(command: list[str], original: Path) -> dict[str, Cost]:
    evict(original)
    with tempfile.TemporaryDirectory(dir=original.parent) as name:
        folder, nodes = Path(name), {}
        copy = folder / "copy"
        try:
            nodes["holder"] = Node(command, folder / "a", "share", original)
            shared = nodes["holder"].result("sharing")
            peer = f"127.0.0.1:{shared['port']}"
            nodes["fetcher"] = Node(command, folder / "b", "get", shared["link"], "-o", copy, "--stay", "--peer", peer)
            nodes["fetcher"].result("done")
            costs = {end: node.stop() for end, node in nodes.items()}
        finally:
            for node in nodes.values():
                node.process.kill()
        subprocess.run(["diff", "--recursive", "--brief", original, copy], check=True)
        shutil.rmtree(copy) if copy.is_dir() else copy.unlink()
        evict(original)
        usage = os.wait4(subprocess.Popen(["cp", "-r", "--reflink=never", original, copy]).pid, 0)[2]
        return costs | {"cp": Cost(usage.ru_utime, usage.ru_stime, 0)}


def measure(args: argparse.Namespace, make: Callable[[Path, int], None], size: int) -> dict[str, Cost]:
    """For each end, the round with the median CPU time."""
    with tempfile.TemporaryDirectory(dir=args.scratch) as name:
        original = Path(name) / "original"
        make(original, size)
        rounds = [transfer([args.lanfirst, "--runtime", args.runtime], original) for _ in range(args.rounds)]
    ranked = {end: sorted((costs[end] for costs in rounds), key=lambda cost: cost.seconds) for end in rounds[0]}
    return {end: costs[len(costs) // 2] for end, costs in ranked.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lanfirst", help="the command to measure")
    parser.add_argument("--scratch", type=Path, default=Path("/var/tmp"), help="a folder on a disk")
    parser.add_argument("--runtime", default="smol")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--mib", type=int, default=10240, help="the size of the large file; 0 leaves it out")
    parser.add_argument("--files", type=int, default=100_000, help="the files in the large folder; 0 leaves it out")
    args = parser.parse_args()

    is_met = True
    print("| content | end | user CPU | system CPU | peak memory | CPU against a tenth |\n|---|---|---|---|---|---|")
    for make, size, unit in [(make_folder, args.files, "files"), (make_file, args.mib, "MiB")]:
        if size == 0:
            continue
        tenth, whole = (measure(args, make, count) for count in (size // 10, size))
        growths = {end: whole[end].seconds / tenth[end].seconds for end in whole}
        is_met &= max(growths.values()) <= max(MOST_GROWTH, 1.2 * growths["cp"])
        for end in whole:
            for count, cost, growth in [(size // 10, tenth[end], ""), (size, whole[end], f"{growths[end]:.1f}")]:
                peak = f"{cost.peak_mib:.1f} MiB" if cost.peak_mib else ""
                figures = f"{cost.user_seconds:.2f} s | {cost.system_seconds:.2f} s | {peak}"
                print(f"| {count:,} {unit} | {end} | {figures} | {growth} |", flush=True)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
