"""The vocabulary of peer-wire traces. The torrent has 20 pieces of 256 KiB, of which the last is cut to 1,000 bytes."""

from typing import Any

from .kit import Cases, Json, among

PIECES, PIECE_LENGTH = 20, 256 * 1024
EVERY_PIECE = list(range(PIECES))
FAST_MESSAGES = "suggest have_all have_none reject allowed_fast"


def block(piece: int, begin: int = 0, length: int = 16384) -> Json:
    return {"piece": piece, "begin": begin, "length": length}


A, B, C = block(1), block(2), block(2, 16384)


def msg(kind: str, fields: Json | None = None, /, **more: Any) -> Json:
    return {"type": kind, **(fields or {}), **more}


def do(action: str, fields: Json | None = None, /, **more: Any) -> Json:
    """Something that the subject's owner does."""
    return {"do": action, **(fields or {}), **more}


def hear(kind: str, fields: Json | None = None, /, **more: Any) -> Json:
    """A message from the peer."""
    return do("receive", message=msg(kind, fields, **more))


def trace(*steps: Json, **settings: Any) -> Json:
    torrent = {"length": (PIECES - 1) * PIECE_LENGTH + 1000, "piece_length": PIECE_LENGTH, "metadata": True}
    timed = [{"at": 10 * index, **step} for index, step in enumerate(steps)]
    return {"fast": True, "peer_reserved": "0000000000000004", **torrent, "have": [], **settings, "steps": timed}


def seeding(*steps: Json, **settings: Any) -> Json:
    """The subject has everything, and chokes an interested peer that has nothing."""
    return trace(hear("have_none"), hear("interested"), *steps, **({"have": EVERY_PIECE} | settings))


def fetching(*steps: Json) -> Json:
    """The subject has nothing, and a seed has unchoked it."""
    return trace(hear("have_all"), hear("unchoke"), *steps)


def plain(*steps: Json, **settings: Any) -> Json:
    """The peer has not set the Fast bit."""
    return trace(*steps, peer_reserved="00" * 8, **settings)


def answers(pattern: Any) -> Json:
    return among("piece reject", pattern)


def closes(cases: Cases, name: str, about: str, given: Json) -> Json:
    """The last step, and no earlier one, closes the connection."""
    return cases.invalid(name, about, given, step=len(given["steps"]) - 1)


def may_close(cases: Cases, name: str, about: str, given: Json, **otherwise: Any) -> Json:
    return cases.acceptable(name, about, given, **otherwise) | {"refusal": {"step": len(given["steps"]) - 1}}
