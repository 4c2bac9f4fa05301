"""One attempt at a provider. Its errors quote no reply, since a reply may echo the input."""

import asyncio
from collections.abc import Iterable

from aiohttp import ClientResponse
from msgspec import structs

from truegate.core.errors import CallError
from truegate.core.interfaces import MAX_REPLY_BYTES, Context
from truegate.core.records import Outcome
from truegate.policy.provider import Provider
from truegate.providers.http import Endpoint, resolve_url
from truegate.providers.keys import api_key


class _DiscreetEndpoint(Endpoint):
    def quote(self, text: str | bytes) -> str:
        return "[withheld]"


class Connection:
    """Reads the key. Raises Refused or ValueError if the provider's settings cannot work."""

    def __init__(
        self,
        provider: Provider,
        ids: Iterable[str],
        context: Context,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        url, secrets = resolve_url(provider.url, context.secrets), context.secrets
        key = api_key(
            url,
            provider.vendor_url,
            provider.key_name,
            provider.api_key_env,
            secrets,
            provider.model,
        )
        headers = {"authorization": f"Bearer {key.value}"} if key.value else {}
        self._endpoint = _DiscreetEndpoint(
            provider.url, headers | provider.headers, max_reply_bytes, context
        )
        self._endpoint.advice_on_denial = key.withheld
        self._provider = provider
        self._ids = list(ids)

    async def send(self, body: bytes) -> Outcome:
        """A probability for every id, or an error. A lost call is a CallError."""
        try:
            async with asyncio.timeout(self._provider.timeout):
                return await self._endpoint.post(body, self._read)
        except TimeoutError:
            raise CallError(f"timed out after {self._provider.timeout:g} s", "transport") from None

    async def _read(self, response: ClientResponse) -> Outcome:
        reply = await self._endpoint.read_json(response)
        try:
            outcome = self._provider.outcome(reply)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise CallError(
                f"HTTP {response.status}, but the reply holds no answer", "reply"
            ) from None
        if outcome.error:
            return outcome
        answers = outcome.output if isinstance(outcome.output, dict) else {}
        for name in self._ids:
            if type(answers.get(name)) not in (int, float) or not 0 <= answers[name] <= 1:
                # Not a CallError, so that the tokens that it used are still counted.
                error = f"the reply has no probability from 0 to 1 for the detector {name!r}"
                return structs.replace(outcome, output=None, error=error, error_kind="reply")
        return structs.replace(outcome, output={name: float(answers[name]) for name in self._ids})
