#!/usr/bin/env python3
"""Builds the firmware, updates a small fleet of it under QEMU, and checks its RAM and flash.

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

RAM_BUDGET, FLASH_BUDGET, LINE_BUDGET = 32 << 10, 96 << 10, 300
# The last piece ends inside a word of the flash.
FILE_SIZE, PIECE_SIZE, PIECES = 2_000_001, 64 << 10, 31
# The board's PSRAM, the start of it that memory.x uses, and what that is filled with beforehand.
BOARD_RAM, LINKED_RAM, PAINT = 16 << 20, 256 << 10, b"\xcc"
# Where src/board/flash.rs keeps the image in the PSRAM.
IMAGE_OFFSET = (1 << 20) + (256 << 10)

HERE = Path(__file__).resolve().parent
LAN, PREFIX = str(HERE.parents[1] / "cli/tests/lan/lan"), f"firmware{os.getpid()}"
LANFIRST = os.environ.get("LANFIRST", "lanfirst")
QEMU = ["qemu-system-arm", "-machine", "mps2-an386", "-display", "none"]
QEMU += ["-semihosting-config", "enable=on,target=native"]
SHARER, FETCHER, SWITCH = "1", "2", "sw"


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=HERE).stdout


def on(host: str, *command: str) -> list[str]:
    """The command on a host of the LAN. It is ended after a minute and a half at most."""
    return [LAN, "exec", PREFIX, host, "timeout", "--kill-after=2", "90", *command]


@contextlib.contextmanager
def running(host: str, folder: Path, *command: str) -> Iterator[IO[str]]:
    """Gives the command's output."""
    with subprocess.Popen(on(host, *command), cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as it:
        assert it.stdout
        try:
            yield it.stdout
        finally:
            it.terminate()


def expect(log: IO[str], pattern: str) -> re.Match[str]:
    """Shows a device's log up to the line that matches."""
    for line in log:
        print("   ", line, end="", flush=True)
        if found := re.search(pattern, line):
            return found
    sys.exit(f"the firmware has ended without saying: {pattern}")


class Device:
    """One board, whose network card is a port of the LAN's switch."""

    def __init__(self, bench: "Bench", number: int) -> None:
        self.bench, self.tap, self.folder = bench, f"tap{number}", bench.folder / f"device{number}"
        self.folder.mkdir()
        self.memory = self.folder / "psram"
        self.memory.write_bytes(PAINT * BOARD_RAM)
        address = bytes([10, 77, 0, 100 + number])
        (self.folder / "provision").write_bytes(os.urandom(32) + bench.secret + address + bench.link.encode().ljust(256))
        output(*on(SWITCH, "ip", "tuntap", "add", self.tap, "mode", "tap"))
        output(*on(SWITCH, "ip", "link", "set", self.tap, "master", "br0", "up"))

    def boot(self) -> contextlib.AbstractContextManager[IO[str]]:
        """Gives its log. Leaving the context cuts the power."""
        memory = ["-object", f"memory-backend-file,id=ram,size={BOARD_RAM},mem-path=psram,share=on"]
        memory += ["-machine", "memory-backend=ram"]
        card = ["-nic", f"tap,ifname={self.tap},script=no,downscript=no"]
        return running(SWITCH, self.folder, *QEMU, *memory, *card, "-kernel", self.bench.firmware)

    def stored(self, length: int = FILE_SIZE) -> bytes:
        with self.memory.open("rb") as file:
            file.seek(IMAGE_OFFSET)
            return file.read(length)

    def await_image(self, log: IO[str]) -> None:
        expect(log, "the image is whole")
        if self.stored() != self.bench.image:
            sys.exit("the firmware has stored other bytes than were shared")

    def peak_stack(self, static: int) -> int:
        """The stack grows down from the top of RAM, and wears off the paint as it goes."""
        return len(self.memory.read_bytes()[static:LINKED_RAM].lstrip(PAINT))


class Bench:
    """A folder with a group, an image to share, and three devices."""

    def __init__(self, folder: Path, firmware: str) -> None:
        self.folder, self.firmware, self.image = folder, firmware, os.urandom(FILE_SIZE)
        (folder / "update.bin").write_bytes(self.image)
        invite = output(*self.lanfirst(SHARER), "group", "new", "devices").strip()
        output(*self.lanfirst(FETCHER), "group", "join", invite)
        self.secret = base64.b32decode(invite.removeprefix("lanfirst-")[:56], casefold=True)[1:33]
        with self.share() as lines:
            self.link = lines.readline().strip()
        self.devices = [Device(self, number) for number in range(3)]

    def lanfirst(self, host: str) -> list[str]:
        return [LANFIRST, "-q", "--state-dir", str(self.folder / f"state{host}")]

    def share(self) -> contextlib.AbstractContextManager[IO[str]]:
        command = [*self.lanfirst(SHARER), "share", "update.bin", "--piece-size", str(PIECE_SIZE)]
        return running(SHARER, self.folder, *command)

    def get(self, name: str) -> None:
        output(*on(FETCHER, *self.lanfirst(FETCHER), "get", self.link, "-o", str(self.folder / name)))
        if (self.folder / name).read_bytes() != self.image:
            sys.exit("`lanfirst get` has saved other bytes than were shared")
        (self.folder / name).unlink()
        print("    `lanfirst get` has the image")

    def update_the_fleet(self) -> None:
        first, second, third = self.devices
        with first.boot() as first_log:
            print("A device takes the image from `lanfirst share`:")
            with self.share():
                first.await_image(first_log)
            print("The sharer has stopped, and `lanfirst get` takes it from the device:")
            self.get("copy.bin")

            print("A second device loses power while it takes the image from the first, and goes on:")
            with second.boot() as log:
                expect(log, "started with 0 ")
                for _ in range(6000):
                    if second.stored(4 * PIECE_SIZE) == self.image[: 4 * PIECE_SIZE]:
                        break
                    time.sleep(0.005)
            with second.boot() as log:
                if not 4 <= int(expect(log, r"started with (\d+)")[1]) < PIECES:
                    sys.exit("the firmware has not resumed a part of the image")
                second.await_image(log)

                print("The first device's flash wears out, and a third takes the image all the same:")
                with first.memory.open("r+b") as file:
                    for piece in range(PIECES):
                        file.seek(IMAGE_OFFSET + piece * PIECE_SIZE)
                        file.write(bytes(16))
                with third.boot() as third_log:
                    expect(third_log, "banned a member: it sent a wrong piece")
                    third.await_image(third_log)
                expect(first_log, r"piece \d+ has gone bad")

                print("Over IPv6 alone, `lanfirst get` takes it from the second device:")
                output(*on(SWITCH, "ip", "link", "set", first.tap, "down"))
                output(*on(FETCHER, "ip", "-4", "address", "flush", "dev", "eth0"))
                self.get("copy6.bin")


def build(*flags: str) -> dict[str, str]:
    """Gives the path of each program."""
    built = output("cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", *flags)
    artifacts = [json.loads(line) for line in built.splitlines()]
    return {each["target"]["name"]: each["executable"] for each in artifacts if each.get("executable")}


def measure(program: str) -> tuple[int, int]:
    """Its flash and its static RAM."""
    text, data, bss = map(int, output("size", program).splitlines()[1].split()[:3])
    return text + data, data + bss


def main() -> None:
    own_flash, own_static = measure(build("--no-default-features")["lanfirst-firmware"])
    programs = build()
    flash, static = measure(programs["lanfirst-firmware"])
    print("Bytes in each machine:", output(*QEMU, "-nic", "none", "-kernel", programs["sizes"]), sep="\n")
    try:
        output(LAN, "up", PREFIX, "2")
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), programs["lanfirst-firmware"])
            bench.update_the_fleet()
            stack = max(device.peak_stack(static) for device in bench.devices)
    finally:
        output(LAN, "down", PREFIX)

    lines = sum(len((HERE / "src" / name).read_text().splitlines()) for name in ["main.rs", "network.rs"])
    print(f"flash: {own_flash} of {FLASH_BUDGET} bytes, and {flash} with the TCP stack")
    print(f"RAM: {own_static + stack} of {RAM_BUDGET} bytes, and {static + stack} with the TCP stack")
    print(f"lines outside the board's code: {lines}, which must be under {LINE_BUDGET}")
    if stack == 0:
        sys.exit("no stack was measured: memory.x must put RAM in the board's PSRAM")
    if own_flash > FLASH_BUDGET or own_static + stack > RAM_BUDGET or lines >= LINE_BUDGET:
        sys.exit("the firmware is over its budget")


if __name__ == "__main__":
    main()
