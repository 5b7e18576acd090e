"""When a link goes inside TLS."""

from .common import Json, Refused


def opening(given: Json) -> Json:
    first = bytes.fromhex(given["bytes"])
    if given["tls"] and first[0] == 0x16:
        return {"way": "tls"}
    if int.from_bytes(first, "big") > 256:
        raise Refused("too long for a handshake message")
    return {"way": "plain"}


def ways(given: Json) -> Json:
    tls_until: dict[str, int] = {}
    answers = []
    for seek in given["seeks"]:
        order = ["tls", "plain"] if seek["at"] < tls_until.get(seek["source"], 0) else ["plain", "tls"]
        dials: list[Json] = [{"way": order[0], "after": 0}]
        if seek[order[0]] in ("cut", "garbled", "silent"):
            dials.append({"way": order[1], "after": 200 if seek[order[0]] == "silent" else 0})
        last = dials[-1]
        if seek[last["way"]] == "through" and last["way"] == "plain":
            tls_until.pop(seek["source"], None)
        elif seek[last["way"]] == "through" and order[0] == "plain":
            tls_until[seek["source"]] = seek["at"] + last["after"] + 3_600_000
        answers.append(dials)
    return {"dials": answers}
