"""Signing keys: ECDSA on P-256 as PEM files, which cosign and OpenSSL read too."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from truegate.core.errors import Refused, missing_extra
from truegate.core.files import check_size, ignore_in_git, open_text

if TYPE_CHECKING:
    from securesystemslib.signer import CryptoSigner, SSlibKey

_SCHEME = "ecdsa-sha2-nistp256"
_MAX_KEY_BYTES = 2**20


def require_signing() -> None:
    try:
        import cryptography  # noqa: F401
        import securesystemslib  # noqa: F401
    except ImportError:
        raise missing_extra("A signature", "sign") from None


def write_key_pair(path: Path) -> tuple[Path, str]:
    """Returns the public key's file and the key's id. No file is overwritten."""
    require_signing()
    from securesystemslib.signer import CryptoSigner

    signer, public = CryptoSigner.generate_ecdsa(), Path(f"{path}.pub")
    files = {
        path: (signer.private_bytes, 0o600),
        public: (pem_of(signer.public_key).encode(), 0o644),
    }
    if taken := [str(file) for file in files if os.path.lexists(file)]:
        raise Refused(f"{', '.join(taken)}: already there. Name a new file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ignore_in_git(path.parent, [path.name])
        for file, (content, mode) in files.items():
            descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(content)
    except OSError as error:
        raise Refused(f"{path}: cannot write there: {error.strerror}. Name another.") from None
    return public, signer.public_key.keyid


def read_signer(path: Path) -> "CryptoSigner":
    with _key_file(path, "private", "FILE") as pem:
        from cryptography.hazmat.primitives.serialization import load_pem_private_key
        from securesystemslib.signer import CryptoSigner

        signer = CryptoSigner(load_pem_private_key(pem.encode(), None))
        _check_scheme(signer.public_key)
        return signer


def read_public_key(path: Path) -> "SSlibKey":
    with _key_file(path, "public", "FILE.pub") as pem:
        return public_key(pem)


def public_key(pem: str) -> "SSlibKey":
    """The key in a PEM text, or ValueError."""
    require_signing()
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_public_key
    from securesystemslib.signer import SSlibKey

    try:
        key = SSlibKey.from_crypto(load_pem_public_key(pem.encode()))
    except UnsupportedAlgorithm as error:
        raise ValueError(error) from None
    _check_scheme(key)
    return key


def pem_of(key: "SSlibKey") -> str:
    return str(key.keyval["public"])


def _check_scheme(key: "SSlibKey") -> None:
    if key.scheme != _SCHEME:
        raise ValueError(f"the key is {key.scheme}")


@contextmanager
def _key_file(path: Path, kind: str, which: str) -> Iterator[str]:
    """The file's text. No error quotes it."""
    require_signing()
    from cryptography.exceptions import UnsupportedAlgorithm

    remedy = f"Give the {which} that `truegate keygen FILE` writes."
    check_size(path, _MAX_KEY_BYTES, remedy)
    with open_text(path, "latin-1") as stream:
        text = stream.read()
    try:
        yield text
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise Refused(f"{path}: not an unencrypted P-256 {kind} key in PEM. {remedy}") from None
