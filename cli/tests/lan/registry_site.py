"""An office whose host 1 is a registry of every kind, with a name and a certificate of its own."""

import itertools
import json
import os
import random
import subprocess
import sys
from pathlib import Path

from harness import HERE, LANFIRST
from packages import HOST, sha256
from steps import READ_URL

TRUST = "SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS npm_config_cafile"
TRUST += " CARGO_HTTP_CAINFO MAMBA_SSL_VERIFY"
NAMED = 'mount --bind "$0" /etc/hosts && exec env -i "$@"'


def contents(sizes, seed=0):
    return {f"pack{number}": random.Random(f"{seed} {number}").randbytes(size) for number, size in enumerate(sizes)}


def tree(folder):
    return {str(path.relative_to(folder)): sha256(path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def certify(folder):
    """Gives an authority's certificate, and a certificate and a key that it has signed for the registry's names."""
    folder.mkdir()
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    leaf += ["-addext", f"subjectAltName=DNS:{HOST},DNS:cdn.test", "-subj", f"/CN={HOST}"]
    for name, more in {"ca": ["-subj", "/CN=Ours", "-addext", "keyUsage=keyCertSign"], "leaf": leaf}.items():
        words = [*new, "-keyout", f"{name}.key", "-out", f"{name}.pem", *more]
        subprocess.run(words, cwd=folder, check=True, capture_output=True, timeout=30)
    return folder / "ca.pem", folder / "leaf.pem", folder / "leaf.key"


class Site:
    def __init__(self, lan, *options):
        self.lan, self.root, self.serials = lan, lan.home(1), itertools.count()
        self.authority, *identity = certify(lan.folder / "certificates")
        self.hosts = lan.folder / "hosts"
        self.hosts.write_text(f"127.0.0.1 localhost here.test\n10.77.0.1 {HOST} cdn.test\n")
        lan.start(1, sys.executable, HERE / "registry.py", self.root, *identity, *options).line("READY")
        lan.join_group(*range(2, lan.hosts + 1))

    def start(self, host, *command, **env):
        """Starts a command with an environment of its own, in which the registry has its names and is trusted."""
        home = self.lan.home(host)
        own = {"PATH": os.environ["PATH"], "HOME": home, "LANFIRST_STATE_DIR": home / "state"}
        own |= {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", Path.home() / ".rustup")}
        own |= dict.fromkeys(TRUST.split(), self.authority) | env
        settings = [f"{name}={value}" for name, value in own.items() if value is not None]
        return self.lan.start(host, "sh", "-c", NAMED, self.hosts, *settings, *command)

    def install(self, host, script, *flags, files=(), bare=False, **env):
        """Starts a script in a new folder that has these files. The process gets that folder's `out`."""
        folder = self.lan.home(host) / f"project-{next(self.serials)}"
        folder.mkdir()
        for file in files:
            (folder / file.name).write_bytes(file.read_bytes())
        wrapper = [] if bare else [LANFIRST, "run", "--json", *flags, "--"]
        process = self.start(host, "env", "-C", folder, *wrapper, "bash", "-ec", script, **env)
        process.out = folder / "out"
        return process

    def serve(self, host, *options):
        process = self.start(host, LANFIRST, "serve", "--json", *options)
        process.event("serving")
        return process

    def published_bytes(self):
        return json.loads(self.lan.run(1, sys.executable, "-c", READ_URL, "http://10.77.0.1/_stats"))["bytes"]


def installed(process, seconds=120):
    assert process.wait(seconds) == 0, process.stdout + process.stderr
    return tree(process.out)


def saved(process):
    return json.loads(process.stderr.splitlines()[-1])
