"""The vocabulary of requests to an origin. Its file has 1,000 bytes."""

from typing import Any

from .kit import Json

URL = "https://example.com/a.iso"
TAG = {"ETag": '"v1"'}


def response(status: int, headers: dict[str, str], **more: Any) -> Json:
    return {"status": status, "headers": [list(pair) for pair in headers.items()], **more}


def file(headers: dict[str, str] = TAG, **more: Any) -> Json:
    return response(200, {"Content-Length": "1000", **headers}, **more)


def part(headers: dict[str, str] = TAG) -> Json:
    return response(206, {"Content-Range": "bytes 0-9/1000", **headers})


def redirect(location: str, headers: dict[str, str] | None = None, **more: Any) -> Json:
    return response(302, {"Location": location, **(headers or {})}, **more)


def asked(*responses: Json, url: str = URL, headers: dict[str, str] | None = None) -> Json:
    return {"url": url, "headers": [list(pair) for pair in (headers or {}).items()], "responses": list(responses)}
