#!/usr/bin/env python3
"""Builds the firmware, runs it under QEMU against `lanfirst share`, and checks its RAM and flash.

Needs `rustup target add thumbv7em-none-eabihf`, qemu-system-arm, binutils, and root for a LAN of
network namespaces. $LANFIRST names the command; by default it is the one on the PATH.
"""

import base64
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

RAM_BUDGET, FLASH_BUDGET = 32 << 10, 96 << 10
# Six pieces, of which the last ends inside a block.
FILE_SIZE, PIECE_SIZE, PIECES = 700_001, 128 << 10, 6
# The board's PSRAM, the start of it that memory.x uses, and what it is filled with beforehand.
BOARD_RAM, LINKED_RAM, PAINT = 16 << 20, 256 << 10, b"\xcc"

HERE = Path(__file__).resolve().parent
LAN, PREFIX = str(HERE.parents[1] / "cli/tests/lan/lan"), f"firmware{os.getpid()}"
LANFIRST = os.environ.get("LANFIRST", "lanfirst")
QEMU = ["qemu-system-arm", "-machine", "mps2-an386", "-display", "none", "-nic", "none"]
QEMU += ["-semihosting-config", "enable=on,target=native"]
SEEDER, DEVICE, STRANGER = 1, 2, 3


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=HERE).stdout


@contextlib.contextmanager
def running(host: int, folder: Path, *command: str) -> Iterator[IO[str]]:
    """Gives the output of a command on a host of the LAN. It is ended after a minute at most."""
    whole = [LAN, "exec", PREFIX, str(host), "timeout", "--kill-after=2", "60", *command]
    with subprocess.Popen(whole, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.terminate()


def expect(log: IO[str], *wanted: str) -> None:
    """Shows the firmware's log until each of these has come, in any order."""
    missing = set(wanted)
    while missing:
        line = log.readline()
        if not line:
            sys.exit(f"the firmware has ended without saying: {', '.join(sorted(missing))}")
        print("   ", line, end="", flush=True)
        missing = {text for text in missing if text not in line}


class Bench:
    """A folder with a group, a file to share and the board's files."""

    def __init__(self, folder: Path, image: str) -> None:
        self.folder, self.image = folder, image
        self.lanfirst = [LANFIRST, "-q", "--state-dir", str(folder / "state")]
        (folder / "update.bin").write_bytes(os.urandom(FILE_SIZE))
        (folder / "ram").write_bytes(PAINT * BOARD_RAM)
        os.mkfifo(folder / "module-in")
        os.mkfifo(folder / "module-out")
        token = output(*self.lanfirst, "group", "new", "devices").strip().removeprefix("lanfirst-")
        secret = base64.b32decode(token[:56], casefold=True)[1:33]
        with self.share(self.lanfirst) as info_hash:
            (folder / "provision").write_bytes(os.urandom(32) + secret + info_hash)

    @contextlib.contextmanager
    def share(self, lanfirst: list[str], host: int = SEEDER) -> Iterator[bytes]:
        with running(host, self.folder, *lanfirst, "share", "update.bin", "--piece-size", str(PIECE_SIZE)) as lines:
            info_hash = re.search("btih:([0-9a-f]{40})", lines.readline())
            if not info_hash:
                sys.exit("`lanfirst share` has printed no link")
            yield bytes.fromhex(info_hash[1])

    @contextlib.contextmanager
    def boot(self) -> Iterator[IO[str]]:
        """Gives the firmware's log."""
        ram = ["-object", f"memory-backend-file,id=ram,size={BOARD_RAM},mem-path=ram,share=on"]
        ram += ["-machine", "memory-backend=ram"]
        with (
            running(DEVICE, self.folder, sys.executable, str(HERE / "relay.py")),
            running(DEVICE, self.folder, *QEMU, *ram, "-kernel", self.image) as log,
        ):
            yield log

    def check_storage(self) -> None:
        if (self.folder / "storage").read_bytes() != (self.folder / "update.bin").read_bytes():
            sys.exit("the firmware has stored other bytes than were shared")
        (self.folder / "storage").unlink()

    def meet_in_both_orders(self) -> None:
        download = ["answered a Ping", *(f"verified piece {piece}" for piece in range(PIECES)), "done"]
        print("The device starts first, and hears a stranger before a member:")
        with self.boot() as log:
            expect(log, "announced")
            with self.share([LANFIRST, "-q", "--state-dir", str(self.folder / "stranger")], STRANGER):
                expect(log, "refused a datagram: from another group")
            with self.share(self.lanfirst):
                expect(log, f"accepted an announcement from 10.77.0.{SEEDER}", "as the Initiator", *download)
        self.check_storage()
        print("The member starts first:")
        with self.share(self.lanfirst):
            time.sleep(2)  # Its opening announcements end within half a second.
            with self.boot() as log:
                expect(log, "as the Responder", *download)
        self.check_storage()

    def refuse_a_wrong_piece(self) -> None:
        print("The third piece changes on the member's disk, and the file keeps its date:")
        path = self.folder / "update.bin"
        with self.share(self.lanfirst):
            before = path.stat()
            with path.open("r+b") as file:
                file.seek(2 * PIECE_SIZE)
                file.write(bytes(16))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            with self.boot() as log:
                expect(log, "verified piece 1", "failed: the neighbour's bytes have the wrong hash")

    def peak_stack(self, static: int) -> int:
        """The stack grows down from the top of RAM, and wears off the paint as it goes."""
        above_statics = (self.folder / "ram").read_bytes()[static:LINKED_RAM]
        return len(above_statics.lstrip(PAINT))


def main() -> None:
    built = output("cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics")
    artifacts = [json.loads(line) for line in built.splitlines()]
    images = {each["target"]["name"]: each["executable"] for each in artifacts if each.get("executable")}
    print("Bytes in each machine:", output(*QEMU, "-kernel", images["sizes"]), sep="\n")

    text, data, bss = map(int, output("size", images["lanfirst-firmware"]).splitlines()[1].split()[:3])
    try:
        output(LAN, "up", PREFIX, "3")
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), images["lanfirst-firmware"])
            bench.meet_in_both_orders()
            bench.refuse_a_wrong_piece()
            stack = bench.peak_stack(data + bss)
    finally:
        output(LAN, "down", PREFIX)

    flash, ram = text + data, data + bss + stack
    print(f"flash: {flash} of {FLASH_BUDGET} bytes")
    print(f"RAM: {ram} of {RAM_BUDGET} bytes ({data + bss} static, {stack} of stack)")
    if stack == 0:
        sys.exit("no stack was measured: memory.x must put RAM in the board's PSRAM")
    if flash > FLASH_BUDGET or ram > RAM_BUDGET:
        sys.exit("the firmware is over its budget")


if __name__ == "__main__":
    main()
