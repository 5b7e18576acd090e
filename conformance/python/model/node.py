"""What a member does about one other member: its proofs, channels and values, its announcements and its claims."""

from .common import Json, Refused
from .ids import layout, xor


class Member:
    """The responder of one link."""

    def __init__(self, given: Json) -> None:
        self.given = given
        # Our index for each of the far end's group numbers.
        self.groups: dict[int, int] = {}
        self.channels: dict[int, Json] = {}
        # By group, key and whom or what it is about: a value, and when it expires.
        self.values: dict[tuple[int, str, str], tuple[Json, int]] = {}

    def step(self, step: Json) -> list[Json]:
        match step["do"]:
            case "prove" if step["secret"] in self.given["secrets"]:
                self.groups[step["group"]] = self.given["secrets"].index(step["secret"])
            case "ask" if step["group"] in self.groups:
                message = step["message"]
                reply = self.reply(step["at"], self.groups[step["group"]], message)
                return [reply | {"request_id": message["request_id"]}] if reply else []
            case "send":
                return self.frame(step["frame"])
            case "request" if step["channel"] in self.channels:
                piece, hashes = step["piece"], self.channels[step["channel"]]["hashes"]
                vouch = {"type": "vouch", "channel": step["channel"], "piece": piece, "hash": hashes[piece]}
                return [vouch, {"type": "piece", "piece": piece}]
        return []

    def held(self, group: int | None, content: str) -> Json | None:
        return next((it for it in self.given["holds"] if (it["group"], it["content"]) == (group, content)), None)

    def frame(self, frame: Json) -> list[Json]:
        if frame["type"] == "goodbye":
            raise Refused("goodbye")
        if frame["type"] == "close":
            self.channels.pop(frame["channel"], None)
        if frame["type"] != "open":
            return []
        channel, held = frame["channel"], self.held(self.groups.get(frame["group"]), frame["content"])
        if channel % 2 == 1 or channel in self.channels:
            raise Refused("not the initiator's to open")
        if held is not None:
            own = {"length": held["length"], "piece_length": layout(held)["piece_length"]}
            if frame["piece_length"] == 0 or own.items() <= frame.items():
                self.channels[channel] = held
                return [{"type": "accept", "channel": channel, **own}]
        return [{"type": "close", "channel": channel}]

    def reply(self, now: int, group: int, message: Json) -> Json | None:
        match message["type"]:
            case "ping":
                return {"type": "pong"}
            case "find_node":
                return {"type": "nodes", "contacts": []}
            case "store":
                value, peer = message["value"], self.given["peer"]
                if value.get("id") == peer["id"]:
                    value = value | {"address": peer["address"], "port": peer["port"]}
                place = (group, message["key"], value.get("id") or value["content"])
                self.values[place] = (value, now + 1000 * message["seconds"])
                return {"type": "stored"}
            case "find_value":
                key = message["key"]
                own = [{"type": "holder", "id": self.given["id"]}] if self.held(group, key) else []
                kept = [it for place, (it, end) in self.values.items() if place[:2] == (group, key) and now < end]
                return {"type": "values", "values": own + kept, "contacts": []}
        return None


def trace(given: Json) -> Json:
    member, answers = Member(given), []
    for index, step in enumerate(given["steps"]):
        try:
            answers.append(member.step(step))
        except Refused as refusal:
            raise Refused(refusal.reason, step=index) from None
    return {"answers": answers}


def answer(given: Json) -> Json:
    is_heard = given["secret"] in given["secrets"] and 17500 <= given["source_port"] <= 17510
    is_asked = given["type"] == "seek" or given["for_us"]
    return {"dials": [f"{given['source']}:{given['port']}"] if is_heard and is_asked else []}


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
