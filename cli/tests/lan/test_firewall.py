"""`lanfirst firewall` against stand-ins for ufw, firewall-cmd and sudo, which keep their rules in a file."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from harness import HERE, LANFIRST

GERMAN = {"LANG": "de_DE.UTF-8", "LANGUAGE": "de", "LC_ALL": "de_DE.UTF-8"}


class Machine:
    def __init__(self, lan, folder, tool):
        self.lan, self.folder = lan, folder
        folder.chmod(0o777)
        shutil.copy(LANFIRST, folder / "lanfirst")
        script = (HERE / "firewall_tools.py").read_text()
        for name in (tool, "sudo"):
            # An ordinary user may not be able to reach the Python that runs the tests.
            (folder / name).write_text(f"#!{shutil.which('python3', path='/usr/bin') or sys.executable}\n{script}")
            (folder / name).chmod(0o755)

    def run(self, *arguments, is_root=True, **env):
        """Gives the exit status and the `firewall` event."""
        user = [] if is_root else ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        path = f"{self.folder}:{os.environ['PATH']}"
        process = self.lan.start(1, *user, self.folder / "lanfirst", "firewall", "--json", *arguments, PATH=path, **env)
        return process.wait(), process.event("firewall")

    def lines(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def machine(make_lan):
    with tempfile.TemporaryDirectory() as folder:
        yield lambda tool: Machine(make_lan(1), Path(folder), tool)


@pytest.mark.parametrize("language", [{}, GERMAN], ids=["English", "German"])
@pytest.mark.parametrize(("tool", "count"), [("ufw", 2), ("firewall-cmd", 4)])
def test_a_missing_rule_is_added_once_for_the_private_network_alone(machine, tool, count, language):
    here = machine(tool)
    here.lan.run(1, "ip", "address", "add", "192.0.2.1/24", "dev", "eth0")
    status, event = here.run(**language)
    assert (status, event["needed"], here.lines("rules")) == (1, True, [])

    for _ in range(2):
        status, event = here.run("--fix", **language)
        assert (status, event["needed"], len(here.lines("rules"))) == (0, False, count)
    assert all("10.77.0.0/24" in " ".join(rule) and "17510" in " ".join(rule) for rule in here.lines("rules"))
    assert here.lines("asked") == []


@pytest.mark.parametrize("tool", ["ufw", "firewall-cmd"])
def test_a_firewall_that_is_off_needs_nothing(machine, tool):
    here = machine(tool)
    assert here.run("--fix", FIREWALL="off", **GERMAN)[0] == 0
    assert here.lines("rules") == []


def test_rights_are_asked_for_only_while_the_rule_is_missing(machine):
    here = machine("firewall-cmd")
    assert (here.run(is_root=False)[0], here.lines("asked")) == (1, [])
    for _ in range(2):
        assert (here.run("--fix", is_root=False)[0], len(here.lines("asked"))) == (0, 4)


def test_rules_that_only_root_can_read_are_not_guessed_at(machine):
    here = machine("ufw")
    status, event = here.run(is_root=False)
    assert (status, event["needed"], here.lines("asked")) == (1, None, [])
    assert (here.run("--fix", is_root=False)[0], len(here.lines("rules"))) == (0, 2)
