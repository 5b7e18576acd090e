"""Host names and addresses that lead each machine elsewhere, or nowhere."""

import os
import sys
import time

from harness import HERE, LANFIRST, wait_for
from steps import MIB, finish, get, noise, origin_bytes, same, serve


def twins(lan, *hosts):
    """A file on each host, all with one length and one time. They differ in one byte, which no sample is likely to meet."""
    files = [noise(lan.home(host) / "www/build.tar", 3 * MIB) for host in hosts]
    for host, file in zip(hosts, files, strict=True):
        with file.open("r+b") as opened:
            opened.seek(MIB)
            opened.write(bytes([host]))
        os.utime(file, (1_700_000_000, 1_700_000_000))
    return files


def with_hosts_file(lan, host, text, *arguments):
    """Runs the command with an /etc/hosts of its own, and no name server."""
    hosts, switch = lan.home(host) / "hosts", lan.home(host) / "nsswitch.conf"
    hosts.write_text(text)
    switch.write_text("hosts: files\n")
    script = f'mount --bind {hosts} /etc/hosts && mount --bind {switch} /etc/nsswitch.conf && exec "$@"'
    return lan.start(host, "sh", "-c", script, "sh", LANFIRST, *arguments)


def test_localhost_is_each_machines_own_server(make_lan):
    lan = make_lan(3)
    files = twins(lan, 1, 2)
    for host, file in enumerate(files, 1):
        lan.start(host, sys.executable, HERE / "origin.py", file.parent).line("READY")
    lan.join_group(1, 2, 3)
    serve(lan, 1)
    for name in ["localhost", "127.0.0.1"]:
        url = f"http://{name}:8000/build.tar"
        for host, file in enumerate(files, 1):
            assert same(get(lan, host, url, "-o", name, "--share-private")["path"], file)
        assert [lan.lanfirst(3, "get", url, *options).wait() for options in ([], ["--lan-only"])] == [3, 3]


def test_one_name_leads_two_machines_to_different_servers(make_lan):
    lan = make_lan(5)
    files = twins(lan, 1, 2)
    for host, file in enumerate(files, 1):
        lan.origin(host, file.parent)
    lan.join_group(3, 4, 5)
    serve(lan, 3)
    for host, server, from_lan in [(3, 1, 0), (4, 2, 0), (5, 1, 3 * MIB)]:
        process = with_hosts_file(
            lan, host, f"10.77.0.{server} ci.test", "get", "http://ci.test:8000/build.tar", "--json"
        )
        done = finish(process)
        assert same(done["path"], files[server - 1]) and done["lan_bytes"] == from_lan


def test_ipv6_that_drops_packets_delays_ipv4_only_once(make_lan):
    lan = make_lan(2)
    file = noise(lan.home(1) / "file", MIB)
    lan.origin(1, lan.home(1))
    lan.run(2, "ip", "address", "add", "2001:db8::2/64", "dev", "eth0", "nodad")
    # Its packets go to a router that does not exist.
    lan.run(2, "ip", "neighbour", "add", "2001:db8::1", "lladdr", "02:00:00:00:00:01", "dev", "eth0")
    lan.run(2, "ip", "route", "add", "2001:db8:1::/64", "via", "2001:db8::1")
    lan.run(2, "nft", "table ip6 test { chain out { type filter hook output priority 0; tcp dport 8000 counter; }; }")
    names = "".join(f"2001:db8:1::{number} files.test\n" for number in range(1, 9)) + "10.77.0.1 files.test\n"

    start = time.monotonic()
    done = finish(with_hosts_file(lan, 2, names, "get", "http://files.test:8000/file", "--json"))
    print(f"{time.monotonic() - start:.2f} s")
    assert same(done["path"], file) and origin_bytes(lan, 1) == MIB
    assert any(f"packets {count} " in lan.run(2, "nft", "list", "ruleset") for count in (1, 2))


def test_a_peer_whose_name_does_not_resolve_is_tried_again(make_lan):
    lan = make_lan(3)
    lan.join_group(1, 2, 3)
    for host in (1, 2, 3):
        lan.run(
            host, "nft", "table inet test { chain in { type filter hook input priority 0; meta l4proto udp drop; }; }"
        )
    (_, late), (_, known) = serve(lan, 1), serve(lan, 2, "--port", 17600)
    process = with_hosts_file(lan, 3, "", "serve", "-v", "--peer", "late.test", "--peer", "10.77.0.2:17600")
    wait_for(lambda: f"found {known}" in process.stderr, "the other peer is dialled")
    assert "warning" in process.stderr and "late.test" in process.stderr and late not in process.stderr
    (lan.home(3) / "hosts").write_text("10.77.0.1 late.test\n")
    wait_for(lambda: f"found {late}" in process.stderr, "the name is looked up again", 60)
