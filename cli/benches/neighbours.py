"""The rows in which a file comes from neighbours."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rig import MIB, RELEASED, RUNTIMES, Figures, Medians, Options, Outcome, Rig, Verdict, Word, in_turn
from tools import LT_PEER, Curl, Lanfirst, Libtorrent, PlainCopy, Rqbit

Tools = dict[str, Callable[[], Figures]]


def every_tool(rig: Rig, original: Path, discovers: bool = False) -> Tools:
    tools: Tools = {runtime: Lanfirst(rig, original, runtime).fetch for runtime in RUNTIMES}
    tools |= {"last release": Lanfirst(rig, original, "smol", program=RELEASED).fetch} if RELEASED else {}
    return tools | {
        "libtorrent": Libtorrent(rig, original, discovers=discovers).fetch,
        "curl": Curl(rig, original).fetch,
    }


def against_libtorrent(medians: Medians, most: float) -> Outcome:
    verdicts = [medians.ratio(runtime, "libtorrent", most) for runtime in RUNTIMES]
    return Outcome(
        medians, verdicts + ([medians.ratio("smol", "last release", 1)] if "last release" in medians else [])
    )


def large(rig: Rig, options: Options) -> Outcome:
    """1 GiB from one holder"""
    original = rig.noise("large", 1024 * MIB // options.shrink)
    # rqbit's holder touches the file, which would end a share that had begun.
    tools: Tools = {"rqbit": Rqbit(rig, original).fetch} if shutil.which("rqbit") else {}
    tools |= every_tool(rig, original) | {"plain copy": PlainCopy(rig, original).fetch}
    medians = in_turn(options.runs, tools, warm_up=True)
    peak = max(medians[runtime][f"{end} MiB"] for runtime in RUNTIMES for end in ("fetcher", "holder"))
    verdicts = [
        *against_libtorrent(medians, 0.7).verdicts,
        medians.ratio("smol", "libtorrent", 0.7, "CPU s"),
        *([medians.ratio("smol", "rqbit", 1)] if "rqbit" in medians else []),
        medians.ratio("smol", "curl", 1.5),
        Verdict("peak MiB of either end", peak, "<=", 16),
    ]
    return Outcome(medians, verdicts)


def far(rig: Rig, options: Options) -> Outcome:
    """64 MiB at 100 Mbit/s from one holder that is 20 ms away, with 1% loss"""
    return over_cable(rig, options, 64 * MIB, 20, "100mbit")


def near(rig: Rig, options: Options) -> Outcome:
    """64 MiB at 300 Mbit/s from one holder that is 1 ms away, with 1% loss"""
    return over_cable(rig, options, 64 * MIB, 1, "300mbit")


def over_cable(rig: Rig, options: Options, size: int, round_trip_ms: float, rate: str) -> Outcome:
    original = rig.noise("far", size // options.shrink)
    rig.lengthen_cable(1, round_trip_ms, loss=0.01)
    rig.lan.limit(1, rate)
    medians = in_turn(options.runs, {"smol": Lanfirst(rig, original, "smol").fetch, "curl": Curl(rig, original).fetch})
    return Outcome(medians, [medians.ratio("smol", "curl", 1.2)])


def tls(rig: Rig, options: Options) -> Outcome:
    """1 GiB on an open LAN, with each setting of --tls"""
    original = rig.noise("large", 1024 * MIB // options.shrink)
    settings = [(name, when) for name in RUNTIMES for when in ("never", "auto", "always")]
    tools: Tools = {f"{name}, {when}": Lanfirst(rig, original, name, tls=when).fetch for name, when in settings}
    medians = in_turn(options.runs, tools, warm_up=True)
    ratios = {name: medians[f"{name}, always"]["s"] / medians[f"{name}, auto"]["s"] for name in RUNTIMES}
    return Outcome(medians, [Verdict(f"{name}, TLS / plain, time", ratio, "<=", 1.5) for name, ratio in ratios.items()])


def filters(rig: Rig, options: Options) -> Outcome:
    """20 MiB through filters that allow only TLS"""
    original, modes = rig.noise("filtered", 20 * MIB // options.shrink), ["reset", "drop", "resign"]
    hosts = {mode: (2 * place + 1, 2 * place + 2) for place, mode in enumerate(["open", *modes])}
    for mode in modes:
        for host in hosts[mode]:
            rig.lan.tls_filter(host, mode)

    def fetch(mode: str) -> Figures:
        """The holder is new each time, so that it has not learnt the way."""
        tool = Lanfirst(rig, original, "smol", hosts[mode][:1])
        figures = tool.fetch(hosts[mode][1])
        tool.holders[0].stop()
        return {"s": figures["s"]}

    medians = in_turn(options.runs, {mode: partial(fetch, mode) for mode in hosts})
    delays = {mode: medians[mode]["s"] - medians["open"]["s"] for mode in modes}
    return Outcome(medians, [Verdict(f"{mode} - open, seconds", delay, "<=", 3) for mode, delay in delays.items()])


def small(rig: Rig, options: Options) -> Outcome:
    """Start, discover and fetch 1 MiB"""
    tools = every_tool(rig, rig.noise("small", MIB), discovers=True)
    tools["Python's start"] = lambda: {"s": rig.start(2, *LT_PEER, "--help").seconds_until("usage")}
    # The holders' own first announcements must not help.
    time.sleep(15 / options.shrink)
    # libtorrent finds no host twice, and there are six.
    return against_libtorrent(in_turn(min(options.runs, 5), tools, warm_up=True), 0.25)


def many(rig: Rig, options: Options) -> Outcome:
    """10,000 files of 4 KiB"""
    files = [rig.noise(f"many/{index}", 4096) for index in range(10_000 // options.shrink)]
    return against_libtorrent(in_turn(options.runs, every_tool(rig, files[0].parent), warm_up=True), 1)


def four(rig: Rig, options: Options) -> Outcome:
    """128 MiB from one holder and from four, each at 200 Mbit/s"""
    original = rig.noise("four", 128 * MIB // options.shrink)
    tools: Tools = {}
    for hosts in ([1], [1, 2, 3, 4]):
        tools |= {f"{name}, {len(hosts)}": Lanfirst(rig, original, name, hosts).fetch for name in RUNTIMES}
        tools[f"libtorrent, {len(hosts)}"] = Libtorrent(rig, original, hosts).fetch
    for host in range(1, 5):
        rig.lan.limit(host, "200mbit")
    medians = in_turn(options.runs, tools)
    gains = {name: medians[f"{name}, 1"]["s"] / medians[f"{name}, 4"]["s"] for name in RUNTIMES}
    return Outcome(medians, [Verdict(f"{name}, four / one, speed", gain, ">=", 3.7) for name, gain in gains.items()])


def gigabit(rig: Rig, options: Options) -> Outcome:
    """256 MiB from one holder at 1 Gbit/s"""
    tools = every_tool(rig, rig.noise("gigabit", 256 * MIB // options.shrink))
    rig.lan.limit(1, "1gbit")
    medians = in_turn(options.runs, tools)
    ratios = {name: medians["curl"]["s"] / medians[name]["s"] for name in RUNTIMES}
    return Outcome(medians, [Verdict(f"{name} / curl, speed", ratio, ">=", 0.95) for name, ratio in ratios.items()])


def share(rig: Rig, options: Options) -> Outcome:
    """From the start to a link for 1 GiB"""
    original = rig.noise("large", 1024 * MIB // options.shrink)

    def measure(runtime: str | None) -> Figures:
        create: list[Word] = ["create", original, rig.new_path("torrent"), "--piece-size", 2 * MIB]
        process = (
            rig.lanfirst(1, "share", original, "--runtime", runtime) if runtime else rig.start(1, *LT_PEER, *create)
        )
        figures = {"s": process.seconds_until("magnet:"), "CPU s": process.cpu_seconds()}
        process.stop()
        return figures

    tools: Tools = {runtime: partial(measure, runtime) for runtime in RUNTIMES}
    return against_libtorrent(in_turn(options.runs, tools | {"libtorrent": partial(measure, None)}, warm_up=True), 1)


def idle(rig: Rig, options: Options) -> Outcome:
    """`serve` with one file and one neighbour, over 20 s"""
    original, group, servers = rig.noise("held", MIB), rig.new_group(), {}
    for host, runtime in enumerate(RUNTIMES, 1):
        state = rig.new_path("state")
        sharer = rig.lanfirst(host, "share", original, state=state, env=group)
        sharer.line('"event":"sharing"')
        sharer.stop()
        servers[runtime] = rig.lanfirst(host, "serve", "--runtime", runtime, state=state, env=group)
        servers[runtime].line('"event":"serving"')
    time.sleep(3)
    seconds, before = 20 / options.shrink, {name: server.wake_ups() for name, server in servers.items()}
    time.sleep(seconds)
    figures, verdicts = {}, []
    for name, server in servers.items():
        peak, rate = server.peak_mib(), (server.wake_ups() - before[name]) / seconds
        figures[name] = {"peak MiB": peak, "wake-ups/s": rate}
        verdicts += [Verdict(f"{name}, peak MiB", peak, "<=", 10), Verdict(f"{name}, wake-ups/s", rate, "<", 1)]
    return Outcome(figures, verdicts)


ROWS = [large, small, many, four, gigabit, near, far, share, idle, tls, filters]
