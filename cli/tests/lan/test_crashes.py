"""Nothing is lost to `kill -9`, a full disk or a low limit on open files."""

import contextlib
import errno
import hashlib
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time

import pytest

from harness import LANFIRST, wait_for

MIB = 1 << 20
RUNTIMES = ["smol", "std"]
# For each runtime, of fetchers and again of holders.
KILLS = 52


@pytest.fixture
def mount(tmp_path):
    """Mounts a new file system of so many MiB. Name it before `make_lan`, so that it outlasts the processes."""
    with contextlib.ExitStack() as stack:

        def make(kind, mib):
            point = tmp_path / f"{kind}-{mib}"
            point.mkdir()
            source = ["-t", "tmpfs", "-o", f"size={mib}m", "tmpfs"]
            if kind == "ext4":
                image = point.with_suffix(".img")
                subprocess.run(["mkfs.ext4", "-q", "-m0", "-b4096", image, f"{mib}m"], check=True, timeout=60)
                source = ["-o", "loop", image]
            subprocess.run(["mount", *source, point], check=True, timeout=60)
            stack.callback(subprocess.run, ["umount", "--lazy", point], check=True, timeout=60)
            return point

        yield make


def make_file(path, mib):
    generator = random.Random(mib)
    with path.open("wb") as file:
        file.writelines(generator.randbytes(MIB) for _ in range(mib))
    return path


def make_folder(path, files, size):
    generator = random.Random(files)
    for index in range(files):
        file = path / f"folder-{index % 7}" / f"file-{index}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(generator.randbytes(generator.randrange(2 * size)))
    return path


def digest(path):
    """Equal for equal files or folders, and None for what is absent."""
    if path.is_dir():
        return {child.name: digest(child) for child in path.iterdir()}
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def remove(path):
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def stagings(folder):
    return list(folder.glob(".lanfirst-*"))


def fill(folder):
    """Takes all the free space, and gives the file that holds it."""
    filler = folder / "filler"
    with filler.open("ab", buffering=0) as file:
        for size in (MIB, 4096, 1):
            with pytest.raises(OSError) as refusal:
                for _ in range(10_000):
                    file.write(bytes(size))
            assert refusal.value.errno == errno.ENOSPC
    return filler


def finish(process):
    assert process.wait() == 0, process.stderr
    assert "warning" not in process.stderr
    return process.event()


def kill_after(process, seconds):
    """Says whether the process was still running."""
    time.sleep(seconds)
    process.kill()
    assert process.popen.returncode in (0, -signal.SIGKILL), process.stderr
    return process.popen.returncode != 0


def usual_seconds(action):
    def once():
        started = time.monotonic()
        action()
        return time.monotonic() - started

    return statistics.median(once() for _ in range(3))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_fetchers_killed_at_random_moments(make_lan, runtime):
    lan, generator = make_lan(2), random.Random(runtime)
    lan.join_group(1, 2)
    lan.limit(1, "400mbit")
    originals = [make_file(lan.home(1) / "file", 3), make_folder(lan.home(1) / "folder", 30, 100_000)]
    shares = [(lan.lanfirst(1, "share", path, "--piece-size", "256K").line(), digest(path)) for path in originals]
    target = lan.home(2) / "copy"

    def get(link, *more):
        return lan.lanfirst(2, "get", link, "-o", target, "--json", "--runtime", runtime, *more)

    span = usual_seconds(lambda: finish(get(shares[1][0], "--force")))
    kills = resumed = 0
    for _ in range(10 * KILLS):
        link, whole = generator.choice(shares)
        force = generator.choice([[], ["--force"]])
        # Not even --force puts a file in place of a folder.
        if not force or (target.is_dir() and not isinstance(whole, dict)):
            remove(target)
        # No rename puts a folder in place of a file, so the file goes first.
        allowed = [digest(target), whole] + [None] * (target.is_file() and isinstance(whole, dict))
        for _ in range(generator.choice([1, 1, 2, 3])):
            kills += kill_after(get(link, *force), generator.uniform(0, span))
            assert digest(target) in allowed
        done = finish(get(link, *force))
        resumed += 0 < done["reused_bytes"] < done["bytes"]
        assert digest(target) == whole
        assert not stagings(lan.home(2))
        if kills >= KILLS and resumed:
            break
    print(f"{kills} kills; {resumed} reruns kept some pieces and fetched the others")
    assert kills >= KILLS and resumed
    assert lan.run(2, LANFIRST, "partials") == ""


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_holders_killed_at_random_moments(make_lan, runtime):
    lan, generator = make_lan(2), random.Random(runtime)
    lan.join_group(1, 2)
    lan.limit(1, "200mbit")
    original, target = make_folder(lan.home(1) / "folder", 30, 100_000), lan.home(2) / "folder"
    whole, share = digest(original), ["share", original, "--piece-size", "256K"]
    holder = lan.lanfirst(1, *share, "--runtime", runtime)
    link = holder.line()
    span = usual_seconds(lambda: finish(lan.lanfirst(2, "get", link, "--json", "--force")))

    kills = interrupted = 0
    while kills < KILLS:
        remove(target)
        fetcher = lan.lanfirst(2, "get", link, "--json", "--runtime", generator.choice(RUNTIMES))
        # A second kill may land while the holder starts and writes its state.
        for _ in range(generator.choice([1, 2])):
            assert kill_after(holder, generator.uniform(0, span))
            kills += 1
            interrupted += bool(stagings(lan.home(2)))
            assert digest(target) in (None, whole)
            holder = lan.lanfirst(1, *generator.choice([share, ["serve"]]), "--runtime", runtime)
        holder.line()
        finish(fetcher)
        assert digest(target) == whole
        assert "warning" not in holder.stderr
    print(f"{kills} kills; {interrupted} of them in the middle of a download")
    assert interrupted


@pytest.mark.parametrize(("runtime", "source"), [("smol", "link"), ("std", "url")])
def test_a_killed_fetcher_takes_little_more_than_one_copy(make_lan, runtime, source):
    lan, size = make_lan(2), 256 * MIB
    lan.join_group(1, 2)
    original = make_file(lan.home(1) / "file", size // MIB)
    if source == "link":
        source = lan.lanfirst(1, "share", original).line()
    else:
        # The origin is on the holder's host, so that one counter sees both.
        source = "http://10.77.0.1:8000/file"
        lan.origin(1, lan.home(1))
        lan.lanfirst(1, "get", source, "-o", "held", "--stay", "--json").event()
    lan.limit(1, "800mbit")

    get = ["get", source, "--json", "--runtime", runtime]
    fetcher = lan.lanfirst(2, *get)
    wait_for(lambda: lan.bytes_sent(1) > size / 2, "half of the file", 60)
    assert kill_after(fetcher, 0)
    assert not (lan.home(2) / "file").exists()
    finish(lan.lanfirst(2, *get))
    copies = lan.bytes_sent(1) / size
    print(f"{copies:.3f} copies")
    assert 1 <= copies <= 1.1
    assert digest(lan.home(2) / "file") == digest(original)
    for path in (original, lan.home(1) / "held", lan.home(2) / "file"):
        remove(path)


def is_each_file_old_or_new(target, original):
    """Files go one by one into a folder that exists."""
    found = {path.relative_to(target): path.read_bytes() for path in target.rglob("*") if path.is_file()}
    old = make_folder(original.with_name("old"), 1, 10)
    versions = [
        {path.relative_to(root): path.read_bytes() for path in root.rglob("file-*")} for root in (old, original)
    ]
    return versions[0].keys() <= found.keys() and all(
        any(it.get(name) == found[name] for it in versions) for name in found
    )


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("old", ["absent", "file", "folder"])
def test_a_kill_at_each_of_the_last_steps(mount, make_lan, old):
    disk, state, lan = mount("ext4", 160), mount("tmpfs", 4), make_lan(2)
    original, target = make_folder(lan.home(1) / "target", 2, 1000), disk / "target"
    if old == "file":
        original = make_file(lan.home("file") / "target", 1)
    get = ["get", lan.lanfirst(1, "share", original).line(), "-o", disk, "--json", "--state-dir", state]
    get += [] if old == "absent" else ["--force"]
    whole, outcomes = digest(original), set()

    # strace counts the calls of each name apart.
    for calls in ["fsync", "?rename,?renameat", "renameat2", "?unlink", "unlinkat", "?rmdir"]:
        for nth in range(1, 30):
            remove(target)
            if old == "file":
                target.write_text("old")
            elif old == "folder":
                make_folder(target, 1, 10)
            before = digest(target)
            inject = ["-e", f"trace={calls}", "-e", f"inject={calls}:signal=KILL:when={nth}"]
            status = lan.start(2, "strace", "-f", "-o", os.devnull, *inject, LANFIRST, *get).wait()
            assert status in (0, -signal.SIGKILL)
            is_merging = old == "folder" and is_each_file_old_or_new(target, original)
            assert digest(target) in (before, whole) or is_merging, (calls, nth)
            if status == 0:
                break
            outcomes.add(digest(target) == whole)
            finish(lan.lanfirst(2, *get))
            assert digest(target) == whole
            assert not stagings(disk), (calls, nth)
    assert outcomes == {False, True}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_disk_fills_half_way(mount, make_lan, runtime):
    disk, lan = mount("ext4", 160), make_lan(2)
    original = make_folder(lan.home(1) / "folder", 48, MIB // 2)
    holder = lan.lanfirst(1, "share", original, "--piece-size", "256K")
    get = ["get", holder.line(), "-o", disk / "folder", "--json", "--runtime", runtime]
    lan.limit(1, "80mbit")
    fetcher = lan.lanfirst(2, *get)
    wait_for(lambda: lan.bytes_sent(1) > 8 * MIB, "a third of the folder")
    fetcher.popen.send_signal(signal.SIGSTOP)
    filler = fill(disk)
    fetcher.popen.send_signal(signal.SIGCONT)

    assert fetcher.wait() == 5
    assert fetcher.stderr.startswith("error: not enough space") and fetcher.stderr.count("\n") == 1, fetcher.stderr
    assert not (disk / "folder").exists()
    too_soon = lan.lanfirst(2, *get)
    assert too_soon.wait() == 5 and "space" in too_soon.stderr, too_soon.stderr

    filler.unlink()
    lan.limit(1, "2gbit")
    assert finish(lan.lanfirst(2, *get))["reused_bytes"] > 4 * MIB
    assert digest(disk / "folder") == digest(original)
    assert "warning" not in holder.stderr


def test_100_mb_stay_free(mount, make_lan):
    disk, lan = mount("ext4", 160), make_lan(2)
    spare = (shutil.disk_usage(disk).free - 100_000_000) // MIB
    fits, too_large = (make_file(lan.home(1) / str(mib), mib) for mib in (spare - 1, spare + 1))
    refused = lan.lanfirst(2, "get", lan.lanfirst(1, "share", too_large).line(), "-o", disk / "file")
    assert refused.wait() == 5 and "MB more" in refused.stderr, refused.stderr
    assert [path.name for path in disk.iterdir()] == ["lost+found"]
    assert lan.bytes_sent(1) < MIB

    # A file's space is reserved at the start, so it survives a disk that fills later.
    lan.limit(1, "200mbit")
    fetcher = lan.lanfirst(2, "get", lan.lanfirst(1, "share", fits).line(), "-o", disk / "file", "--json")
    wait_for(lambda: lan.bytes_sent(1) > 4 * MIB, "the first pieces")
    fill(disk)
    finish(fetcher)
    assert digest(disk / "file") == digest(fits)


def test_a_body_without_end_stops_short_of_the_100_mb(mount, make_lan):
    disk, lan = mount("ext4", 160), make_lan(1)
    origin = """
import contextlib, socket
listener = socket.create_server(("10.77.0.1", 8000))
print(flush=True)
for _ in range(10):
    with listener.accept()[0] as connection, contextlib.suppress(OSError):
        connection.recv(65536)
        connection.sendall(b"HTTP/1.1 200 OK\\r\\n\\r\\n")
        for _ in range(1000):
            connection.sendall(bytes(1 << 20))
"""
    lan.start(1, sys.executable, "-c", origin).line()
    fetcher = lan.lanfirst(1, "get", "http://10.77.0.1:8000/file", "-o", disk / "file")
    assert fetcher.wait() == 5 and "not enough space" in fetcher.stderr, fetcher.stderr
    assert [path.name for path in disk.iterdir()] == ["lost+found"]
    # Socket buffers hold some of what was sent.
    sent = int(lan.run(1, "cat", "/sys/class/net/lo/statistics/tx_bytes"))
    assert sent < shutil.disk_usage(disk).free - 50_000_000


def test_the_state_folder_is_full(mount, make_lan):
    small, lan = mount("tmpfs", 1), make_lan(2)
    state, original = ["--state-dir", small / "state"], make_file(lan.home(1) / "file", 17)
    lan.run(2, LANFIRST, "group", "join", lan.join_group(1), *state)
    get = ["get", lan.lanfirst(1, "share", original).line(), "--json", *state]

    filler, before = fill(small), digest(small / "state")
    refused = lan.lanfirst(2, "group", "new", "lab", *state)
    assert refused.wait() == 5 and "No space left" in refused.stderr, refused.stderr
    assert digest(small / "state") == before

    def get_unremembered(name):
        process = lan.lanfirst(2, *get, "-o", name)
        assert process.wait() == 0 and "not remembered" in process.stderr, process.stderr
        assert process.stderr.count("warning") == 1 and digest(lan.home(2) / name) == digest(original)

    # First with no key stored, and then with one.
    get_unremembered("first")
    assert [path.parent.name for path in (small / "state").rglob("*") if path.is_file() and path.stat().st_size] == [
        "groups"
    ]
    filler.unlink()
    finish(lan.lanfirst(2, *get))
    fill(small)
    get_unremembered("again")
    status = lan.lanfirst(2, "status", "--json", *state)
    assert status.event("status")["lan_bytes"] == 17 * MIB and status.stderr == ""


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_many_files_under_a_limit_of_256_open_ones(make_lan, runtime):
    lan, limited = make_lan(2), ["prlimit", "--nofile=256", LANFIRST, "--runtime", runtime]
    original = make_folder(lan.home(1) / "folder", 3000, 2000)
    link = lan.start(1, *limited, "share", original).line()
    finish(lan.start(2, *limited, "get", link, "--json"))
    assert digest(lan.home(2) / "folder") == digest(original)


def test_a_read_only_state_folder_costs_one_line(mount, make_lan):
    small, lan = mount("tmpfs", 1), make_lan(2)
    original = make_file(lan.home(1) / "file", 3)
    lan.origin(1, lan.home(1))
    subprocess.run(["mount", "-o", "remount,ro", small], check=True, timeout=60)
    for name, env in {"alone": {}, "member": {"LANFIRST_GROUP": lan.join_group(1)}}.items():
        process = lan.lanfirst(
            2, "get", "http://10.77.0.1:8000/file", "-o", name, "--state-dir", small / "state", **env
        )
        assert process.wait() == 0 and "not remembered" in process.stderr, process.stderr
        assert process.stderr.count("warning") == 1 and digest(lan.home(2) / name) == digest(original)


def test_a_holding_is_offered_again_when_its_disk_comes_back(mount, make_lan):
    disk, lan = mount("tmpfs", 8), make_lan(2)
    original, point = make_file(disk / "file", 3), lan.home("point")
    lan.join_group(1, 2)
    # `ip netns exec` gives each command mounts of its own, so these are changed inside that of `serve`.
    bind = ["sh", "-c", f'mount --bind {disk} {point} && exec "$@"', "sh", LANFIRST]
    sharer = lan.start(1, *bind, "share", point / "file")
    link = sharer.line()
    sharer.kill()
    server = lan.start(1, *bind, "serve", "--json")
    server.event("serving")
    inside = ["nsenter", "--mount", "--target", str(server.popen.pid)]

    subprocess.run([*inside, "umount", "--lazy", point], check=True, timeout=60)
    assert lan.lanfirst(2, "get", link, "--patience", 2).wait() in (3, 4)
    server.event("withdrawn")
    subprocess.run([*inside, "mount", "--bind", disk, point], check=True, timeout=60)
    wait_for(lambda: lan.lanfirst(2, "get", link, "--patience", 2).wait() == 0, "it is offered again")
    assert digest(lan.home(2) / "file") == digest(original)
