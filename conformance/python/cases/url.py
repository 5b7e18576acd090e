"""URLs: their names, and the samples of their files."""

import hashlib
from collections.abc import Iterator

from . import url_digests, url_privacy, url_versions
from .kit import Cases, Json, derive, protocol, sample
from .origins import URL, asked, file, redirect


def vectors() -> Iterator[Json]:
    for make in (names, url_versions.vectors, url_privacy.vectors, url_digests.vectors, samples):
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


def samples() -> Iterator[Json]:
    cases = Cases("lanfirst/url-samples", "lanfirst.samples", "url-samples", protocol("Samples; computed"))
    large = [(1_000_000, 1024, 999_000), (1 << 30, 1024, (1 << 30) - 16384)]
    for length, head, tail in [(10, 10, 10), (1024, 1024, 1024), (1100, 64, 1068), (50_000, 100, 49_950), *large]:
        parts = [sample("head", head), sample("tail", length - tail)]
        given = {"length": length, "validator": '"v1"', "samples": [part.hex() for part in parts]}
        second = '"v1"\nsamples ' + hashlib.sha256(b"".join(parts)).hexdigest()
        about = f"The tail of {length:,} bytes starts at {tail:,}."
        yield cases.valid(f"length-{length}", about, given, head=head, tail=tail, validator=second)
