"""An isolated LAN of network namespaces, and the processes that run on it. Needs root."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

HERE = Path(__file__).resolve().parent
LANFIRST = os.environ.get("LANFIRST", str(HERE.parents[2] / "target/release/lanfirst"))
Word = str | int | Path
_serials = itertools.count()


def wait_for(condition: Callable[[], object], what: str, seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"after {seconds} s: {what}")
        time.sleep(0.005)


class Process:
    """A running command, whose output goes to two files."""

    def __init__(self, command: list[str], log: Path, cwd: Path, env: Mapping[str, str]) -> None:
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=cwd, env=env)

    @property
    def stdout(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._err.read_text(errors="replace")

    def line(self, containing: str = "", seconds: float = 20) -> str:
        """Waits for a whole line of stdout that has this in it."""

        def found() -> list[str]:
            has_exited = self.popen.poll() is not None
            lines = [line for line in self.stdout.split("\n")[:-1] if containing in line]
            if has_exited and not lines:
                raise RuntimeError(f"exit {self.popen.returncode} before {containing!r}: {self.stderr}")
            return lines

        wait_for(found, f"{containing!r} from {self.popen.args!r}", seconds)
        return found()[0]

    def event(self, name: str = "done", seconds: float = 60) -> Any:
        """Waits for a line of `--json` output."""
        return json.loads(self.line(f'"event":"{name}"', seconds))

    def wait(self, seconds: float = 60) -> int:
        return self.popen.wait(seconds)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait(10)


class Lan:
    """Hosts 1 to `hosts` on one switch, as the script `lan` makes them. Host I is 10.77.0.I."""

    def __init__(self, hosts: int, folder: Path) -> None:
        self.hosts, self.folder = hosts, folder
        self.prefix = f"lf{os.getpid()}x{next(_serials)}"
        self._processes: list[Process] = []

    def __enter__(self) -> Self:
        subprocess.run(["bash", HERE / "lan", "up", self.prefix, str(self.hosts)], check=True, timeout=120)
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_all()
        subprocess.run(["bash", HERE / "lan", "down", self.prefix], check=True, timeout=120)

    def kill_all(self) -> None:
        while self._processes:
            self._processes.pop().kill()

    def home(self, host: int | str) -> Path:
        """The host's working folder. Its state folder is `state` in there."""
        path = self.folder / str(host)
        path.mkdir(exist_ok=True)
        return path

    def start(self, host: int | str, *command: Word, **env: str) -> Process:
        """Starts a command on a host, or on the switch, which is "sw"."""
        inherited = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        env = inherited | {"LANFIRST_STATE_DIR": str(self.home(host) / "state")} | env
        words = ["ip", "netns", "exec", f"{self.prefix}-{host}", *map(str, command)]
        process = Process(words, self.folder / f"log-{next(_serials)}-on-{host}", self.home(host), env)
        self._processes.append(process)
        return process

    def run(self, host: int | str, *command: Word, **env: str) -> str:
        """Runs a command that must succeed, and gives its stdout."""
        process = self.start(host, *command, **env)
        if process.wait() != 0:
            raise RuntimeError(f"exit {process.popen.returncode} from {command}: {process.stderr}")
        return process.stdout

    def lanfirst(self, host: int, *arguments: Word, **env: str) -> Process:
        return self.start(host, LANFIRST, *arguments, **env)

    def join_group(self, *hosts: int, name: str = "office") -> str:
        """Makes a group of these hosts, and gives its invite."""
        invite = self.run(hosts[0], LANFIRST, "group", "new", name).strip()
        for host in hosts[1:]:
            self.run(host, LANFIRST, "group", "join", invite)
        return invite

    def origin(self, host: int, *arguments: Word) -> Process:
        """Starts `origin.py` on a host, and waits until it serves."""
        process = self.start(host, sys.executable, HERE / "origin.py", "--bind", f"10.77.0.{host}", *arguments)
        process.line("READY")
        return process

    def tls_filter(self, host: int, mode: str) -> Process:
        """Puts `tls_filter.py` in the way of the links that a host dials."""
        pem = self.folder / "filter.pem"
        if not pem.exists():
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=filter"
            self.run(host, *request.split(), "-keyout", pem, "-out", pem)
        process = self.start(host, sys.executable, "-u", HERE / "tls_filter.py", mode, pem)
        process.line("READY")
        return process

    def bytes_sent(self, host: int) -> int:
        """What the host's eth0 has sent, by the kernel's count."""
        return int(self.run(host, "cat", "/sys/class/net/eth0/statistics/tx_bytes"))

    def bytes_received(self, host: int) -> int:
        return int(self.run(host, "cat", "/sys/class/net/eth0/statistics/rx_bytes"))

    def limit(self, host: int, rate: str) -> None:
        """Caps what a host sends, at a rate such as "200mbit"."""
        self.run(
            host,
            "tc",
            "qdisc",
            "replace",
            "dev",
            "eth0",
            "root",
            "tbf",
            "rate",
            rate,
            "burst",
            "256k",
            "latency",
            "50ms",
        )
