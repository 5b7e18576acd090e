"""Stands in for ufw, firewall-cmd or sudo, by the name that it is run under. It prints what their manuals show."""

import json
import os
import sys
from pathlib import Path

FOLDER, NAME, WORDS = Path(sys.argv[0]).parent, Path(sys.argv[0]).name, sys.argv[1:]
IS_ROOT = os.geteuid() == 0 or "SUDO_USER" in os.environ
IS_OFF = os.environ.get("FIREWALL") == "off"
IS_GERMAN = any(os.environ.get(name, "").startswith("de") for name in ("LANGUAGE", "LC_ALL"))


def note(name):
    with (FOLDER / name).open("a") as file:
        print(json.dumps(WORDS), file=file)


def rules():
    path = FOLDER / "rules"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def ufw():
    if not IS_ROOT:
        sys.exit("ERROR: You need to be root to run this script")
    if WORDS[0] == "allow":
        return note("rules")
    if IS_OFF:
        return print("Status: Inaktiv" if IS_GERMAN else "Status: inactive")
    print("Status: Aktiv" if IS_GERMAN else "Status: active\nDefault: deny (incoming), allow (outgoing), deny (routed)")
    print("\nTo                         Action      From\n--                         ------      ----")
    print("22/tcp (OpenSSH)           ALLOW IN    Anywhere")
    for _, _, protocol, _, source, _, _, _, ports, *_ in rules():
        print(f"{ports + '/' + protocol:27}{'ERLAUBEN' if IS_GERMAN else 'ALLOW IN':12}{source:27}# lanfirst")


def firewall_cmd():
    if IS_OFF:
        sys.exit(252)
    if WORDS[-1].startswith("--add-rich-rule="):
        return note("rules") if IS_ROOT else sys.exit(253)
    if WORDS[-1] != "--list-all":
        return print({"--state": "running", "--get-zone-of-interface=eth0": "work"}[WORDS[0]])
    print("work (active)\n  target: default\n  interfaces: eth0\n  services: ssh\n  ports: \n  rich rules: ")
    for rule in rules():
        if rule[0] == "--zone=work" and "--permanent" not in rule:
            print("\t" + rule[-1].partition("=")[2])


def sudo():
    note("asked")
    os.execvpe(WORDS[0], WORDS, os.environ | {"SUDO_USER": "someone"})


{"ufw": ufw, "firewall-cmd": firewall_cmd, "sudo": sudo}[NAME]()
