"""Who may have a URL's file."""

from collections.abc import Iterator

from .kit import Cases, Json, protocol
from .origins import TAG, URL, asked, file, redirect
from .url_versions import VERSION_NAMES

CASES = Cases("lanfirst/url-privacy", "lanfirst.url", "url-privacy", protocol("Who may have a URL's file"))
WORDS = "auth credential hdnt hmac jwt passw policy secret session signature ticket token"
ENDINGS = "key keyid pass pwd sid sig"
ANONYMOUS = "Accept Accept-Charset Accept-Language Cache-Control Connection DNT Pragma"
RANDOM, UUID = "a1b2c3d4e5f6a7b8", "123e4567-e89b-12d3-a456-426614174000"


def public(name: str, about: str, given: Json) -> Json:
    return CASES.valid(name, about, given, private=False, local=False)


def private(name: str, about: str, given: Json) -> Json:
    return CASES.declines(name, about, given, private=True)


def query(text: str) -> Json:
    return asked(file(), url=f"{URL}?{text}")


def basics() -> Iterator[Json]:
    uncacheable = {"Cache-Control": "no-store", "Vary": "Origin, Authorization"}
    for name, (about, given) in {
        "plain": ("An ordinary file is public.", asked(file())),
        "user-agent": ("Some headers do not say who asks.", asked(file(), headers={"User-Agent": "a"})),
        "query": ("A version in the query is no credential.", asked(file(), url=f"{URL}?ref={'a1' * 20}&os=2")),
        "uncacheable-redirect": ("Public hosts' redirects look so.", asked(redirect("/b?sig=1", uncacheable), file())),
        "vary": ("No cookie was sent to vary by.", asked(file(TAG | {"Vary": "Cookie"}))),
    }.items():
        yield public(name, about, given)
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
        yield private(name, about, given)


def parameters() -> Iterator[Json]:
    for word in WORDS.split():
        yield private(f"word-{word}", f"`{word}` counts anywhere in a name.", query(f"os=2&x{word.upper()}x=1"))
    for end in ENDINGS.split():
        yield private(f"ending-{end}", f"`{end}` counts at the end of a name.", query(f"os=2&x{end.upper()}=1"))
    given = query("&".join(f"{end}x=1" for end in ENDINGS.split()))
    yield public("endings-elsewhere", "An ending counts nowhere else.", given)
    given = query("&".join(f"q={word}" for word in f"{WORDS} {ENDINGS}".split()))
    yield public("words-in-values", "No word counts in a value.", given)
    given = query("&".join(f"{name.title()}={RANDOM}" for name in VERSION_NAMES.split()))
    yield public("random-versions", "Any parameter that names a version may look random.", given)
    yield private("random-file", "One that names a file may not.", query(f"id={RANDOM}"))


def paths() -> Iterator[Json]:
    for name, (judge, about, path) in {
        "folder": (private, "A folder that looks random is a token.", f"s/{RANDOM}/a.iso"),
        "uuid": (private, "So is a UUID.", f"{UUID}/a.iso"),
        "end": (private, "So is the last segment, if it has no dot.", f"d/{RANDOM}"),
        "hex-32": (private, "So are 32 hex digits.", f"{'a1' * 16}/a.iso"),
        "not-hex": (private, "So are 40 letters and digits that are not hex.", f"{'z1' * 20}/a.iso"),
        "name": (public, "A file's name may look random.", f"{RANDOM}.iso"),
        "word": (public, "No word counts in a path.", "token/a.iso"),
        "hashes": (public, "40, 60 or 64 hex digits are a hash.", f"{'a1' * 20}/{'a1' * 30}/{'a1' * 32}/a.iso"),
        "blob": (public, "So are they after `sha256:`.", f"blobs/sha256:{'a1' * 32}"),
    }.items():
        yield judge(f"path-{name}", about, asked(file(), url=f"https://example.com/{path}"))
    given = asked(redirect(f"/{RANDOM}/a.iso"), file())
    yield public("path-redirected", "Only the path that the user gave counts.", given)


def random_texts() -> Iterator[Json]:
    for name, (judge, about, text) in {
        "run-16": (private, "A run of 16 small letters and digits looks random.", f"x.{RANDOM}.x"),
        "capitals-digits": (private, "So does one of capitals and digits.", RANDOM.upper()),
        "both-cases": (private, "So does one of both cases.", "abcdefghIJKLMNOP"),
        "uuid": (private, "So do 36 hex digits and dashes.", UUID),
        "run-15": (public, "A run of 15 does not look random.", RANDOM[:15]),
        "run-broken": (public, "Nor do two runs of 15.", f"{RANDOM[:15]}_{RANDOM[:15]}"),
        "one-kind": (public, "Nor do long runs of one kind each.", f"{'1' * 16}.{'a' * 16}.{'A' * 16}"),
        "uuid-35": (public, "Nor do 35 hex digits and dashes.", UUID[:35]),
        "uuid-37": (public, "Nor do 37.", UUID + "0"),
        "uuid-not-hex": (public, "Nor do 36 with another letter.", UUID[:35] + "g"),
    }.items():
        yield judge(f"name-{name}", about, query(f"{text}=1"))
        yield judge(f"value-{name}", about, query(f"q={text}"))


def headers() -> Iterator[Json]:
    for name in ANONYMOUS.split():
        yield public(name.lower(), f"`{name}` does not say who asks.", asked(file(), headers={name: "a"}))
    for name in ("Authorization", "Cookie", "Referer", "Accept-Datetime"):
        given = asked(file(), headers={"Accept": "a/b", name: "a"})
        yield private(name.lower(), f"`{name}` is not among the anonymous headers.", given)
    anything, cookie = {"Vary": "Origin, *"}, {"Vary": "Origin, Cookie"}
    for name, (judge, about, *responses) in {
        "vary-all-redirect": (private, "A redirect varies by anything.", redirect("/b", anything), file()),
        "vary-cookie-redirect": (
            private,
            "A redirect varies by a cookie that was sent.",
            redirect("/b", cookie, sent_cookie=True),
            file(),
        ),
        "cookie-later": (public, "It went with a later request.", redirect("/b", cookie), file(sent_cookie=True)),
        "cookie-earlier": (
            public,
            "It went with an earlier one.",
            redirect("/b", sent_cookie=True),
            file(TAG | cookie),
        ),
    }.items():
        yield judge(name, about, asked(*responses))


def hosts() -> Iterator[Json]:
    for name, given in {
        "localhost": asked(file(), url="http://dev.localhost:8000/a"),
        "loopback": asked(file(), url="http://[::1]/a"),
        "link-local": asked(file(), url="http://169.254.7.7/a"),
        "resolved": asked(file(addresses=["127.0.1.1"])),
        "redirected": asked(redirect("http://127.0.0.1/a"), file()),
        "bare-localhost": asked(file(), url="http://LocalHost/a"),
        "unspecified": asked(file(), url="http://0.0.0.0/a"),
        "unspecified-ipv6": asked(file(), url="http://[::]/a"),
        "link-local-ipv6": asked(file(), url="http://[fe80::1]/a"),
        "link-local-ipv6-last": asked(file(), url="http://[febf:ffff::1]/a"),
        "resolved-unspecified": asked(file(addresses=["0.0.0.0"])),
        "resolved-link-local": asked(file(addresses=["192.0.2.1", "fe80::1"])),
        "on-the-way": asked(redirect("http://localhost/a"), redirect(URL), file()),
    }.items():
        yield CASES.declines(name, "The host means something else on each machine.", given, local=True)
    for name, host in {
        "localhost-first": "localhost.example.com",
        "localhost-no-dot": "notlocalhost",
        "below-link-local": "[fe7f:ffff::1]",
        "above-link-local": "[fec0::1]",
        "private-address": "192.168.0.1",
    }.items():
        yield public(name, "This host is not local.", asked(file(), url=f"http://{host}/a"))


def vectors() -> Iterator[Json]:
    for make in (basics, parameters, paths, random_texts, headers, hosts):
        yield from make()
