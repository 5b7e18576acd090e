"""Every kind of registry in one server, on ports 80 and 443. It serves a folder, and counts the published bytes.

Usage: registry.py FOLDER CERTIFICATE KEY [MBIT]
"""

import hashlib
import json
import ssl
import sys
import threading
import time
from pathlib import Path
from urllib.parse import unquote, urlsplit

from origin import Handler, Origin

PUBLISHED = (".whl", ".tgz", ".crate", ".conda", ".tar.bz2", ".deb", ".bin", ".blob")
TOKEN, ANONYMOUS, COMMIT = "s3cr3t-t0ken", "Bearer anyone", "c0ffee" * 6 + "c0ff"
TYPES = {".html": "text/html", ".json": "application/json", ".manifest": "application/vnd.oci.image.manifest.v1+json"}


class Registry(Origin):
    def __init__(self, port, root, mbit):
        super().__init__(("0.0.0.0", port), root, mbit, ranges=True)
        self.RequestHandlerClass, self.local = Routes, threading.local()

    def count(self, name, amount):
        if self.local.is_published:
            super().count(name, amount)

    def handle_error(self, request, client_address):
        """Programs hang up, and refuse certificates."""


class Routes(Handler):
    def log_message(self, *_):
        pass

    def say(self, status, body=b"", **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        super().reply(status, named | {"Content-Length": len(body)})
        if self.command != "HEAD":
            self.wfile.write(body)

    def reply(self, status, headers):
        super().reply(status, headers | self.more)

    def do_GET(self):
        path, authorization = unquote(urlsplit(self.path).path), self.headers.get("Authorization", "")
        file, self.more = self.server.root / path.lstrip("/"), {}
        if path == "/_stats":
            return self.say(200, json.dumps(self.server.stats).encode())
        if path.startswith("/private/") and TOKEN not in authorization + self.headers.get("Cookie", ""):
            return self.say(401, WWW_Authenticate="Bearer")
        if path == "/moved":
            return self.say(307, Location="/chunked", Set_Cookie=f"session={TOKEN}")
        if path == "/chunked":
            super().reply(200, {"Transfer-Encoding": "chunked", "X-Kept": "As It Was"})
            return self.wfile.write(b"3;note\r\none\r\n3\r\ntwo\r\n0\r\nX-Trailer: last\r\n\r\n")
        if path == "/token":
            return self.say(200, b'{"token": "anyone"}')
        if path.startswith("/v2/"):
            return self.image(path, authorization)
        if "/resolve/" in path and file.is_file():
            return self.model(file)
        self.serve(next((file / name for name in ("index.html", "index.json") if (file / name).is_file()), file))

    do_HEAD = do_GET

    def do_PUT(self):
        digest = hashlib.sha256()
        if "Content-Length" in self.headers:
            digest.update(self.rfile.read(int(self.headers["Content-Length"])))
        else:
            while size := int(self.rfile.readline(), 16):
                digest.update(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
        self.say(201, f"{digest.hexdigest()} {self.headers.get('Authorization')}".encode())

    def image(self, path, authorization):
        if authorization != ANONYMOUS:
            return self.say(401, WWW_Authenticate=f'Bearer realm="https://{self.headers["Host"]}/token",service="ours"')
        if "/blobs/" in path:
            return self.say(307, Location=f"/cdn/{path.rpartition(':')[2]}.blob?Signature={time.time_ns()}")
        return self.say(200) if path == "/v2/" else self.serve(self.server.root / "image.manifest")

    def model(self, file):
        data = file.read_bytes()
        if len(data) < 100_000:
            blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            self.more = {"ETag": f'"{blob}"', "X-Repo-Commit": COMMIT}
            return self.serve(file)
        digest = hashlib.sha256(data).hexdigest()
        location = f"https://cdn.test/cdn/{digest}.blob?Signature={time.time_ns()}"
        self.say(302, Location=location, X_Linked_Etag=f'"{digest}"', X_Linked_Size=len(data), X_Repo_Commit=COMMIT)

    def serve(self, file):
        if not file.is_file():
            return self.say(404)
        self.server.local.is_published = file.name.endswith(PUBLISHED)
        self.server.count("requests", 1)
        self.more["Content-Type"] = TYPES.get(file.suffix, "application/octet-stream")
        with file.open("rb") as opened:
            self.send_file(opened)


def main():
    root, certificate, key, *mbit = sys.argv[1:]
    plain, secure = (Registry(port, Path(root), float(mbit[0]) if mbit else 0) for port in (80, 443))
    secure.stats = plain.stats
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    for server in (plain, secure):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("READY", flush=True)
    time.sleep(1800)


if __name__ == "__main__":
    main()
