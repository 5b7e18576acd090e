"""One copy from the origin in the usual mix of downloads, lines and neighbours. Each test prints its figures."""

import hashlib
import time

import pytest

from steps import MIB, finish, get, noise, origin_bytes, same, serve

ORIGIN = "http://10.77.0.1:8000"
URL = f"{ORIGIN}/image.iso"


def copies(lan, size, before=0):
    taken = (origin_bytes(lan, 1) - before) / size
    print(f"{taken:.3f} copies")
    return taken


@pytest.mark.parametrize("order", ["together", "pinned first", "bare first"])
def test_a_pinned_and_a_bare_download_take_one_copy(make_lan, order):
    lan, size = make_lan(3), 20 * MIB
    file = noise(lan.home(1) / "image.iso", size)
    lan.origin(1, lan.home(1), "--mbit", 200)
    lan.join_group(2, 3)
    options = {2: ["--sha256", hashlib.sha256(file.read_bytes()).hexdigest()], 3: []}
    if order == "together":
        processes = [lan.lanfirst(host, "get", URL, "--json", *options[host]) for host in options]
        results = list(map(finish, processes))
    else:
        first, second = (2, 3) if order == "pinned first" else (3, 2)
        results = [get(lan, first, URL, *options[first])]
        serve(lan, first)
        results.append(get(lan, second, URL, *options[second]))
    assert all(same(done["path"], file) for done in results)
    assert copies(lan, size) <= 1.15


def test_four_hosts_behind_a_slow_uplink_take_one_copy(make_lan):
    lan, hosts, size = make_lan(5), range(2, 6), 8 * MIB
    file = noise(lan.home(1) / "image.iso", size)
    lan.origin(1, lan.home(1), "--mbit", 10)
    lan.join_group(*hosts)
    for process in [lan.lanfirst(host, "get", URL, "--json") for host in hosts]:
        assert same(finish(process)["path"], file)
    assert copies(lan, size) <= 1.08


def test_a_much_faster_origin_is_used_beside_a_slow_holder(make_lan):
    lan, size = make_lan(3), 50 * MIB
    file = noise(lan.home(1) / "image.iso", size)
    lan.origin(1, lan.home(1), "--mbit", 300)
    lan.join_group(2, 3)
    get(lan, 2, URL)
    serve(lan, 2)
    lan.limit(2, "20mbit")
    start = time.monotonic()
    done = get(lan, 3, URL)
    print(f"{time.monotonic() - start:.2f} s")
    assert same(done["path"], file)
    assert done["origin_bytes"] > size / 2 and done["lan_bytes"] > 0


def test_ten_downloads_that_share_one_busy_link_leave_the_origin_alone(make_lan):
    lan, size = make_lan(3), 6 * MIB
    files = {f"{ORIGIN}/{number}.bin": noise(lan.home(1) / f"{number}.bin", size, number) for number in range(10)}
    lan.origin(1, lan.home(1))
    lan.join_group(2, 3)
    for url in files:
        get(lan, 2, url)
    serve(lan, 2)
    lan.limit(2, "100mbit")
    before = origin_bytes(lan, 1)
    for process, file in [(lan.lanfirst(3, "get", url, "--json"), file) for url, file in files.items()]:
        assert same(finish(process)["path"], file)
    assert copies(lan, 10 * size, before) <= 0.02
