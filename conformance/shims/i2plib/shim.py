"""A shim around i2plib's destinations, which is all of the suite that a SAM library has."""

import base64
import json
import sys
from typing import Any

from i2plib import Destination

Json = dict[str, Any]


def describe(text: str) -> Json:
    try:
        # Only as a private key does it read a destination's length from its certificate.
        name = Destination(text, has_private_key=True).base32
    except Exception as error:  # noqa: BLE001 - some of its refusals are of this very class
        return {"status": "refused", "reason": str(error)}
    return {"status": "ok", "name": f"{name}.b32.i2p", "hash": base64.b32decode(f"{name.upper()}====").hex()}


for line in sys.stdin:
    request = json.loads(line)
    answer = describe(request["input"]["base64"]) if request["op"] == "i2p.destination" else {"status": "unsupported"}
    print(json.dumps({"seq": request["seq"], **answer}), flush=True)
