"""One end of a link: the handshake's turns, the hellos, and what they agree on."""

from collections.abc import Iterator

from .common import Cursor, Fields, Json, Refused, pack
from .ids import group_key, identify, mac
from .noise import Handshake
from .records import Records, take_whole

# "aes" is the lowest bit of the flags. The operation neither sets nor reports the bit for inquiries.
HELLO: Fields = [("nonce", "x8"), ("port", "u16"), ("record_size", "u32"), ("aes", "flag")]
LEAST_RECORD_SIZE, MOST_RECORD_SIZE = 2048, 131_136


class Link:
    def __init__(self, given: Json) -> None:
        self.initiator, self.hello = given["role"] == "initiator", given["hello"]
        self.keys = bytes.fromhex(given["static_key"]), bytes.fromhex(given["ephemeral_key"])
        self.secrets: list[str] = given["secrets"]
        self.skip: int = given.get("skip", 0)
        self.handshake: Handshake | None = None
        self.records: Records | None = None
        self.session: Json | None = None
        self.waiting, self.sent = Cursor(b""), b""

    def handshakes(self) -> Iterator[Handshake]:
        return (Handshake(self.initiator, *self.keys, group_key(secret, "handshake")) for secret in self.secrets)

    def send(self, message: bytes) -> None:
        self.sent += len(message).to_bytes(2, "big") + message

    def dial(self) -> None:
        self.handshake = next(self.handshakes(), None)
        if self.handshake is None:
            raise Refused("no group")
        self.send(self.handshake.write(b""))

    def answer(self, first: bytes) -> Handshake:
        for handshake in self.handshakes():
            try:
                handshake.read(first)
            except Refused:
                continue
            self.send(handshake.write(pack(HELLO, self.hello)))
            return handshake
        raise Refused("not one of our groups")

    def finish(self, handshake: Handshake, message: bytes) -> None:
        theirs = Cursor(handshake.read(message)).unpack(HELLO)
        if theirs["record_size"] < LEAST_RECORD_SIZE:
            raise Refused("record size too small")
        if self.initiator:
            self.send(handshake.write(pack(HELLO, self.hello)))
        size = min(self.hello["record_size"], theirs["record_size"], MOST_RECORD_SIZE)
        aes = self.hello["aes"] and theirs["aes"]
        self.records = Records(*handshake.split(aes), size)
        for _ in range(self.skip):
            self.records.receiving.advance()
        self.session = {
            "peer": identify({"of": "node", "bytes": handshake.theirs["s"].hex()})["id"],
            "nonce": theirs["nonce"],
            "port": theirs["port"],
            "handshake_hash": handshake.hash.hex(),
            "cipher": "aes256gcm" if aes else "chacha20poly1305",
            "record_size": size,
        }

    def receive(self, chunk: bytes) -> list[bytes]:
        """The plaintexts of the records that this chunk completes."""
        self.waiting.rest += chunk
        while self.records is None:
            message = take_whole(self.waiting, 2, 48, 256)
            if message is None:
                return []
            if self.handshake is None:
                self.handshake = self.answer(message)
            else:
                self.finish(self.handshake, message)
        return self.records.open(self.waiting)


def run(given: Json) -> Json:
    link, sealed = Link(given), []
    try:
        if link.initiator:
            link.dial()
        opened = [text.hex() for chunk in given["chunks"] for text in link.receive(bytes.fromhex(chunk))]
        if link.records is not None:
            for _ in range(given["discard"]):
                link.records.seal(b"")
            sealed = [link.records.seal(bytes.fromhex(text)).hex() for text in given["seal"]]
    except Refused as refusal:
        raise Refused(refusal.reason, sent=link.sent.hex()) from None
    return {"sent": link.sent.hex(), "session": link.session, "opened": opened, "sealed": sealed}


def proofs(given: Json) -> Json:
    session = run(given)["session"]
    if session is None:
        return {"frames": []}
    text = bytes.fromhex(session["handshake_hash"]) + bytes([given["role"] == "responder"])
    due = [mac(group_key(secret, "proof"), text)[:16] for secret in given["secrets"]]
    return {"frames": [{"type": "proof", "group": group, "proof": proof.hex()} for group, proof in enumerate(due)]}
