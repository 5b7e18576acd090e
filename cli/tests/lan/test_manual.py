"""The first things that the manual tells a newcomer to type. Any installed command can be tried, as LANFIRST."""

import sys

import packages
from harness import LANFIRST
from registry_site import Site, contents, installed, saved
from steps import noise, same


def test_two_machines_pass_a_folder(make_lan):
    lan = make_lan(2)
    (lan.home(1) / "photos").mkdir()
    photo = noise(lan.home(1) / "photos/one.jpg", 3_000_000)
    lan.run(2, LANFIRST, "get", lan.lanfirst(1, "share", "photos").line())
    assert same(lan.home(2) / "photos/one.jpg", photo)


def test_pip_downloads_through_a_group(make_lan):
    site = Site(make_lan(3))
    packages.wheels(site.root, contents([2_000_000]))
    script = f"{sys.executable} -m pip download --isolated --no-cache-dir -i {packages.SITE}/simple -d out pack0"
    expected = installed(site.install(2, script))
    site.serve(2)
    second = site.install(3, script)
    assert installed(second) == expected and saved(second)["lan_bytes"] > 2_000_000
