"""What a member does about other members: their proofs, channels and values, their announcements and their claims."""

from dataclasses import dataclass, field

from . import card, extension, inquiry, kademlia, wire
from .common import Cursor, Json, Refused
from .ids import layout, xor
from .records import take_whole

LOAD = 2


@dataclass
class Link:
    """A link of which we are the responder."""

    peer: Json
    # Our index for each of the far end's group numbers.
    groups: dict[int, int] = field(default_factory=dict)
    # What each channel carries, and the bytes of its peer wire that make no whole message yet.
    channels: dict[int, tuple[Json, Cursor]] = field(default_factory=dict)


class Member:
    def __init__(self, given: Json) -> None:
        self.given = given
        self.links = {index: Link(peer) for index, peer in [(None, given["peer"]), *enumerate(given.get("others", []))]}
        # For each group, the steps that have made its routing table.
        self.tables: list[list[Json]] = [[] for _ in given["secrets"]]
        # By group, key and whom or what it is about: a value, and when it expires.
        self.values: dict[tuple[int, str, str], tuple[Json, int]] = {}
        self.delivered: list[Json] = []

    def step(self, step: Json) -> list[Json]:
        link = self.links[step.get("from")]
        match step["do"]:
            case "prove" if step["secret"] in self.given["secrets"]:
                group = link.groups[step["group"]] = self.given["secrets"].index(step["secret"])
                self.tables[group].append({"do": "see", "id": link.peer["id"]})
            case "ask" if step["group"] in link.groups:
                message = step["message"]
                reply = self.reply(step["at"], link.peer, link.groups[step["group"]], message)
                return [reply | {"request_id": message["request_id"]}] if reply else []
            case "send":
                return self.frame(link, step["frame"])
            case "request" if step["channel"] in link.channels:
                return serve(link, step["channel"], step["piece"])
        return []

    def held(self, group: int | None, content: str) -> Json | None:
        return next((it for it in self.given["holds"] if (it["group"], it["content"]) == (group, content)), None)

    def frame(self, link: Link, frame: Json) -> list[Json]:
        group = link.groups.get(frame.get("group", -1))
        match frame["type"]:
            case "open":
                return [self.open(link, group, frame)]
            case "close":
                link.channels.pop(frame["channel"], None)
            case "data" if frame["channel"] in link.channels:
                return read_wire(link, frame["channel"], bytes.fromhex(frame["bytes"]))
            case "goodbye":
                for table in self.tables if frame["leaving"] else []:
                    table.append({"do": "remove", "id": link.peer["id"]})
                raise Refused("goodbye")
            case "inquiry" if group is not None:
                return self.inquiry(group, frame["message"])
            case "card" if group is not None:
                theirs = frame["card"] and card.decode({"bytes": frame["card"]})["card"]
                self.delivered.append({"type": "card", **theirs} if theirs else {"type": "card_wanted"})
            case "custom" if group is not None:
                self.delivered.append(frame)
        return []

    def inquiry(self, group: int, text: str) -> list[Json]:
        try:
            message = inquiry.decode({"bytes": text})["message"]
        except Refused as refusal:
            if refusal.reason == "unknown":
                return []
            raise
        if message["type"] != "ask":
            return []
        kind = "transfer" if any(self.held(group, key) for key in message["keys"]) else "no"
        reply = inquiry.encode({"message": {"type": kind, "number": message["number"]}})
        return [{"type": "inquiry", "group": group, "message": reply["bytes"]}]

    def open(self, link: Link, group: int | None, frame: Json) -> Json:
        channel, held = frame["channel"], self.held(group, frame["content"])
        if channel % 2 == 1 or channel in link.channels:
            raise Refused("not the initiator's to open")
        if held is not None:
            own = {"length": held["length"], "piece_length": layout(held)["piece_length"]}
            if frame["piece_length"] == 0 or own.items() <= frame.items():
                link.channels[channel] = held, Cursor(b"")
                return {"type": "accept", "channel": channel, **own}
        return {"type": "close", "channel": channel}

    def contacts(self, group: int, target: str) -> list[Json]:
        peers = {link.peer["id"]: link.peer for link in self.links.values()}
        table = kademlia.table_trace({"own": self.given["id"], "steps": self.tables[group], "target": target})
        return [{key: peers[node][key] for key in ("id", "address", "port")} for node in table["closest"]]

    def reply(self, now: int, peer: Json, group: int, message: Json) -> Json | None:
        match message["type"]:
            case "ping":
                return {"type": "pong"}
            case "find_node":
                return {"type": "nodes", "contacts": self.contacts(group, message["target"])}
            case "store":
                value = message["value"]
                if value.get("id") == peer["id"]:
                    value = value | {"address": peer["address"], "port": peer["port"]}
                place = (group, message["key"], value.get("id") or value["content"])
                self.values[place] = (value, now + 1000 * message["seconds"])
                return {"type": "stored"}
            case "find_value":
                key = message["key"]
                own = [{"type": "holder", "id": self.given["id"]}] if self.held(group, key) else []
                kept = [it for place, (it, end) in self.values.items() if place[:2] == (group, key) and now < end]
                return {"type": "values", "values": own + kept, "contacts": self.contacts(group, key)}
        return None


def serve(link: Link, channel: int, piece: int) -> list[Json]:
    vouch = {"type": "vouch", "channel": channel, "piece": piece, "hash": link.channels[channel][0]["hashes"][piece]}
    return [vouch, {"type": "piece", "piece": piece}]


def read_wire(link: Link, channel: int, data: bytes) -> list[Json]:
    waiting, answers = link.channels[channel][1], []
    waiting.rest += data
    while (body := take_whole(waiting, 4, 0, wire.LONGEST)) is not None:
        message = wire.parse(body)
        if message["type"] == "request":
            answers += serve(link, channel, message["piece"])
        elif message["type"] == "extended" and message["id"] == LOAD:
            extension.decode_load({"bytes": message["payload"]})
    return answers


def trace(given: Json) -> Json:
    member, answers = Member(given), []
    for index, step in enumerate(given["steps"]):
        try:
            answers.append(member.step(step))
        except Refused as refusal:
            if "from" not in step:
                raise Refused(refusal.reason, step=index) from None
            answers.append([])
    return {"proofs": list(range(len(given["secrets"]))), "answers": answers, "delivered": member.delivered}


def answer(given: Json) -> Json:
    is_heard = given["secret"] in given["secrets"] and 17500 <= given["source_port"] <= 17510
    is_asked = given["type"] != "beckon" or given["for_us"]
    host = f"[{given['source']}]" if ":" in given["source"] else given["source"]
    return {"dials": [f"{host}:{given['port']}"] if is_heard and is_asked else []}


def duplicate(given: Json) -> Json:
    older, newer = given["older"], given["newer"]
    crossed = older["nonce"] == newer["nonce"] and given["apart"] < 2000
    return {"kept": "older" if crossed and older["handshake_hash"] < newer["handshake_hash"] else "newer"}


def outranks(given: Json) -> Json:
    def rank(claim: Json) -> tuple[bool, int, int]:
        return not claim["capped"], claim["seniority"], -xor(claim["node"], given["content"])

    return {"better": rank(given["claim"]) > rank(given["other"])}


def seniority(given: Json) -> Json:
    return {"seniority": (1 + given["fetched"] // 65536).bit_length()}
