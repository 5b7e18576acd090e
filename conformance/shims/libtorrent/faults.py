"""Each known fault in a few lines, with the shim's socket and without the runner. It fails once one is mended."""

from shim import Peer, start_session, torrent

BLOCK = {"piece": 0, "begin": 0, "length": 16384}
session = start_session()


def closes_on(kind: str) -> bool:
    """Whether a seed with no upload slots hangs up on an interested peer that sends this for a block."""
    with torrent(session, 16384, 16384, have=[0]) as handle:
        peer = Peer(session, handle, reserved=bytes(7) + b"\x04")
        for message in {"type": "have_none"}, {"type": "interested"}, {"type": kind, **BLOCK}:
            peer.send(message)
        return peer.is_closed


assert not closes_on("piece")
assert not closes_on("reject")
assert closes_on("request")
