#!/usr/bin/env python3
"""Fails if the modules of a crate import each other in a ring, or if a type has its methods in over three files.

Usage: rings.py SOURCE_FOLDER...

A path counts for the module that defines what it names, so a re-export is only an alias. Sibling modules are compared
with all that is below them: if anything in `a` uses `b`, nothing in `b` may use `a`. Tests are left out.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Name = tuple[str, ...]
MOST_FILES = 3
NOISE = re.compile(r"""//[^\n]*|'(?:\\.|[^\\'])'|"(?:\\.|[^\\"])*\"""", re.DOTALL)
USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
IMPL = re.compile(r"^impl(?:<[^{]*?>)? (\w+)(?:<[^{]*?>)?\s*(?:where[^{]*)?\{", re.MULTILINE)


def expand(tree: str) -> Iterator[tuple[Name, str]]:
    """Each path in a `use`, with the name that it gets."""
    prefixes: list[Name] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},]|$)", tree):
        path, _, alias = text.strip().partition(" as ")
        name = prefixes[-1] + tuple(part for part in path.split("::") if part and (part != "self" or not prefixes[-1]))
        if mark == "{":
            prefixes.append(name)
        elif path:
            yield name, alias or name[-1]
        if mark == "}":
            prefixes.pop()


class Crate:
    def __init__(self, folder: Path) -> None:
        self.sources: dict[Name, str] = {}
        for file in sorted(folder.rglob("*.rs")):
            module = tuple(
                part for part in file.relative_to(folder).with_suffix("").parts if part not in ("mod", "lib")
            )
            if "tests" not in module:
                self.sources[module] = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", NOISE.sub("", file.read_text()))[0]
        self.aliases = {
            (module, alias): path
            for module, source in self.sources.items()
            for _, tree in USE.findall(source)
            for path, alias in expand(tree)
        }

    def definer(self, module: Name, path: Name) -> Name | None:
        """The module that defines what `path` names in `module`; `None` if it is another crate's."""
        for index, part in enumerate(path):
            if part in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[part]
            elif (*module, part) in self.sources:
                module = (*module, part)
            elif (alias := self.aliases.get((module, part))) and alias[0] != part:
                return self.definer(module, alias + path[index + 1 :])
            else:
                return module if index > 0 else None
        return module

    def imports(self) -> Iterator[tuple[Name, Name]]:
        for module, source in self.sources.items():
            paths = [path for public, tree in USE.findall(source) if not public for path, _ in expand(tree)]
            paths += [tuple(path.split("::")) for path in re.findall(r"\b\w+(?:::\w+)+", USE.sub("", source))]
            definers = {self.definer(module, path) for path in paths}
            yield from ((module, used) for used in definers if used is not None and used != module)

    def rings(self) -> Iterator[str]:
        # A parent's own file stands beside its children.
        graphs: dict[Name, dict[Name, set[Name]]] = defaultdict(lambda: defaultdict(set))
        for user, used in self.imports():
            depth = next((at for at, (a, b) in enumerate(zip(user, used)) if a != b), min(len(user), len(used)))
            graphs[user[:depth]][user[: depth + 1]].add(used[: depth + 1])
        for graph in graphs.values():
            try:
                graphlib.TopologicalSorter(graph).prepare()
            except graphlib.CycleError as ring:
                yield " uses ".join("::".join(module) or "the root" for module in reversed(ring.args[1]))

    def scattered_types(self) -> Iterator[str]:
        files: dict[tuple[Name, str], set[Name]] = defaultdict(set)
        for module, source in self.sources.items():
            for name in IMPL.findall(source):
                files[self.definer(module, (name,)) or module, name].add(module)
        yield from (f"{name} has methods in {len(it)} files" for (_, name), it in files.items() if len(it) > MOST_FILES)


def main() -> int:
    crates = {folder: Crate(Path(folder)) for folder in sys.argv[1:]}
    faults = [
        f"{folder}: {it}" for folder, crate in crates.items() for it in (*crate.rings(), *crate.scattered_types())
    ]
    print("\n".join(faults) or f"{sum(len(crate.sources) for crate in crates.values())} modules, and no ring")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
