"""The proxy that the environment names for an address."""

import ipaddress
import urllib.request
from contextlib import suppress

from yarl import URL

from truegate.core.secrets import Secrets


def proxy_for(url: URL, secrets: Secrets) -> URL | None:
    """Once for an endpoint: aiohttp's `trust_env` would look again for every request."""
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or _is_exempt(url, proxies.get("no", "")):
        return None
    proxy = URL(address if "://" in address else f"http://{address}")
    if proxy.scheme not in ("http", "https"):
        raise ValueError(
            f"the environment names a {proxy.scheme} proxy, and only HTTP proxies are supported. "
            f"Set {url.scheme}_proxy or no_proxy."
        )
    secrets.keep(proxy.password or "")
    return proxy


def _is_exempt(url: URL, no_proxy: str) -> bool:
    """urllib knows host names. curl and Go also take ranges, such as 10.0.0.0/8."""
    host = "127.0.0.1" if url.host == "localhost" else url.host or ""
    for entry in no_proxy.replace(",", " ").split():
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        name = entry.lower().removeprefix("*").lstrip(".")
        if entry == "*" or f".{url.host}".endswith(f".{name}"):
            return True
    return bool(urllib.request.proxy_bypass(f"{url.host_subcomponent}:{url.port}"))
