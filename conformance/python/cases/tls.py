"""When a link goes inside TLS."""

from collections.abc import Iterator

from .kit import Cases, Json, protocol

HOUR = 3_600_000


def openings() -> Iterator[Json]:
    cases = Cases("lanfirst/tls-opening", "lanfirst.opening", "tls-opening", protocol("Inside TLS"))
    yield cases.valid("tls", "A first byte of 0x16 opens TLS.", {"tls": True, "bytes": "1603"}, way="tls")
    yield cases.valid("zero", "A first byte of 0 opens a plain link.", {"tls": True, "bytes": "0080"}, way="plain")
    yield cases.valid("one", "So does 1, for a length of 256.", {"tls": True, "bytes": "0100"}, way="plain")
    yield cases.invalid("without-tls", "A responder with no TLS refuses 0x16.", {"tls": False, "bytes": "1603"})
    yield cases.invalid("data-record", "No other type of TLS record opens it.", {"tls": True, "bytes": "1703"})
    yield cases.invalid("257", "Nor is a length above 256 a plain link.", {"tls": True, "bytes": "0101"})


def seek(plain: str, tls: str = "through", at: int = 0, source: str = "192.0.2.9") -> Json:
    return {"at": at, "source": source, "plain": plain, "tls": tls}


def dial(way: str, after: int = 0) -> Json:
    return {"way": way, "after": after}


def choices() -> Iterator[Json]:
    cases = Cases("lanfirst/tls-choice", "lanfirst.ways", "tls-choice", protocol("Choosing TLS"))
    plain, tls, filtered = dial("plain"), dial("tls"), seek("cut")
    for name, about, seeks, dials in [
        ("plain-first", "The first dial is plain.", [seek("through")], [[plain]]),
        ("cut", "If it is cut, TLS follows.", [filtered], [[plain, tls]]),
        ("garbled", "So it does after what is no handshake.", [seek("garbled")], [[plain, tls]]),
        ("silent", "After 200 ms of silence, TLS goes beside it.", [seek("silent")], [[plain, dial("tls", 200)]]),
        ("remembered", "For an hour, TLS goes first.", [filtered, seek("cut", at=HOUR - 1)], [[plain, tls], [tls]]),
        (
            "silent-tls",
            "After 200 ms of silence inside TLS, a plain dial goes beside it.",
            [filtered, seek("through", "silent", at=30_000), seek("through", at=60_000)],
            [[plain, tls], [tls, dial("plain", 200)], [plain]],
        ),
    ]:
        yield cases.valid(name, about, {"seeks": seeks}, dials=dials)
    yield cases.declines("unreachable", "No connection, no TLS.", {"seeks": [seek("unreachable")]}, dials=[[plain]])
    later, elsewhere = seek("through", at=60_000), seek("through", at=60_000, source="192.0.2.8")
    for name, about, seeks, dials in [
        ("both-cut", "There is no third dial, and a loss is not remembered.", [seek("cut", "cut"), later], [[plain]]),
        ("forgotten", "After the hour, plain goes first again.", [filtered, seek("through", at=HOUR)], [[plain]]),
        ("other-address", "What is remembered is one IP address.", [filtered, elsewhere], [[plain]]),
        (
            "plain-again",
            "A plain dial that gets through ends the hour.",
            [filtered, seek("through", "cut", at=30_000), later],
            [[tls, plain], [plain]],
        ),
    ]:
        yield cases.declines(name, about, {"seeks": seeks}, dials=[[plain, tls], *dials])


def vectors() -> Iterator[Json]:
    yield from openings()
    yield from choices()
