"""Plain BitTorrent with libtorrent, aria2 and Transmission."""

import json
import os
import random
import re
import sys

import libtorrent as lt
import pytest

from harness import HERE, wait_for
from test_names import with_hosts_file
from torrents import PIECE, allowed_fast, contents, libtorrent, make_file, make_folder, make_torrent, wait_for_copy

PORT = 6881
# Sends a handshake for an info hash, and prints what comes back before the connection ends or falls silent.
GREET = """
import contextlib, socket, sys
answer = b""
with contextlib.suppress(OSError), socket.create_connection(("10.77.0.1", int(sys.argv[1])), timeout=2) as peer:
    peer.sendall(b"\\x13BitTorrent protocol" + bytes(8) + bytes.fromhex(sys.argv[2]) + b"p" * 20)
    answer = peer.recv(68, socket.MSG_WAITALL)
print(answer.hex())
"""


def start_libtorrent(lan, host, torrent, folder, *options):
    return libtorrent(lan, host, "seed", torrent, folder, "--set=enable_lsd=false", *options)


def start_aria2(lan, host, torrent, folder):
    options = ["--no-conf", "--enable-dht=false", "--check-integrity", "--seed-ratio=0", f"--listen-port={PORT}"]
    return lan.start(host, "aria2c", *options, "--dir", folder, torrent)


def start_transmission(lan, host, torrent, folder):
    config = lan.home(host) / "transmission"
    (config / "torrents").mkdir(parents=True)
    (config / "torrents/it.torrent").write_bytes(torrent.read_bytes())
    # lanfirst has no uTP, and Transmission is slow to give up on that.
    options = ["--foreground", "--no-dht", "--no-portmap", "--no-utp", "--peerport", PORT, "--config-dir", config]
    return lan.start(host, "transmission-daemon", *options, "--download-dir", folder)


each_client = pytest.mark.parametrize(
    "start", [start_libtorrent, start_aria2, start_transmission], ids=["libtorrent", "aria2", "transmission"]
)
each_content = pytest.mark.parametrize(
    ("make", "runtime"), [(make_file, "smol"), (make_folder, "std")], ids=["file", "folder"]
)


def share(lan, path, *options):
    """Shares from host 1. Gives the `sharing` event and the torrent file."""
    torrent = path.with_name(path.name + ".torrent")
    process = lan.lanfirst(1, "share", path, "--json", "--piece-size", PIECE, "--torrent-out", torrent, *options)
    return process.event("sharing"), torrent


def get(lan, host, source, original, *options):
    """Downloads, compares with the original, and gives the `done` event."""
    process = lan.lanfirst(host, "get", source, "--json", *options)
    assert process.wait(90) == 0, process.stderr
    assert contents(lan.home(host) / original.name) == contents(original)
    return process.event()


def start_tracker(lan, host):
    tracker = lan.start(host, sys.executable, HERE / "tracker.py", f"10.77.0.{host}")
    return tracker, tracker.line()


def announces(tracker, host):
    return [it for it in map(json.loads, tracker.stdout.split("\n")[1:-1]) if it["from"] == f"10.77.0.{host}"]


@each_client
@each_content
def test_a_client_takes_from_us(make_lan, tmp_path, start, make, runtime):
    lan, original = make_lan(2), make(tmp_path)
    tracker, url = start_tracker(lan, 1)
    _, torrent = share(lan, original, "--bittorrent", "--tracker", url, "--use-trackers", "--runtime", runtime)
    tracker.line('"left":"0"')
    start(lan, 2, torrent, lan.home(2))
    # Transmission creates no file of no length.
    wait_for_copy(original, lan.home(2), ignoring="empty" if start is start_transmission else ())


@each_client
@each_content
def test_we_take_from_a_client(make_lan, tmp_path, start, make, runtime):
    lan, original = make_lan(2), make(tmp_path)
    torrent, _ = make_torrent(lan, original)
    start(lan, 1, torrent, tmp_path)
    get(lan, 2, torrent, original, "--bittorrent", "--bt-peer", f"10.77.0.1:{PORT}", "--runtime", runtime)


@pytest.mark.parametrize("make", [make_file, make_folder], ids=["file", "folder"])
def test_libtorrent_reads_the_info_hash_that_we_print(make_lan, tmp_path, make):
    shared, torrent = share(make_lan(1), make(tmp_path))
    assert str(lt.load_torrent_file(str(torrent)).ti.info_hashes().v1) == shared["info_hash"]
    assert str(lt.parse_magnet_uri(shared["link"]).info_hashes.v1) == shared["info_hash"]


@each_content
def test_libtorrent_finds_our_magnet_by_local_discovery(make_lan, tmp_path, make, runtime):
    lan, original = make_lan(2), make(tmp_path)
    shared, _ = share(lan, original, "--bittorrent", "--lsd", "--runtime", runtime)
    libtorrent(lan, 2, "fetch", shared["link"], lan.home(2))
    wait_for_copy(original, lan.home(2))


@each_content
def test_we_find_libtorrents_magnet_by_local_discovery(make_lan, tmp_path, make, runtime):
    lan, original = make_lan(2), make(tmp_path)
    torrent, magnet = make_torrent(lan, original)
    libtorrent(lan, 1, "seed", torrent, tmp_path).line("COMPLETE")
    get(lan, 2, magnet, original, "--bittorrent", "--lsd", "--runtime", runtime)


def test_a_tracker_is_asked_only_on_request(make_lan, tmp_path):
    lan, original = make_lan(3), make_file(tmp_path)
    tracker, url = start_tracker(lan, 1)
    torrent, _ = make_torrent(lan, original, "--tracker", url)
    start_libtorrent(lan, 1, torrent, tmp_path)
    tracker.line('"left":"0"')

    unasked = lan.lanfirst(3, "get", torrent, "--bittorrent", "--patience", 1)
    assert unasked.wait() == 3
    assert "--use-trackers" in unasked.stderr
    assert announces(tracker, 3) == []

    get(lan, 2, torrent, original, "--bittorrent", "--use-trackers")
    tracker.line('"event":"stopped"', 5)
    left = {it.get("event"): int(it["left"]) for it in announces(tracker, 2)}
    assert (left["started"], left["stopped"]) == (original.stat().st_size, 0)


def test_a_named_tracker_hears_both_families_and_its_named_peer_is_found(make_lan, tmp_path):
    lan, original = make_lan(2), make_file(tmp_path)
    for host in 1, 2:
        lan.run(host, "ip", "addr", "add", f"fd77::{host}/64", "dev", "eth0", "nodad")
    tracker = lan.start(1, sys.executable, HERE / "tracker.py", "::", "--peer", f"seed.test:{PORT}")
    url = tracker.line().replace("::", "tracker.test", 1)
    _, torrent = share(lan, original, "--bittorrent", "--tracker", url)
    hosts = "10.77.0.1 tracker.test seed.test\nfd77::1 tracker.test\n"
    process = with_hosts_file(lan, 2, hosts, "get", torrent, "--bittorrent", "--use-trackers")
    assert process.wait() == 0, process.stderr

    wait_for(lambda: tracker.stdout.count('"event":"stopped"') == 2, "two goodbyes")
    heard = [json.loads(line) for line in tracker.stdout.split("\n")[1:-1]]
    assert len({it["key"] for it in heard}) == 1
    for address in "::ffff:10.77.0.2", "fd77::2":
        assert sorted(it["event"] for it in heard if it["from"] == address) == ["completed", "started", "stopped"]


def test_a_torrent_with_only_udp_trackers_gets_a_warning(make_lan, tmp_path):
    lan = make_lan(1)
    torrent, _ = make_torrent(lan, make_file(tmp_path), "--tracker", "udp://10.77.0.1:6969")
    process = lan.lanfirst(1, "get", torrent, "--bittorrent", "--use-trackers", "--patience", 1)
    assert process.wait() == 3
    assert "HTTP tracker" in process.stderr


@pytest.mark.parametrize("kind", ["v1", "hybrid"])
def test_a_web_seed_serves_a_folder(make_lan, tmp_path, kind):
    lan, original = make_lan(2), make_folder(tmp_path)
    torrent, _ = make_torrent(lan, original, "--format", kind, "--web-seed", "http://10.77.0.1:8000/")
    lan.origin(1, tmp_path)
    done = get(lan, 2, torrent, original)
    assert done["origin_bytes"] == done["bytes"] > 0


# aria2 gets a hybrid's info hash wrong. It also knows nothing of pad files, so it asks for all their zeros.
@pytest.mark.parametrize(("kind", "start"), [("hybrid", start_libtorrent), ("v1-padded", start_aria2)])
def test_pad_files_are_served_but_not_stored(make_lan, tmp_path, kind, start):
    lan, original = make_lan(3), make_folder(tmp_path)
    tracker, url = start_tracker(lan, 1)
    torrent, magnet = make_torrent(lan, original, "--format", kind, "--tracker", url)
    assert b"4:attr1:p" in torrent.read_bytes()
    seed = start_libtorrent(lan, 1, torrent, tmp_path)
    tracker.line('"left":"0"')
    lan.lanfirst(2, "get", magnet, "--json", "--stay", "--bittorrent", "--use-trackers").event()
    assert contents(lan.home(2) / original.name) == contents(original)

    seed.kill()
    start(lan, 3, torrent, lan.home(3))
    wait_for_copy(original, lan.home(3), ignoring=".pad/")


def test_padding_is_not_taken_from_libtorrent(make_lan, tmp_path):
    lan, original = make_lan(2), tmp_path / "small"
    original.mkdir()
    for number in range(1000):
        (original / str(number)).write_bytes(random.Random(number).randbytes(1000))
    torrent, _ = make_torrent(lan, original, "--format", "hybrid", "--piece-size", 256 << 10)
    start_libtorrent(lan, 1, torrent, tmp_path).line("seeding", 60)
    get(lan, 2, torrent, original, "--bittorrent", "--bt-peer", f"10.77.0.1:{PORT}")
    assert lan.bytes_received(2) < 1000 * (20 << 10)


def pieces_in(copy, original):
    ours, theirs = copy.read_bytes(), original.read_bytes()
    return {at // PIECE for at in range(0, len(theirs), PIECE) if ours[at : at + PIECE] == theirs[at : at + PIECE]}


def test_choked_by_libtorrent_we_take_its_allowed_fast_pieces(make_lan, tmp_path):
    lan, original = make_lan(2), make_file(tmp_path, 100 * PIECE)
    torrent, magnet = make_torrent(lan, original)
    seed = start_libtorrent(lan, 1, torrent, tmp_path, "--choke")
    seed.line("COMPLETE")
    process = lan.lanfirst(2, "get", torrent, "--bittorrent", "--bt-peer", f"10.77.0.1:{PORT}", "--patience", 2)
    assert process.wait() == 4, process.stderr

    # libtorrent offers five pieces, and does not mask the address.
    info_hash = bytes.fromhex(re.search("btih:([0-9a-f]{40})", magnet)[1])
    [staged] = lan.home(2).rglob("*.part")
    assert pieces_in(staged, original) == set(allowed_fast(bytes([10, 77, 0, 2]), info_hash, 100, 5))


def test_choked_by_us_libtorrent_takes_our_allowed_fast_pieces(make_lan, tmp_path):
    lan, original = make_lan(2), make_file(tmp_path, 100 * PIECE)
    shared, torrent = share(lan, original, "--bittorrent", "--upload-slots", 0)
    peer = libtorrent(lan, 2, "fetch", torrent, lan.home(2), "--peer", f"10.77.0.1:{PORT}")
    wait_for(lambda: peer.stdout.count(" 10.0% peers=1 ") >= 2, "ten pieces of a hundred, and no more", 40)
    wanted = allowed_fast(bytes([10, 77, 0, 0]), bytes.fromhex(shared["info_hash"]), 100)
    assert pieces_in(lan.home(2) / original.name, original) == set(wanted)


def open_ports(lan):
    return {int(line.split()[3].rsplit(":", 1)[1]) for line in lan.run(1, "ss", "-Hltn").splitlines()}


def greet(lan, port, shared):
    return bytes.fromhex(lan.run(2, sys.executable, "-c", GREET, port, shared["info_hash"]))


def test_only_the_named_torrent_is_served_in_clear(make_lan, tmp_path):
    lan = make_lan(2)
    lan.join_group(1)
    private, _ = share(lan, make_file(tmp_path))
    lan.lanfirst(1, "serve").line()
    assert private["bt_port"] is None
    assert private["port"] in open_ports(lan)
    assert {greet(lan, port, private) for port in open_ports(lan)} == {b""}

    public, _ = share(lan, make_folder(tmp_path), "--bittorrent")
    assert {greet(lan, port, private) for port in open_ports(lan)} == {b""}
    answers = {port: answer for port in open_ports(lan) if (answer := greet(lan, port, public))}
    assert list(answers) == [public["bt_port"]]
    assert answers[public["bt_port"]][28:48].hex() == public["info_hash"]


@pytest.mark.skipif("LANFIRST_CONFORMANCE" not in os.environ, reason="LANFIRST_CONFORMANCE names no probe")
def test_the_live_probe_sees_every_rule_kept(make_lan, tmp_path):
    lan = make_lan(2)
    probes = []
    for number, options in enumerate([[], ["--upload-slots", 0]]):
        shared, torrent = share(lan, make_file(lan.home(f"seed{number}"), 300 * PIECE), "--bittorrent", *options)
        arguments = [f"10.77.0.1:{shared['bt_port']}", "--torrent", torrent, "--patience", 5, "--json"]
        probes.append(lan.start(2, os.environ["LANFIRST_CONFORMANCE"], "probe", *arguments))
    for probe in probes:
        assert probe.wait(120) == 0, probe.stdout + probe.stderr
    reports = [json.loads(probe.stdout) for probe in probes]
    assert [report["allowed_fast"] for report in reports] == ["masked", "masked"]
    passed = {it["rule"] for report in reports for it in report["rules"] if it["verdict"] == "pass"}
    assert passed == set(range(1, 13)), reports


def test_we_take_large_metadata_from_libtorrent(make_lan, tmp_path):
    lan, original = make_lan(2), tmp_path / "many"
    original.mkdir()
    for number in range(1500):
        (original / f"{number:0200}").write_text(str(number))
    torrent, magnet = make_torrent(lan, original)
    assert torrent.stat().st_size > 256 << 10
    start_libtorrent(lan, 1, torrent, tmp_path).line("seeding")
    get(lan, 2, magnet, original, "--bittorrent", "--bt-peer", f"10.77.0.1:{PORT}")


def test_only_the_web_seed_with_a_wrong_byte_is_discarded(make_lan, tmp_path):
    lan, original = make_lan(3), make_file(tmp_path)
    spoiled = bytearray(original.read_bytes())
    spoiled[10 * PIECE] ^= 1
    (lan.home(1) / original.name).write_bytes(spoiled)
    lan.origin(1, lan.home(1))
    lan.origin(2, tmp_path)
    seeds = [word for host in (1, 2) for word in ("--origin", f"http://10.77.0.{host}:8000/{original.name}")]
    sharer = lan.lanfirst(1, "share", original, "--piece-size", PIECE, "--torrent-out", tmp_path / "t.torrent", *seeds)
    sharer.line()
    sharer.kill()
    get(lan, 3, tmp_path / "t.torrent", original)
    assert lan.bytes_sent(1) > 10 * PIECE and lan.bytes_sent(2) > PIECE
