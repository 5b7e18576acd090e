"""I2P destinations and their names."""

import base64
import hashlib
import re

from .common import Cursor, Json, Refused


def hash_destination(given: Json) -> Json:
    if not re.fullmatch(r"([A-Za-z0-9~-]{4})*([A-Za-z0-9~-]{3}=|[A-Za-z0-9~-]{2}==)?", given["base64"]):
        raise Refused("not I2P's base64")
    cursor = Cursor(base64.b64decode(given["base64"], altchars=b"-~"))
    destination = cursor.take(387)
    destination += cursor.take(int.from_bytes(destination[-2:], "big"))
    digest = hashlib.sha256(destination).digest()
    return {"hash": digest.hex(), "name": base64.b32encode(digest).decode().lower().rstrip("=") + ".b32.i2p"}


def parse_name(given: Json) -> Json:
    name = given["name"].lower()
    if not re.fullmatch(r"[a-z2-7]{52}\.b32\.i2p", name):
        raise Refused("not a .b32.i2p name")
    return {"hash": base64.b32decode(name[:52] + "====", casefold=True).hex()}
