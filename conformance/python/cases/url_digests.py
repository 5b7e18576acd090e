"""The digests that an origin or a user gives."""

import base64
from collections.abc import Iterator

from .kit import Cases, Json, protocol, sample, unordered
from .origins import URL, asked, file, part, redirect

CASES = Cases("lanfirst/url-digest", "lanfirst.url", "url-digest", protocol("An origin's digests"))
SIZES = {"sha256": 32, "sha512": 64, "sha1": 20, "gitblob": 20, "md5": 16, "crc32": 4, "crc32c": 4, "crc64nvme": 8}
HEX = {name: sample(name, size).hex() for name, size in SIZES.items()}
B64 = {name: base64.b64encode(sample(name, size)).decode() for name, size in SIZES.items()}
ZIPPED = {"Content-Encoding": "gzip"}


def offered() -> Iterator[Json]:
    sha256, md5 = HEX["sha256"], B64["md5"]
    standard, google = f"sha-256=:{B64['sha256']}:", {"x-goog-hash": f"md5={md5}"}
    for name, (responses, binding, *algorithms) in {
        "repr": (
            [part({"Repr-Digest": f"sha-256=:{B64['sha256']}:, sha-512=:{B64['sha512']}:"})],
            True,
            "sha256",
            "sha512",
        ),
        "rfc-3230": ([part({"Digest": f"SHA={B64['sha1']},unixsum=1"})], True, "sha1"),
        "content": ([file({"Content-Digest": f"sha-256=:{B64['sha256']}:"})], True, "sha256"),
        "google": ([part({"x-goog-hash": f"crc32c={B64['crc32c']}, md5={B64['md5']}"})], True, "crc32c", "md5"),
        "amazon": ([file({"x-amz-checksum-crc64nvme": B64["crc64nvme"]})], True, "crc64nvme"),
        "amazon-part": ([part({"x-amz-checksum-sha256": B64["sha256"]})], False, "sha256"),
        "repository": ([part({"X-Checksum-Sha1": HEX["sha1"]})], True, "sha1"),
        "azure": ([part({"x-ms-blob-content-md5": B64["md5"]})], False, "md5"),
        "hub": ([redirect("/b", {"X-Linked-Etag": f'"{sha256}"'}), file()], True, "sha256"),
        "hub-small": ([redirect("/b", {"X-Linked-Etag": f'"{HEX["gitblob"]}"'}), file()], False, "gitblob"),
        "fragment": ([redirect(f"/b#sha256={sha256}"), file()], True, "sha256"),
        "mirror": ([redirect("/b", {"Digest": f"SHA-256={B64['sha256']}"}), file()], False, "sha256"),
        "md5": ([file({"Content-MD5": md5})], False, "md5"),
        "crc32": ([file({"x-amz-checksum-crc32": B64["crc32"]})], True, "crc32"),
        "crc32-hex": ([file({"X-Checksum-Crc32": HEX["crc32"]})], True, "crc32"),
        "repository-redirect": ([redirect("/b", {"X-Checksum-Sha256": sha256}), file()], False, "sha256"),
        "hub-file": ([file({"X-Linked-Etag": f'"{sha256}"'})], True, "sha256"),
        "hub-small-file": ([file({"X-Linked-Etag": f'"{HEX["gitblob"]}"'})], False, "gitblob"),
        "repr-zipped": ([file({"Repr-Digest": standard} | ZIPPED)], True, "sha256"),
        "rfc-3230-zipped": ([file({"Digest": f"MD5={md5}"} | ZIPPED)], True, "md5"),
        "content-zipped": ([file({"Content-Digest": standard} | ZIPPED)], True, "sha256"),
        "md5-zipped": ([file({"Content-MD5": md5} | ZIPPED)], False, "md5"),
        "google-stored-zipped": ([file(google | {"x-goog-stored-content-encoding": "gzip"} | ZIPPED)], True, "md5"),
        "identity": ([file({"X-Checksum-Sha256": sha256, "Content-Encoding": "identity"})], True, "sha256"),
    }.items():
        expected = [{"digest": f"{algorithm}:{HEX[algorithm]}", "binding": binding} for algorithm in algorithms]
        about = (
            "Any copy must have it."
            if binding
            else "It may cover something else, so it judges only a neighbour's copy."
        )
        yield CASES.valid(name, about, asked(*responses), digests=unordered(expected))
    for name, last in {
        "content-of-part": part({"Content-Digest": f"sha-256=:{B64['sha256']}:"}),
        "composite": file({"x-amz-checksum-sha256": B64["sha256"], "x-amz-checksum-type": "COMPOSITE"}),
        "parts": file({"x-amz-checksum-sha256": B64["sha256"] + "-3"}),
        "unzipped": file({"x-goog-hash": f"md5={B64['md5']}", "x-goog-stored-content-encoding": "gzip"}),
        "zipped": file({"X-Checksum-Sha256": sha256, "Content-Encoding": "gzip"}),
        "md5-of-part": part({"Content-MD5": md5}),
        "google-zipped": file(google | {"x-goog-stored-content-encoding": "identity"} | ZIPPED),
        "google-recoded": file(google | {"x-goog-stored-content-encoding": "gzip", "Content-Encoding": "br"}),
        "amazon-zipped": file({"x-amz-checksum-sha256": B64["sha256"]} | ZIPPED),
        "azure-zipped": file({"x-ms-blob-content-md5": md5} | ZIPPED),
        "hub-file-zipped": file({"X-Linked-Etag": f'"{sha256}"'} | ZIPPED),
    }.items():
        yield CASES.declines(name, "It does not cover the bytes that are saved.", asked(last), digests=[])
    for name, first in {
        "hub": redirect("/b", {"X-Linked-Etag": f'"{sha256}"'}),
        "fragment": redirect(f"/b#sha256={sha256}"),
        "mirror": redirect("/b", {"Digest": f"SHA-256={B64['sha256']}"}),
        "repository-redirect": redirect("/b", {"X-Checksum-Sha256": sha256}),
    }.items():
        about = "A redirect's digest does not cover an encoded file."
        yield CASES.declines(f"{name}-zipped", about, asked(first, file(ZIPPED)), digests=[])
    others = {"Repr-Digest": standard, "Content-Digest": standard, "Content-MD5": md5, "x-ms-blob-content-md5": md5}
    given = asked(redirect("/b", others | google | {"x-amz-checksum-sha256": B64["sha256"]}), file())
    yield CASES.declines("of-redirect", "The other fields do not count in a redirect.", given, digests=[])


def own() -> Iterator[Json]:
    for name, algorithm in {"own": "sha256", "own-sha512": "sha512"}.items():
        about = "A digest in the URL's fragment is the user's, and not the origin's."
        given, digest = asked(file(), url=f"{URL}#{algorithm}={HEX[algorithm]}"), f"{algorithm}:{HEX[algorithm]}"
        yield CASES.valid(name, about, given, canonical=URL, user_digests=[digest], digests=[])
    yield CASES.declines("other-fragment", "Other fragments hold none.", asked(url=f"{URL}#page=2"), user_digests=[])
    given = asked(url=f"{URL}#sha256={HEX['sha256'][2:]}")
    yield CASES.invalid("short-fragment", "A digest that is cut short is no digest.", given)


def vectors() -> Iterator[Json]:
    yield from offered()
    yield from own()
