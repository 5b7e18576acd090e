"""The rows in which unchanged package managers go through `lanfirst run`."""

import hashlib
import shutil
import time
from collections.abc import Callable

from rig import LANFIRST, MIB, Figures, Medians, Options, Outcome, Rig, Verdict, in_turn

# isort: split
import packages
from registry_site import Site, contents, saved, tree


def install_rounds(rig: Rig, options: Options, client: str, is_far: bool) -> Medians:
    """200 packages and 300 MB, most of them small, as in a real environment."""
    site, sizes = Site(rig.lan), [20_000] * 100 + [300_000] * 80 + [4_000_000] * 16 + [52_500_000] * 4
    script = packages.PUBLISHERS[client](site.root, contents([size // options.shrink for size in sizes]))
    first = site.install(2, script)
    first.wait(600)
    expected, holder = tree(first.out), site.serve(2)
    if is_far:
        rig.lengthen_cable(1, 30)
        rig.lan.limit(1, "50mbit")

    def install(bare: bool = False, is_cold: bool = False) -> Figures:
        state = rig.new_path("state")
        group = rig.new_group()["LANFIRST_GROUP"] if is_cold else invite
        rig.use_memory(3 * sum(sizes))
        began = time.perf_counter()
        process = site.install(3, script, bare=bare, LANFIRST_STATE_DIR=state, LANFIRST_GROUP=group)
        status, seconds = process.wait(600), time.perf_counter() - began
        if status != 0 or len(expected) < len(sizes) or tree(process.out) != expected:
            raise RuntimeError(f"a wrong install: {process.stderr}{holder.stderr}")
        shutil.rmtree(process.out.parent)
        shutil.rmtree(state, ignore_errors=True)
        return {"s": seconds}

    invite = rig.lan.run(2, LANFIRST, "group", "invite", "office").strip()
    tools: dict[str, Callable[[], Figures]] = {"bare": lambda: install(bare=True), "warm": install}
    tools |= {"cold": lambda: install(is_cold=True)} if is_far else {}
    return in_turn(options.slow_runs if is_far else options.runs, tools)


def against_bare(medians: Medians) -> Outcome:
    extra = medians["warm"]["s"] - 1.25 * medians["bare"]["s"]
    return Outcome(medians, [Verdict("seconds past 1.25 times bare", extra, "<=", 0.5)])


def pip(rig: Rig, options: Options) -> Outcome:
    """pip installs 200 packages that a neighbour has, from an origin with no delay"""
    return against_bare(install_rounds(rig, options, "pip", is_far=False))


def uv(rig: Rig, options: Options) -> Outcome:
    """The same with uv"""
    return against_bare(install_rounds(rig, options, "uv", is_far=False))


def uplink(rig: Rig, options: Options) -> Outcome:
    """The same behind 50 Mbit/s and 30 ms, and when no neighbour has them"""
    medians = install_rounds(rig, options, "uv", is_far=True)
    return Outcome(medians, [medians.ratio("warm", "bare", 0.2), medians.ratio("cold", "bare", 1.1)])


def blob(rig: Rig, options: Options) -> Outcome:
    """An image's blob of 5 GB, from the origin and then from the cache"""
    site, size, peak, figures = Site(rig.lan), 5_000_000_000 // options.shrink, rig.new_path("peak"), {}
    path = site.root / "blob"
    with path.open("wb") as file:
        file.truncate(size)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    (site.root / "cdn").mkdir()
    path = path.rename(site.root / f"cdn/{digest}.blob")
    rig.lan.run(2, LANFIRST, "cache", "--limit", "6GB")
    script = f"curl -fsSL -H 'Authorization: Bearer anyone' {packages.SITE}/v2/a/blobs/sha256:{digest} | cmp - {path}"
    for source in ["origin_bytes", "reused_bytes"]:
        began = time.perf_counter()
        process = site.install(2, f"set -o pipefail; {script}; grep VmHWM /proc/$PPID/status >{peak}")
        if process.wait(600) != 0 or saved(process)[source] != size:
            raise RuntimeError(process.stderr)
        figures[source] = {"s": time.perf_counter() - began, "peak MiB": int(peak.read_text().split()[1]) * 1024 / MIB}
    return Outcome(figures, [Verdict("peak MiB", max(it["peak MiB"] for it in figures.values()), "<=", 64)])


ROWS = [pip, uv, uplink, blob]
