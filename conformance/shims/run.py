#!/usr/bin/env python3
"""Runs the vectors against every implementation here, and writes their table into docs/conformance.md.

It installs each library at its pinned version, so it needs cargo, npm and pip. It fails if a result differs from the
list of known failures, or if a reproduction no longer shows its fault. LANFIRST_CONFORMANCE may name a built runner.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TARGET = ROOT / "target/shims"
PAGE = ROOT / "docs/conformance.md"
GROUPS = {"bep3": "BEP 3", "bep6": "BEP 6", "bep9": "BEP 9", "bep10": "BEP 10", "i2p": "I2P", "lanfirst": "lanfirst"}
HEAD = f"| implementation | language | {' | '.join(GROUPS.values())} |"
PYTHON = [sys.executable, "-B"]
CARGO = ["--quiet", "--locked", "--target-dir", str(TARGET)]


@dataclass(frozen=True)
class Implementation:
    title: str
    language: str
    # Where its commands run. Only another project's implementation has a folder here, with its known failures.
    folder: Path
    shim: list[str]
    install: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    groups: tuple[str, ...] = tuple(GROUPS)


def from_pypi(name: str, version: str, language: str) -> Implementation:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-deps", "--root-user-action=ignore"]
    install += ["--target", str(TARGET / "python"), f"{name}=={version}"]
    return Implementation(
        f"{name} {version}", language, HERE / name, [*PYTHON, "shim.py"], install, [*PYTHON, "faults.py"]
    )


IMPLEMENTATIONS = [
    Implementation("lanfirst", "Rust", ROOT / "core", []),
    Implementation("the kit's model", "Python", HERE.parent / "python", [*PYTHON, "subject.py"]),
    Implementation(
        "bittorrent-protocol 5.0.9",
        "JavaScript",
        HERE / "bittorrent-protocol",
        ["node", "shim.mjs"],
        install=["npm", "ci", "--silent", "--ignore-scripts", "--no-audit"],
        faults=["node", "faults.mjs"],
    ),
    Implementation(
        "librqbit-peer-protocol 9.1.0",
        "Rust",
        HERE / "librqbit",
        [str(TARGET / "debug/librqbit-shim")],
        install=["cargo", "build", *CARGO],
        faults=["cargo", "run", *CARGO, "--example", "faults"],
        groups=("bep3", "bep9", "bep10"),
    ),
    from_pypi("libtorrent", "2.1.1", "C++"),
    from_pypi("i2plib", "0.0.14", "Python"),
]


def run(command: list[str], folder: Path) -> "subprocess.CompletedProcess[str]":
    env = os.environ | {"PYTHONPATH": str(TARGET / "python")}
    return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True, timeout=1800, check=False)


def require(command: list[str], folder: Path) -> None:
    if command and run(command, folder).returncode != 0:
        sys.exit(f"error: `{' '.join(command)}` failed in {folder}")


def row(runner: str, it: Implementation) -> str:
    require(it.install, it.folder)
    command = [runner, "run", "--json", "--timeout", "60", "--junit", str(TARGET / f"{it.folder.name}.xml")]
    command += [f"--only={group}/" for group in it.groups]
    command += ["--known-failures", "known-failures.txt"] if it.faults else []
    outcome = run([*command, "--", *it.shim], it.folder)
    results = [result for result in map(json.loads, outcome.stdout.splitlines()) if "id" in result]
    if outcome.returncode != 0:
        failures = "".join(f"\n  {one['id']}: {one['detail']}" for one in results if one["result"] == "failed")
        sys.exit(f"error: {it.title} did not do as expected{failures}")
    require(it.faults, it.folder)
    tried = Counter(one["id"].partition("/")[0] for one in results if one["result"] != "unsupported")
    passed = Counter(one["id"].partition("/")[0] for one in results if one["result"] == "passed")
    title = (
        f"[{it.title}](../{(it.folder / 'known-failures.txt').relative_to(ROOT).as_posix()})" if it.faults else it.title
    )
    cells = [f"{passed[group]} of {tried[group]}" if tried[group] else "" for group in GROUPS]
    return f"| {' | '.join([title, it.language, *cells])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the page's table differs, and write nothing")
    check = parser.parse_args().check
    TARGET.mkdir(parents=True, exist_ok=True)
    if "LANFIRST_CONFORMANCE" not in os.environ:
        require(["cargo", "build", "--quiet", "--package", "lanfirst-conformance"], ROOT)
    runner = str(Path(os.environ.get("LANFIRST_CONFORMANCE", ROOT / "target/debug/lanfirst-conformance")).resolve())
    table = "\n".join([HEAD, "|---" * (len(GROUPS) + 2) + "|", *(row(runner, it) for it in IMPLEMENTATIONS)])
    print(table)

    page = PAGE.read_text()
    start = page.index(HEAD)
    fresh = page[:start] + table + page[page.index("\n\n", start) :]
    if not check:
        PAGE.write_text(fresh)
    elif fresh != page:
        sys.exit(f"error: the table in {PAGE} is stale; run this without --check")


if __name__ == "__main__":
    main()
