"""The tools that are compared. Each starts its holders once, and then fetches from them any number of times."""

import itertools
import json
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from rig import HARNESS, HOSTS, LANFIRST, Figures, Rig, Timed, Word, compare_and_remove

LT_PEER: list[Word] = [sys.executable, HARNESS / "lt_peer.py"]
PLAIN_COPY: list[Word] = [sys.executable, Path(__file__).with_name("plain_copy.py")]


class Tool(ABC):
    done = "COMPLETE"
    stays = True
    """Whether the fetcher is still there when it is done, so that its peak memory can be read."""

    def __init__(self, rig: Rig, original: Path) -> None:
        self.rig, self.original = rig, original
        self.holders: list[Timed] = []
        # A libtorrent seed does not dial an address again that it knows to have finished.
        self._fetchers = itertools.cycle(range(5, HOSTS))

    @abstractmethod
    def start_fetcher(self, host: int, copy: Path) -> Timed: ...

    def fetch(self, host: int | None = None) -> Figures:
        copy = self.rig.folder / "copy" / self.original.name
        copy.parent.mkdir(exist_ok=True)
        self.rig.use_memory(self.original.stat().st_size)
        cpu_before = sum(holder.cpu_seconds() for holder in self.holders)
        fetcher = self.start_fetcher(host or next(self._fetchers), copy)
        figures = {"s": fetcher.seconds_until(self.done)}
        figures["CPU s"] = sum(end.cpu_seconds() for end in [fetcher, *self.holders]) - cpu_before
        if self.stays:
            figures["fetcher MiB"] = fetcher.peak_mib()
            figures["holder MiB"] = max(holder.peak_mib() for holder in self.holders)
        fetcher.stop()
        compare_and_remove(self.original, copy)
        return figures


class Lanfirst(Tool):
    """With its defaults. It finds its holders by multicast, and takes the metadata from them."""

    done = '"event":"done"'

    def __init__(
        self,
        rig: Rig,
        original: Path,
        runtime: str,
        hosts: Sequence[int] = (1,),
        tls: str = "",
        program: str = LANFIRST,
    ) -> None:
        super().__init__(rig, original)
        self.options = ["--runtime", runtime, *(["--tls", tls] if tls else [])]
        self.group, self.program = rig.new_group(), program
        for host in hosts:
            self.holders.append(rig.lanfirst(host, "share", original, *self.options, env=self.group, program=program))
            self.link = json.loads(self.holders[-1].line('"event":"sharing"'))["link"]
            self.holders[-1].await_idle()

    def start_fetcher(self, host: int, copy: Path) -> Timed:
        arguments: list[Word] = ["get", self.link, "-o", copy, "--stay", *self.options]
        return self.rig.lanfirst(host, *arguments, env=self.group, program=self.program)


def make_torrent(rig: Rig, original: Path) -> Path:
    torrent, piece_size = rig.new_path("torrent"), 1 << 20 if original.stat().st_size >= 64 << 20 else 0
    rig.start(1, *LT_PEER, "create", original, torrent, "--piece-size", piece_size).line("magnet:")
    return torrent


class Libtorrent(Tool):
    """`high_performance_seed` over unencrypted TCP. It is given the torrent, and unless it `discovers`, the holders."""

    _ports = itertools.count(6881)

    def __init__(self, rig: Rig, original: Path, hosts: Sequence[int] = (1,), discovers: bool = False) -> None:
        super().__init__(rig, original)
        self.torrent, port = make_torrent(rig, original), next(self._ports)
        self.options: list[Word] = ["--profile", "tuned", "--stay", "--set", f"enable_lsd={json.dumps(discovers)}"]
        for host in hosts:
            listen = f'listen_interfaces="10.77.0.{host}:{port}"'
            seed: list[Word] = ["seed", self.torrent, original.parent, "--set", listen]
            self.holders.append(rig.start(host, *LT_PEER, *seed, *self.options))
            self.holders[-1].line("COMPLETE")
        if not discovers:
            self._add_tracker(hosts, port)

    def _add_tracker(self, hosts: Sequence[int], port: int) -> None:
        """libtorrent dials a tracker's peers at once, but waits half a second with those that it is simply given."""
        folder, peers = self.rig.new_path("tracker"), b"".join(struct.pack(">4BH", 10, 77, 0, it, port) for it in hosts)
        folder.mkdir()
        (folder / "announce").write_bytes(b"d8:intervali1800e5:peers%d:%se" % (len(peers), peers))
        self.rig.lan.origin(HOSTS, folder, "--port", port + 2000)
        url, untracked = b"http://10.77.0.%d:%d/announce" % (HOSTS, port + 2000), self.torrent.read_bytes()
        self.torrent.write_bytes(b"d8:announce%d:%s" % (len(url), url) + untracked.removeprefix(b"d"))

    def start_fetcher(self, host: int, copy: Path) -> Timed:
        return self.rig.start(host, *LT_PEER, "fetch", self.torrent, copy.parent, *self.options)


class Rqbit(Tool):
    """Over unencrypted TCP, and for one file. It is given the torrent and the holder."""

    done = "torrent finished downloading"

    def __init__(self, rig: Rig, original: Path) -> None:
        super().__init__(rig, original)
        self.torrent = make_torrent(rig, original)
        self.holders.append(self._start(1, original.parent, "--overwrite"))
        self.holders[0].line("Initial check results")
        self.holders[0].await_idle()

    def _start(self, host: int, folder: Path, *options: Word) -> Timed:
        alone: list[Word] = ["--disable-dht", "--disable-lsd", "--disable-upnp-port-forward", "--listen-port", 4240]
        download: list[Word] = ["download", self.torrent, "-o", folder, "--disable-http-api"]
        return self.rig.start(host, "rqbit", *alone, *download, *options)

    def start_fetcher(self, host: int, copy: Path) -> Timed:
        return self._start(host, copy.parent, "--initial-peers", "10.77.0.1:4240")


class Curl(Tool):
    """From nginx with `sendfile`, over plain HTTP. A folder's files must be numbered from 0."""

    stays = False

    def __init__(self, rig: Rig, original: Path) -> None:
        super().__init__(rig, original)
        self.holders.append(rig.nginx(1, original.parent))

    def start_fetcher(self, host: int, copy: Path) -> Timed:
        url = f"http://10.77.0.1:8000/{copy.name}"
        if not self.original.is_dir():
            return self.rig.curl(host, url, "-o", copy, "-w", "COMPLETE\n")
        last = len(list(self.original.iterdir())) - 1
        all_but_last: list[Word] = [f"{url}/[0-{last - 1}]", "--create-dirs", "-o", copy / "#1", "--next"]
        return self.rig.curl(host, *all_but_last, f"{url}/{last}", "-o", copy / str(last), "-w", "COMPLETE\n")


class PlainCopy(Tool):
    stays = False

    def __init__(self, rig: Rig, original: Path) -> None:
        super().__init__(rig, original)
        self.holders.append(rig.start(1, *PLAIN_COPY, "send", original, "10.77.0.1"))
        self.holders[0].line("READY")

    def start_fetcher(self, host: int, copy: Path) -> Timed:
        return self.rig.start(host, *PLAIN_COPY, "receive", copy, "10.77.0.1")
