"""An office that is half upgraded. LANFIRST_RELEASED names the command of the last release."""

import json
import os

import pytest

from harness import LANFIRST
from steps import finish, noise, origin_bytes, same

RELEASED = os.environ.get("LANFIRST_RELEASED")
URL, SIZE = "http://10.77.0.1:8000/image.iso", 30_000_000

pytestmark = pytest.mark.skipif(not RELEASED, reason="LANFIRST_RELEASED names no command")


def office(make_lan, hosts):
    lan = make_lan(hosts + 1)
    file = noise(lan.home(1) / "image.iso", SIZE)
    lan.origin(1, lan.home(1), "--mbit", 100)
    lan.join_group(*range(2, hosts + 2))
    return lan, file


def test_three_old_and_three_new_hosts_take_one_copy(make_lan):
    lan, file = office(make_lan, 6)
    for process in [lan.start(host, [LANFIRST, RELEASED][host % 2], "get", URL, "--json") for host in range(2, 8)]:
        assert same(finish(process)["path"], file)
    copies = origin_bytes(lan, 1) / SIZE
    print(f"{copies:.3f} copies")
    assert copies <= 1.25


@pytest.mark.parametrize(("holder", "fetcher"), [(RELEASED, LANFIRST), (LANFIRST, RELEASED)], ids=["up", "down"])
def test_each_takes_a_url_and_a_link_from_the_other(make_lan, holder, fetcher):
    lan, file = office(make_lan, 2)
    finish(lan.start(2, holder, "get", URL, "--json"))
    link = lan.start(2, holder, "share", noise(lan.home(2) / "other", SIZE, seed=2)).line()
    lan.start(2, holder, "serve").line()
    for source, original in [(URL, file), (link, lan.home(2) / "other")]:
        done = finish(lan.start(3, fetcher, "get", source, "--json"))
        assert same(done["path"], original) and done["lan_bytes"] == SIZE


def test_an_upgraded_machine_knows_its_earlier_download(make_lan):
    lan, _ = office(make_lan, 1)
    finish(lan.start(2, RELEASED, "get", URL, "--json"))
    assert finish(lan.lanfirst(2, "get", URL, "--json"))["reused_bytes"] == SIZE


def test_a_state_folder_of_the_last_release_opens_whole(make_lan):
    lan = make_lan(3)
    file = noise(lan.home(1) / "image.iso", SIZE)
    lan.origin(1, lan.home(1))
    invite = lan.run(2, RELEASED, "group", "new", "office").strip()
    finish(lan.start(2, RELEASED, "get", URL, "--json"))
    old, new = (json.loads(lan.run(2, command, "status", "--json")) for command in [RELEASED, LANFIRST])
    kept = ["id", "groups", "holdings", "lan_bytes", "origin_bytes"]
    assert [new[key] for key in kept] == [old[key] for key in kept] and new["holdings"]
    assert lan.run(2, LANFIRST, "group", "invite", "office").strip() == invite

    lan.run(3, LANFIRST, "group", "join", lan.run(2, LANFIRST, "group", "rotate", "office").strip())
    lan.lanfirst(2, "serve").line()
    done = finish(lan.lanfirst(3, "get", URL, "--json"))
    assert same(done["path"], file) and done["lan_bytes"] == SIZE
