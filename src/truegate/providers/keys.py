"""Which API key a request carries. A vendor's key goes to nobody else unless a suite names it."""

from contextlib import suppress
from typing import NamedTuple

from yarl import URL

from truegate.core.secrets import Secrets
from truegate.providers.addresses import is_loopback


class ApiKey(NamedTuple):
    """`withheld` is what to say if the server turns the request away for want of a key."""

    value: str | None
    withheld: str = ""


def api_key(
    url: URL, vendor_url: str, vendor_key: str, named: str | None, secrets: Secrets, model: str
) -> ApiKey:
    """The key for `url`: that in the variable `named`, or else the vendor's where it may go."""
    vendor, host = URL(vendor_url), url.host or ""
    is_vendor = url.scheme == vendor.scheme and f".{host}".endswith(f".{vendor.host}")
    if named or is_vendor:
        return ApiKey(secrets.keep(secrets.require(named or vendor_key, f"The model {model}")))
    if not (key := secrets.get(vendor_key)):  # A server of one's own often takes none.
        return ApiKey(None)
    secrets.keep(key)
    with suppress(ValueError):
        chosen = secrets.get(vendor_key.replace("API_KEY", "BASE_URL"))
        if is_loopback(host) or (chosen and URL(chosen).origin() == url.origin()):
            return ApiKey(key)
    advice = f"{vendor_key} was not sent, since {host} is not its vendor's."
    return ApiKey(None, f"{advice} Name this server's key with `api_key_env`.")
