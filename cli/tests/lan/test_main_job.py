"""A file comes from the LAN first. The hosts share a disk, so the kernel's counters confirm each transfer."""

import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import HERE, wait_for
from steps import MIB, RUNTIMES, finish, get, host_of, noise, origin_bytes, same, share, stay, suppliers


def compiler_driver():
    sysroot = subprocess.run(["rustc", "--print", "sysroot"], check=True, capture_output=True, text=True).stdout
    return next(Path(sysroot.strip(), "lib").glob("librustc_driver-*"))


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(("sender", "receiver"), list(itertools.product(RUNTIMES, RUNTIMES)))
def test_a_file_and_a_folder_arrive_with_no_set_up(make_lan, sender, receiver):
    lan, file, folder = make_lan(2), compiler_driver(), HERE.parents[2] / "core/src"

    def deliver(path, size):
        sent, received = lan.bytes_sent(1), lan.bytes_received(2)
        _, link = share(lan, 1, path, "--runtime", sender)
        process = lan.lanfirst(2, "get", link, "--runtime", receiver)
        assert process.wait() == 0, process.stderr
        assert "from 1 neighbour, 0 B from the origin" in process.stderr
        assert size <= lan.bytes_sent(1) - sent < 1.2 * size
        assert size <= lan.bytes_received(2) - received < 1.2 * size
        return lan.home(2) / path.name

    copy = deliver(file, file.stat().st_size)
    assert same(copy, file)
    copy.unlink()

    expected = contents(folder)
    assert contents(deliver(folder, sum(len(data) for data in expected.values() if data))) == expected
    assert {path.name for path in lan.home(2).iterdir()} == {"src", "state"}


def test_a_url_comes_from_a_neighbour_and_else_from_the_origin(make_lan):
    lan, size, url = make_lan(3), 20 * MIB + 1, "http://10.77.0.3:8000/image.iso"
    file = noise(lan.home(3) / "image.iso", size)
    lan.origin(3, lan.home(3))
    lan.join_group(1, 2)
    holder = stay(lan, 1, url)
    assert holder.event()["origin_bytes"] == size

    before = origin_bytes(lan, 3)
    done = get(lan, 2, url)
    assert done["lan_bytes"] == size and same(done["path"], file)
    assert lan.bytes_sent(1) >= size
    # Only the three samples.
    assert origin_bytes(lan, 3) - before == 1024 + 2 * 16384

    holder.kill()
    (lan.home(2) / "image.iso").unlink()
    before = origin_bytes(lan, 3)
    done = get(lan, 2, url, "-o", "again.iso")
    assert done["origin_bytes"] == size and same(done["path"], file)
    assert origin_bytes(lan, 3) - before >= size


@pytest.fixture
def four_holders(make_lan):
    """Hosts 1 to 4 share their own copies, slowly enough for all to be found before one could finish."""
    lan = make_lan(5)
    lan.join_group(1, 2, 3, 4, 5)
    file = noise(lan.folder / "data.bin", 40 * MIB)
    holders = {}
    for host in range(1, 5):
        lan.limit(host, "50mbit")
        holders[host], link = share(lan, host, shutil.copy(file, lan.home(host)), "--runtime", RUNTIMES[host % 2])
    return lan, file, link, holders


def test_four_holders_all_supply_pieces(four_holders):
    lan, file, link, holders = four_holders
    done = get(lan, 5, link)
    assert same(done["path"], file)
    assert set(map(host_of, suppliers(done))) == set(holders)
    assert all(lan.bytes_sent(host) >= 2 * MIB for host in holders)


def test_a_holder_is_killed(four_holders):
    lan, file, link, holders = four_holders
    process = lan.lanfirst(5, "get", link, "--json")
    wait_for(lambda: lan.bytes_sent(1) > MIB, "host 1 sends")
    holders[1].kill()
    assert process.stdout == "", "the download ended before the kill"
    assert same(finish(process)["path"], file)


def test_a_holder_serves_wrong_bytes(four_holders):
    lan, file, link, _ = four_holders
    # With its size and time unchanged, the holder cannot tell.
    spoiled = lan.home(1) / file.name
    stat = spoiled.stat()
    with spoiled.open("r+b") as opened:
        opened.write(bytes(stat.st_size))
    os.utime(spoiled, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    process = lan.lanfirst(5, "get", link, "--json")
    done = finish(process)
    assert same(done["path"], file)
    assert lan.bytes_sent(1) >= 2 * MIB
    (blame,) = [line for line in process.stderr.splitlines() if "sent wrong bytes" in line]
    assert " at 10.77.0.1:" in blame or " at [fe80::1%" in blame
    assert set(map(host_of, suppliers(done))) == {2, 3, 4}


def test_an_outsider_gets_nothing_from_a_groups_link(make_lan):
    lan = make_lan(4)
    lan.join_group(1, 2)
    # The name is the same, and the secret is not.
    lan.join_group(3)
    file = noise(lan.home(1) / "data.bin", MIB)
    _, link = share(lan, 1, file)
    outsiders = {host: lan.lanfirst(host, "get", link) for host in (3, 4)}
    for host, process in outsiders.items():
        assert process.wait() == 3, process.stderr
        assert [path.name for path in lan.home(host).iterdir()] == ["state"]
    assert lan.bytes_sent(1) < MIB / 10
    assert same(get(lan, 2, link)["path"], file)


def capture(lan, host, name):
    """Starts tcpdump on a host's switch port. The result stops it, and gives every byte that it saw."""
    path = lan.folder / name
    options = ["-n", "-Z", "root", "--immediate-mode", "-U", "-B", "65536"]
    process = lan.start("sw", "tcpdump", *options, "-i", f"p{host}", "-w", path)
    wait_for(lambda: "listening on" in process.stderr, "tcpdump listens")

    def stop(at_least):
        wait_for(lambda: path.stat().st_size >= at_least, "tcpdump catches up")
        process.popen.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert "\n0 packets dropped by kernel" in process.stderr
        return path.read_bytes()

    return stop


def test_a_capture_shows_no_content_name_url_or_group(make_lan):
    lan, group, line = make_lan(3), "payroll-team", b"the salary of employee 1042\n"
    url = "http://10.77.0.3:8000/quarterly/salaries.csv"
    file = lan.home(3) / "quarterly/salaries.csv"
    file.parent.mkdir()
    file.write_bytes(line * 20_000)
    size = file.stat().st_size
    lan.origin(3, lan.home(3))
    invite = lan.join_group(1, 2, name=group)
    words = [line, b"salaries", b"quarterly", b"10.77.0.3", group.encode()]

    def leaks(seen, secrets):
        return [secret for secret in secrets if secret in seen]

    # The control: the same search finds each word in plain HTTP.
    stop = capture(lan, 1, "origin.pcap")
    stay(lan, 1, url, "--header", f"X-Team: {group}", "--share-private")
    assert leaks(stop(size), words) == words

    # Host 1 has finished with the origin, so its port carries only what passes between members.
    stop = capture(lan, 1, "members.pcap")
    sharing = lan.lanfirst(1, "share", file.parent, "--json").event("sharing")
    assert get(lan, 2, url)["lan_bytes"] == size
    assert get(lan, 2, sharing["link"])["lan_bytes"] == size
    ids = [sharing["info_hash"], lan.lanfirst(1, "status", "--json").event("status")["id"]]
    secrets = [*words, invite.encode(), *map(str.encode, ids), *map(bytes.fromhex, ids)]
    assert leaks(stop(2 * size), secrets) == []
