"""Transfers over a private network of real I2P routers.

A session takes about 20 s to open, so one fixture starts every transfer, and each test judges one.
"""

import base64
import os
import re
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest

import sam
from harness import HERE, LANFIRST, Lan
from torrents import PIECE, allowed_fast, contents, libtorrent, make_file, make_torrent, wait_for_copy

PATIENCE = 180
PIECES = 40
ON_I2P = ["--i2p", *(f"--i2p-option={option}" for option in sam.OPTIONS)]
# libtorrent asks the tracker before its session is up, and must not wait long to try again.
LIBTORRENT_ON_I2P = [
    f"--set={setting}"
    for setting in [
        'i2p_hostname="127.0.0.1"',
        "i2p_port=7656",
        "i2p_inbound_length=0",
        "i2p_outbound_length=0",
        "enable_lsd=false",
        "tracker_backoff=0",
    ]
]
RUNTIMES = [("smol", "std"), ("std", "smol")]
each_pair = pytest.mark.parametrize("runtimes", RUNTIMES, ids="-to-".join)


class Routers(Lan):
    """Hosts with an I2P router each."""

    def __enter__(self):
        self.testnet("up", str(self.hosts))
        return self

    def __exit__(self, *_):
        self.kill_all()
        self.testnet("down")

    def testnet(self, *arguments):
        env = os.environ | {"PREFIX": f"{self.prefix}-", "STATE": str(self.folder / "routers")}
        subprocess.run(["bash", HERE / "i2p-testnet", *arguments], env=env, check=True, timeout=120)


class Watched:
    """A lanfirst whose socket calls are traced, and whose talk with the bridge is saved."""

    def __init__(self, routers, host, folder, *arguments):
        self.tap, self.trace = folder / f"tap-{host}", folder / f"trace-{host}"
        self.bridge = routers.start(host, sys.executable, HERE / "sam.py", self.tap).line()
        calls = "--trace=socket,connect,bind,listen"
        strace = ["strace", "--daemonize", "--follow-forks", "--seccomp-bpf", calls, "--output", self.trace]
        self.process = routers.start(host, *strace, LANFIRST, *arguments, *ON_I2P, "--sam", self.bridge)

    def name(self):
        """The name of the destination that the router made for it."""
        return sam.name_of(re.search(r"DESTINATION=(\S+)", (self.tap / "0.heard").read_text())[1])

    def offers_heard(self):
        """The Allowed Fast messages of each stream that has brought any."""
        streams = [file.read_bytes().partition(b"\x13BitTorrent protocol")[2][48:] for file in self.tap.glob("*.heard")]
        offers = [[int.from_bytes(body[1:], "big") for body in messages(it) if body[:1] == b"\x11"] for it in streams]
        return [pieces for pieces in offers if pieces]


def messages(stream):
    while len(stream) >= 4:
        end = 4 + struct.unpack_from(">I", stream)[0]
        yield stream[4:end]
        stream = stream[end:]


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    new_folder = tmp_path_factory.mktemp
    with Routers(2, new_folder("i2p")) as routers:
        tracker = routers.start(1, sys.executable, HERE / "tracker.py", "i2p")
        pairs = {}
        for runtimes in RUNTIMES:
            folder = new_folder("pair")
            file = make_file(folder, PIECES * PIECE - 7)
            share = Watched(routers, 1, folder, "share", file, "--piece-size", PIECE, "--runtime", runtimes[0])
            pairs[runtimes] = SimpleNamespace(file=file, copy=folder / "copy", share=share)
        cut = SimpleNamespace(file=make_file(new_folder("cut"), 500_000), copy=new_folder("target") / "copy")
        tap = routers.start(1, sys.executable, HERE / "sam.py", cut.file.parent / "before")
        cut.share = routers.lanfirst(1, "share", cut.file, *ON_I2P, "--sam", tap.line())

        link = cut.share.line(seconds=PATIENCE)
        tap.kill()
        routers.start(1, sys.executable, HERE / "sam.py", cut.file.parent / "after", tap.line().split(":")[1])
        cut.get = routers.lanfirst(2, "get", link, "-o", cut.copy, *ON_I2P)

        for runtimes, pair in pairs.items():
            pair.link = pair.share.process.line(seconds=PATIENCE)
            options = ["-o", pair.copy, "--runtime", runtimes[1], "--allowed-fast-check", "strict"]
            pair.get = Watched(routers, 2, pair.file.parent, "get", pair.link, *options)

        url = tracker.line(seconds=PATIENCE)
        ours = SimpleNamespace(file=make_file(new_folder("ours"), 1_000_001), target=new_folder("target"))
        torrent = ours.file.with_suffix(".torrent")
        options = ["--piece-size", PIECE, "--torrent-out", torrent, "--tracker", url, "--use-trackers"]
        share = routers.lanfirst(1, "share", ours.file, *options, *ON_I2P)

        theirs = SimpleNamespace(file=make_file(new_folder("theirs"), 1_000_002), copy=new_folder("target") / "copy")
        their_torrent, _ = make_torrent(routers, theirs.file, "--tracker", url)
        libtorrent(routers, 1, "seed", their_torrent, theirs.file.parent, *LIBTORRENT_ON_I2P)
        theirs.get = routers.lanfirst(2, "get", their_torrent, "-o", theirs.copy, "--use-trackers", *ON_I2P)

        share.line(seconds=PATIENCE)
        libtorrent(routers, 2, "fetch", torrent, ours.target, *LIBTORRENT_ON_I2P)
        yield SimpleNamespace(pairs=pairs, cut=cut, ours=ours, theirs=theirs, tracker=tracker)


def finished(net, runtimes):
    pair = net.pairs[runtimes]
    assert pair.get.process.wait(PATIENCE) == 0, pair.get.process.stderr
    return pair


@each_pair
def test_the_link_is_all_that_get_needs(net, runtimes):
    pair = finished(net, runtimes)
    assert pair.share.name() in pair.link
    assert contents(pair.copy) == contents(pair.file)


@each_pair
def test_allowed_fast_comes_from_the_receivers_name(net, runtimes):
    pair = finished(net, runtimes)
    receiver = base64.b32decode(pair.get.name().removesuffix(".b32.i2p").upper() + "====")
    info_hash = bytes.fromhex(re.search("btih:([0-9a-f]{40})", pair.link)[1])
    assert pair.get.offers_heard()[:1] == [allowed_fast(receiver[:4], info_hash, PIECES)]


@each_pair
def test_no_socket_but_the_bridges(net, runtimes):
    pair = finished(net, runtimes)
    for node in pair.share, pair.get:
        calls = re.findall(r"^\d+ +(\w+)\((.*)", node.trace.read_text(), re.MULTILINE)
        assert {name for name, _ in calls} == {"socket", "connect"}, calls
        bridge = f'sin_port=htons({node.bridge.split(":")[1]}), sin_addr=inet_addr("127.0.0.1")'
        for name, arguments in calls:
            assert {"socket": "AF_INET, SOCK_STREAM", "connect": bridge}[name] in arguments


def test_a_link_outlives_its_session(net):
    assert net.cut.get.wait(PATIENCE) == 0, net.cut.get.stderr
    assert contents(net.cut.copy) == contents(net.cut.file)
    assert "no I2P session" in net.cut.share.stderr


def test_lanfirst_takes_a_file_from_libtorrent(net):
    assert net.theirs.get.wait(PATIENCE) == 0, net.theirs.get.stderr
    assert contents(net.theirs.copy) == contents(net.theirs.file)
    net.tracker.line('"event":"stopped"')


def test_libtorrent_takes_a_file_from_lanfirst(net):
    wait_for_copy(net.ours.file, net.ours.target, PATIENCE)
