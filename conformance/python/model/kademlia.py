"""Requests in flight, and the routing table."""

from collections import defaultdict

from .common import Json
from .ids import xor

K = 20
REPLY_TO = {"ping": "pong", "find_node": "nodes", "store": "stored", "find_value": "values"}


def requests_trace(given: Json) -> Json:
    in_flight: dict[str, Json] = {}
    ended = []
    for index, step in enumerate(given["steps"]):
        for request_id in [key for key, request in in_flight.items() if request["deadline"] <= step["at"]]:
            del in_flight[request_id]
            ended.append({"request_id": request_id, "by": "deadline", "step": index})
        if step["do"] == "send":
            in_flight[step["message"]["request_id"]] = step
        elif step["do"] == "receive":
            request_id = step["message"]["request_id"]
            request = in_flight.get(request_id)
            awaited = request and (request["peer"], REPLY_TO[request["message"]["type"]])
            if awaited == (step["peer"], step["message"]["type"]):
                del in_flight[request_id]
                ended.append({"request_id": request_id, "by": "reply", "step": index})
    return {"ended": ended}


def table_trace(given: Json) -> Json:
    kept: dict[int, list[str]] = defaultdict(list)
    waiting: dict[int, list[str]] = defaultdict(list)
    for step in given["steps"]:
        node = step["id"]
        bucket = xor(given["own"], node).bit_length()
        if node in waiting[bucket]:
            waiting[bucket].remove(node)
        if step["do"] == "remove" and node in kept[bucket]:
            kept[bucket].remove(node)
            if waiting[bucket]:
                kept[bucket].append(waiting[bucket].pop())
        elif step["do"] == "see" and node != given["own"] and node not in kept[bucket]:
            (kept if len(kept[bucket]) < K else waiting)[bucket].append(node)
    contacts = [node for bucket in kept.values() for node in bucket]
    return {"size": len(contacts), "closest": sorted(contacts, key=lambda node: xor(node, given["target"]))[:K]}
