"""The head of an HTTP response."""

import re

from .common import Json


class Head:
    def __init__(self, response: Json) -> None:
        self.status: int = response["status"]
        self._fields: list[tuple[str, str]] = [(name.lower(), value.strip()) for name, value in response["headers"]]

    def get(self, name: str) -> str:
        return next((value for key, value in self._fields if key == name), "")

    def items(self, name: str) -> list[str]:
        return [item.strip() for key, value in self._fields if key == name for item in value.split(",") if item.strip()]

    def has(self, name: str, token: str) -> bool:
        return any(re.split("[=;]", item)[0].strip().lower() == token for item in self.items(name))

    def is_encoded(self) -> bool:
        return any(coding.lower() != "identity" for coding in self.items("content-encoding"))

    def file_length(self) -> int | None:
        if self.status == 206:
            text = self.get("content-range").rpartition("/")[2]
        else:
            text = "" if self.get("transfer-encoding") else self.get("content-length")
        return int(text) if text.isdigit() else None
