"""IDs, distances and layouts."""

from collections.abc import Iterator

from .kit import Cases, Json, derive, protocol, sample

MIB, TIB = 1 << 20, 1 << 40


def vectors() -> Iterator[Json]:
    cases = Cases("lanfirst/id", "lanfirst.id", "ids", protocol("Keys and IDs; computed"))
    key, url = sample("32 bytes", 32), b"https://example.com/a.iso"
    for kind in ("node", "name", "sha256", "group"):
        about = f"The label keeps the `{kind}` ID of 32 bytes apart from their others."
        yield cases.valid(kind, about, {"of": kind, "bytes": key.hex()}, id=derive(f"lanfirst {kind}", key))
    digest = sample("64 bytes", 64)
    about, given = "An inquiry's key is made of all of a SHA-512.", {"of": "sha512", "bytes": digest.hex()}
    yield cases.valid("sha512", about, given, id=derive("lanfirst sha512", digest))
    for name, text in {"url": url, "empty": b"", "not-ascii": "Übersicht\0.pdf".encode()}.items():
        about = "A name is hashed as the bytes that it is."
        yield cases.valid(f"name-{name}", about, {"of": "name", "bytes": text.hex()}, id=derive("lanfirst name", text))
    named = derive("lanfirst name", url)
    for name, length, validator in [("etag", 1000, b'"v1"'), ("large", 5 << 32, b'"v1"'), ("empty", 0, b"")]:
        given = {"of": "version", "name": named, "length": length, "bytes": validator.hex()}
        expected = derive("lanfirst version", bytes.fromhex(f"{named}{length:016x}") + validator)
        yield cases.valid(f"version-{name}", "The name, eight bytes of length, then the validator.", given, id=expected)

    cases = Cases("lanfirst/distance", "lanfirst.distance", "distance", protocol("Keys and IDs"))
    base = int.from_bytes(sample("an id", 20), "big")
    for shared in (0, 1, 7, 8, 63, 64, 127, 128, 159, 160):
        apart = (1 << 160 - shared) - 1
        given = {"a": f"{base:040x}", "b": f"{base ^ apart:040x}"}
        about = f"Two IDs that share {shared} leading bits, and differ in all the others."
        yield cases.valid(f"shared-{shared}", about, given, distance=f"{apart:040x}", shared_prefix=shared)
    given = {"a": "7f" + "ff" * 19, "b": "80" + "00" * 19}
    yield cases.valid(
        "neighbours", "Adjacent numbers can be farthest apart.", given, distance="ff" * 20, shared_prefix=0
    )

    cases = Cases("lanfirst/layout", "lanfirst.layout", "layout", protocol("Keys and IDs"))
    for name, (length, piece_length, pieces) in {
        "empty": (0, 2 * MIB, 0),
        "one-byte": (1, 2 * MIB, 1),
        "one-piece": (2 * MIB, 2 * MIB, 1),
        "two-pieces": (2 * MIB + 1, 2 * MIB, 2),
        "before-doubling": (2 * TIB, 2 * MIB, 1 << 20),
        "after-doubling": (2 * TIB + 1, 4 * MIB, (1 << 19) + 1),
        "longest-pieces": (256 * TIB + 1, 256 * MIB, (1 << 20) + 1),
        "largest": (512 * TIB, 256 * MIB, 1 << 21),
    }.items():
        about = f"{length:,} bytes make {pieces:,} pieces of {piece_length // MIB} MiB."
        yield cases.valid(name, about, {"length": length}, piece_length=piece_length, pieces=pieces)
    yield cases.invalid("too-large", "One byte more needs too many pieces.", {"length": 512 * TIB + 1})
