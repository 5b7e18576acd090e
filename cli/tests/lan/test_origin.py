"""A LAN takes one copy from the origin, and goes on without it."""

import base64
import hashlib
import json
import os
import shutil
import time

import pytest

from harness import LANFIRST, wait_for
from steps import MIB, RUNTIMES, finish, get, host_of, noise, origin_bytes, same, serve, share, stay, suppliers

URL = "http://10.77.0.1:8000/image.iso"


def publish(lan, size, *options):
    """Starts an origin on host 1. Gives it, and the file at `URL`."""
    file = noise(lan.home(1) / "image.iso", size)
    return lan.origin(1, lan.home(1), *options), file


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def holdings(lan, host):
    return list(lan.home(host).glob("state/holdings/*.json"))


def test_twenty_gets_run_beside_serve_on_one_state_folder(make_lan):
    lan = make_lan(3)
    files = {f"http://10.77.0.1:8000/{n}.bin": noise(lan.home(1) / f"{n}.bin", MIB + n * 99_999, n) for n in range(20)}
    origin = lan.origin(1, lan.home(1))
    lan.join_group(2, 3)
    _, server = serve(lan, 2)
    for process, file in [(lan.lanfirst(2, "get", url, "--json"), file) for url, file in files.items()]:
        assert same(finish(process)["path"], file)
        assert "warning" not in process.stderr
    total = sum(file.stat().st_size for file in files.values())
    assert lan.lanfirst(2, "status", "--json").event("status")["origin_bytes"] == total

    origin.kill()
    for process, file in [(lan.lanfirst(3, "get", url, "--json", "--lan-only"), file) for url, file in files.items()]:
        done = finish(process)
        assert same(done["path"], file)
        assert [source["id"] for source in done["sources"]] == [server]
    assert lan.bytes_sent(2) >= total


# On a busy machine a change of claimant can cost a piece, which is 5% of this file.
@pytest.mark.parametrize(("options", "most"), [([], 1.1), (["--no-range"], 1.2)], ids=["with Range", "without"])
def test_ten_hosts_at_once_take_about_one_copy(make_lan, options, most):
    lan, hosts, size = make_lan(11), range(2, 12), 44_000_000
    _, file = publish(lan, size, "--mbit", 100, *options)
    lan.join_group(*hosts)
    processes = [lan.lanfirst(host, "get", URL, "--json", "--runtime", RUNTIMES[host % 2]) for host in hosts]
    for done in list(map(finish, processes)):
        assert same(done["path"], file)
        os.unlink(done["path"])
    copies = origin_bytes(lan, 1) / size
    print(f"{copies:.3f} copies left the origin")
    assert 1 <= copies <= most


def forge(lan, host):
    """Changes a piece of the host's copy, and makes its records vouch for the change."""
    path, piece = lan.home(host) / "image.iso", bytes(2 * MIB)
    stat = path.stat()
    with path.open("r+b") as opened:
        opened.write(piece)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    for record in holdings(lan, host):
        holding = json.loads(record.read_text())
        hashes = hashlib.sha1(piece).digest() + base64.b64decode(holding["pieces"]["hashes"])[20:]
        holding["pieces"]["hashes"] = base64.b64encode(hashes).decode()
        record.write_text(json.dumps(holding))


def test_a_member_who_vouches_for_wrong_pieces_is_caught_by_sha256(make_lan):
    lan = make_lan(3)
    _, file = publish(lan, 7 * MIB)
    lan.join_group(2, 3)
    get(lan, 2, URL, "--sha256", sha256(file))
    forge(lan, 2)
    _, forger = serve(lan, 2)

    process = lan.lanfirst(3, "get", URL, "--json", "--sha256", sha256(file))
    done = finish(process)
    assert same(done["path"], file) and done["origin_bytes"] >= 2 * MIB
    assert f"{forger} at " in process.stderr and "sent wrong bytes" in process.stderr

    # With no origin to mend it, nothing is kept.
    (lan.home(3) / "image.iso").unlink()
    process = lan.lanfirst(3, "get", URL, "--sha256", sha256(file), "--lan-only")
    assert process.wait() == 6, process.stderr
    assert [path.name for path in lan.home(3).iterdir()] == ["state"]


def test_a_group_in_the_environment_is_joined_and_not_stored(make_lan):
    lan = make_lan(3)
    _, file = publish(lan, 3 * MIB)
    invite = lan.join_group(2)
    stay(lan, 2, URL)
    done = get(lan, 3, URL, LANFIRST_GROUP=f" {invite}\n")
    assert done["lan_bytes"] == 3 * MIB and same(done["path"], file)

    assert lan.run(3, LANFIRST, "group", "list") == ""
    assert not list(lan.home(3).glob("state/groups/*.json"))
    assert get(lan, 3, URL, "-o", "alone.iso")["origin_bytes"] == 3 * MIB
    mistyped = lan.lanfirst(3, "get", URL, "-o", "never.iso", LANFIRST_GROUP=invite[:-1])
    assert mistyped.wait() == 2 and "LANFIRST_GROUP" in mistyped.stderr


def test_a_link_falls_back_on_the_origin_that_it_names(make_lan):
    lan, size = make_lan(3), 12 * MIB
    _, file = publish(lan, size)
    holder, link = share(lan, 2, shutil.copy(file, lan.home(2)), "--origin", URL)
    assert get(lan, 3, link)["lan_bytes"] == size
    assert origin_bytes(lan, 1) == 0

    lan.limit(2, "50mbit")
    process = lan.lanfirst(3, "get", link, "--json", "-o", "again.iso")
    wait_for(lambda: lan.bytes_sent(2) > size + 5 * MIB, "the second download is under way")
    holder.kill()
    done = finish(process)
    assert same(done["path"], file) and done["lan_bytes"] > 0 and done["origin_bytes"] > 0


def test_a_url_resolves_to_its_latest_version_while_the_origin_is_down(make_lan):
    lan = make_lan(4)
    origin, file = publish(lan, 3 * MIB)
    lan.join_group(2, 3, 4)
    get(lan, 2, URL)
    serve(lan, 2)
    # Versions are dated to the second.
    time.sleep(1)
    noise(file, 3 * MIB, seed=2)
    assert get(lan, 3, URL)["origin_bytes"] == 3 * MIB
    serve(lan, 3)
    origin.kill()

    assert lan.lanfirst(4, "get", URL).wait() != 0
    process = lan.lanfirst(4, "get", URL, "--json", "--lan-only")
    done = finish(process)
    assert same(done["path"], file) and set(map(host_of, suppliers(done))) == {3}
    assert done["possibly_stale"] and "possibly stale" in process.stderr

    # An origin that drops packets is what a failed uplink looks like.
    lan.run(1, "nft", "table inet test { chain input { type filter hook input priority 0; drop; }; }")
    assert same(get(lan, 4, URL, "--force", "--lan-only")["path"], file)


def test_status_shows_what_the_machine_has_and_has_saved(make_lan):
    lan = make_lan(3)
    publish(lan, 3_000_000)
    lan.join_group(2, 3)
    get(lan, 2, URL)
    _, neighbour = serve(lan, 2)
    path = get(lan, 3, URL)["path"]

    status = lan.lanfirst(3, "status", "--json").event("status")
    assert status["groups"] == ["office"]
    assert [peer["id"] for peer in status["neighbours"]] == [neighbour]
    assert status["holdings"] == [{"path": path, "bytes": 3_000_000, "group": "office"}]
    assert (status["lan_bytes"], status["origin_bytes"]) == (3_000_000, 0)
    assert {each["name"]: each["skipped"] for each in status["interfaces"]} == {"eth0": None, "lo": "it is loopback"}
    assert status["id"] == serve(lan, 3)[1]

    text = lan.run(2, LANFIRST, "status")
    for words in [
        f"{neighbour}\n",
        status["id"],
        "eth0: in use as 10.77.0.2",
        "image.iso  3.00 MB  office",
        "3.00 MB from or",
    ]:
        assert words in text


def test_the_savings_of_ten_hosts_agree_with_the_origin(make_lan):
    lan, hosts, size = make_lan(11), range(2, 12), 20_000_000
    publish(lan, size, "--mbit", 200)
    lan.join_group(*hosts)
    for host in hosts:
        serve(lan, host)
    for process in [lan.lanfirst(host, "get", URL, "--json") for host in hosts]:
        finish(process)
    group, sent = lan.lanfirst(2, "savings", "--json").event("savings")["group"], origin_bytes(lan, 1)
    print(group, sent)
    assert group["machines"] == 10
    assert group["origin_bytes"] == pytest.approx(sent, rel=0.02)
    assert group["saved_bytes"] == pytest.approx(10 * size - sent, rel=0.02)
    assert group["served_bytes"] == pytest.approx(10 * size - sent, rel=0.05)
