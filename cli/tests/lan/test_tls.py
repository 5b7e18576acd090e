"""Links through filters that allow only TLS, and what a stranger gets from the TLS port."""

import json
import socket
import ssl
import subprocess
import time

import pytest

from harness import LANFIRST, Process
from steps import MIB, RUNTIMES, get, noise, same, serve, share


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("mode", ["reset", "drop", "resign"])
def test_a_file_crosses_a_filter_with_no_flag(make_lan, mode, runtime):
    lan = make_lan(2)
    agents = [lan.tls_filter(host, mode) for host in (1, 2)]
    lan.join_group(1, 2)
    file = noise(lan.home(1) / "file", 20 * MIB)
    link = share(lan, 1, file, "--runtime", runtime)[1]
    assert same(get(lan, 2, link, "--runtime", runtime)["path"], file)
    assert {"stopped", "passed"} <= {line for agent in agents for line in agent.stdout.split()}


@pytest.mark.parametrize(("mode", "is_tls"), [(None, False), ("drop", True)], ids=["open", "filtered"])
def test_peers_and_status_say_which_way_is_in_use(make_lan, mode, is_tls):
    lan = make_lan(2)
    for host in (1, 2) if mode else ():
        lan.tls_filter(host, mode)
    lan.join_group(1, 2)
    serve(lan, 1)
    assert json.loads(lan.run(2, LANFIRST, "peers", "--json"))["tls"] is is_tls
    assert ("(through TLS)" in lan.run(2, LANFIRST, "status")) is is_tls


def test_never_stays_behind_the_filter_and_peers_says_what_to_try(make_lan):
    lan = make_lan(2)
    for host in (1, 2):
        lan.tls_filter(host, "reset")
    lan.join_group(1, 2)
    serve(lan, 1)
    looking = lan.lanfirst(2, "peers", "--tls", "never")
    assert (looking.wait(), looking.stdout) == (0, "") and "leave out --tls never" in looking.stderr


class Node:
    """A share on 127.0.0.1, with room for 256 open files."""

    def __init__(self, folder, runtime):
        self.folder, self.file = folder, noise(folder / "file", MIB)
        self.process = self.start("holder", "share", self.file, "--runtime", runtime)
        sharing = self.process.event("sharing")
        self.address, self.link = ("127.0.0.1", sharing["port"]), sharing["link"]

    def start(self, name, *arguments):
        options = ["--json", "--interface", "lo", "--port", "0", "--state-dir", name]
        command = ["prlimit", "--nofile=256", LANFIRST, *map(str, arguments), *options]
        return Process(command, self.folder / f"log-{name}", self.folder, {"PATH": "/usr/bin"})

    def connect(self):
        return socket.create_connection(self.address, timeout=20)

    def serves_a_member(self):
        peer = f"127.0.0.1:{self.address[1]}"
        fetcher = self.start("fetcher", "get", self.link, "-o", "copy", "--peer", peer, "--tls", "always")
        return fetcher.wait() == 0 and same(self.folder / "copy", self.file)

    def peak_mib(self):
        with open(f"/proc/{self.process.popen.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


@pytest.fixture(params=RUNTIMES)
def node(tmp_path, request):
    node = Node(tmp_path, request.param)
    yield node
    node.process.kill()


def client():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def client_hello():
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        client().wrap_bio(ssl.MemoryBIO(), outgoing).do_handshake()
    return outgoing.read()


def until_closed(connection):
    """All that the node sends. It times out unless the node hangs up."""
    received = b""
    with connection:
        try:
            while len(received) < MIB and (more := connection.recv(4096)):
                received += more
        except ConnectionError:
            pass
    return received


def test_openssl_completes_a_handshake_and_gets_nothing(node):
    command = ["openssl", "s_client", "-connect", f"127.0.0.1:{node.address[1]}", "-brief", "-ign_eof"]
    for request in [b"", b"GET / HTTP/1.1\r\n\r\n"]:
        result = subprocess.run(command, input=request, capture_output=True, timeout=20, check=False)
        assert (result.returncode, result.stdout) == (0, b"") and b"TLSv1.3" in result.stderr, result.stderr
    with client().wrap_socket(node.connect()) as connection:
        certificate = connection.getpeercert(binary_form=True)
    assert b"localhost" in certificate and b"lanfirst" not in certificate


def test_malformed_clients_get_an_alert_at_most(node):
    hello = client_hello()
    for opening in [
        b"\x16\x03\x01\xff\xff",
        b"\x16\xff\xff\x00\x01x",
        hello[:9] + bytes(len(hello) - 9),
        b"\x16" * 999,
    ]:
        connection = node.connect()
        connection.sendall(opening)
        assert until_closed(connection)[:1] in (b"", b"\x15")
    old = client()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        old.wrap_socket(node.connect())
    assert node.serves_a_member()


def test_slow_clients_are_hung_up_on_and_keep_no_member_out(node):
    hello, before = client_hello(), node.peak_mib()
    # The start of a hello of 64 KiB, which is the longest that is taken.
    huge = b"\x16\x03\x01\x40\x00\x01\x00\xff\xf0" + bytes(0x3FFC) + (b"\x16\x03\x01\x40\x00" + bytes(0x4000)) * 2
    idle = []
    for opening in [b"\x16", hello[:100], hello, huge] * 150:
        idle.append(node.connect())
        idle[-1].sendall(opening)
    assert node.serves_a_member()
    with node.connect() as dripping, pytest.raises(ConnectionError):
        for byte in hello[:200]:
            dripping.sendall(bytes([byte]))
            time.sleep(0.1)
    assert max(len(until_closed(connection)) for connection in idle) < 2000
    assert node.peak_mib() - before < 24
