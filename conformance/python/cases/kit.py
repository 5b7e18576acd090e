"""What every module of cases is written with."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Cases:
    """Makes vectors that share the start of their ID, an operation, a rule and a source."""

    prefix: str
    op: str
    rule: str
    source: str
    level: str = "must"

    def valid(self, name: str, about: str, given: Json, /, **expect: Any) -> Json:
        return self._make(name, about, given, verdict="valid", expect=expect)

    def declines(self, name: str, about: str, given: Json, /, **expect: Any) -> Json:
        return self._make(name, about, given, verdict="valid", declines=True, expect=expect)

    def acceptable(self, name: str, about: str, given: Json, /, **expect: Any) -> Json:
        return self._make(name, about, given, verdict="acceptable", expect=expect)

    def invalid(self, name: str, about: str, given: Json, /, **refusal: Any) -> Json:
        return self._make(name, about, given, verdict="invalid", **({"refusal": refusal} if refusal else {}))

    def _make(self, name: str, about: str, given: Json, **outcome: Any) -> Json:
        head = {"id": f"{self.prefix}/{name}".replace("_", "-"), "rule": self.rule, "level": self.level}
        return {**head, "source": self.source, "about": about, "op": self.op, "input": given, **outcome}


def protocol(section: str) -> str:
    return f"lanfirst protocol 1, {section}"


def sample(label: str, size: int) -> bytes:
    """Bytes that look random, and are the same on every run."""
    return hashlib.shake_128(label.encode()).digest(size)


def flip(data: bytes, index: int) -> bytes:
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


def derive(label: str, data: bytes) -> str:
    return hashlib.sha256(label.encode() + b"\x00" + data).hexdigest()[:40]


def mac(key: bytes, text: bytes) -> bytes:
    return hmac.new(key, text, hashlib.sha256).digest()


def any_of(*patterns: Any) -> Json:
    return {"$any_of": list(patterns)}


def all_of(*patterns: Any) -> Json:
    return {"$all_of": list(patterns)}


def unordered(patterns: list[Any]) -> Json:
    return {"$unordered": patterns}


def among(types: str, pattern: Any) -> Json:
    """Matches a list of messages by those of the named types alone."""
    return {"$where": {"type": any_of(*types.split())}, "$is": pattern}
