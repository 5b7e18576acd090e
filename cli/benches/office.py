"""The rows in which 88 MB come from an origin at 100 Mbit/s."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rig import (
    HOSTS,
    LANFIRST,
    MIB,
    RELEASED,
    RUNTIMES,
    Figures,
    Options,
    Outcome,
    Rig,
    Timed,
    Verdict,
    Word,
    compare_and_remove,
    in_turn,
    wait_for,
)

ORIGIN = f"http://10.77.0.{HOSTS}:8000"
URL = f"{ORIGIN}/image.iso"
DONE = '"event":"done"'


class Office:
    """Ten hosts in one group, and an origin on the eleventh."""

    def __init__(self, rig: Rig, options: Options, *origin_options: str) -> None:
        self.rig, self.options, self.group = rig, options, rig.new_group()
        self.size = 88_000_000 // options.shrink
        self.original = rig.noise("image.iso", self.size)
        rig.lan.origin(HOSTS, self.original.parent, *origin_options)

    def against_curl(self, measure: Callable[[], Figures], **more: Callable[[], Figures]) -> dict[str, Figures]:
        self.rig.lan.limit(HOSTS, "100mbit")
        return in_turn(self.options.slow_runs, {"lanfirst": measure, "one curl": self._curl, **more})

    def crowd(self, spread: float) -> Figures:
        """Ten one-shot gets, half of them on each runtime."""
        sent_before = self._origin_bytes()
        copies, gets = [self.rig.new_path("copy") for _ in range(10)], []
        began = time.perf_counter()
        for index, copy in enumerate(copies):
            time.sleep(max(began + spread * index / 9 - time.perf_counter(), 0))
            gets.append(self._get(index + 1, copy, "--runtime", RUNTIMES[index % 2]))
        for get in gets:
            get.line(DONE)
        seconds = time.perf_counter() - began
        for get, copy in zip(gets, copies, strict=True):
            get.stop()
            compare_and_remove(self.original, copy)
        return {"s": seconds, "copies": (self._origin_bytes() - sent_before) / self.size}

    def one(self, *arguments: Word, meanwhile: Callable[[], None] = lambda: None, program: str = LANFIRST) -> Figures:
        copy = self.rig.new_path("copy")
        get = self._get(10, copy, *arguments, program=program)
        meanwhile()
        seconds = get.seconds_until(DONE)
        get.stop()
        compare_and_remove(self.original, copy)
        return {"s": seconds}

    def holder(self, host: int) -> Callable[[], Timed]:
        """Gives the host the file. The result starts `serve` there."""
        state = self.rig.new_path("state")
        get = self.rig.lanfirst(host, "get", URL, "-o", self.rig.new_path("held"), state=state, env=self.group)
        get.line(DONE)
        get.stop()

        def serve() -> Timed:
            server = self.rig.lanfirst(host, "serve", state=state, env=self.group)
            server.line('"event":"serving"')
            server.await_idle()
            return server

        return serve

    def _get(self, host: int, copy: Path, *arguments: Word, program: str = LANFIRST) -> Timed:
        return self.rig.lanfirst(host, "get", URL, "-o", copy, *arguments, env=self.group, program=program)

    def _curl(self) -> Figures:
        copy = self.rig.new_path("copy")
        seconds = self.rig.curl(10, URL, "-o", copy, "-w", "COMPLETE\n").seconds_until("COMPLETE")
        compare_and_remove(self.original, copy)
        return {"s": seconds}

    def _origin_bytes(self) -> int:
        return int(json.loads(self.rig.curl(HOSTS, f"{ORIGIN}/_stats", "-w", "\n").line("bytes"))["bytes"])


def judge_crowd(medians: dict[str, Figures]) -> Outcome:
    copies = Verdict("copies from the origin", medians["lanfirst"]["copies"], "<=", 1.02)
    ratio = medians["lanfirst"]["s"] / medians["one curl"]["s"]
    return Outcome(medians, [copies, Verdict("last done / one curl, time", ratio, "<=", 1.1)])


def judge_one(medians: dict[str, Figures], most: float) -> Outcome:
    extra = medians["lanfirst"]["s"] - medians["one curl"]["s"]
    return Outcome(medians, [Verdict("seconds more than curl", extra, "<=", most)])


def together(rig: Rig, options: Options) -> Outcome:
    """Ten gets of 88 MB, started together"""
    office = Office(rig, options)
    return judge_crowd(office.against_curl(lambda: office.crowd(spread=0)))


def spread(rig: Rig, options: Options) -> Outcome:
    """Ten gets of 88 MB, started over 3 s"""
    office = Office(rig, options)
    return judge_crowd(office.against_curl(lambda: office.crowd(spread=3 / options.shrink)))


def no_range(rig: Rig, options: Options) -> Outcome:
    """Ten gets of 88 MB from an origin without Range"""
    office = Office(rig, options, "--no-range")
    medians = office.against_curl(lambda: office.crowd(spread=0))
    return Outcome(medians, [Verdict("copies from the origin", medians["lanfirst"]["copies"], "<=", 1.2)])


def alone(rig: Rig, options: Options) -> Outcome:
    """One get of 88 MB, with no neighbour"""
    office = Office(rig, options)
    more = {"released": partial(office.one, program=RELEASED)} if RELEASED else {}
    return judge_one(office.against_curl(office.one, **more), 0.35)


def dead(rig: Rig, options: Options) -> Outcome:
    """The same, told of three neighbours: one frozen, one killed, one switched off"""
    office = Office(rig, options)
    office.holder(1)().freeze()
    office.holder(2)().kill()
    return judge_one(office.against_curl(lambda: office.one(*(f"--peer=10.77.0.{host}" for host in (1, 2, 99)))), 0.35)


def stall(rig: Rig, options: Options) -> Outcome:
    """The same, with a holder that freezes after its first MiB"""
    office = Office(rig, options)
    serve = office.holder(1)
    # At full speed it would have sent everything before it could be frozen.
    rig.lan.limit(1, "100mbit")

    def measure() -> Figures:
        server = serve()
        enough = server.host_bytes_sent() + MIB

        def freeze() -> None:
            wait_for(lambda: server.host_bytes_sent() > enough, "the holder is asked for pieces")
            server.freeze()

        figures = office.one(meanwhile=freeze)
        server.kill()
        return figures

    return judge_one(office.against_curl(measure), 3)


def trickle(rig: Rig, options: Options) -> Outcome:
    """The same, with a holder that sends at 1 Mbit/s"""
    office = Office(rig, options)
    server = office.holder(1)()
    rig.lan.limit(1, "1mbit")

    def measure() -> Figures:
        before = server.host_bytes_sent()
        return office.one() | {"holder MB": (server.host_bytes_sent() - before) / 1e6}

    return judge_one(office.against_curl(measure), 3)


ROWS = [together, spread, no_range, alone, dead, stall, trickle]
