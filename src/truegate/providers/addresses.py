"""What can be said of an address before any secret is read."""

import ipaddress
from urllib.parse import urlsplit

from truegate.core.secrets import REFERENCE, masked


def host_of(url: str) -> str:
    """The host, or nothing where the environment supplies it. ValueError if it is no URL."""
    if url.startswith("${"):
        return ""
    try:
        parts = urlsplit(REFERENCE.sub("1", url))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    raise ValueError(f"{masked(url, 'url')} is not a URL. Write it as https://host/path.")


def is_loopback(host: str) -> bool:
    """By the text of the host alone: what a name resolves to can change before it is used."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def joined(base_url: str, path: str) -> str:
    """`path` under `base_url`, whose query stays at the end."""
    base, mark, query = base_url.partition("?")
    return f"{base.rstrip('/').removesuffix(path)}{path}{mark}{query}"


def versioned(base_url: str, path: str) -> str:
    """`path` under /v1, unless the base already ends so. Tools differ in which they take."""
    return path if base_url.partition("?")[0].rstrip("/").endswith("/v1") else f"/v1{path}"
