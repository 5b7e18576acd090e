"""A second implementation of the lanfirst protocol, and a model for other implementations' shims.

    lanfirst-conformance run -- python3 subject.py

This file is the whole shim: a table of operations, and a loop that answers one JSON line with another.
"""

import json
import sys
from collections.abc import Callable

from model import (
    announce,
    card,
    extension,
    fast,
    folders,
    frames,
    i2p,
    ids,
    info,
    inquiry,
    kademlia,
    link,
    node,
    peer,
    rpc,
    tls,
    tokens,
    url,
    wire,
)
from model.common import Json, Refused

OPERATIONS: dict[str, Callable[[Json], Json]] = {
    "bt.allowed_fast": fast.for_address,
    "bt.handshake.decode": wire.decode_handshake,
    "bt.handshake.encode": wire.encode_handshake,
    "bt.wire.decode": wire.decode,
    "bt.wire.encode": wire.encode,
    "bt.extension.decode": extension.decode_handshake,
    "bt.metadata.decode": extension.decode_metadata,
    "bt.metadata.encode": extension.encode_metadata,
    "bt.peer": peer.trace,
    "i2p.allowed_fast": fast.for_destination,
    "i2p.offers": fast.check_offers,
    "i2p.destination": i2p.hash_destination,
    "i2p.name": i2p.parse_name,
    "lanfirst.allowed_fast": fast.for_any,
    "lanfirst.offers": fast.check_offers,
    "lanfirst.wire.decode": wire.decode,
    "lanfirst.extension.decode": extension.decode_handshake,
    "lanfirst.peer": peer.trace,
    "lanfirst.id": ids.identify,
    "lanfirst.distance": ids.distance,
    "lanfirst.layout": ids.layout,
    "lanfirst.url": url.describe,
    "lanfirst.samples": url.samples,
    "lanfirst.link": link.run,
    "lanfirst.proofs": link.proofs,
    "lanfirst.proof": ids.verify_proof,
    "lanfirst.announce.encode": announce.encode,
    "lanfirst.announce.check": announce.check,
    "lanfirst.announce.trace": announce.trace,
    "lanfirst.window": announce.window_trace,
    "lanfirst.frames.decode": frames.decode,
    "lanfirst.frames.encode": frames.encode,
    "lanfirst.share_name": folders.share_name,
    "lanfirst.symlink": folders.symlink,
    "lanfirst.load.decode": extension.decode_load,
    "lanfirst.card.decode": card.decode,
    "lanfirst.inquiry.decode": inquiry.decode,
    "lanfirst.inquiry.encode": inquiry.encode,
    "lanfirst.info.decode": info.decode,
    "lanfirst.rpc.decode": rpc.decode,
    "lanfirst.rpc.encode": rpc.encode,
    "lanfirst.rpc.trace": kademlia.requests_trace,
    "lanfirst.table": kademlia.table_trace,
    "lanfirst.member": node.trace,
    "lanfirst.answer": node.answer,
    "lanfirst.opening": tls.opening,
    "lanfirst.ways": tls.ways,
    "lanfirst.duplicate": node.duplicate,
    "lanfirst.claims": node.outranks,
    "lanfirst.seniority": node.seniority,
    "lanfirst.invite.decode": tokens.decode_invite,
    "lanfirst.invite.encode": tokens.encode_invite,
    "lanfirst.magnet.decode": tokens.decode_link,
    "lanfirst.magnet.encode": tokens.encode_link,
}


def answer(request: Json) -> Json:
    operation = OPERATIONS.get(request["op"])
    if operation is None:
        return {"status": "unsupported"}
    try:
        return {"status": "ok", **operation(request["input"])}
    except Refused as refusal:
        return {"status": "refused", "reason": refusal.reason, **refusal.details}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps({"seq": request["seq"], **answer(request)}), flush=True)


if __name__ == "__main__":
    main()
