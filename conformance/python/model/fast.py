"""The allowed-fast set, and the checks on offers received."""

import hashlib
import ipaddress
import struct

from .common import Json


def allowed_fast(receiver: bytes, info_hash: bytes, pieces: int, k: int) -> list[int]:
    chosen: dict[int, None] = {}
    state = receiver + info_hash
    while len(chosen) < min(k, pieces):
        state = hashlib.sha1(state).digest()
        chosen.update((word % pieces, None) for word in struct.unpack(">5I", state))
    return list(chosen)[:k]


def _for(receiver: bytes, given: Json) -> Json:
    return {"set": allowed_fast(receiver[:4], bytes.fromhex(given["info_hash"]), given["pieces"], given["k"])}


def for_address(given: Json) -> Json:
    address = ipaddress.ip_address(given["ip"])
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped is None:
        return _for(hashlib.sha1(address.packed[:6]).digest(), given)
    return _for(address.packed[-4:-1] + b"\0", given)


def for_destination(given: Json) -> Json:
    return _for(bytes.fromhex(given["destination_hash"]), given)


def for_any(given: Json) -> Json:
    return for_address(given) if "ip" in given else _for(bytes.fromhex(given["node"]), given)


def check_offers(given: Json) -> Json:
    own = for_destination({**given, "k": 64})["set"]
    zeros = _for(bytes(4), {**given, "k": 64})["set"]
    believed = {"off": range(given["pieces"]), "lenient": own + zeros, "strict": own}[given.get("policy", "lenient")]
    return {"kept": [piece for piece in dict.fromkeys(given["offers"]) if piece in believed]}
