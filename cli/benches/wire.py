"""A long or lossy cable between two TAP devices, for kernels without netem.

Usage: wire.py NEAR FAR ROUND_TRIP_MS LOSS
"""

import fcntl
import os
import random
import select
import struct
import sys
import time
from collections import deque

TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
TAP_WITH_OFFLOAD_HEADER, CHECKSUM_AND_TSO = 0x5002, 0x07
LIFE = 1800


def open_tap(name: str, offloads: bool) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), TAP_WITH_OFFLOAD_HEADER))
    fcntl.ioctl(tap, TUNSETOFFLOAD, CHECKSUM_AND_TSO if offloads else 0)
    return tap


def main() -> None:
    delay, loss = float(sys.argv[3]) / 2000, float(sys.argv[4])
    # Frames of 64 KiB are cheap to carry, but a real cable loses small ones.
    near, far = (open_tap(name, offloads=not loss) for name in sys.argv[1:3])
    print("READY", flush=True)
    under_way: deque[tuple[float, int, bytes]] = deque()
    chance, end = random.Random(0).random, time.monotonic() + LIFE
    while (now := time.monotonic()) < end:
        while under_way and under_way[0][0] <= now:
            os.write(*under_way.popleft()[1:])
        for tap in select.select([near, far], [], [], under_way[0][0] - now if under_way else 1)[0]:
            frame = os.read(tap, 1 << 17)
            if chance() >= loss:
                under_way.append((time.monotonic() + delay, near + far - tap, frame))


if __name__ == "__main__":
    main()
