"""AES-GCM under one key for each dataset, wrapped by a master key that the database never sees."""

import hashlib
import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, encode_sorted

_NONCE_BYTES = 12


class Undecryptable(Refused):
    """The key is wrong, or the stored bytes were changed."""


class Cipher:
    """A Codec. What it seals opens only under the same key, for the same dataset."""

    def __init__(self, key: bytes, dataset_id: str) -> None:
        self.name = f"aes-gcm:{dataset_id}"
        self._aes = AESGCM(key)
        self._dataset = dataset_id.encode()

    def seal(self, payload: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aes.encrypt(nonce, payload, self._dataset)

    def unseal(self, stored: bytes) -> bytes:
        try:
            return self._aes.decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], self._dataset)
        except (InvalidTag, ValueError):
            raise Undecryptable(
                f"What the store holds of dataset {self._dataset.decode()} was changed after it "
                "was encrypted. Delete the dataset, and import it again."
            ) from None


class MasterKey:
    def __init__(self, secret: bytes) -> None:
        # Stretched, since a person may have chosen it.
        keys = hashlib.scrypt(secret, salt=b"truegate master key", n=2**14, r=8, p=1, dklen=64)
        self._wrapping, self._hashing = keys[:32], keys[32:]

    def new_key(self, dataset_id: str) -> bytes:
        """A random key for the dataset, wrapped."""
        return Cipher(self._wrapping, dataset_id).seal(os.urandom(32))

    def cipher(self, dataset_id: str, wrapped: bytes) -> Cipher:
        return Cipher(Cipher(self._wrapping, dataset_id).unseal(wrapped), dataset_id)

    def digest(self, value: Json) -> str:
        """The same for equal values in any dataset, and of no use for checking a guess."""
        return f"hmac-sha256:{hmac.digest(self._hashing, encode_sorted(value), 'sha256').hex()}"
