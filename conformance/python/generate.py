"""Writes the vectors in ../vectors. With --check, only says whether they are up to date.

No expected answer comes from an implementation under test: this uses neither lanfirst's core nor `model`. It needs
the packages in requirements-generate.txt.
"""

# mypy: disable-error-code="import-untyped, import-not-found"

import argparse
import json
import sys
from pathlib import Path

import jsonschema

from cases import (
    allowed_fast,
    announce,
    bep6_peer,
    card,
    folders,
    frames,
    i2p,
    ids,
    info,
    inquiry,
    link,
    node,
    peer_choices,
    rpc,
    tls,
    tokens,
    url,
    wire,
)
from cases.kit import Json

SUITE = 2
FOLDER = Path(__file__).resolve().parent.parent / "vectors"
FILES = {
    "bittorrent": [wire.bep3, wire.extensions],
    "bep6": [wire.bep6, allowed_fast.bep6, bep6_peer.vectors],
    "i2p": [allowed_fast.i2p, i2p.vectors],
    "peer": [wire.lanfirst, allowed_fast.lanfirst, peer_choices.vectors],
    "ids": [ids.vectors],
    "url": [url.vectors],
    "announce": [announce.vectors],
    "link": [link.vectors],
    "frames": [frames.vectors, inquiry.vectors, card.vectors],
    "rpc": [rpc.vectors],
    "node": [node.vectors, tls.vectors],
    "tokens": [tokens.vectors, info.vectors, folders.names, folders.links],
}


def render(vectors: list[Json]) -> str:
    """One line for each field of a vector, so that a change is easy to see."""
    blocks = [",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in v.items()) for v in vectors]
    body = ",\n".join(f"  {{\n{block}\n  }}" for block in blocks)
    return f'{{"$schema": "schema.json", "format": 1, "suite": {SUITE}, "vectors": [\n{body}\n]}}\n'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    schema = json.loads((FOLDER / "schema.json").read_text())
    for name, makers in FILES.items():
        text, path = render([vector for make in makers for vector in make()]), FOLDER / f"{name}.json"
        jsonschema.validate(json.loads(text), schema)
        if not check:
            path.write_text(text, newline="\n")
        elif path.read_text() != text:
            print(f"{path} is out of date: run generate.py without --check", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
