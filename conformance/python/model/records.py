"""Noise's cipher state, and the records that it protects after the handshake."""

from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

from .common import Cursor, Refused

TAG = 16
REKEY_EVERY = 65_536


class Cipher:
    """One direction's key, and its count of messages."""

    def __init__(self, key: bytes, aes: bool = False) -> None:
        self.algorithm: type[AESGCM | ChaCha20Poly1305] = AESGCM if aes else ChaCha20Poly1305
        self.order: Literal["big", "little"] = "big" if aes else "little"
        self.aead = self.algorithm(key)
        self.count = 0

    def nonce(self, count: int) -> bytes:
        return bytes(4) + count.to_bytes(8, self.order)

    def advance(self) -> None:
        self.count += 1
        if self.count % REKEY_EVERY == 0:
            self.aead = self.algorithm(self.aead.encrypt(self.nonce(2**64 - 1), bytes(32), b"")[:32])

    def encrypt(self, plaintext: bytes, associated: bytes = b"") -> bytes:
        ciphertext = self.aead.encrypt(self.nonce(self.count), plaintext, associated)
        self.advance()
        return ciphertext

    def decrypt(self, ciphertext: bytes, associated: bytes = b"") -> bytes:
        try:
            plaintext = self.aead.decrypt(self.nonce(self.count), ciphertext, associated)
        except InvalidTag:
            raise Refused("wrong tag") from None
        self.advance()
        return plaintext


def take_whole(stream: Cursor, prefix: int, least: int, most: int) -> bytes | None:
    """The message after a length of `prefix` bytes, once it has arrived. A wrong length is refused before that."""
    if len(stream.rest) < prefix:
        return None
    length = int.from_bytes(stream.rest[:prefix], "big")
    if not least <= length <= most:
        raise Refused("length out of range")
    return stream.take(prefix + length)[prefix:] if len(stream.rest) >= prefix + length else None


class Records:
    def __init__(self, sending: Cipher, receiving: Cipher, size: int) -> None:
        self.sending, self.receiving, self.size = sending, receiving, size

    def seal(self, plaintext: bytes) -> bytes:
        if len(plaintext) > self.size:
            raise Refused("too long for a record")
        return (len(plaintext) + TAG).to_bytes(4, "big") + self.sending.encrypt(plaintext)

    def open(self, stream: Cursor) -> list[bytes]:
        opened = []
        while (record := take_whole(stream, 4, TAG, self.size + TAG)) is not None:
            opened.append(self.receiving.decrypt(record))
        return opened
