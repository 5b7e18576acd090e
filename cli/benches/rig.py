"""Timed processes on a LAN of network namespaces, and the figures that come of them."""

import mmap
import os
import random
import re
import select
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/lan"))

from harness import HERE as HARNESS
from harness import LANFIRST, Lan, Word, wait_for

__all__ = ["HARNESS", "LANFIRST", "Word", "wait_for"]

MIB = 1 << 20
HOSTS = 11
PATIENCE = 120
RELEASED = os.environ.get("LANFIRST_RELEASED")
RUNTIMES = ["smol", "std"]
Figures = dict[str, float]


@dataclass(frozen=True)
class Options:
    store: Path
    runs: int
    slow_runs: int
    shrink: int


class Verdict(NamedTuple):
    what: str
    figure: float
    relation: Literal["<=", ">=", "<"]
    target: float
    interval: tuple[float, float] | None = None

    @property
    def is_met(self) -> bool:
        figure, target = self.figure, self.target
        return {"<=": figure <= target, ">=": figure >= target, "<": figure < target}[self.relation]


class Medians(dict[str, Figures]):
    """Each tool's medians, and the rounds behind them."""

    def __init__(self, rounds: dict[str, list[Figures]]) -> None:
        self.rounds = rounds
        for name, rows in rounds.items():
            self[name] = {unit: statistics.median(row[unit] for row in rows) for unit in rows[0]}

    def ratio(self, tool: str, other: str, most: float, unit: str = "s") -> Verdict:
        """The median of the rounds' own ratios, with its 95% interval by the bootstrap."""
        ratios = [ours[unit] / theirs[unit] for ours, theirs in zip(self.rounds[tool], self.rounds[other], strict=True)]
        draw = random.Random(0).choices
        medians = sorted(statistics.median(draw(ratios, k=len(ratios))) for _ in range(2000))
        return Verdict(f"{tool} / {other}, {unit}", statistics.median(ratios), "<=", most, (medians[50], medians[-50]))


class Outcome(NamedTuple):
    medians: dict[str, Figures]
    verdicts: list[Verdict]


class Timed:
    """A command on a host. Its stdout is a pipe, so that a line is seen as soon as it is written."""

    def __init__(self, command: list[str], env: Mapping[str, str], log: Path) -> None:
        self._log, self._unread = log, b""
        with log.open("wb") as stderr:
            self.started = time.perf_counter()
            self._popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, env=env
            )
        self.proc = Path(f"/proc/{self._popen.pid}")

    def line(self, containing: str) -> str:
        """Waits for a line of stdout that has this in it."""
        assert self._popen.stdout
        pipe, deadline = self._popen.stdout.fileno(), time.monotonic() + PATIENCE
        while True:
            while b"\n" in self._unread:
                line, self._unread = self._unread.split(b"\n", 1)
                if containing in line.decode():
                    return line.decode()
            is_ready = select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0]
            if not is_ready or not (more := os.read(pipe, 1 << 16)):
                raise RuntimeError(f"no {containing!r} from {self._popen.args!r}: {self._log.read_text()}")
            self._unread += more

    def seconds_until(self, containing: str) -> float:
        self.line(containing)
        return time.perf_counter() - self.started

    def cpu_seconds(self) -> float:
        """User and system time. It can still be read after the exit, until `stop`."""
        user, system = (self.proc / "stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", (self.proc / "status").read_text())[0]) / 1024

    def wake_ups(self) -> int:
        """How often its threads have gone to sleep."""
        statuses = "".join(status.read_text() for status in self.proc.glob("task/*/status"))
        return sum(map(int, re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", statuses, re.MULTILINE)))

    def host_bytes_sent(self) -> int:
        return int((self.proc / "net/dev").read_text().partition("eth0:")[2].split()[8])

    def await_idle(self) -> None:
        """Waits out any work in the background, such as hashing."""
        before = -1.0
        while before != (before := self.cpu_seconds()):
            time.sleep(0.2)

    def freeze(self) -> None:
        """It answers no more, though the kernel still accepts its connections."""
        self._popen.send_signal(signal.SIGSTOP)

    def seconds_until_exit(self) -> float:
        self._popen.communicate(timeout=10 * PATIENCE)
        if self._popen.returncode != 0:
            raise RuntimeError(f"exit {self._popen.returncode} from {self._popen.args!r}: {self._log.read_text()}")
        return time.perf_counter() - self.started

    def stop(self) -> None:
        self._popen.terminate()
        self._popen.communicate(timeout=PATIENCE)

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait(PATIENCE)


class Rig:
    """A LAN, and a folder for its files."""

    def __init__(self, lan: Lan) -> None:
        self.lan, self.folder = lan, lan.folder
        self._serial = 0
        self._running: list[Timed] = []

    def new_path(self, kind: str) -> Path:
        self._serial += 1
        return self.folder / f"{kind}-{self._serial}"

    def start(self, host: int, *command: Word, env: Mapping[str, str] = {}) -> Timed:
        # `ip netns exec` also remounts /sys, which takes milliseconds.
        words = ["nsenter", f"--net=/run/netns/{self.lan.prefix}-{host}", *map(str, command)]
        inherited = {name: os.environ[name] for name in ("PATH", "OPENSSL_ia32cap") if name in os.environ}
        self._running.append(Timed(words, inherited | dict(env), self.new_path("log")))
        return self._running[-1]

    def lanfirst(
        self,
        host: int,
        *arguments: Word,
        state: Path | None = None,
        env: Mapping[str, str] = {},
        program: str = LANFIRST,
    ) -> Timed:
        """Starts the command, by default with a new state folder."""
        state = state or self.new_path("state")
        return self.start(host, program, *arguments, "--json", "-q", "--state-dir", state, env=env)

    def curl(self, host: int, *arguments: Word) -> Timed:
        return self.start(host, "curl", "-qsSf", *arguments)

    def nginx(self, host: int, root: Path, log: Path | None = None) -> Timed:
        """Serves a folder on port 8000. Each line of the log is the length of a body."""
        config, pid = self.new_path("nginx"), self.new_path("pid")
        config.write_text(
            f"daemon off; master_process off; pid {pid}; events {{ worker_connections 1000; }}"
            f"http {{ log_format sent $body_bytes_sent; access_log {f'{log} sent' if log else 'off'}; sendfile on;"
            f"server {{ listen 8000; root {root}; }} }}"
        )
        server = self.start(host, "nginx", "-e", "stderr", "-c", config)
        wait_for(pid.exists, "nginx listens")
        return server

    def lengthen_cable(self, host: int, round_trip_ms: float, loss: float = 0) -> None:
        """Puts `wire.py` between a host and the switch."""
        near, far, plug = (f"{name}{host}" for name in ("near", "far", "plug"))
        script = (
            f"ip link add {plug} up type bridge mcast_snooping 0 forward_delay 0; ip link set p{host} master {plug}"
        )
        for tap, bridge in ((near, plug), (far, "br0")):
            script += f"; ip tuntap add {tap} mode tap; ip link set {tap} up master {bridge} txqueuelen 10000"
        self.lan.run("sw", "sh", "-ec", script)
        wire = Path(__file__).with_name("wire.py")
        self.lan.start("sw", sys.executable, wire, near, far, str(round_trip_ms), str(loss)).line("READY")

    def new_group(self) -> dict[str, str]:
        """The environment that makes a command a member."""
        invite = self.lan.run(1, LANFIRST, "group", "new", "bench", "--state-dir", self.new_path("state"))
        return {"LANFIRST_GROUP": invite.strip()}

    def noise(self, name: str, size: int) -> Path:
        path = self.folder / "original" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for offset in range(0, size, MIB):
                file.write(os.urandom(min(MIB, size - offset)))
        return path

    def use_memory(self, size: int) -> None:
        """A virtual machine gives idle memory back to its host, and whichever tool is next would pay to regain it."""
        mmap.mmap(-1, size + size // 4, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()

    def kill_all(self) -> None:
        for process in self._running:
            process.kill()


@contextmanager
def rig_for(options: Options) -> Iterator[Rig]:
    with TemporaryDirectory(dir=options.store, prefix="lanfirst-bench-") as folder, Lan(HOSTS, Path(folder)) as lan:
        rig = Rig(lan)
        try:
            yield rig
        finally:
            rig.kill_all()


def compare_and_remove(original: Path, copy: Path) -> None:
    subprocess.run(["diff", "-rq", original, copy] if original.is_dir() else ["cmp", original, copy], check=True)
    subprocess.run(["rm", "-r", copy], check=True)


def in_turn(runs: int, tools: Mapping[str, Callable[[], Figures]], warm_up: bool = False) -> Medians:
    """Gives every tool one run a round, so that a drift in the machine's speed hits all alike. Takes the medians."""
    samples: dict[str, list[Figures]] = {name: [] for name in tools}
    for run in range(0 if warm_up else 1, runs + 1):
        # What one tool leaves behind, such as freed memory, must not always fall to the same other.
        for name, measure in random.Random(run).sample(list(tools.items()), len(tools)):
            figures = measure()
            shown = ", ".join(f"{value:.3f} {unit}" for unit, value in figures.items())
            print(f"  {name}, {f'run {run}' if run else 'warm-up'}: {shown}", file=sys.stderr, flush=True)
            samples[name] += [figures] if run else []
    return Medians(samples)
