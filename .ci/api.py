#!/usr/bin/env python3
"""Compares the public API with that of a release. Each item that is gone or changed must be named in the changelog.

Usage: api.py COMMIT
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
CRATES = ["lanfirst-core", "lanfirst-host", "lanfirst-smol", "lanfirst-std"]
KEPT_TRAITS = {"Clone", "Copy", "Debug", "Default", "Display", "Eq", "Error", "FromStr", "Hash", "Ord", "Send", "Sync"}
Json = Any


def shape(value: Json) -> Json:
    """A type, without the IDs and the paths that change when an item moves."""
    if isinstance(value, list):
        return [shape(it) for it in value]
    if isinstance(value, dict):
        return {key: it.split("::")[-1] if key == "path" else shape(it) for key, it in value.items() if key != "id"}
    return value


def walk(index: dict[str, Json], number: int | None, parent: str, name: str = "") -> Iterator[tuple[str, Json]]:
    """Each public path below an item, with what a program could rely on."""
    if (item := index.get(str(number))) is None:
        return
    ((kind, inner),) = item["inner"].items()
    if kind == "use":
        yield from walk(index, inner["id"], parent, "*" if inner["is_glob"] else inner["name"])
        return
    path = parent if name == "*" else f"{parent}::{name or item['name']}".lstrip(":")
    members: list[int | None] = []
    promise: Json = None
    if kind in ("module", "trait"):
        members = inner["items"]
    elif kind == "enum":
        members, is_open = inner["variants"], "non_exhaustive" in item["attrs"]
        promise = None if is_open else sorted(index[str(it)]["name"] for it in members)
    elif kind in ("struct", "variant") and isinstance(inner["kind"], dict):
        ((_, fields),) = inner["kind"].items()
        members = fields["fields"] if isinstance(fields, dict) else fields
        is_hiding = None in members or (isinstance(fields, dict) and fields["has_stripped_fields"])
        promise = None if is_hiding or "non_exhaustive" in item["attrs"] else len(members)
    elif kind == "function":
        promise = shape([[it for _, it in inner["sig"]["inputs"]], inner["sig"]["output"]])
    elif kind == "struct_field":
        promise = shape(inner)
    yield path, promise
    for block in (index[str(it)]["inner"]["impl"] for it in (inner["impls"] if kind in ("struct", "enum") else [])):
        if block["trait"] is None:
            members = members + block["items"]
        elif not block["blanket_impl"] and not block["is_negative"] and shape(block["trait"])["path"] in KEPT_TRAITS:
            yield f"{path}: {shape(block['trait'])['path']}", None
    for member in members:
        yield from walk(index, member, path)


def public_items(source: Path) -> dict[str, Json]:
    env = os.environ | {"RUSTC_BOOTSTRAP": "1", "RUSTDOCFLAGS": "-Zunstable-options --output-format json"}
    target = ROOT / "target/lint"
    items: dict[str, Json] = {}
    command = ["cargo", "doc", "--quiet", "--locked", "--no-deps", f"--target-dir={target}", "--no-default-features"]
    command += ["--features=lanfirst-core/default", '--config=profile.dev.package."*".opt-level=0']
    subprocess.run([*command, *(f"--package={it}" for it in CRATES)], cwd=source, env=env, check=True)
    for crate in CRATES:
        file = target / f"doc/{crate.replace('-', '_')}.json"
        document = json.loads(file.read_text())
        file.unlink()
        items |= dict(walk(document["index"], document["root"], ""))
    return items


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", sys.argv[1]], cwd=ROOT, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        old = public_items(Path(folder))
    new, named = public_items(ROOT), set(re.findall(r"\w+", " ".join(re.findall("`[^`]+`", changelog()))))
    broken = {path for path, promise in old.items() if path not in new or promise not in (None, new[path])}
    outermost = sorted(path for path in broken if re.split(r": |::(?!.*::)", path)[0] not in broken)
    unnamed = [path for path in outermost if re.findall(r"\w+", path)[-1] not in named]
    print(f"{len(old)} items in the release, and {len(outermost)} breaks:", *outermost, sep="\n  ")
    print(*(f"the changelog does not name {path}" for path in unnamed), sep="\n")
    return int(bool(unnamed))


def changelog() -> str:
    """Its first section."""
    return (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]


if __name__ == "__main__":
    sys.exit(main())
