"""URLs: their names, their versions, their digests, and who may have their files."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

from .kit import Cases, Json, derive, protocol, sample, unordered

URL = "https://example.com/a.iso"
DATE, EPOCH = "Tue, 02 Jan 2024 03:04:05 GMT", "Thu, 01 Jan 1970 00:00:01 GMT"
TAG = {"ETag": '"v1"'}


def response(status: int, headers: dict[str, str], **more: Any) -> Json:
    return {"status": status, "headers": [list(pair) for pair in headers.items()], **more}


def file(headers: dict[str, str] = TAG, **more: Any) -> Json:
    return response(200, {"Content-Length": "1000", **headers}, **more)


def redirect(location: str, headers: dict[str, str] | None = None) -> Json:
    return response(302, {"Location": location, **(headers or {})})


def asked(*responses: Json, url: str = URL, headers: dict[str, str] | None = None) -> Json:
    return {"url": url, "headers": [list(pair) for pair in (headers or {}).items()], "responses": list(responses)}


def vectors() -> Iterator[Json]:
    for make in (names, versions, privacy, digests, samples):
        yield from make()


def names() -> Iterator[Json]:
    cases = Cases("lanfirst/url-name", "lanfirst.url", "url-name", protocol("A URL's name"))
    for name, (about, typed, canonical) in {
        "plain": ("An ordinary URL is its own name.", URL, URL),
        "case": ("Scheme and host are in lower case.", "HTTPS://Example.COM/A.iso", "https://example.com/A.iso"),
        "usual-port": ("The scheme's own port is left out.", "https://example.com:443/a.iso", URL),
        "other-port": ("Any other port stays.", "http://example.com:443/a", "http://example.com:443/a"),
        "no-path": ("An empty path is a slash.", "http://example.com", "http://example.com/"),
        "user": ("User, password and fragment go.", "https://me:pass@example.com/a.iso#top", URL),
        "dots": ("Dot segments are resolved.", "https://example.com/x/./../a.iso", URL),
        "escapes": ("Escapes are in upper case.", "http://example.com/%d0%af я", "http://example.com/%D0%AF%20%D1%8F"),
        "percent": ("A percent sign alone is escaped.", "http://example.com/1%.a", "http://example.com/1%25.a"),
        "query": ("The query keeps its order and its escapes.", f"{URL}?b=%2f&a=1", f"{URL}?b=%2f&a=1"),
    }.items():
        expected = derive("lanfirst name", canonical.encode())
        yield cases.valid(name, about, asked(url=typed), canonical=canonical, name=expected)
    yield cases.invalid("ftp", "Only HTTP and HTTPS are origins.", asked(url="ftp://example.com/a.iso"))
    yield cases.invalid("no-scheme", "A scheme is never guessed.", asked(url="example.com/a.iso"))
    yield cases.invalid("redirect-to-file", "Nor may a redirect leave HTTP.", asked(redirect("file:///a"), file()))


def versions() -> Iterator[Json]:
    cases = Cases("lanfirst/url-version", "lanfirst.url", "url-version", protocol("A URL's version"))
    dated, digest = {"Last-Modified": DATE}, hashlib.sha256(b"").hexdigest()
    part = response(206, {"Content-Range": "bytes 0-9/1000", **TAG})
    for name, (about, given, validator) in {
        "etag": ("A strong ETag goes before the date.", asked(file(TAG | dated)), '"v1"'),
        "part": ("A part names the same version as the whole.", asked(part), '"v1"'),
        "date": ("Without an ETag the date counts.", asked(file(dated)), DATE),
        "weak": ("A weak ETag counts beside the date.", asked(file({"ETag": 'W/"1"'} | dated)), f'{DATE}\ntag W/"1"'),
        "digest": ("A binding SHA-256 stands in.", asked(file({"X-Checksum-Sha256": digest})), f"sha256:{digest}"),
        "mirror": (
            "Another host is no other version.",
            asked(redirect("https://eu.example.net/a.iso"), file()),
            '"v1"',
        ),
        "signed": ("Nor is a signature.", asked(redirect("/a.iso?Expires=1&Signature=x"), file()), '"v1"'),
        "moved": ("Another path is.", asked(redirect("/1.0/a.iso"), file()), '"v1"\nplace /1.0/a.iso'),
        "query": ("So is an unsigned query.", asked(redirect("/a.iso?os=2"), file()), '"v1"\nplace /a.iso?os=2'),
        "signed-version": (
            "Of a signed query, what names the version stays.",
            asked(redirect("/a.iso?e=9&versionId=2&sig=x"), file()),
            '"v1"\nplace /a.iso?versionId=2',
        ),
        "public-address": ("A public address is left out.", asked(file(addresses=["192.0.2.1"])), '"v1"'),
        "private-address": (
            "The lowest private address of a name counts.",
            asked(file(addresses=["fd00::1", "10.0.0.9", "10.0.0.10"])),
            '"v1"\naddress 10.0.0.9',
        ),
        "varied": (
            "So does a header of the user's by which the response varies.",
            asked(file(TAG | {"Vary": "Accept, Origin"}), headers={"Accept": "a/b", "DNT": "1"}),
            '"v1"\nheader accept: a/b',
        ),
    }.items():
        text = bytes.fromhex(derive("lanfirst name", URL.encode()) + f"{1000:016x}") + validator.encode()
        yield cases.valid(
            name, about, given, validator=validator, length=1000, content=derive("lanfirst version", text)
        )
    for name, (about, headers) in {
        "nothing": ("A length alone is no version.", {}),
        "weak-alone": ("Nor is a weak ETag alone.", {"ETag": 'W/"1"'}),
        "dated-now": ("Nor is a date that is the response's own.", {"Date": DATE} | dated),
        "fixed-date": ("Nor is a reproducible build's date.", {"Last-Modified": EPOCH}),
        "fixed-etag": ("Nor is an ETag beside it, which may be made of it.", {"Last-Modified": EPOCH, **TAG}),
        "fixed-etag-alone": ("One of such a time and the length shows that by itself.", {"ETag": '"12cea600-3e8"'}),
    }.items():
        yield cases.declines(name, about, asked(file(headers)), validator=None, content=None)
    chunked = asked(file(TAG | {"Transfer-Encoding": "chunked"}))
    yield cases.declines("chunked", "A transfer coding overrides the length.", chunked, length=None, content=None)


def privacy() -> Iterator[Json]:
    cases = Cases("lanfirst/url-privacy", "lanfirst.url", "url-privacy", protocol("Who may have a URL's file"))
    uncacheable = {"Cache-Control": "no-store", "Vary": "Origin, Authorization"}
    for name, (about, given) in {
        "plain": ("An ordinary file is public.", asked(file())),
        "user-agent": ("Some headers do not say who asks.", asked(file(), headers={"User-Agent": "a"})),
        "query": ("A version in the query is no credential.", asked(file(), url=f"{URL}?ref={'a1' * 20}&os=2")),
        "uncacheable-redirect": ("Public hosts' redirects look so.", asked(redirect("/b?sig=1", uncacheable), file())),
        "vary": ("No cookie was sent to vary by.", asked(file(TAG | {"Vary": "Cookie"}))),
    }.items():
        yield cases.valid(name, about, given, private=False, local=False)
    for name, (about, given) in {
        "header": ("Any other header is a credential.", asked(file(), headers={"X-Build": "1"})),
        "user": ("So is user info.", asked(file(), url="https://me@example.com/a.iso")),
        "token": ("So is a parameter named like one.", asked(file(), url=f"{URL}?Access_Token=1")),
        "key": ("Short names count at the end.", asked(file(), url=f"{URL}?apikey=1")),
        "random": ("So does a random value.", asked(file(), url=f"{URL}?q=a1b2c3d4e5f6a7b8")),
        "private": ("The origin says so.", asked(file(TAG | {"Cache-Control": "max-age=1, Private"}))),
        "private-redirect": ("A redirect says so.", asked(redirect("/b", {"Cache-Control": "private"}), file())),
        "no-store": ("The file must not be stored.", asked(file(TAG | {"Cache-Control": "no-store"}))),
        "vary-all": ("It varies by anything.", asked(file(TAG | {"Vary": "*"}))),
        "vary-cookie": (
            "It varies by a cookie that was sent.",
            asked(file(TAG | {"Vary": "cookie"}, sent_cookie=True)),
        ),
    }.items():
        yield cases.declines(name, about, given, private=True)
    for name, given in {
        "localhost": asked(file(), url="http://dev.localhost:8000/a"),
        "loopback": asked(file(), url="http://[::1]/a"),
        "link-local": asked(file(), url="http://169.254.7.7/a"),
        "resolved": asked(file(addresses=["127.0.1.1"])),
        "redirected": asked(redirect("http://127.0.0.1/a"), file()),
    }.items():
        yield cases.declines(name, "The host means something else on each machine.", given, local=True)


def digests() -> Iterator[Json]:
    cases = Cases("lanfirst/url-digest", "lanfirst.url", "url-digest", protocol("An origin's digests"))
    sizes = {"sha256": 32, "sha512": 64, "sha1": 20, "gitblob": 20, "md5": 16, "crc32c": 4, "crc64nvme": 8}
    raw = {name: sample(name, size) for name, size in sizes.items()}
    b64 = {name: base64.b64encode(value).decode() for name, value in raw.items()}
    sha256 = raw["sha256"].hex()

    def part(headers: dict[str, str]) -> Json:
        return response(206, {"Content-Range": "bytes 0-9/1000", **headers})

    for name, (responses, binding, *algorithms) in {
        "repr": (
            [part({"Repr-Digest": f"sha-256=:{b64['sha256']}:, sha-512=:{b64['sha512']}:"})],
            True,
            "sha256",
            "sha512",
        ),
        "rfc-3230": ([part({"Digest": f"SHA={b64['sha1']},unixsum=1"})], True, "sha1"),
        "content": ([file({"Content-Digest": f"sha-256=:{b64['sha256']}:"})], True, "sha256"),
        "google": ([part({"x-goog-hash": f"crc32c={b64['crc32c']}, md5={b64['md5']}"})], True, "crc32c", "md5"),
        "amazon": ([file({"x-amz-checksum-crc64nvme": b64["crc64nvme"]})], True, "crc64nvme"),
        "amazon-part": ([part({"x-amz-checksum-sha256": b64["sha256"]})], False, "sha256"),
        "repository": ([part({"X-Checksum-Sha1": raw["sha1"].hex()})], True, "sha1"),
        "azure": ([part({"x-ms-blob-content-md5": b64["md5"]})], False, "md5"),
        "hub": ([redirect("/b", {"X-Linked-Etag": f'"{sha256}"'}), file()], True, "sha256"),
        "hub-small": ([redirect("/b", {"X-Linked-Etag": f'"{raw["gitblob"].hex()}"'}), file()], False, "gitblob"),
        "fragment": ([redirect(f"/b#sha256={sha256}"), file()], True, "sha256"),
        "mirror": ([redirect("/b", {"Digest": f"SHA-256={b64['sha256']}"}), file()], False, "sha256"),
    }.items():
        expected = [{"digest": f"{algorithm}:{raw[algorithm].hex()}", "binding": binding} for algorithm in algorithms]
        about = (
            "Any copy must have it."
            if binding
            else "It may cover something else, so it judges only a neighbour's copy."
        )
        yield cases.valid(name, about, asked(*responses), digests=unordered(expected))
    for name, last in {
        "content-of-part": part({"Content-Digest": f"sha-256=:{b64['sha256']}:"}),
        "composite": file({"x-amz-checksum-sha256": b64["sha256"], "x-amz-checksum-type": "COMPOSITE"}),
        "parts": file({"x-amz-checksum-sha256": b64["sha256"] + "-3"}),
        "unzipped": file({"x-goog-hash": f"md5={b64['md5']}", "x-goog-stored-content-encoding": "gzip"}),
        "zipped": file({"X-Checksum-Sha256": sha256, "Content-Encoding": "gzip"}),
    }.items():
        yield cases.declines(name, "It does not cover the bytes that are saved.", asked(last), digests=[])
    yield cases.invalid(
        "short-fragment", "A digest that is cut short is no digest.", asked(url=f"{URL}#sha256={sha256[2:]}")
    )


def samples() -> Iterator[Json]:
    cases = Cases("lanfirst/url-samples", "lanfirst.samples", "url-samples", protocol("Samples; computed"))
    large = [(1_000_000, 1024, 999_000), (1 << 30, 1024, (1 << 30) - 16384)]
    for length, head, tail in [(10, 10, 10), (1024, 1024, 1024), (1100, 64, 1068), (50_000, 100, 49_950), *large]:
        parts = [sample("head", head), sample("tail", length - tail)]
        given = {"length": length, "validator": '"v1"', "samples": [part.hex() for part in parts]}
        second = '"v1"\nsamples ' + hashlib.sha256(b"".join(parts)).hexdigest()
        about = f"The tail of {length:,} bytes starts at {tail:,}."
        yield cases.valid(f"length-{length}", about, given, head=head, tail=tail, validator=second)
