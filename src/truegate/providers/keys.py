"""Which API key a request carries. A vendor's key goes to nobody else unless a suite names it."""

from contextlib import suppress
from typing import NamedTuple

from yarl import URL

from truegate.core.secrets import Secrets
from truegate.providers.addresses import is_loopback
from truegate.providers.directory import is_under
from truegate.providers.model import Model


class ApiKey(NamedTuple):
    """`withheld` is what to say if the server turns the request away for want of a key."""

    value: str | None
    withheld: str = ""


def api_key(model: Model, url: URL, secrets: Secrets) -> ApiKey:
    """The key for `url`: that in `api_key_env`, or else the provider's where it may go."""
    row, host = model.vendor, url.host or ""
    name = model.api_key_env or next(filter(secrets.get, row.keys), row.keys[0])
    own = URL(row.url or "")
    is_vendor = url.scheme == own.scheme and is_under(host, own.host or "")
    if model.api_key_env or (row.needs_key and (is_vendor or not (row.url or is_loopback(host)))):
        return ApiKey(secrets.keep(secrets.require(name, f"The model {model.model}")))
    if not (key := secrets.get(name)):  # A server of one's own often takes none.
        return ApiKey(None)
    secrets.keep(key)
    with suppress(ValueError):
        chosen = row.url_env and secrets.get(row.url_env)
        if model.provider or is_loopback(host) or (chosen and URL(chosen).origin() == url.origin()):
            return ApiKey(key)
    advice = f"{name} was not sent, since {host} is not its vendor's."
    return ApiKey(None, f"{advice} Name this server's key with `api_key_env`.")
