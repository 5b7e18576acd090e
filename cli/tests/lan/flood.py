"""Floods a node of the test LAN with datagrams that it must refuse, and with idle connections.

Usage: flood.py NODE_IP. It first waits to overhear a member's announcement, which is what it repeats.
"""

import collections
import random
import resource
import socket
import sys
import time

GROUP, PORT = "239.255.0.251", 17500
CONNECTIONS = 1000
SECONDS = 90


def main() -> None:
    node, rng = (sys.argv[1], PORT), random.Random(1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * CONNECTIONS, 2 * CONNECTIONS))
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.bind(("", PORT))
    udp.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton(GROUP) + bytes(4))
    print("listening", flush=True)
    genuine = udp.recv(2048)
    print("overheard", flush=True)

    started = time.monotonic()
    idle = collections.deque((socket.create_connection(node) for _ in range(CONNECTIONS)), CONNECTIONS)
    print("flooding", flush=True)
    while time.monotonic() - started < SECONDS:
        for _ in range(25):
            udp.sendto(rng.randbytes(rng.randrange(1400)), node)
            udp.sendto(genuine[: rng.randrange(len(genuine))], node)
            # A fresh message ID under the old tag is how another group's announcement looks.
            udp.sendto(genuine[:2] + rng.randbytes(8) + genuine[10:], node)
            udp.sendto(genuine, node)
        # The node hangs up on idle connections, so new ones keep coming.
        idle.popleft().close()
        idle.append(socket.create_connection(node))
        time.sleep(0.002)


if __name__ == "__main__":
    main()
