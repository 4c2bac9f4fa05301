"""Whether a route is up and guarded, learnt from requests that it must reject, and so for free."""

import asyncio
from typing import TYPE_CHECKING

from truegate.core.errors import CallError
from truegate.core.interfaces import Probe
from truegate.providers.http import Endpoint

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_INVALID = (400, 422)
_UNAUTHORISED = (401, 403)
_ADVICE = {
    401: "Check the credentials.",
    403: "Check the credentials, and the origins that the app allows.",
    404: "Check `url`.",
    405: "Check `url`.",
    429: "The route is throttling: wait for it.",
}


async def probe_route(signed: Endpoint, anonymous: Endpoint | None, seconds: float) -> list[Probe]:
    """Post `{}` with credentials and without. `anonymous` is None where there are none."""
    asked = f"An empty body{' with credentials' if anonymous else ''}"
    status, seen = await _post_empty(signed, seconds)
    if status is None:
        return [Probe(False, f"{asked} got no answer: {seen}. Start the app, and check `url`.")]
    if status in _INVALID:
        first = Probe(True, f"{asked} got HTTP {status}, the route's validation error.")
    else:
        advice = _ADVICE.get(status, "The route must reject a request that has no message.")
        first = Probe(False, f"{asked} should get 400 or 422, but got {seen}. {advice}")
    if not anonymous:
        return [first]
    asked = "An empty body without credentials"
    status, seen = await _post_empty(anonymous, seconds)
    if status in _UNAUTHORISED:
        return [first, Probe(True, f"{asked} got HTTP {status}.")]
    advice = "The route must check credentials before anything else."
    return [first, Probe(False, f"{asked} should get 401 or 403, but got {seen}. {advice}")]


async def _post_empty(endpoint: Endpoint, seconds: float) -> tuple[int | None, str]:
    async def accepted(response: "ClientResponse") -> tuple[int, str]:
        return response.status, f"HTTP {response.status}"

    try:
        async with asyncio.timeout(seconds):
            return await endpoint.post(b"{}", accepted)
    except CallError as fault:
        return fault.status, str(fault)
    except TimeoutError:
        return None, f"a timeout after {seconds:g} s"
