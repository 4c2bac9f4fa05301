"""The DSSE envelope. It has one spelling, so that no byte of it can change unnoticed."""

from base64 import b64encode
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import Struct

from truegate.evidence.keys import pem_of, public_key

if TYPE_CHECKING:
    from securesystemslib.signer import CryptoSigner, SSlibKey

BUNDLE_FORMAT = "truegate-bundle/1"
PAYLOAD_TYPE = "application/vnd.in-toto+json"


class _Signature(Struct, frozen=True):
    sig: bytes


class _Envelope(Struct, frozen=True, rename="camel"):
    payload: bytes
    signatures: list[_Signature]
    public_key: str | None = None


class Opened(NamedTuple):
    """`signer` made the signature. Whether to trust that key is the reader's decision."""

    payload: bytes
    signer: "SSlibKey | None"


def seal(payload: bytes, signer: "CryptoSigner | None") -> bytes:
    if signer is None:
        return _encode(payload, None, b"")
    from securesystemslib.dsse import Envelope

    signature = Envelope(payload, PAYLOAD_TYPE, {}).sign(signer)
    return _encode(payload, signer.public_key, bytes.fromhex(signature.signature))


def _encode(payload: bytes, key: "SSlibKey | None", signature: bytes) -> bytes:
    """Readers of DSSE ignore the two extra fields. With `publicKey`, a damaged signature shows
    even to someone who was given no key."""
    import rfc8785

    signatures = [{"keyid": key.keyid, "sig": b64encode(signature).decode()}] if key else []
    return rfc8785.dumps(
        {
            "format": BUNDLE_FORMAT,
            "payload": b64encode(payload).decode(),
            "payloadType": PAYLOAD_TYPE,
            "publicKey": pem_of(key) if key else None,
            "signatures": signatures,
        }
    )


def unseal(encoded: bytes) -> Opened:
    """Raises ValueError unless the envelope is exactly as `seal` wrote it."""
    try:
        found = msgspec.json.decode(encoded, type=_Envelope)
        key = public_key(found.public_key) if found.public_key else None
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise ValueError("it is not a whole envelope") from None
    signature = found.signatures[0].sig if found.signatures else b""
    if _encode(found.payload, key, signature) != encoded:
        raise ValueError("it was changed after it was written")
    if key:
        _check_signature(found.payload, key, signature)
    return Opened(found.payload, key)


def _check_signature(payload: bytes, key: "SSlibKey", signature: bytes) -> None:
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError
    from securesystemslib.signer import Signature

    signatures = {key.keyid: Signature(key.keyid, signature.hex())}
    try:
        Envelope(payload, PAYLOAD_TYPE, signatures).verify([key], 1)
    except VerificationError:
        raise ValueError("its signature does not match what it holds") from None


def as_sigstore_bundle(encoded: bytes) -> bytes:
    """A signed envelope as `cosign --bundle` takes it. No transparency log has it."""
    found = msgspec.json.decode(encoded)
    [signature] = found["signatures"]
    # cosign passes over a signature whose `keyid` is not in its own form.
    hint = signature.pop("keyid")
    envelope = {key: found[key] for key in ("payload", "payloadType", "signatures")}
    return msgspec.json.encode(
        {
            "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
            "verificationMaterial": {"publicKey": {"hint": hint}},
            "dsseEnvelope": envelope,
        }
    )
