"""The Noise handshake of a link."""

import hashlib

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .common import Cursor, Refused
from .records import TAG, Cipher

NAME = b"Noise_XXpsk0_25519_ChaChaPoly_SHA256"
PROLOGUE = b"lanfirst/1"
PATTERN = [["psk", "e"], ["e", "ee", "s", "es"], ["s", "se"]]


class Handshake:
    """One end's state. Its own keys and the far end's are found by their tokens, "s" and "e"."""

    cipher: Cipher  # The first token, "psk", sets it, so nothing but an ephemeral key goes in clear.

    def __init__(self, initiator: bool, static: bytes, ephemeral: bytes, psk: bytes) -> None:
        self.initiator, self.psk = initiator, psk
        self.ours = {"s": X25519PrivateKey.from_private_bytes(static)}
        self.ours["e"] = X25519PrivateKey.from_private_bytes(ephemeral)
        self.theirs: dict[str, bytes] = {}
        self.messages = iter(PATTERN)
        # Noise hashes a name that is longer than a hash, as this one is.
        self.hash = self.chaining_key = hashlib.sha256(NAME).digest()
        self.mix_hash(PROLOGUE)

    def derive(self, material: bytes, count: int) -> list[bytes]:
        # Noise's HKDF is that of RFC 5869, with the chaining key as the salt and no info.
        output = Cursor(HKDF(hashes.SHA256(), 32 * count, self.chaining_key, b"").derive(material))
        return [output.take(32) for _ in range(count)]

    def mix_hash(self, data: bytes) -> None:
        self.hash = hashlib.sha256(self.hash + data).digest()

    def mix_key(self, material: bytes) -> None:
        self.chaining_key, key = self.derive(material, 2)
        self.cipher = Cipher(key)

    def mix_ephemeral(self, public: bytes) -> bytes:
        # With a pre-shared key, this goes into the key too. Otherwise every first message would have the same one.
        self.mix_hash(public)
        self.mix_key(public)
        return public

    def mix_secret(self, token: str) -> None:
        if token == "psk":
            self.chaining_key, hashed, key = self.derive(self.psk, 3)
            self.mix_hash(hashed)
            self.cipher = Cipher(key)
            return
        # The first letter of a token such as "es" is the initiator's key, at either end.
        our, their = (token[0], token[1]) if self.initiator else (token[1], token[0])
        try:
            shared = self.ours[our].exchange(X25519PublicKey.from_public_bytes(self.theirs[their]))
        except ValueError:
            # The library raises this in place of a result of 32 zero bytes.
            raise Refused("low-order key") from None
        self.mix_key(shared)

    def encrypt(self, plaintext: bytes) -> bytes:
        ciphertext = self.cipher.encrypt(plaintext, self.hash)
        self.mix_hash(ciphertext)
        return ciphertext

    def decrypt(self, ciphertext: bytes) -> bytes:
        plaintext = self.cipher.decrypt(ciphertext, self.hash)
        self.mix_hash(ciphertext)
        return plaintext

    def write(self, payload: bytes) -> bytes:
        message = b""
        for token in next(self.messages):
            if token in self.ours:
                public = self.ours[token].public_key().public_bytes_raw()
                message += self.mix_ephemeral(public) if token == "e" else self.encrypt(public)
            else:
                self.mix_secret(token)
        return message + self.encrypt(payload)

    def read(self, message: bytes) -> bytes:
        cursor = Cursor(message)
        for token in next(self.messages):
            if token == "e":
                self.theirs["e"] = self.mix_ephemeral(cursor.take(32))
            elif token == "s":
                self.theirs["s"] = self.decrypt(cursor.take(32 + TAG))
            else:
                self.mix_secret(token)
        return self.decrypt(cursor.rest)

    def split(self, aes: bool) -> tuple[Cipher, Cipher]:
        """The cipher with which this end sends, and the one with which it receives."""
        first, second = (Cipher(key, aes) for key in self.derive(b"", 2))
        return (first, second) if self.initiator else (second, first)
