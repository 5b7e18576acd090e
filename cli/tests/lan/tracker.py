#!/usr/bin/env python3
"""An HTTP tracker, on IP or on I2P. Prints its URL, then one JSON object for each announce."""

import argparse
import json
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import sam

swarms: dict[str, set[bytes]] = {}
named_peers: list[str] = []


class DualStackServer(HTTPServer):
    address_family = socket.AF_INET6


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path != "/announce":
            return self.send_error(404)
        query = dict(parse_qsl(url.query, encoding="latin-1"))
        query["info_hash"] = query["info_hash"].encode("latin-1").hex()
        if query.get("ip", "").endswith(".i2p"):
            caller = sam.destination_hash(query["ip"].removesuffix(".i2p"))
        elif named_peers:
            caller = b""
        else:
            caller = socket.inet_aton(self.client_address[0]) + int(query["port"]).to_bytes(2, "big")
        swarm = swarms.setdefault(query["info_hash"], set())
        swarm.discard(caller)
        peers = b"".join(swarm)
        if query.get("event") != "stopped":
            swarm.add(caller)
        print(json.dumps(query | {"from": self.client_address[0]}, separators=(",", ":")), flush=True)

        body = b"d8:intervali60e5:peers%d:%be" % (len(peers), peers)
        for name, port in (peer.encode().split(b":") for peer in named_peers):
            body = b"d8:intervali60e5:peersld2:ip%d:%b4:porti%beeee" % (len(name), name, port)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bind", help='an IPv4 address, "i2p", or with --peer "::"')
    parser.add_argument("--peer", metavar="NAME:PORT", nargs=1, default=[], help="give out only this peer")
    arguments = parser.parse_args()
    bind = arguments.bind
    named_peers.extend(arguments.peer)
    server = (DualStackServer if bind == "::" else HTTPServer)(("127.0.0.1" if bind == "i2p" else bind, 0), Handler)
    host = sam.forward(server.server_port) if bind == "i2p" else f"{bind}:{server.server_port}"
    print(f"http://{host}/announce", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
