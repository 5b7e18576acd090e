"""`lanfirst run` and `serve --proxy`, with real package managers and a registry of our own."""

import os
import shutil
import sys

import pytest

import packages
from harness import HERE, LANFIRST, wait_for
from packages import HOST, PROGRAMS, PUBLISHERS, SITE, sha256, write
from registry import TOKEN
from registry_site import TRUST, Site, certify, contents, installed, saved

SIZES = [60_000, 60_000, 200_000, 700_000, 3_000_000]
STATUS = "curl -sS -o /dev/null -w '%{http_code} '"


def needs(client):
    program = PROGRAMS.get(client, client)
    return pytest.param(client, marks=pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}"))


def blob_script(site, data):
    """Publishes one blob, and gives the script that fetches it as an image client would."""
    write(site.root / f"cdn/{sha256(data)}.blob", data)
    return (
        f"mkdir out; curl -fsSL -H 'Authorization: Bearer anyone' {SITE}/v2/a/blobs/sha256:{sha256(data)} -o out/blob"
    )


def cached(lan, host):
    return sorted((lan.home(host) / "state/cache/objects").glob("*"), key=lambda path: path.stat().st_size)


@pytest.mark.parametrize("client", [needs(client) for client in PUBLISHERS])
def test_three_hosts_take_one_copy_and_install_what_they_would_have(make_lan, client):
    site = Site(make_lan(4))
    script = PUBLISHERS[client](site.root, contents(SIZES))
    bare = site.install(2, script, bare=True)
    expected, one_copy = installed(bare), site.published_bytes()
    assert len(expected) >= len(SIZES) and one_copy >= sum(SIZES)
    for host in (2, 3):
        site.serve(host)
    together = [site.install(host, script) for host in (2, 3)]
    assert [installed(process) for process in together] == [expected] * 2
    # With a lock file npm and uv fetch no index.
    locks = [path for path in bare.out.iterdir() if path.name in ("package-lock.json", "uv.lock")]
    later = site.install(4, script, files=locks)
    assert installed(later) == expected and saved(later)["lan_bytes"] >= sum(SIZES), later.stderr
    copies = site.published_bytes() / one_copy - 1
    print(f"{client}: {copies:.3f} copies")
    assert copies <= 1.05


@pytest.mark.parametrize("client", [needs(client) for client in ["pip", "apt"]])
def test_a_file_that_is_republished_under_its_name_and_etag_is_the_new_one(make_lan, client):
    site = Site(make_lan(3))
    site.serve(2)
    for host, seed in ((2, 1), (3, 2)):
        script = PUBLISHERS[client](site.root, contents(SIZES[1:4], seed))
        for path in site.root.rglob("pack*.*"):
            os.utime(path, (1.7e9, 1.7e9))
        result = installed(site.install(host, script))
    assert result == installed(site.install(3, script, bare=True))


@pytest.mark.parametrize("fault", ["damaged", "dies"])
def test_a_member_with_a_damaged_copy_or_that_dies_costs_only_a_download(make_lan, fault):
    lan = make_lan(3)
    site, data = Site(lan), contents([12_000_000])["pack0"]
    script = blob_script(site, data)
    installed(site.install(2, script))
    holder = site.serve(2)
    if fault == "damaged":
        cached(lan, 2)[-1].write_bytes(data[:7_000_000] + b"x" + data[7_000_001:])
    lan.limit(2, "40mbit")
    before, process = lan.bytes_sent(2), site.install(3, script)
    if fault == "dies":
        wait_for(lambda: lan.bytes_sent(2) > before + 5_000_000, "half of it has come")
        holder.kill()
    assert installed(process) == {"blob": sha256(data)}
    assert saved(process)["origin_bytes"] > 0 and (fault == "damaged" or saved(process)["lan_bytes"] > 0)


def test_a_large_object_that_is_damaged_in_our_own_cache_costs_only_a_download(make_lan):
    site, data = Site(make_lan(2)), contents([20_000_000])["pack0"]
    script = blob_script(site, data)
    for is_damaged, source in [(False, "origin_bytes"), (False, "reused_bytes"), (True, "origin_bytes")]:
        if is_damaged:
            cached(site.lan, 2)[-1].write_bytes(data[:9_000_000] + b"x" + data[9_000_001:])
        process = site.install(2, script)
        assert installed(process) == {"blob": sha256(data)} and saved(process)[source] == len(data)


def test_a_server_that_asks_for_a_certificate_gets_the_programs_own(make_lan):
    site = Site(make_lan(2))
    leaf = f"-cert {site.authority.with_name('leaf.pem')} -key {site.authority.with_name('leaf.key')}"
    site.start(1, "openssl", "s_server", *f"-www -accept 8443 -Verify 1 -CAfile {site.authority} {leaf}".split()).line(
        "ACCEPT"
    )
    process = site.install(2, f"curl -fsS {leaf.replace('-cert', '--cert').replace(' -key', ' --key')} {SITE}:8443/")
    assert process.wait() == 0 and "Client certificate" in process.stdout, process.stderr


def test_what_no_hash_covers_comes_from_the_origin_unless_members_are_trusted(make_lan):
    site = Site(make_lan(3))
    write(site.root / "files/plain-1.0-py3-none-any.whl", contents([500_000])["pack0"])
    script = f"mkdir out; curl -fsS {SITE}/files/plain-1.0-py3-none-any.whl -o out/file"
    site.serve(2)
    runs = []
    for host, flags in ((2, ["--trust-members"]), (3, []), (3, ["--trust-members"])):
        runs.append(site.install(host, script, *flags))
        assert installed(runs[-1]) == installed(runs[0])
    assert [saved(process)["lan_bytes"] for process in runs] == [0, 0, 500_000]


def test_an_origin_is_refused_by_whichever_program_would_have_refused_it(make_lan):
    site = Site(make_lan(2))
    script, other = packages.pip(site.root, contents([1000])) + " -v --retries 1", certify(site.lan.folder / "other")[0]
    for trusting in ([], ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"]):
        process = site.install(2, script, **{name: other for name in TRUST.split() if name not in trusting})
        assert process.wait() == 1 and "CERTIFICATE_VERIFY_FAILED" in process.stdout + process.stderr
    assert site.published_bytes() == 0
    insecure = site.install(2, f"curl -k {SITE}/chunked", **dict.fromkeys(TRUST.split(), other))
    assert insecure.wait() == 0 and insecure.stdout == "onetwo"


@pytest.mark.parametrize("folder", ["private", "public"])
def test_a_token_reaches_only_its_origin_and_only_a_public_file_is_offered(make_lan, folder):
    site = Site(make_lan(3))
    packages.wheels(site.root / folder, contents([300_000]))
    fetch = f"curl -fsS -H 'Authorization: Bearer {TOKEN}' {SITE}/{folder}"
    script = f"mkdir out; {fetch}/simple/pack0/ >/dev/null; {fetch}/files/pack0-1.0-py3-none-any.whl -o out/wheel"
    holder, first = site.serve(2, "-vv"), site.install(2, script, "-vv")
    expected, second = installed(first), site.install(3, script, "-vv")
    assert installed(second) == expected and (saved(second)["lan_bytes"] > 0) == (folder == "public")
    assert bool(cached(site.lan, 2)) == (folder == "public")
    stored = [path.read_bytes() for host in (2, 3) for path in site.lan.home(host).rglob("*") if path.is_file()]
    assert TOKEN not in first.stderr + second.stderr + holder.stderr and all(TOKEN.encode() not in it for it in stored)


def test_logins_uploads_redirects_and_chunks_pass_as_they_are_even_through_the_users_proxy(make_lan):
    site = Site(make_lan(2))
    write(site.root / "private/page", "in")
    blob = blob_script(site, b"x" * 400_000)
    script = f"""{blob}; yes | head -c 3000000 >up
        for site in {SITE} http://{HOST}; do
            curl -sS -u me:word -T up $site/up; curl -sS -T - $site/up <up
            curl -sSL --raw -c jar -w '%header{{x-kept}}' $site/moved; curl -sS -b jar $site/private/page
            {STATUS} $site/private/page $site/missing -o /dev/null
        done >out/said"""
    expected = installed(site.install(2, script, bare=True))
    assert installed(site.install(2, script)) == expected
    # Names lead nowhere on this machine now, so only the proxy on host 1 can reach the registry.
    proxy = site.start(1, sys.executable, HERE / "upstream_proxy.py")
    proxy.line("READY")
    site.hosts = site.lan.folder / "no-names"
    site.hosts.touch()
    shutil.rmtree(site.lan.home(2) / "state/cache")
    chained = site.install(2, script, **dict.fromkeys(["http_proxy", "https_proxy"], "http://me:word@10.77.0.1:3128"))
    assert installed(chained) == expected and saved(chained)["origin_bytes"] == 400_000


def test_a_process_without_the_password_cannot_use_the_proxy(make_lan):
    site = Site(make_lan(2))
    attempts = "for login in '' lanfirst:guess@; do for site in " + f"{SITE} http://{HOST}; do "
    attempts += (
        "curl -s -o /dev/null -w '%{http_connect}%{http_code} ' -x http://$login${http_proxy#*@} $site/chunked || true"
    )
    process = site.install(2, attempts + "; done; done")
    assert process.wait() == 0 and process.stdout.split() == ["407000", "000407"] * 2


@pytest.mark.parametrize("client", [needs(client) for client in ["apt", "skopeo"]])
def test_daemons_take_one_copy_through_standing_proxies(make_lan, client):
    site = Site(make_lan(4))
    script = PUBLISHERS[client](site.root, contents(SIZES))
    expected, one_copy = installed(site.install(2, script, bare=True)), site.published_bytes()
    site.serve(2, "--proxy", "3142")
    site.serve(3, "--proxy", "0.0.0.0:3142")
    for host, address in ((2, "127.0.0.1:3142"), (4, "10.77.0.3:3142")):
        env = {"SOURCE": f"--src-tls-verify=false docker://{address}/{HOST}/team/app:1"}
        env |= {"http_proxy": f"http://{address}"} if client == "apt" else {}
        assert installed(site.install(host, script, bare=True, **env)) == expected
    assert site.published_bytes() / one_copy - 1 <= 1.05


def test_a_standing_proxy_answers_a_tls_hello_without_waiting_for_more(make_lan):
    site = Site(make_lan(2))
    site.serve(2, "--proxy", "3142")
    ask = "import socket; s = socket.create_connection(('127.0.0.1', 3142), 5); s.send(b'\\26\\3\\1'); print(s.recv(12))"
    assert "HTTP/1.1 400" in site.lan.run(2, sys.executable, "-c", ask)


def test_a_standing_proxy_is_no_open_relay(make_lan):
    site = Site(make_lan(3))
    write(site.lan.home(2) / "local/a.deb", "secret")
    site.lan.start(2, sys.executable, HERE / "origin.py", site.lan.home(2) / "local").line("READY")
    site.serve(2, "--proxy", "3142")
    site.serve(2, "--proxy", "0.0.0.0:3143")
    asks = [f"http://{host}:8000/a.deb" for host in ("127.0.0.1", "here.test", "[::ffff:127.0.0.1]")]
    asks += [f"http://{HOST}/chunked", f"-T /etc/hosts http://{HOST}/a.deb"]
    script = "".join(f"{STATUS} -A 'Debian APT' -x 10.77.0.2:3143 {ask}; " for ask in asks)
    script += f"curl -s -w '%{{http_connect}} ' -x 10.77.0.2:3143 {SITE}/a.deb || true; "
    process = site.install(3, script + f"curl -s -x 10.77.0.2:3142 http://{HOST}/chunked", bare=True)
    assert (process.wait(), process.stdout.split()) == (7, ["403"] * 6)


def test_with_no_group_and_no_cache_the_command_simply_works(make_lan):
    site = Site(make_lan(2))
    script, state = blob_script(site, b"x" * 3_000_000), site.lan.home(2) / "other"
    write(state / "cache", "in the way")
    assert installed(site.install(2, script, LANFIRST_STATE_DIR=state)) == {"blob": sha256(b"x" * 3_000_000)}
    plain = site.start(2, LANFIRST, "run", "curl", "-s", f"{SITE}/chunked")
    assert (plain.wait(), plain.stdout, len(plain.stderr.splitlines())) == (0, "onetwo", 1)
