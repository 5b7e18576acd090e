"""The names of shares, and which symbolic links may be made."""

import hashlib
import itertools

from .common import Json, Refused
from .ids import identify


def share_name(given: Json) -> Json:
    name = "".join(character.lower() for character in given["name"].strip())
    return identify({"of": "share", "bytes": hashlib.sha256(name.encode()).hexdigest()})


def symlink(given: Json) -> Json:
    at, hops, steps = given["path"].split("/")[:-1], itertools.count(1), itertools.count(1)

    def follow(text: str) -> bool:
        """False once it is known to lead nowhere."""
        if next(hops) > 64:
            return False
        may_go_up = True
        for name in text.split("/"):
            if text[:1] in ("", "/") or next(steps) > 256 or (name == ".." and not (at and may_go_up)):
                raise Refused("outside")
            if name == "..":
                at.pop()
            elif name not in ("", "."):
                path = "/".join([*at, name])
                may_go_up &= path in given["folders"]
                if path not in given["links"]:
                    at.append(name)
                elif not follow(given["links"][path]):
                    return False
        return True

    follow(given["text"])
    return {}
