"""The Windows build under Wine, beside a Linux node. LANFIRST_WINDOWS names it, and `.ci/windows` builds it.

Wine is not Windows: what it cannot show is skipped, with the reason.
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Lan, wait_for
from steps import MIB, RUNTIMES, get, noise, origin_bytes, same, serve, share
from torrents import contents, make_folder

WINDOWS = os.environ.get("LANFIRST_WINDOWS")
HOST, ORIGIN = 3, "http://10.77.0.1:8000"

pytestmark = pytest.mark.skipif(not WINDOWS, reason="LANFIRST_WINDOWS names no command")


def status(process):
    """Wine's own half of a process can die of a signal after the program's exit. The output then has the status.

    A crash of the program is a Windows exception, which Wine reports as an exit status and never as a signal.
    """
    if process.wait() not in (-signal.SIGKILL, -signal.SIGSEGV):
        return process.wait()
    return json.loads(process.stdout.splitlines()[-1]).get("status", 0)


def finish(process):
    assert status(process) == 0, process.stderr
    return process.event()


class Windows:
    """Host 3. Its Wine server lives in that host's namespace, since it owns the sockets."""

    def __init__(self, lan):
        self.lan = lan
        self.env = {"WINEPREFIX": str(lan.folder / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        (lan.folder / "wine").mkdir()
        lan.run(HOST, "wineserver", "--persistent=600", **self.env)
        assert lan.start(HOST, "wine", "wineboot", "--init", **self.env).wait(300) == 0

    def start(self, *arguments, program=WINDOWS, **env):
        env = self.env | {"LANFIRST_STATE_DIR": "state"} | env
        return self.lan.start(HOST, "wine", program, *arguments, *(["--json"] if program == WINDOWS else []), **env)

    def get(self, *arguments, **env):
        done = finish(self.start("get", *arguments, **env))
        return done | {"path": Path(done["path"].removeprefix("Z:").replace("\\", "/"))}


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with Lan(3, tmp_path_factory.mktemp("lan")) as lan:
        windows = Windows(lan)
        yield windows
        lan.start(HOST, "wineserver", "--kill", **windows.env).wait()


@pytest.fixture
def windows(machine):
    """An empty Windows machine, in one group with host 2."""
    for host in (1, 2, HOST):
        shutil.rmtree(machine.lan.home(host))
    assert machine.start("group", "join", machine.lan.join_group(2)).event("joined")
    yield machine
    machine.lan.kill_all()


def publish(lan, size, *options):
    file = noise(lan.home(1) / "image.iso", size)
    lan.origin(1, lan.home(1), *options)
    return file


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_finds_the_other_and_takes_a_folder_from_it(windows, runtime):
    lan, original = windows.lan, make_folder(windows.lan.home(2))
    sharer, link = share(lan, 2, original)
    assert windows.start("peers", "--runtime", runtime).event("peer")["groups"] == ["office"]
    copy = windows.get(link, "--runtime", runtime)["path"]
    assert contents(copy) == contents(original)
    sharer.kill()

    noise(copy / "more.bin", MIB)
    link = windows.start("share", copy.name, "--runtime", runtime).event("sharing")["link"]
    assert contents(Path(get(lan, 2, link, "-o", "back")["path"])) == contents(copy)


def test_a_url_comes_through_the_group_and_then_from_its_own_copy(windows):
    lan, file = windows.lan, publish(windows.lan, 5 * MIB)
    get(lan, 2, f"{ORIGIN}/image.iso")
    serve(lan, 2)
    done = windows.get(f"{ORIGIN}/image.iso", "--tls", "always")
    assert same(done["path"], file) and done["lan_bytes"] == 5 * MIB
    assert windows.get(f"{ORIGIN}/image.iso")["reused_bytes"] == 5 * MIB


def test_a_holder_that_speaks_only_tls_is_reached_with_no_flag(windows):
    lan, file = windows.lan, noise(windows.lan.home(2) / "file", 5 * MIB)
    link = share(lan, 2, file, "--tls", "always")[1]
    assert same(windows.get(link)["path"], file)
    assert windows.start("peers").event("peer")["tls"] is True


def test_serve_offers_what_gets_beside_it_have_fetched(windows):
    lan, file = windows.lan, publish(windows.lan, 3 * MIB)
    windows.start("serve").event("serving")
    urls = [f"{ORIGIN}/image.iso?n={number}" for number in range(3)]
    for process in [windows.start("get", url, "-o", f"copy{url[-1]}") for url in urls]:
        finish(process)
        assert "warning" not in process.stderr
    assert windows.start("status").event("status")["origin_bytes"] == 9 * MIB
    for url in urls:
        assert same(get(lan, 2, url, "--lan-only", "-o", f"copy{url[-1]}")["path"], file)
    assert sorted(path.name for path in lan.home(HOST).iterdir()) == ["copy0", "copy1", "copy2", "state"]


def test_https_trusts_the_systems_roots_and_no_others(windows):
    lan, roots = windows.lan, windows.lan.folder / "server.pem"
    file = noise(lan.home(1) / "file", MIB)
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=origin -addext subjectAltName=IP:10.77.0.1"
    subprocess.run([*request.split(), "-keyout", roots, "-out", roots], check=True, timeout=60)
    lan.start(1, "stdbuf", "-oL", "openssl", "s_server", "-accept", 8443, "-cert", roots, "-WWW").line("ACCEPT")
    refused = windows.start("get", "https://10.77.0.1:8443/file")
    assert status(refused) == 1 and "no secure connection" in refused.stderr, refused.stderr
    assert same(windows.get("https://10.77.0.1:8443/file", SSL_CERT_FILE=f"Z:{roots}")["path"], file)


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT], ids=["kill", "Ctrl-C"])
def test_a_download_that_is_stopped_resumes(windows, sent):
    lan, file = windows.lan, noise(windows.lan.home(1) / "image.iso", 20 * MIB)
    origin = lan.origin(1, lan.home(1), "--mbit", 40)
    process = windows.start("get", f"{ORIGIN}/image.iso")
    wait_for(lambda: origin_bytes(lan, 1) > 7 * MIB, "it is under way")
    # Wine may take longer to pass the signal on than the rest of the file would take.
    origin.popen.send_signal(signal.SIGSTOP)
    process.popen.send_signal(sent)
    assert process.wait() == -sent if sent == signal.SIGKILL else status(process) == 130, process.stderr
    origin.popen.send_signal(signal.SIGCONT)
    assert windows.start("partials").event("partial")["running"] is False
    done = windows.get(f"{ORIGIN}/image.iso")
    assert same(done["path"], file) and done["reused_bytes"] >= 4 * MIB
    assert sorted(path.name for path in lan.home(HOST).iterdir()) == ["image.iso", "state"]


def test_a_second_download_to_the_same_target_is_refused(windows):
    publish(windows.lan, 16 * MIB, "--mbit", 2)
    windows.start("get", f"{ORIGIN}/image.iso")
    wait_for(lambda: list(windows.lan.home(HOST).glob(".lanfirst-*/content.part")), "it is under way")
    second = windows.start("get", f"{ORIGIN}/image.iso")
    assert status(second) == 2 and "another download" in second.stderr, second.stderr


def test_ctrl_c_is_the_ordinary_end_of_serve(windows):
    server = windows.start("serve")
    server.event("serving")
    server.popen.send_signal(signal.SIGINT)
    assert status(server) == 0


@pytest.mark.parametrize("names", [["aux.txt"], ["CON"], ["a:b"], ["dot."], ["Notes", "notes"]], ids=" ".join)
def test_names_that_windows_cannot_keep_are_refused_before_any_write(windows, names):
    for name in ["fine", *names]:
        noise(windows.lan.home(2) / "folder" / name, 10)
    process = windows.start("get", share(windows.lan, 2, windows.lan.home(2) / "folder")[1])
    assert status(process) == 2 and names[0] in process.stderr, process.stderr
    assert [path.name for path in windows.lan.home(HOST).iterdir()] == ["state"]


def test_a_reserved_name_from_a_url_is_refused(windows):
    process = windows.start("get", f"{ORIGIN}/nul.txt")
    assert status(process) == 2 and "nul.txt" in process.stderr, process.stderr


def test_a_path_longer_than_260_characters_arrives_and_is_shared_on(windows):
    lan = windows.lan
    noise(lan.home(2).joinpath("deep", *["x" * 100] * 4, "file"), 1000)
    sharer, link = share(lan, 2, lan.home(2) / "deep")
    assert contents(windows.get(link)["path"]) == contents(lan.home(2) / "deep")
    sharer.kill()
    assert windows.start("share", "deep").event("sharing")["link"] == link


def test_a_target_that_another_program_has_open_is_kept_and_a_rerun_finishes(windows):
    lan, file = windows.lan, publish(windows.lan, 3 * MIB)
    target = lan.home(HOST) / "image.iso"
    target.write_text("mine")
    holder = windows.start("image.iso", program=Path(WINDOWS).with_name("hold_open.exe"))
    holder.line("OPEN")
    refused = windows.start("get", f"{ORIGIN}/image.iso", "--force")
    assert status(refused) == 5 and "another program" in refused.stderr, refused.stderr
    assert target.read_text() == "mine"
    holder.kill()
    assert windows.get(f"{ORIGIN}/image.iso", "--force")["reused_bytes"] == 3 * MIB and same(target, file)


def test_the_state_folder_is_in_the_users_local_application_data(windows):
    process = windows.lan.start(
        HOST, "env", "-u", "LANFIRST_STATE_DIR", "wine", WINDOWS, "status", "--json", **windows.env
    )
    assert "\\AppData\\Local\\lanfirst" in process.event("status")["state_dir"]


def test_the_firewall_is_never_called_open_when_it_cannot_be_read(windows):
    process = windows.start("firewall")
    assert status(process) == 1 and process.event("firewall")["firewall"] == "Windows Firewall"


@pytest.mark.skip(reason="Wine's icacls does nothing, and Wine keeps no access lists")
def test_the_state_folder_admits_only_its_owner(windows):
    listing = windows.start("state", program="icacls")
    assert status(listing) == 0 and listing.stdout.count(":(") == 1


@pytest.mark.skip(reason="Wine has neither PowerShell nor a firewall")
def test_the_firewall_rule_is_added(windows):
    assert [windows.start("firewall", *options).wait() for options in (["--fix"], [])] == [0, 0]
