"""Neighbours are found on awkward networks."""

import json
import re
import shutil
import sys
import time
from pathlib import Path

import pytest

from harness import HERE, LANFIRST, wait_for
from steps import MIB, RUNTIMES, finish, get, host_of, ip_of, noise, same, serve, share, stay, suppliers

DROP_MULTICAST = "meta pkttype multicast meta l4proto udp drop"
DROP_INBOUND_TCP = "iifname eth0 tcp flags & (syn | ack) == syn drop"

# A tunnel has a carrier only while a program holds it.
HOLD_TUNNEL = """
import fcntl, struct, time
TUNSETIFF, IFF_TUN = 0x400454CA, 1
tunnel = open("/dev/net/tun", "r+b", buffering=0)
fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"tun0", IFF_TUN))
print("ready", flush=True)
time.sleep(60)
"""

HOLD_PORT = """
import socket, time
held = [socket.socket(socket.AF_INET6, kind) for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM)]
for each in held:
    each.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    each.bind(("::", 17500))
held[1].listen()
print("ready", flush=True)
time.sleep(60)
"""


def ip(lan, host, *commands):
    script = lan.folder / "ip-commands"
    script.write_text("".join(f"{command}\n" for command in commands))
    lan.run(host, "ip", "-batch", script)


def without_ipv6(lan, *hosts):
    for host in hosts:
        lan.run(host, "sysctl", "-qw", "net.ipv6.conf.all.disable_ipv6=1", "net.ipv6.conf.default.disable_ipv6=1")


def firewall(lan, host, rule, hook="input"):
    chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rule}; }}"
    lan.run(host, "nft", f"table inet test {{ {chain}; }}")


def packets_counted(lan, host):
    """The counts of the host's firewall rules that have a counter."""
    return [int(count) for count in re.findall(r"counter packets (\d+)", lan.run(host, "nft", "list", "ruleset"))]


def peers(lan, host, *options):
    """Each neighbour that the host finds, by ID."""
    found = map(json.loads, lan.run(host, LANFIRST, "peers", "--json", *options).splitlines())
    return {peer["id"]: peer for peer in found}


def interfaces(lan, host):
    status = lan.lanfirst(host, "status", "--json").event("status")
    return {interface["name"]: interface for interface in status["interfaces"]}


def share_noise(lan, host, *options, size=MIB, **env):
    """Shares a new file. Gives the process, and a function that gets it on another host and checks it."""
    file = noise(lan.home(host) / "shared/data.bin", size)
    process, link = share(lan, host, file, *options, **env)

    def fetch(other, *options, **env):
        done = get(lan, other, link, "--force", *options, **env)
        assert same(done["path"], file) and done["lan_bytes"] == size
        return done

    return process, link, fetch


def figure(process, file, name):
    return int(re.search(rf"^{name}:\s+(\d+)", Path(f"/proc/{process.popen.pid}/{file}").read_text(), re.MULTILINE)[1])


def test_a_host_on_two_networks(make_lan):
    lan = make_lan(3)
    without_ipv6(lan, 1, 2, 3)
    ip(lan, 1, f"link add eth1 up type veth peer name eth1 netns {lan.prefix}-3", "addr add 10.88.0.1/24 dev eth1")
    ip(lan, 1, "route add default via 10.77.0.2")
    ip(lan, 3, "link del eth0", "addr add 10.88.0.3/24 dev eth1", "link set eth1 up")
    lan.join_group(1, 2, 3)
    holder, _, fetch = share_noise(lan, 1)
    assert suppliers(fetch(2)) == {"10.77.0.1"}
    assert suppliers(fetch(3)) == {"10.88.0.1"}

    holder.kill()
    _, _, fetch = share_noise(lan, 1, "--interface", "eth1")
    assert suppliers(fetch(3)) == {"10.88.0.1"}
    assert peers(lan, 2, "--peer", "10.77.0.1") == {}


def test_a_tunnel_with_the_default_route_is_skipped(make_lan):
    lan = make_lan(2)
    lan.start(1, sys.executable, "-c", HOLD_TUNNEL).line("ready")
    ip(lan, 1, "addr add 10.8.0.2/24 dev tun0", "link set tun0 up", "route add default dev tun0")
    ip(lan, 1, "route del 224.0.0.0/4")
    counters = "; ".join(f"oifname {name} udp dport 17500-17510 counter" for name in ("eth0", "tun0"))
    firewall(lan, 1, counters, hook="output")
    lan.join_group(1, 2)
    _, _, fetch = share_noise(lan, 2)
    fetch(1)
    assert "tun0: skipped, since it is a point-to-point tunnel" in lan.run(1, LANFIRST, "status")
    on_ethernet, on_tunnel = packets_counted(lan, 1)
    assert on_ethernet > 0 and on_tunnel == 0


def renumber(lan, process):
    """Takes host 1 off the network until this process has noticed, and brings it back as 10.77.0.101."""
    ip(lan, 1, "link set eth0 down", "addr flush dev eth0")
    wait_for(lambda: "lost 10.77.0.1\n" in process.stderr, "the address is lost")
    ip(lan, 1, "addr add 10.77.0.101/24 dev eth0", "link set eth0 up")


def test_a_holder_comes_back_with_a_new_address(make_lan):
    lan, size = make_lan(2), 4 * MIB
    without_ipv6(lan, 1, 2)
    lan.join_group(1, 2)
    watcher, watcher_id = serve(lan, 2, "-v")
    holder, _, fetch = share_noise(lan, 1, "-v", size=size)
    wait_for(lambda: f"found {watcher_id}" in holder.stderr, "they meet")
    wait_for(lambda: len(list(lan.home(1).glob("state/holdings/*.json"))) == 2, "the file has its SHA-256 too")
    read_before = figure(holder, "io", "rchar")
    assert read_before >= size

    renumber(lan, holder)
    linked = ["ss", "-Htn", "state", "established", "dst", "10.77.0.101"]
    wait_for(lambda: lan.run(2, *linked), "the idle neighbour links again")
    assert figure(holder, "io", "rchar") - read_before < size
    assert suppliers(fetch(2)) == {"10.77.0.101"}
    assert watcher.popen.poll() is None


@pytest.mark.parametrize("mover", ["holder", "downloader"])
def test_a_download_outlives_a_new_address(make_lan, mover):
    lan = make_lan(2)
    without_ipv6(lan, 1, 2)
    source, target = (1, 2) if mover == "holder" else (2, 1)
    lan.limit(source, "50mbit")
    holder, link, _ = share_noise(lan, source, "-v", size=8 * MIB)
    download = lan.lanfirst(target, "get", link, "--json", "-v")
    wait_for(lambda: lan.bytes_sent(source) > MIB, "the download starts")
    renumber(lan, holder if mover == "holder" else download)
    assert same(finish(download)["path"], lan.home(source) / "shared/data.bin")


@pytest.mark.parametrize(("end", "device"), [(1, "eth0"), ("sw", "p1")], ids=["interface down", "no carrier"])
def test_there_is_no_link_at_the_start(make_lan, end, device):
    lan = make_lan(2)
    lan.join_group(1, 2)
    watcher, _ = serve(lan, 2, "-v")
    ip(lan, end, f"link set {device} down")
    wait_for(lambda: "state DOWN" in lan.run(1, "ip", "link", "show", "eth0"), "the link is down")
    late, late_id = serve(lan, 1, "-v")
    assert "using" not in late.stderr
    ip(lan, end, f"link set {device} up")
    wait_for(lambda: f"found {late_id}" in watcher.stderr, "they meet")


def test_link_local_addresses_with_different_indexes(make_lan):
    lan = make_lan(3)
    for host in (1, 2, 3):
        ip(lan, "sw", f"link del p{host}")
        ip(lan, host, f"link add eth0 index {host}0 type veth peer name p{host} index 9{host} netns {lan.prefix}-sw")
        ip(lan, "sw", f"link set p{host} master br0 up")
        ip(lan, host, "link set eth0 addrgenmode none", f"addr add fe80::{host}/64 dev eth0 nodad", "link set eth0 up")
    lan.join_group(1, 2, 3)
    first, _ = serve(lan, 1, "-v")
    _, _, fetch = share_noise(lan, 2)
    wait_for(lambda: "at [fe80::2%10]" in first.stderr, "hosts 1 and 2 meet")

    # Host 3 can learn of host 2 only from host 1, whose index for the same network is another.
    firewall(lan, 3, DROP_MULTICAST, hook="output")
    firewall(lan, 3, f"{DROP_MULTICAST}; {DROP_INBOUND_TCP}")
    assert suppliers(fetch(3, "--peer", "fe80::1%eth0")) == {"fe80::2%30"}


def test_two_nodes_on_one_host(make_lan):
    lan = make_lan(1)
    _, _, fetch = share_noise(lan, 1)
    fetch(1)
    fetch(1, "--state-dir", "another-user")


@pytest.mark.parametrize("role", ["holder", "downloader", "both"])
def test_another_program_holds_the_port(make_lan, role):
    lan = make_lan(2)
    lan.start(1, sys.executable, "-c", HOLD_PORT).line("ready")
    source, target = {"holder": (1, 2), "downloader": (2, 1), "both": (1, 1)}[role]
    holder, link, _ = share_noise(lan, source)
    download = lan.lanfirst(target, "get", link, "--json")
    assert same(finish(download)["path"], lan.home(source) / "shared/data.bin")
    said = (holder if source == 1 else download).stderr
    assert "TCP port 17500 is taken" in said and "UDP port 17500 is taken" in said


def test_a_state_folder_is_copied(make_lan):
    lan = make_lan(3)
    lan.join_group(1)
    original, original_id = serve(lan, 1, "-v")
    for host in (2, 3):
        shutil.copytree(lan.home(1) / "state", lan.home(host) / "state")

    renamed = ["unshare", "--uts", "sh", "-c", 'hostname another && exec "$@"', "sh"]
    copy = lan.start(2, *renamed, LANFIRST, "serve", "--json")
    copy_id = copy.event("serving")["id"]
    assert copy_id != original_id
    wait_for(lambda: f"found {copy_id}" in original.stderr, "the copy is a neighbour")

    clone, clone_id = serve(lan, 3)
    assert clone_id == original_id
    for process in (original, clone):
        wait_for(lambda process=process: "is a clone with our identity" in process.stderr, "the clash is named")
        assert "another host name" in process.stderr


def test_one_given_peer_stands_in_for_multicast(make_lan):
    lan = make_lan(3)
    for host in (1, 2, 3):
        firewall(lan, host, DROP_MULTICAST)
    lan.join_group(1, 2, 3)
    hub, hub_id = serve(lan, 1, "-v")
    _, _, fetch = share_noise(lan, 2, "--peer", "10.77.0.1")
    wait_for(lambda: "at 10.77.0.2:" in hub.stderr, "the holder reaches the hub")
    assert peers(lan, 3) == {}
    assert suppliers(fetch(3, "--peer", "10.77.0.1")) == {"10.77.0.2"}
    found = peers(lan, 3, "--peer", "10.77.0.1")
    assert hub_id in found and {ip_of(peer) for peer in found.values()} == {"10.77.0.1", "10.77.0.2"}


def test_multicast_works_one_way(make_lan):
    lan = make_lan(2)
    firewall(lan, 2, DROP_MULTICAST)
    lan.join_group(1, 2)
    _, _, fetch = share_noise(lan, 1)
    fetch(2)


@pytest.mark.parametrize("walled", [1, 2], ids=["at the holder", "at the downloader"])
def test_inbound_tcp_is_blocked(make_lan, walled):
    lan = make_lan(2)
    firewall(lan, walled, DROP_INBOUND_TCP)
    lan.join_group(1, 2)
    holder, link, _ = share_noise(lan, 1)
    # This outlasts the holder's own announcements, so that the newcomer's must do.
    assert peers(lan, 1) == {}
    download = stay(lan, 2, link)
    assert same(download.event()["path"], lan.home(1) / "shared/data.bin")
    if walled == 2:
        wait_for(lambda: "a firewall may be in the way" in download.stderr, "the firewall is named")
        assert "TCP 17500-17510" in download.stderr
    assert "firewall" not in (holder if walled == 2 else download).stderr


def test_in_full_isolation_the_origin_is_used(make_lan):
    lan, url = make_lan(3), "http://10.77.0.3:8000/data.bin"
    file = noise(lan.home(3) / "data.bin", MIB)
    lan.origin(3, lan.home(3))
    lan.join_group(1, 2)
    stay(lan, 1, url)
    for port in ("p1", "p2"):
        lan.run("sw", "bridge", "link", "set", "dev", port, "isolated", "on")
    download = lan.lanfirst(2, "get", url, "--json")
    done = finish(download)
    assert done["origin_bytes"] == MIB and same(done["path"], file)
    assert "no neighbour was heard" in download.stderr


def test_thirty_bridges_come_before_the_real_interface(make_lan):
    lan = make_lan(2)
    without_ipv6(lan, 1, 2)
    for number in range(30):
        ip(lan, 1, f"link add br{number} up type bridge", f"addr add 172.17.{number}.1/24 dev br{number}")
    lan.join_group(1, 2)
    _, _, fetch = share_noise(lan, 1)
    assert lan.run(1, "ip", "maddr").count("239.255.0.251") == 31
    assert suppliers(fetch(2)) == {"10.77.0.1"}

    # A host whose every join fails is deaf, and can still be answered.
    lan.run(2, "sysctl", "-qw", "net.ipv4.igmp_max_memberships=0")
    assert "cannot join 239.255.0.251" in interfaces(lan, 2)["eth0"]["problems"][0]
    fetch(2)


def test_a_node_keeps_its_id_across_restarts(make_lan):
    lan = make_lan(2)
    lan.join_group(1, 2)
    first, first_id = serve(lan, 1)
    first.kill()
    assert serve(lan, 1, "--runtime", "std")[1] == first_id
    assert list(peers(lan, 2)) == [first_id]


def test_a_node_neither_announces_nor_links_before_it_has_a_group(make_lan):
    lan = make_lan(2)
    firewall(lan, 1, "meta l4proto udp counter; tcp flags & (syn | ack) == syn counter", hook="output")
    invite = lan.join_group(2)
    _, node = serve(lan, 1, "--peer", "10.77.0.2")
    assert peers(lan, 2, "--peer", "10.77.0.1") == {}
    assert packets_counted(lan, 1) == [0, 0]

    lan.run(1, LANFIRST, "group", "join", invite)
    wait_for(lambda: all(packets_counted(lan, 1)), "it announces and dials once it has a group")
    assert list(peers(lan, 2)) == [node]


def test_a_member_of_one_group_gets_nothing_from_another(make_lan):
    lan = make_lan(3)
    lan.join_group(1, 2, name="staff")
    lan.join_group(1, 3, name="guests")
    holder, link, fetch = share_noise(lan, 1, "--group", "staff")
    holder.kill()
    _, both = serve(lan, 1)
    serve(lan, 2)
    guest = lan.lanfirst(3, "get", link)
    assert guest.wait() == 3 and "neighbours answered" in guest.stderr
    assert lan.bytes_received(3) < MIB / 10
    assert {node: peer["groups"] for node, peer in peers(lan, 3).items()} == {both: ["guests"]}
    fetch(2)


def test_peers_says_what_to_check_when_nobody_is_found(make_lan):
    lan = make_lan(2)
    lan.join_group(1)
    lan.join_group(2)
    looking, deadline = lan.lanfirst(1, "peers"), time.monotonic() + 20
    # A stranger starts, and so announces, for as long as it looks.
    while looking.popen.poll() is None and time.monotonic() < deadline:
        stranger, _ = serve(lan, 2)
        stranger.kill()
    assert looking.wait() == 0 and looking.stdout == ""
    for words in [
        "Nobody was found",
        "eth0: in use as 10.77.0.1",
        "lo: skipped, since it is loopback",
        "from another group",
        "the same invite?",
        "UDP 17500-17510",
        "--peer HOST",
    ]:
        assert words in looking.stderr


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_member_downloads_during_a_flood(make_lan, runtime):
    lan = make_lan(3)
    lan.join_group(1, 2)
    holder, _, fetch = share_noise(lan, 1, "--runtime", runtime, size=8 * MIB)
    flood = lan.start(3, sys.executable, HERE / "flood.py", "10.77.0.1")
    flood.line("listening")
    fetch(2)
    flood.line("flooding", 60)

    def datagrams_read():
        return int(re.search(r"^Udp: (\d+)", Path(f"/proc/{holder.popen.pid}/net/snmp").read_text(), re.MULTILINE)[1])

    wait_for(lambda: datagrams_read() > 10_000, "the flood is under way")
    early = figure(holder, "status", "VmRSS")
    fetch(2, "--runtime", runtime)
    wait_for(lambda: datagrams_read() > 110_000, "100,000 more datagrams", 60)
    late, sockets = figure(holder, "status", "VmRSS"), len(list(Path(f"/proc/{holder.popen.pid}/fd").iterdir()))
    assert flood.popen.poll() is None, flood.stderr
    print(f"{runtime}: {early} kB resident early in the flood, {late} kB late, with {sockets} open files")
    # To keep 42 bytes of each datagram would pass this.
    assert late - early < 4096
    assert sockets < 256


def test_a_newcomer_finds_the_only_holder_among_fifty(make_lan):
    lan, hosts = make_lan(51), range(1, 52)
    # All namespaces share one neighbour table, of 1,024 entries unless they are permanent.
    entries = [
        f"neigh add {address} lladdr 02:00:00:00:00:{host:02} dev eth0 nud permanent"
        for host in hosts
        for address in (f"10.77.0.{host}", f"fe80::{host}")
    ]
    for host in hosts:
        ip(lan, host, f"link set eth0 address 02:00:00:00:00:{host:02}", "neigh flush dev eth0", *entries)
    group = {"LANFIRST_GROUP": lan.join_group(1)}
    _, link, _ = share_noise(lan, 1)
    nodes = [lan.lanfirst(host, "serve", "-v", "--runtime", RUNTIMES[host % 2], **group) for host in range(2, 51)]
    wait_for(lambda: all(node.stderr.count("found ") >= 20 for node in nodes), "every node knows a bucketful", 60)

    started = time.monotonic()
    download = lan.lanfirst(51, "get", link, "--json", **group)
    done = download.event()
    print(f"the newcomer had 1 MiB after {time.monotonic() - started:.3f} s")
    assert same(done["path"], lan.home(1) / "shared/data.bin")
    assert set(map(host_of, suppliers(done))) == {1}
