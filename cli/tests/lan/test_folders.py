"""Folders at their real sizes: updates, parts, kills, and trees that are full of links."""

import hashlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import libtorrent as lt
import pytest

from harness import LANFIRST, Lan
from steps import finish, get, noise, same, share
from torrents import libtorrent

RELEASED = os.environ.get("LANFIRST_RELEASED")
FILE = 3_025_000


def differences(first, second):
    command = ["diff", "-r", "--no-dereference", first, second]
    diff = subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)
    return (diff.stdout + diff.stderr).splitlines()


def hashes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha1(path.read_bytes()).digest() for path in files}


def test_an_update_and_a_pick_move_little(make_lan):
    lan = make_lan(2)
    folder = lan.home(1) / "set"
    for index in range(40):
        noise(folder / f"f{index:02}", FILE, seed=index)
    holder, link = share(lan, 1, folder)
    get(lan, 2, link)
    holder.kill()
    noise(folder / "added", FILE, seed=99)
    with (folder / "f17").open("r+b") as file:
        file.seek(FILE // 2)
        file.write(b"edited")
    (folder / "f30").rename(folder / "renamed")
    _, link = share(lan, 1, folder)

    def moved(*options):
        before = lan.bytes_sent(1)
        get(lan, 2, link, *options)
        return lan.bytes_sent(1) - before

    update, pick = moved("--update"), moved("--only", "f01", "-o", "pick")
    print(f"the update moved {update / 1e6:.2f} MB, and the pick {pick / 1e6:.2f} MB")
    assert differences(folder, lan.home(2) / "set") == []
    assert os.listdir(lan.home(2) / "pick") == ["f01"] and same(lan.home(2) / "pick/f01", folder / "f01")
    assert update <= 12e6 and pick <= 7e6


@pytest.fixture
def lan_in_memory():
    """A kill spares the page cache, so syncs to a disk would only cost time."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, Lan(2, Path(folder)) as lan:
        yield lan


def test_an_update_survives_a_hundred_kills(lan_in_memory):
    lan, chance = lan_in_memory, random.Random(1)
    folder, home, saved = lan.home(1) / "set", lan.home(2), lan.folder / "saved"
    for index in range(60):
        noise(folder / f"d{index % 6}/f{index}", 10_000 + index, seed=index)
    holder, link = share(lan, 1, folder, "--piece-size", "16K")
    get(lan, 2, link)
    holder.kill()
    mine = {"own": b"own", "d0/f0": b"edit of a changed file", "d5/f5": b"edit of a removed file", "new1": b"clash"}
    for path, content in mine.items():
        (home / "set" / path).write_bytes(content)
    shutil.copytree(home, saved)
    old = hashes(home / "set")

    shutil.rmtree(folder / "d5")
    (folder / "d4").rename(folder / "moved")
    for index in range(0, 60, 3):
        noise(folder / f"d{index % 6}/f{index}", 10_000 + index, seed=100 + index)
        noise(folder / f"new{index // 3}", 5_000, seed=200 + index)
    _, link = share(lan, 1, folder, "--piece-size", "16K")
    new, peer = hashes(folder), ["--peer", "10.77.0.1"]
    wanted = new | {path if path not in new else f"{path}.mine": old[path] for path in mine}

    def start():
        """Starts an update from the old state, and waits until it has begun to write."""
        shutil.rmtree(home)
        shutil.copytree(saved, home)
        process = lan.lanfirst(2, "get", link, "--update", "--json", *peer)
        return process, wait_until(process, lambda: any(name.startswith(".lanfirst-") for name in os.listdir(home)))

    def wait_until(process, condition):
        deadline = time.monotonic() + 20
        while not condition() and process.popen.poll() is None and time.monotonic() < deadline:
            time.sleep(0.0001)
        return time.monotonic()

    def has_begun_to_replace():
        return not (home / "set/d4/f10").exists()

    process, began = start()
    replacing = wait_until(process, has_begun_to_replace)
    ended = wait_until(process, (home / "set/new9").exists)
    finish(process)
    mixed = 0
    for turn in range(100):
        # Replacing is the shortest step and the one that matters, so half of the kills aim at it.
        process, _ = start()
        if turn % 2:
            wait_until(process, has_begun_to_replace)
        time.sleep(chance.uniform(0, ended - (replacing if turn % 2 else began)))
        process.kill()
        found = hashes(home / "set")
        assert all(digest in (old.get(path), wanted.get(path)) for path, digest in found.items())
        assert {old[path] for path in mine} <= set(found.values()) and old.keys() & new.keys() <= found.keys()
        mixed += found not in (old, wanted)
        get(lan, 2, link, "--update", *peer)
        assert hashes(home / "set") == wanted and sorted(os.listdir(home)) == ["set", "state"]
    print(f"{mixed} of 100 kills left old and new files side by side")
    assert mixed > 0


def make_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True, timeout=60)
    shutil.copytree(Path(pytest.__file__).parents[1] / "_pytest", next(folder.glob("lib/*/site-packages")) / "_pytest")


def copy_compiler(folder):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    library = subprocess.check_output(["gcc", "-print-libgcc-file-name"], text=True, timeout=60).strip()
    shutil.copytree(Path(library).parent, folder, symlinks=True)


def make_hub_cache(folder):
    """The layout of huggingface_hub, in which two revisions link to the same blobs."""
    model = folder / "models--org--tiny"
    for seed, name in enumerate(["config.json", "model.safetensors", "onnx/model.onnx"]):
        blob = noise(model / "blobs" / hashlib.sha256(name.encode()).hexdigest(), 1000**seed + 700, seed)
        for revision in "a" * 40, "b" * 40:
            link = model / "snapshots" / revision / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(blob, link.parent))
    noise(model / "refs/main", 40)
    noise(model / ".no_exist" / ("a" * 40) / "adapter_config.json", 0)


@pytest.mark.parametrize("make", [make_environment, copy_compiler, make_hub_cache])
def test_a_tree_arrives_equal_but_for_the_links_that_lead_out(make_lan, make):
    lan = make_lan(2)
    folder = lan.home(1) / "tree"
    make(folder)
    links = [path for path in folder.rglob("*") if path.is_symlink()]
    outside = [link for link in links if not link.resolve().is_relative_to(folder.resolve())]
    done = get(lan, 2, share(lan, 1, folder)[1])
    print(f"{done['bytes'] / 1e6:.1f} MB, {len(links)} links, {len(outside)} of them outside")
    assert {folder / entry["path"] for entry in done["skipped"]} == set(outside)
    assert set(differences(folder, done["path"])) == {f"Only in {link.parent}: {link.name}" for link in outside}


def test_libtorrent_reads_our_links_and_we_read_its(make_lan):
    lan = make_lan(3)
    folder, ours, theirs = lan.home(1) / "hub", lan.home(1) / "ours.torrent", lan.home(1) / "theirs.torrent"
    make_hub_cache(folder)
    (folder / "outside").symlink_to("/etc")
    (folder / "models--org--tiny/refs/main").chmod(0o600)
    share(lan, 1, folder, "--torrent-out", ours, "--bittorrent", "--bt-port", 6881)
    assert libtorrent(lan, 2, "fetch", ours, lan.home(2), "--peer", "10.77.0.1:6881").wait() == 0
    assert differences(folder, lan.home(2) / "hub") == [f"Only in {folder}: outside"]

    flags = lt.create_torrent.v1_only | lt.create_torrent.symlinks
    made = lt.create_torrent(lt.list_files(str(lan.home(2) / "hub"), flags=flags), 0, flags)
    lt.set_piece_hashes(made, str(lan.home(2)))
    theirs.write_bytes(lt.bencode(made.generate()))
    libtorrent(lan, 2, "seed", theirs, lan.home(2), "--set=enable_lsd=false").line("COMPLETE")
    get(lan, 3, str(theirs), "--bittorrent", "--bt-peer", "10.77.0.2:6881")
    assert differences(lan.home(2) / "hub", lan.home(3) / "hub") == []


@pytest.mark.skipif(not RELEASED, reason="LANFIRST_RELEASED names no command")
def test_the_last_release_takes_a_named_share_with_links_and_serves_it_on(make_lan):
    lan = make_lan(3)
    lan.join_group(1, 2, 3)
    folder = lan.home(1) / "hub"
    make_hub_cache(folder)
    (folder / "models--org--tiny/refs/main").chmod(0o600)
    holder, link = share(lan, 1, folder, "--name", "hub", "--exclude", ".no_exist")
    finish(lan.start(2, RELEASED, "get", link, "--json"))
    holder.kill()
    lan.start(2, RELEASED, "serve").line()
    for host in 3, 2:
        finish(lan.start(host, LANFIRST, "get", link, "--update", "--json"))
        assert differences(folder, lan.home(host) / "hub") == [f"Only in {folder}/models--org--tiny: .no_exist"]
