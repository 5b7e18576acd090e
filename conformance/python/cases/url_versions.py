"""A URL's validator, and the content ID that follows from it."""

import hashlib
from collections.abc import Iterator

from .kit import Cases, Json, derive, protocol, sample
from .origins import TAG, URL, asked, file, part, redirect

CASES = Cases("lanfirst/url-version", "lanfirst.url", "url-version", protocol("A URL's version"))
DATE, EPOCH = "Tue, 02 Jan 2024 03:04:05 GMT", "Thu, 01 Jan 1970 00:00:01 GMT"
DATED = {"Last-Modified": DATE}
VERSION_NAMES = "build commit generation ref release rev revision tag v version versionid"
FILE_NAMES = "file filename id name path"


def version(name: str, about: str, given: Json, validator: str) -> Json:
    """The URL must be in its canonical form."""
    text = bytes.fromhex(derive("lanfirst name", given["url"].encode()) + f"{1000:016x}") + validator.encode()
    return CASES.valid(name, about, given, validator=validator, length=1000, content=derive("lanfirst version", text))


def no_version(name: str, about: str, given: Json) -> Json:
    return CASES.declines(name, about, given, validator=None, content=None)


def basics() -> Iterator[Json]:
    digest = hashlib.sha256(b"").hexdigest()
    for name, (about, given, validator) in {
        "etag": ("A strong ETag goes before the date.", asked(file(TAG | DATED)), '"v1"'),
        "part": ("A part names the same version as the whole.", asked(part()), '"v1"'),
        "date": ("Without an ETag the date counts.", asked(file(DATED)), DATE),
        "weak": ("A weak ETag counts beside the date.", asked(file({"ETag": 'W/"1"'} | DATED)), f'{DATE}\ntag W/"1"'),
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
        yield version(name, about, given, validator)
    for name, (about, headers) in {
        "nothing": ("A length alone is no version.", {}),
        "weak-alone": ("Nor is a weak ETag alone.", {"ETag": 'W/"1"'}),
        "dated-now": ("Nor is a date that is the response's own.", {"Date": DATE} | DATED),
        "fixed-date": ("Nor is a reproducible build's date.", {"Last-Modified": EPOCH}),
        "fixed-etag": ("Nor is an ETag beside it, which may be made of it.", {"Last-Modified": EPOCH, **TAG}),
    }.items():
        yield no_version(name, about, asked(file(headers)))
    chunked = asked(file(TAG | {"Transfer-Encoding": "chunked"}))
    yield CASES.declines("chunked", "A transfer coding overrides the length.", chunked, length=None, content=None)


def fields() -> Iterator[Json]:
    longest, long_date = '"' + "a" * 1022 + '"', DATE.replace(" ", " " * (1026 - len(DATE)), 1)
    real, sha512 = "Mon, 01 Jan 1990 00:00:00 GMT", sample("sha512", 64).hex()
    for name, (about, headers, validator) in {
        "longest-etag": ("A field may have 1,024 bytes.", {"ETag": longest}, longest),
        "longer-etag": ("With one more, the next field counts.", {"ETag": '"a' + longest[1:]} | DATED, DATE),
        "longer-weak-etag": ("That holds for a weak ETag too.", {"ETag": 'W/"' + longest[2:]} | DATED, DATE),
        "empty-etag": ("An empty field is passed over as well.", {"ETag": ""} | DATED, DATE),
        "from-1990": ("The first second of 1990 is a real date.", {"Last-Modified": real}, real),
        "etag-from-1990": ("An ETag beside it counts.", {"Last-Modified": real} | TAG, '"v1"'),
        "etag-dated-now": ("So does one beside the response's own date.", {"Date": DATE} | DATED | TAG, '"v1"'),
        "sha512": ("A binding SHA-512 stands in.", {"X-Checksum-Sha512": sha512}, f"sha512:{sha512}"),
        "digest-case": ("Its hex is in lower case.", {"X-Checksum-Sha512": sha512.upper()}, f"sha512:{sha512}"),
        "date-before-digest": ("The date goes before a digest.", {"X-Checksum-Sha512": sha512} | DATED, DATE),
    }.items():
        yield version(name, about, asked(file(headers)), validator)
    early, sha256 = {"Last-Modified": "Sun, 31 Dec 1989 23:59:59 GMT"}, sample("sha256", 32).hex()
    for name, (about, *responses) in {
        "empty-etag-alone": ("An empty ETag is no version.", file({"ETag": ""})),
        "empty-date": ("Nor is an empty date.", file({"Last-Modified": ""})),
        "longer-date": ("Nor is a date of 1,025 bytes.", file({"Last-Modified": long_date})),
        "before-1990": ("Nor is the last second of 1989.", file(early)),
        "etag-before-1990": ("Nor is an ETag beside it.", file(early | TAG)),
        "sha1": ("Nor is a binding SHA-1.", file({"X-Checksum-Sha1": sample("sha1", 20).hex()})),
        "loose-digest": ("Nor is a SHA-256 that is not binding.", part({"x-amz-checksum-sha256": sha256})),
        "loose-redirect": ("Nor is such a one in a redirect.", redirect("/b", {"X-Checksum-Sha256": sha256}), file({})),
        "redirect-etag": ("Nor are a redirect's own ETag and date.", redirect("/b", TAG | DATED), file({})),
    }.items():
        yield no_version(name, about, asked(*responses))


def fixed_times() -> Iterator[Json]:
    units = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    times = {f"{s}-{unit}": s * per for s in (1, 315532800, 315619200, 499162500) for unit, per in units.items()}
    about = "An ETag of a fixed time and the length is no version."
    for name, time in {"0": 0, **times}.items():
        yield no_version(f"fixed-time-{name}", about, asked(file({"ETag": f'"{time:x}-3e8"'})))
    yield no_version("fixed-time-last", "The length may come first.", asked(file({"ETag": '"3e8-12cea600"'})))
    for name, (about, tag, more) in {
        "other-time": ("One second later is no fixed time.", '"12cea601-3e8"', {}),
        "other-unit": ("Nor is one in hundredths.", f'"{315532800 * 100:x}-3e8"', {}),
        "other-length": ("The other number must be the length.", '"12cea600-3e9"', {}),
        "fixed-time-dated": ("Beside a real date, any ETag counts.", '"12cea600-3e8"', DATED),
    }.items():
        yield version(name, about, asked(file({"ETag": tag} | more)), tag)


def addresses() -> Iterator[Json]:
    ones = ":ffff" * 7
    for name, (below, first, last, above) in {
        "10": ("9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0"),
        "100": ("100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0"),
        "172": ("172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0"),
        "192": ("192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0"),
        "fc00": (f"fbff{ones}", "fc00::", f"fdff{ones}", "fe00::"),
    }.items():
        for end, address in {"first": first, "last": last}.items():
            about, given = f"This is the {end} address of a private range.", asked(file(addresses=[address]))
            yield version(f"range-{name}-{end}", about, given, f'"v1"\naddress {address}')
        given = asked(file(addresses=[below, above]))
        yield version(f"range-{name}-outside", "The addresses on either side of it are public.", given, '"v1"')
    inside, elsewhere = ["10.0.0.9"], "https://example.net/a.iso"
    for name, (about, given, lines) in {
        "ipv6-alone": (
            "With no private IPv4 address, the lowest IPv6 one counts.",
            asked(file(addresses=["fd00::10", "9.0.0.1", "fd00::9"])),
            "\naddress fd00::9",
        ),
        "literal": ("An address is no name.", asked(file(addresses=inside), url="http://10.0.0.9/a"), ""),
        "literal-ipv6": ("Nor is an IPv6 one.", asked(file(addresses=["fd00::9"]), url="http://[fd00::9]/a"), ""),
        "private-first": (
            "The host that counts is the URL's.",
            asked(redirect(elsewhere, addresses=inside), file(addresses=["10.0.0.1"])),
            "\naddress 10.0.0.9",
        ),
        "private-mirror": ("A mirror's does not.", asked(redirect(elsewhere), file(addresses=inside)), ""),
    }.items():
        yield version(name, about, given, '"v1"' + lines)


def places() -> Iterator[Json]:
    for name in f"{VERSION_NAMES} {FILE_NAMES}".split():
        about, given = f"Of a signed query, `{name}` stays.", asked(redirect(f"/b?e=9&{name}=2&sig=x"), file())
        yield version(f"place-{name}", about, given, f'"v1"\nplace /b?{name}=2')
    for name, (about, url, location, lines) in {
        "whole-names": ("A longer name does not.", URL, "/b?vv=1&file2=1&myid=1&sig=x", "\nplace /b"),
        "order": ("What stays keeps its order and case.", URL, "/b?V=2&sig=x&ID=1", "\nplace /b?V=2&ID=1"),
        "random": ("A random value signs a query too.", URL, "/b?os=2&v=2&q=a1b2c3d4e5f6a7b8", "\nplace /b?v=2"),
        "canonical": ("The path is canonical.", URL, "/x/../%d0%af#top", "\nplace /%D0%AF"),
        "signed-anew": ("The first request's place is cut likewise.", f"{URL}?v=2&sig=x", "/a.iso?sig=y&v=2", ""),
        "query-dropped": ("A place without the first one's query differs.", f"{URL}?os=2", "/a.iso", "\nplace /a.iso"),
    }.items():
        yield version(f"place-{name}", about, asked(redirect(location), file(), url=url), '"v1"' + lines)
    given = asked(redirect("/b"), redirect("/a.iso"), file())
    yield version("place-between", "A place on the way does not count.", given, '"v1"')


def lines() -> Iterator[Json]:
    headers, vary = (
        {"User-Agent": "A", "accept-language": "de", "DNT": "1"},
        {"Vary": "dnt, user-agent, Accept-Language"},
    )
    varied = "\nheader accept-language: de\nheader dnt: 1\nheader user-agent: A"
    for name, (about, given, validator) in {
        "headers-sorted": (
            "Headers are sorted in lower case, and their values keep their case.",
            asked(file(TAG | vary), headers=headers),
            '"v1"' + varied,
        ),
        "every-line": (
            "The order is tag, address, place, headers.",
            asked(redirect("/b", addresses=["10.0.0.9"]), file({"ETag": 'W/"1"'} | DATED | vary), headers=headers),
            f'{DATE}\ntag W/"1"\naddress 10.0.0.9\nplace /b{varied}',
        ),
        "varied-redirect": (
            "A redirect's Vary adds no line.",
            asked(redirect("https://example.net/a.iso", vary), file(), headers=headers),
            '"v1"',
        ),
        "varied-credential": (
            "Nor does a header that is not anonymous.",
            asked(file(TAG | {"Vary": "X-Build"}), headers={"X-Build": "1"}),
            '"v1"',
        ),
    }.items():
        yield version(name, about, given, validator)


def vectors() -> Iterator[Json]:
    for make in (basics, fields, fixed_times, addresses, places, lines):
        yield from make()
