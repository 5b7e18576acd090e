"""A URL's name and version, and who may have its file. It parses ASCII hosts alone."""

import hashlib
import ipaddress
import re
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from urllib.parse import SplitResult, parse_qsl, quote, urljoin, urlsplit

from . import digests, ids
from .common import Json, Refused
from .headers import Head

ANONYMOUS = "accept accept-charset accept-encoding accept-language cache-control connection dnt pragma user-agent"
HASH = re.compile("(sha256:)?([0-9a-fA-F]{40}|[0-9a-fA-F]{60}|[0-9a-fA-F]{64})")
CREDENTIAL = re.compile(
    "auth|credential|hdnt|hmac|jwt|passw|policy|secret|session|signature|ticket|token|(key|keyid|pass|pwd|sid|sig)$"
)
VERSION = re.compile("build|commit|generation|ref|release|rev|revision|tag|v|version|versionid")
FILE = re.compile("file|filename|id|name|path")
PRIVATE = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"]
FIXED_TIMES = [0, 1, 315_532_800, 315_619_200, 499_162_500]
Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass
class Hop:
    url: SplitResult
    head: Head
    addresses: list[Address]
    sent_cookie: bool


def parse(text: str) -> SplitResult:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise Refused("no HTTP URL")
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    port = "" if url.port in (None, {"http": 80, "https": 443}[url.scheme]) else f":{url.port}"
    path = quote(urljoin("http://host/", url.path).removeprefix("http://host"), safe="%/!$&'()*+,;=:@[]|")
    path = re.sub("%([0-9a-fA-F]{2})?", lambda escape: escape[0].upper() if escape[1] else "%25", path)
    return SplitResult(url.scheme, host + port, path, quote(url.query, safe="%/!$&()*+,;=:@[]|?\\^`{}"), "")


def looks_random(text: str) -> bool:
    runs = re.findall("[0-9a-zA-Z]{16,}", text)
    is_mixed = any(sum(bool(re.search(kind, run)) for kind in ("[0-9]", "[a-z]", "[A-Z]")) > 1 for run in runs)
    return is_mixed or bool(re.fullmatch("[-0-9a-fA-F]{36}", text))


def is_signed(url: SplitResult) -> bool:
    return any(
        CREDENTIAL.search(name.lower())
        or looks_random(name)
        or (looks_random(value) and not VERSION.fullmatch(name.lower()))
        for name, value in parse_qsl(url.query, keep_blank_values=True)
    )


def has_token(url: SplitResult) -> bool:
    segments = re.sub(r"/[^/]*\.[^/]*$", "", url.path).split("/")
    return any(looks_random(it) and not HASH.fullmatch(it) for it in segments)


def place(url: SplitResult) -> str:
    names = [(pair, pair.partition("=")[0].lower()) for pair in url.query.split("&")]
    query = "&".join(
        pair for pair, name in names if not is_signed(url) or VERSION.fullmatch(name) or FILE.fullmatch(name)
    )
    return f"{url.path}?{query}" if query else url.path


def literal(url: SplitResult) -> Address | None:
    try:
        return ipaddress.ip_address(url.hostname or "")
    except ValueError:
        return None


def is_local(hop: Hop) -> bool:
    addresses = [address] if (address := literal(hop.url)) else hop.addresses
    by_name = (hop.url.hostname or "").rstrip(".").rpartition(".")[2] == "localhost"
    return by_name or any(it.is_loopback or it.is_link_local or it.is_unspecified for it in addresses)


def is_made_of_fixed_time(tag: str, length: int | None) -> bool:
    times = [f"{seconds * 1000**unit:x}" for seconds in FIXED_TIMES for unit in range(4)]
    return length is not None and any(tag in (f"{time}-{length:x}", f"{length:x}-{time}") for time in times)


def validator_of(head: Head) -> str | None:
    tag, date = (text if len(text.encode()) <= 1024 else "" for text in map(head.get, ("etag", "last-modified")))
    bare, is_fixed = tag.removeprefix("W/").strip('"'), bool(date) and parsedate_to_datetime(date).year < 1990
    if not bare or is_fixed or (not date and is_made_of_fixed_time(bare, head.file_length())):
        tag = ""
    if is_fixed or date == head.get("date"):
        date = ""
    if tag and not tag.startswith("W/"):
        return tag
    return f"{date}\ntag {tag}" if tag and date else date or None


def circumstances(hops: list[Hop], headers: list[tuple[str, str]]) -> str:
    first, last, lines = hops[0], hops[-1], []
    private = [it for it in first.addresses if any(it in ipaddress.ip_network(network) for network in PRIVATE)]
    if private and not literal(first.url):
        lines.append(f"address {min(private, key=lambda it: (it.version, it.packed))}")
    if place(last.url) != place(first.url):
        lines.append(f"place {place(last.url)}")
    varied = [pair for pair in sorted(headers) if pair[0] in ANONYMOUS.split() and last.head.has("vary", pair[0])]
    lines += [f"header {name}: {value}" for name, value in varied]
    return "".join(f"\n{line}" for line in lines)


def forbids_sharing(hop: Hop) -> bool:
    varies = hop.head.has("vary", "*") or (hop.sent_cookie and hop.head.has("vary", "cookie"))
    return varies or hop.head.has("cache-control", "private")


def describe(given: Json) -> Json:
    url, typed, hops = parse(given["url"]), urlsplit(given["url"]), []
    name = ids.identify({"of": "name", "bytes": url.geturl().encode().hex()})["id"]
    answer: Json = {"canonical": url.geturl(), "name": name, "user_digests": digests.in_fragment(typed.fragment)}
    for response in given["responses"]:
        head, addresses = Head(response), list(map(ipaddress.ip_address, response.get("addresses", [])))
        hops.append(Hop(url, head, addresses, response.get("sent_cookie", False)))
        url = parse(urljoin(url.geturl(), head.get("location")))
    if not hops:
        return answer

    headers, last = [(name.lower(), value) for name, value in given["headers"]], hops[-1].head
    found, length = digests.offered([hop.head for hop in hops]), last.file_length()
    strong = [it["digest"] for it in found if it["binding"] and it["digest"].startswith(("sha256", "sha512"))]
    if validator := validator_of(last) or min(strong, default=None):
        validator += circumstances(hops, headers)
    if validator and length is not None:
        version = {"of": "version", "name": name, "length": length, "bytes": validator.encode().hex()}
        answer["content"] = ids.identify(version)["id"]
    is_secret = "@" in typed.netloc or is_signed(typed) or has_token(typed)
    has_credential = is_secret or any(it[0] not in ANONYMOUS.split() for it in headers)
    private = has_credential or any(map(forbids_sharing, hops)) or last.has("cache-control", "no-store")
    local = any(map(is_local, hops))
    return answer | {"validator": validator, "length": length, "digests": found, "private": private, "local": local}


def samples(given: Json) -> Json:
    length, digest = given["length"], hashlib.sha256(bytes.fromhex("".join(given["samples"]))).hexdigest()
    size = min(max(length // 1000, 32), 16384)
    head = length if length <= 1024 else min(2 * size, 1024)
    tail = max(length - size, head)
    return {"head": head, "tail": tail, "validator": f"{given['validator']}\nsamples {digest}"}
