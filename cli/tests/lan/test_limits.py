"""A file, a peer or an origin that passes a limit is refused, under a cap on memory and time. All on 127.0.0.1."""

import contextlib
import hashlib
import itertools
import os
import socket
import struct
import threading

import pytest

from harness import LANFIRST, Process

MIB = 1 << 20
CAPS = ["prlimit", f"--as={1024 * MIB}", "--nofile=256"]
SECONDS = 20


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def start(tmp_path, home):
    serials = itertools.count()
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [*CAPS, LANFIRST, "--interface", "lo", "--port", "0", *map(str, arguments)]
            env = {"PATH": os.environ["PATH"], "LANFIRST_STATE_DIR": str(tmp_path / "state")}
            process = Process(command, tmp_path / f"log-{next(serials)}", home, env)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def refused(start, home):
    def refused(status, words, *arguments):
        process = start(*arguments)
        assert (process.wait(SECONDS), words in process.stderr) == (status, True), process.stderr[:2000]
        assert len(process.stderr) < 2000
        assert not list(home.iterdir())

    return refused


@contextlib.contextmanager
def server(converse):
    """Gives the address of a server that has this conversation with each caller."""

    def answer(connection):
        with connection, contextlib.suppress(OSError):
            converse(connection)

    def accept():
        with contextlib.suppress(OSError):
            for _ in range(1000):
                threading.Thread(target=answer, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


class Raw(bytes):
    """Bencoded already."""


def bencode(value):
    match value:
        case Raw():
            return value
        case int():
            return b"i%de" % value
        case str():
            return bencode(value.encode())
        case bytes():
            return b"%d:%b" % (len(value), value)
        case list():
            return b"l%be" % b"".join(map(bencode, value))
    return b"d%be" % b"".join(bencode(key) + bencode(item) for key, item in sorted(value.items()))


def info(**fields):
    return bencode({"name": "x", "piece length": fields.pop("piece", 16384), "pieces": bytes(20)} | fields)


def folder(*paths):
    return info(files=[{"length": 1, "path": path} for path in paths])


def too_many_files():
    return info(files=Raw(b"l%be" % b"".join(b"d6:lengthi0e4:pathl7:%07dee" % n for n in range(1_000_001))))


# The exit status, some words of the message, and the info dictionary.
TORRENTS = {
    "files": (2, "limit of 1000000 files", too_many_files),
    "pieces": (2, "limit of 2,097,152 pieces", lambda: info(length=2**21 + 1, piece=1)),
    "piece length": (2, "256 MiB", lambda: info(length=1, piece=256 * MIB + 1)),
    "length": (2, "16 EiB", lambda: info(files=[{"length": 2**63 - 1, "path": [name]} for name in "abc"])),
    "bencode depth": (2, "nest", lambda: info(length=1, z=Raw(b"l" * 100_000 + b"e" * 100_000))),
    "path depth": (2, "limit of 256 levels", lambda: folder(["a"] * 257)),
    "folder depth": (2, "limit of 64 levels", lambda: folder(["a"] * 65)),
    "name length": (2, "too long", lambda: folder(["a" * 256])),
    "huge name": (2, "too long", lambda: folder(["a" * MIB])),
    "path length": (2, "too long", lambda: folder(["a" * 255] * 17)),
    "escape": (2, "`..`", lambda: folder(["a"], ["..", "b"])),
    "twins": (2, "clash", lambda: folder(["a"], ["b"], ["a"])),
    "file as folder": (2, "clash", lambda: folder(["a"], ["a", "b"])),
    "space": (5, "not enough space", lambda: info(length=2**46, piece=256 * MIB, pieces=bytes(20 << 18))),
}


def message(payload):
    return struct.pack(">I", len(payload)) + payload


def greet(connection, metadata_size):
    """Answers a BitTorrent handshake as a seed with the Fast extension and BEP 9."""
    theirs = connection.recv(68, socket.MSG_WAITALL)
    extensions = bencode({"m": {"ut_metadata": 1}, "metadata_size": metadata_size})
    connection.sendall(theirs[:48] + b"-XX0000-000000000000" + message(b"\x0e") + message(b"\x14\x00" + extensions))


def requested_metadata(connection):
    """The parts that are asked for, until the caller hangs up."""
    stream = connection.makefile("rb")
    while header := stream.read(4):
        payload = stream.read(int.from_bytes(header, "big"))
        if payload.startswith(b"\x14\x01"):
            yield int(payload.split(b"5:piecei")[1].split(b"e")[0])


def from_peer(address, raw=b""):
    link = f"magnet:?xt=urn:btih:{hashlib.sha1(raw).hexdigest()}"
    return ["get", link, "--bittorrent", "--bt-port", "0", "--bt-peer", address]


@pytest.mark.parametrize("limit", TORRENTS)
def test_a_torrent_past_a_limit_from_a_file_and_from_a_peer(tmp_path, refused, limit):
    status, words, make = TORRENTS[limit]
    raw, path = make(), tmp_path / "x.torrent"
    path.write_bytes(b"d4:info%be" % raw)
    refused(status, words, "get", path, "--bittorrent", "--bt-port", "0")

    def seed(connection):
        greet(connection, len(raw))
        for part in requested_metadata(connection):
            head = bencode({"msg_type": 1, "piece": part, "total_size": len(raw)})
            connection.sendall(message(b"\x14\x01" + head + raw[part * 16384 : (part + 1) * 16384]))

    with server(seed) as address:
        refused(status, words, *from_peer(address, raw))


def test_an_endless_torrent_file(refused):
    for command in ("get", "inspect"):
        refused(2, "limit of 128 MiB", command, "/dev/zero")


def test_metadata_past_the_limit_is_not_asked_for(refused):
    asked = []

    def seed(connection):
        greet(connection, 128 * MIB + 1)
        asked.extend(requested_metadata(connection))

    with server(seed) as address:
        refused(2, "limit of 128 MiB", *from_peer(address), "--patience", "1")
    assert not asked


@pytest.mark.parametrize("head", [b"\xff\xff\xff\xff\x07", b"\x00\x10\x00\x00\x14\x00"], ids=["piece", "extension"])
def test_a_peer_with_an_overlong_message_is_hung_up_on(start, head):
    hung_up = threading.Event()

    def seed(connection):
        greet(connection, 100)
        with contextlib.suppress(ConnectionError):
            connection.sendall(head + bytes(65536))
            list(requested_metadata(connection))
        hung_up.set()

    with server(seed) as address:
        fetcher = start(*from_peer(address), "--patience", "300")
        assert hung_up.wait(SECONDS)
        assert fetcher.popen.poll() is None, fetcher.stderr


@pytest.mark.parametrize("runtime", ["smol", "std"])
def test_a_holder_serves_through_more_idle_connections_than_it_may_open(tmp_path, home, start, runtime):
    (tmp_path / "file").write_text("text")
    sharing = start("share", tmp_path / "file", "--json", "--runtime", runtime).event("sharing")
    with contextlib.ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(socket.create_connection(("127.0.0.1", sharing["port"]), SECONDS))
        fetcher = start("get", sharing["link"], "--peer", f"127.0.0.1:{sharing['port']}")
        assert fetcher.wait(SECONDS) == 0, fetcher.stderr
    assert (home / "file").read_text() == "text"


# The exit status, some words of the message, the start of the reply, and what follows it without end.
ORIGINS = {
    "head": (1, "header", b"200 OK\r\nX: ", b"x"),
    "redirects": (1, "redirect", b"302 Found\r\nLocation: /x\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", b""),
    "length": (5, "not enough space", b"200 OK\r\nContent-Length: %d\r\n\r\n" % 2**46, b""),
    "versioned length": (5, "not enough space", b'200 OK\r\nETag: "1"\r\nContent-Length: %d\r\n\r\n' % 2**46, b""),
}


@pytest.mark.parametrize("is_member", [False, True])
@pytest.mark.parametrize("limit", ORIGINS)
def test_an_origin_past_a_limit(start, refused, limit, is_member):
    status, words, head, filler = ORIGINS[limit]
    if is_member:
        assert start("group", "new", "office").wait() == 0

    def reply(connection):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 " + head)
        for _ in range(2048):
            connection.sendall(filler * MIB)
        connection.recv(1)

    with server(reply) as address:
        refused(status, words, "get", f"http://{address}/x")


def test_a_share_past_a_limit(tmp_path, refused):
    tmp_path.joinpath("deep", *["a"] * 65).mkdir(parents=True)
    refused(2, "limit of 64 levels", "share", tmp_path / "deep")
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate((16 << 10 << 21) + 1)
    refused(2, "limit of 2,097,152 pieces", "share", tmp_path / "sparse", "--piece-size", "16K")
    refused(2, "256M", "share", tmp_path / "sparse", "--piece-size", "257M")
    refused(2, "neither a file nor a folder", "share", "/dev/zero")


def test_arguments_and_state_past_a_limit(tmp_path, start, refused):
    refused(2, "64 bytes", "group", "new", "n" * 65)
    refused(2, "long", "get", f"magnet:?xt=urn:btih:{'a' * 40}&dn={'n' * 65536}")
    for index in range(32):
        assert start("group", "new", index).wait() == 0
    refused(2, "32 groups", "group", "new", "one more")
    assert len(start("serve", "--json").event("serving")["groups"]) == 32

    os.truncate(tmp_path / "state/identity.json", 4096 * MIB)
    refused(5, "over the limit", "status")
