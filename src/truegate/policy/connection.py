"""One attempt at a provider. Its errors quote no reply, since a reply may echo the input."""

import asyncio
from collections.abc import Iterable

from msgspec import structs

from truegate.core.errors import CallError
from truegate.core.interfaces import MAX_REPLY_BYTES, Context, Listener
from truegate.core.records import Outcome
from truegate.policy.provider import Provider
from truegate.providers.client import ModelEndpoint


class _DiscreetEndpoint(ModelEndpoint):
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
        model = structs.replace(provider.as_model(), max_reply_bytes=max_reply_bytes)
        self._endpoint = _DiscreetEndpoint(model, context)
        self._provider = provider
        self._ids = list(ids)

    async def send(self, body: bytes, listener: Listener | None = None) -> Outcome:
        """A probability for every id, or an error. A lost call is a CallError."""
        try:
            async with asyncio.timeout(self._provider.timeout):
                outcome = self._provider.answers(await self._endpoint.send(body, listener))
        except TimeoutError:
            raise CallError(f"timed out after {self._provider.timeout:g} s", "transport") from None
        if outcome.error:
            return outcome
        answers = outcome.output if isinstance(outcome.output, dict) else {}
        for name in self._ids:
            if type(answers.get(name)) not in (int, float) or not 0 <= answers[name] <= 1:
                # Not a CallError, so that the tokens that it used are still counted.
                error = f"the reply has no probability from 0 to 1 for the detector {name!r}"
                return structs.replace(outcome, output=None, error=error, error_kind="reply")
        return structs.replace(outcome, output={name: float(answers[name]) for name in self._ids})
