"""One end of a peer wire. Comments give the numbers of the Fast extension's rules."""

from typing import NamedTuple

from .common import Json, Refused

FAST_ONLY = {"suggest", "have_all", "have_none", "reject", "allowed_fast"}
OPENINGS = {"bitfield", "have_all", "have_none"}
LONGEST_BLOCK = 128 * 1024
K = 10


class Block(NamedTuple):
    piece: int
    begin: int
    length: int

    @staticmethod
    def of(fields: Json) -> "Block":
        return Block(fields["piece"], fields["begin"], fields["length"])


class Peer:
    def __init__(self, given: Json) -> None:
        self.fast = given["fast"] and bytes.fromhex(given["peer_reserved"])[7] & 0x04 != 0  # 1
        self.length, self.piece_length = given["length"], given["piece_length"]
        self.pieces = -(-self.length // self.piece_length)
        self.knows_layout: bool = given["metadata"]
        self.have = set(given["have"])
        self.choking = self.choked = True
        self.opened = False
        self.may_repeat = {"bitfield", "have_all"} if given.get("late_bitfields") else set()
        self.peer_has: set[int] = set()
        self.offers_made: set[int] = set()
        self.offers_kept: set[int] = set()
        self.uploads: list[Block] = []
        self.wanted: list[Block] = []
        self.cancelled: list[Block] = []
        self.received: list[Block] = []
        self.sent: list[Json] = []
        if self.fast and len(self.have) in (0, self.pieces):  # 5
            self.send("have_all" if self.have else "have_none")
        elif self.have:
            size = -(-self.pieces // 8)
            bits = sum(1 << (size * 8 - 1 - piece) for piece in self.have)
            self.sent.append({"type": "bitfield", "bits": bits.to_bytes(size, "big").hex()})

    def send(self, kind: str, **fields: int) -> None:
        if self.fast or kind not in FAST_ONLY:  # 1
            self.sent.append({"type": kind, **fields})

    def step(self, step: Json) -> None:
        match step["do"]:
            case "receive":
                self.receive(step["message"])
            case "metadata":
                self.knows_layout = True
                self.offers_kept &= set(range(self.pieces))
            case "unchoke":
                self.choking = False
                self.send("unchoke")
            case "choke":  # 7
                self.choking = True
                self.send("choke")
                for block in [block for block in self.uploads if block.piece not in self.offers_made]:
                    self.uploads.remove(block)
                    self.send("reject", **block._asdict())
            case "offer" if self.fast and len(self.peer_has) <= K:  # 10
                self.offers_made.add(step["piece"])
                self.send("allowed_fast", piece=step["piece"])
            case "suggest":
                self.send("suggest", piece=step["piece"])
            case "request" if not self.choked or step["piece"] in self.offers_kept:  # 9
                self.wanted.append(Block.of(step))
                self.send("request", **Block.of(step)._asdict())
            case "cancel" if Block.of(step) in self.wanted:  # 4
                self.wanted.remove(Block.of(step))
                self.cancelled.append(Block.of(step))
                self.send("cancel", **Block.of(step)._asdict())
            case "serve":
                while self.uploads:
                    self.send("piece", **self.uploads.pop(0)._asdict())

    def receive(self, message: Json) -> None:
        kind = message["type"]
        if kind in ("keep_alive", "extended", "unknown"):
            return
        if kind in FAST_ONLY and not self.fast:  # 1
            raise Refused("the Fast extension is off")
        is_late = self.opened and kind not in self.may_repeat
        if is_late if kind in OPENINGS else self.fast and not self.opened:  # 5
            raise Refused("not exactly one opening message")
        self.opened = True
        past_the_end = self.knows_layout and message.get("piece", 0) >= self.pieces
        match kind:
            case "choke":
                self.choked = True
                if not self.fast:  # 3
                    self.wanted.clear()
            case "unchoke":
                self.choked = False
            case "have" if past_the_end:
                raise Refused("no such piece")
            case "have":
                self.peer_has.add(message["piece"])
            case "have_all":
                self.peer_has = set(range(self.pieces))
            case "bitfield":
                self.receive_bitfield(bytes.fromhex(message["bits"]))
            case "allowed_fast" if not past_the_end:
                self.offers_kept.add(message["piece"])
            case "request":
                self.receive_request(Block.of(message))
            case "cancel" if Block.of(message) in self.uploads:  # 2
                self.uploads.remove(Block.of(message))
                self.send("reject", **Block.of(message)._asdict())
            case "piece" | "reject":
                self.receive_answer(kind, Block.of(message))

    def receive_bitfield(self, bits: bytes) -> None:
        self.peer_has |= {index for index in range(len(bits) * 8) if bits[index // 8] << index % 8 & 0x80}
        if self.knows_layout and (len(bits) != -(-self.pieces // 8) or max(self.peer_has, default=0) >= self.pieces):
            raise Refused("malformed bitfield")

    def receive_request(self, block: Block) -> None:
        size = min(self.piece_length, self.length - block.piece * self.piece_length)
        if block.length == 0 or (self.knows_layout and block.begin + block.length > size):
            raise Refused("request out of range")
        may = not self.choking or (block.piece in self.offers_made and len(self.peer_has) <= K)  # 8, 10
        if may and block.piece in self.have and block.length <= LONGEST_BLOCK:
            self.uploads.append(block)
        else:
            self.send("reject", **block._asdict())

    def receive_answer(self, kind: str, block: Block) -> None:
        if block in self.cancelled:
            self.cancelled.remove(block)
        elif block in self.wanted:
            self.wanted.remove(block)
            if kind == "piece":
                self.received.append(block)
            elif self.choked:
                self.offers_kept.discard(block.piece)
        elif self.fast:  # 4, 6
            raise Refused("answer to no request")


def trace(given: Json) -> Json:
    peer = Peer(given)
    for index, step in enumerate(given["steps"]):
        try:
            peer.step(step)
        except Refused as refusal:
            raise Refused(refusal.reason, step=index) from refusal
    return {
        "sent": peer.sent,
        "pending": [block._asdict() for block in peer.wanted],
        "received": [block._asdict() for block in peer.received],
        "peer_has": sorted(peer.peer_has),
    }
