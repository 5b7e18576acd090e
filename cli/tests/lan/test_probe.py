"""The live probe against real clients: as their seed on IP, and in both roles over real I2P routers.

A probe mostly waits, so one fixture starts them all, and each test reads one report. The verdicts
here are those of the tables in docs/conformance.md.
"""

import json
import os
import re
import sys

import pytest

import sam
from harness import HERE, Lan, wait_for
from test_clients import PORT, start_aria2, start_libtorrent, start_transmission
from test_i2p import LIBTORRENT_ON_I2P, ON_I2P, PATIENCE, Routers
from torrents import PIECE, libtorrent, make_file, make_torrent

pytestmark = pytest.mark.skipif("LANFIRST_CONFORMANCE" not in os.environ, reason="LANFIRST_CONFORMANCE names no probe")

UNREQUESTED = {"An unrequested Piece closes": "must", "An unrequested Reject closes": "should"}
# For each client: its check of offers or its derivation, and the rules that it does not pass.
DOWNLOADERS = {
    "lanfirst": ("off", {}),
    "libtorrent": ("off", UNREQUESTED),
    "transmission": ("unknown", UNREQUESTED | {"Allowed pieces are requested while choked": "should"}),
    "aria2": ("off", UNREQUESTED | {"Requests outlive a Choke": "must"}),
}
ON_I2P_BY_ROLE = {
    ("lanfirst", "seed"): ("destination_hash", {}),
    ("lanfirst", "downloader"): ("lenient", {}),
    ("libtorrent", "seed"): (
        "zero_bytes",
        UNREQUESTED | {"A choked request is rejected": "not_observable", "The set is a canonical prefix": "should"},
    ),
    ("libtorrent", "downloader"): ("off", UNREQUESTED | {"Offers are checked against its own set": "should"}),
}


def start_lanfirst(lan, host, torrent, folder):
    return lan.lanfirst(host, "get", torrent, "-o", folder, "--bittorrent", "--patience", 600)


def start_probe(lan, host, *arguments):
    return lan.start(host, os.environ["LANFIRST_CONFORMANCE"], "probe", *arguments, "--json")


def start_on_ip(lan):
    file = make_file(lan.home(1), 300 * PIECE)
    torrent, _ = make_torrent(lan, file)
    starts = [start_lanfirst, start_libtorrent, start_transmission, start_aria2]
    for host, start in enumerate(starts, 2):
        start(lan, host, torrent, lan.home(host))
    probes = {}
    for host, client in enumerate(DOWNLOADERS, 2):
        wait_for(lambda host=host: f":{PORT} " in lan.run(host, "ss", "-Hltn"), f"{client} to listen", 60)
        probes[client] = start_probe(lan, 1, f"10.77.0.{host}:{PORT}", "--torrent", torrent, "--seed", file)
    return probes


def name_in(tap):
    """The name of the destination that the router makes for the client behind a tap."""

    def found():
        return re.search(rb"DESTINATION=(\S+)\s", b"".join(file.read_bytes() for file in tap.glob("*.heard")))

    wait_for(found, "a session", PATIENCE)
    return sam.name_of(found()[1].decode())


def start_on_i2p(routers):
    file = make_file(routers.home(2), 300 * PIECE)
    # libtorrent takes peers on I2P only for a torrent with a tracker there. This one does not exist.
    torrent, _ = make_torrent(routers, file, "--tracker", "http://none.i2p/announce")
    for client, role in ON_I2P_BY_ROLE:
        bridge = routers.start(1, sys.executable, HERE / "sam.py", routers.folder / f"tap-{client}-{role}").line()
        folder = file.parent if role == "seed" else routers.home(client)
        if client == "libtorrent":
            port = f"--set=i2p_port={bridge.split(':')[1]}"
            libtorrent(routers, 1, "seed", torrent, folder, *LIBTORRENT_ON_I2P, port)
        else:
            options = ["--stay", "--patience", 600, "--state-dir", routers.home(role), *ON_I2P, "--sam", bridge]
            routers.lanfirst(1, "get", torrent, "-o", folder, *options)
    options = ["--torrent", torrent, "--sam", "127.0.0.1:7656", *ON_I2P[1:]]
    return {
        (client, role): start_probe(
            routers,
            2,
            name_in(routers.folder / f"tap-{client}-{role}"),
            *options,
            *(["--seed", file] if role == "downloader" else []),
        )
        for client, role in ON_I2P_BY_ROLE
    }


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    with Lan(5, tmp_path_factory.mktemp("ip")) as lan, Routers(2, tmp_path_factory.mktemp("i2p")) as routers:
        yield start_on_ip(lan) | start_on_i2p(routers)


def findings(probe):
    assert probe.wait(420) in (0, 1), probe.stderr
    report = json.loads(probe.stdout)
    others = {it["title"]: it.get("level", it["verdict"]) for it in report["rules"] if it["verdict"] != "pass"}
    # These need a Choke that meets pending requests, and a quick client may have served them all.
    for title in "Choke drops no request", "Choke first, then Rejects":
        if others.get(title) == "not_observable":
            del others[title]
    return report["allowed_fast" if report["role"] == "seed" else "offer_check"], others


@pytest.mark.parametrize("client", DOWNLOADERS)
def test_a_downloader_keeps_its_grades(probes, client):
    assert findings(probes[client]) == DOWNLOADERS[client]


@pytest.mark.parametrize("subject", ON_I2P_BY_ROLE, ids="-".join)
def test_a_client_on_i2p_keeps_its_grades(probes, subject):
    assert findings(probes[subject]) == ON_I2P_BY_ROLE[subject]
