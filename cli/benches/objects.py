"""The rows about the cache, small files and streams."""

import itertools
import shutil
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import HOSTS, LANFIRST, MIB, Figures, Options, Outcome, Rig, Timed, Verdict, compare_and_remove, in_turn

ORIGIN = f"http://10.77.0.{HOSTS}:8000"
SLOW_READER = "import sys, time\nwhile sys.stdin.buffer.read(1 << 20): time.sleep(0.02)"


class Shelf:
    """A group, and numbered files on an origin."""

    def __init__(self, rig: Rig, count: int, size: int) -> None:
        self.rig, self.group, self.log = rig, rig.new_group(), rig.new_path("sent")
        for number in range(count):
            self.folder = rig.noise(str(number), size).parent
        rig.nginx(HOSTS, self.folder, self.log)

    def sent(self) -> int:
        return sum(map(int, self.log.read_text().split()))

    def get(self, host: int, numbers: Iterable[int], copy: Path, state: Path | None = None) -> Timed:
        urls = self.rig.new_path("list")
        urls.write_text("".join(f"{ORIGIN}/{number}\n" for number in numbers))
        return self.rig.lanfirst(host, "get", "--input", urls, "-o", f"{copy}/", state=state, env=self.group)

    def cache(self, host: int, numbers: range) -> Path:
        """Gives a state folder that has cached these files, as one has after jobs that deleted them."""
        state = self.rig.new_path("state")
        self.rig.lanfirst(host, "cache", "--limit", "100GB", state=state).seconds_until_exit()
        for start in range(0, len(numbers), 10_000):
            copy = self.rig.new_path("copy")
            self.get(host, numbers[start : start + 10_000], copy, state).seconds_until_exit()
            shutil.rmtree(copy)
        return state

    def serve(self, host: int, state: Path | None = None) -> Timed:
        return self.rig.lanfirst(host, "serve", state=state, env=self.group)


def one_url(rig: Rig, options: Options) -> Outcome:
    """A URL of 60 kB in a group of four"""
    runs = 4 * options.runs
    shelf, unheld = Shelf(rig, runs + 2, 60_000), itertools.count(1)
    for server in [shelf.serve(1, shelf.cache(1, range(1))), shelf.serve(2), shelf.serve(3)]:
        server.line('"event":"serving"')

    def fetch(number: int, is_curl: bool = False) -> Figures:
        url, copy = f"{ORIGIN}/{number}", rig.new_path("copy")
        process = rig.curl(4, url, "-o", copy) if is_curl else rig.lanfirst(4, "get", url, "-o", copy, env=shelf.group)
        seconds = process.seconds_until_exit()
        compare_and_remove(shelf.folder / str(number), copy)
        return {"ms": 1000 * seconds}

    tools = {
        "nobody has it": lambda: fetch(next(unheld)),
        "one has it": lambda: fetch(0),
        "curl": lambda: fetch(0, True),
    }
    medians, limits = in_turn(runs, tools, warm_up=True), {"nobody has it": 40, "one has it": 20}
    extra = {name: medians[name]["ms"] - medians["curl"]["ms"] for name in limits}
    return Outcome(medians, [Verdict(f"{name}, ms more than curl", extra[name], "<=", limits[name]) for name in limits])


def listed(rig: Rig, options: Options) -> Outcome:
    """1,000 files of 50 kB from an origin that is 20 ms away, beside a neighbour that has none"""
    count = 1000 // options.shrink
    shelf = Shelf(rig, count, 50_000)
    rig.lengthen_cable(HOSTS, 20)
    shelf.serve(10).line('"event":"serving"')

    def fetch(hosts: int) -> Figures:
        before, copies = shelf.sent(), [rig.new_path("copy") for _ in range(hosts)]
        gets = [shelf.get(host, range(count), copy) for host, copy in enumerate(copies, 1)]
        with ThreadPoolExecutor(hosts) as pool:
            seconds = max(pool.map(Timed.seconds_until_exit, gets))
        for copy in copies:
            compare_and_remove(shelf.folder, copy)
        return {"s": seconds, "copies": (shelf.sent() - before) / (count * 50_000)}

    def curl() -> Figures:
        copy = rig.new_path("copy")
        process = rig.curl(1, "--parallel", f"{ORIGIN}/[0-{count - 1}]", "--create-dirs", "-o", copy / "#1")
        seconds = process.seconds_until_exit()
        compare_and_remove(shelf.folder, copy)
        return {"s": seconds}

    medians = in_turn(options.runs, {"one host": lambda: fetch(1), "ten hosts": lambda: fetch(10), "curl": curl})
    copies = Verdict("copies for ten hosts", medians["ten hosts"]["copies"], "<=", 1.1)
    return Outcome(medians, [medians.ratio("one host", "curl", 1), copies])


def serve_cache(rig: Rig, count: int, size: int) -> Figures:
    shelf, copy, wanted = Shelf(rig, count, size), rig.new_path("copy"), range(0, count, max(count // 500, 1))
    server = shelf.serve(1, shelf.cache(1, range(count)))
    figures, before = {"s to start": server.seconds_until('"event":"serving"')}, shelf.sent()
    shelf.get(2, wanted, copy).seconds_until_exit()
    for number in wanted:
        compare_and_remove(shelf.folder / str(number), copy / str(number))
    server.await_idle()
    busy = server.cpu_seconds()
    time.sleep(10)
    figures |= {"copies": (shelf.sent() - before) / (len(wanted) * size), "peak MiB": server.peak_mib()}
    return figures | {"CPU s in 10 idle": server.cpu_seconds() - busy}


def cache(rig: Rig, options: Options) -> Outcome:
    """500 of a neighbour's 20,000 cached objects of 20 kB"""
    figures = serve_cache(rig, 20_000 // options.shrink, 20_000)
    return Outcome(
        {"serve": figures}, [Verdict(it, figures[it], "<=", most) for it, most in [("copies", 0.02), ("peak MiB", 48)]]
    )


def huge_cache(rig: Rig, options: Options) -> Outcome:
    """The same with 200,000 objects of 2 kB"""
    figures = serve_cache(rig, 200_000 // options.shrink, 2000)
    limits = [("s to start", 1), ("peak MiB", 64), ("CPU s in 10 idle", 0.02)]
    return Outcome({"serve": figures}, [Verdict(it, figures[it], "<=", most) for it, most in limits])


def stream(rig: Rig, options: Options) -> Outcome:
    """1 GiB piped to a reader that takes 50 MiB a second"""
    shelf, peak = Shelf(rig, 1, 1024 * MIB // options.shrink), rig.new_path("peak")
    get = f"/usr/bin/time -f %M -o {peak} {LANFIRST} get {ORIGIN}/0 -o - --state-dir {rig.new_path('state')}"
    script = f"{get} | tee >({sys.executable} -c '{SLOW_READER}') | cmp - {shelf.folder}/0"
    figures = {"s": rig.start(1, "bash", "-eo", "pipefail", "-c", script, env=shelf.group).seconds_until_exit()}
    figures["peak MiB"] = int(peak.read_text()) / 1024
    return Outcome({"lanfirst": figures}, [Verdict("peak MiB", figures["peak MiB"], "<=", 32)])


ROWS = [one_url, listed, cache, huge_cache, stream]
