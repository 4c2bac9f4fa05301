"""One call on its way through the proxy: to the provider by the meter, and back to the agent."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from aiohttp import StreamReader, web
from msgspec import structs

from truegate.core import jsontext
from truegate.core.errors import CallError
from truegate.core.interfaces import Context, Listener
from truegate.core.jsontext import Json, as_text, unpacked
from truegate.core.records import Outcome
from truegate.core.secrets import Secrets
from truegate.providers.client import ModelEndpoint
from truegate.providers.embedding_model import EmbeddingModel
from truegate.providers.sse import Event
from truegate.providers.streaming import EVENT_STREAM, Reading
from truegate.proxy.clock import CallClock
from truegate.proxy.requests import Asked

# In a kept or recorded call's `details`: the provider's own reply, whole or as a stream's events.
BODY, EVENTS = "body", "events"
# Its status if that was an error, and how much longer the call made its trial take.
STATUS, SHARE = "status", "added_ms"


class RelayEndpoint(ModelEndpoint):
    """A model's endpoint, whose outcomes also hold the reply as it came."""

    def __init__(self, asked: Asked, context: Context) -> None:
        super().__init__(asked.model, context)
        self.headers.update(asked.headers)
        # What is wrong with the agent's own request would be wrong in production too.
        self.mends_the_limit = asked.added_limit
        self._embeds = isinstance(asked.model, EmbeddingModel)

    def outcome_of(self, reply: Json) -> Outcome:
        if self._embeds:  # The vectors may be in base64, and only the bill is needed.
            bill = super().outcome_of(reply | {"data": [], "embeddings": []})
            outcome = structs.replace(bill, output="(embeddings)")
        else:
            outcome = super().outcome_of(reply)
        return structs.replace(outcome, details={BODY: reply})


def refusal(status: int, message: str) -> web.Response:
    """An error that every vendor's client can read, and that none sends again."""
    error = {"type": "truegate_refusal", "code": status, "message": f"Truegate: {message}"}
    body = jsontext.encode({"type": "error", "error": error})
    headers = {"x-should-retry": "false"}
    return web.Response(status=status, body=body, content_type="application/json", headers=headers)


class Relay:
    """The Route of one request, which also answers the agent."""

    def __init__(
        self,
        request: web.BaseRequest,
        asked: Asked,
        endpoint: RelayEndpoint | None,
        secrets: Secrets,
        clock: CallClock,
    ) -> None:
        self._request = request
        self._asked = asked
        self._endpoint = endpoint
        self._secrets = secrets
        self._clock = clock
        # False for a call that was kept or recorded.
        self.was_sent = False
        self._stream: web.StreamResponse | None = None
        self._events: list[Json] = []
        self._passed = 0
        self._fault: CallError | None = None

    async def send(self, body: bytes, listener: Listener | None = None) -> Outcome:
        self._events, self._fault, self.was_sent = [], None, True
        try:
            with self._clock.sending():
                outcome = await self._post(body, listener)
        except CallError as fault:
            self._fault = fault
            fault.retryable &= self._stream is None  # The agent has part of this one.
            if fault.status and fault.status >= 400:
                text = self._secrets.redact_error(fault.body.decode(errors="replace"))
                fault.details = {STATUS: fault.status, BODY: unpacked(text)}
            raise
        return structs.replace(outcome, details=outcome.details | {SHARE: self._clock.take_share()})

    async def _post(self, body: bytes, listener: Listener | None) -> Outcome:
        assert self._endpoint
        if not self._asked.model.stream:
            return await self._endpoint.send(body, listener)
        reading = _Passing(self._endpoint, self._asked, self._events, self._pass_on)
        outcome = await self._endpoint.post(body, reading.read, listener=listener)
        return structs.replace(outcome, details={EVENTS: self._events})

    async def _pass_on(self) -> None:
        """An agent that hangs up does not end the call, whose cost is yet to come."""
        events, self._passed = self._events[self._passed :], len(self._events)
        if not events:
            return
        with suppress(ConnectionError):
            if self._stream is None:
                self._stream = web.StreamResponse(headers={"content-type": EVENT_STREAM})
                await self._stream.prepare(self._request)
            shown = (it for it in events if not (self._asked.added_usage and _is_only_usage(it)))
            if data := b"".join(map(self._framed, shown)):
                await self._stream.write(data)

    def _framed(self, event: Sequence[Json]) -> bytes:
        *name, data = event
        lines = as_text(self._redacted(data)).replace("\n", "\ndata: ")
        named = f"event: {name[0]}\n" if name else ""
        return f"{named}data: {lines}\n\n".encode()

    def _redacted(self, data: Json) -> Json:
        return self._secrets.redact(data) if self._secrets.occur_in(jsontext.encode(data)) else data

    async def answer(self, outcome: Outcome) -> web.StreamResponse:
        """Give the agent the rest of the reply, now that the call is settled."""
        if outcome.error is None and BODY in outcome.details:
            body = jsontext.encode(self._redacted(outcome.details[BODY]))
            return web.Response(body=body, content_type="application/json")
        if outcome.error is not None and self._stream is None:
            return self._failure(outcome)
        self._events = outcome.details.get(EVENTS, self._events)
        await self._pass_on()
        if outcome.error is not None and (transport := self._request.transport):
            transport.close()  # So that half a reply does not pass for a whole one.
        return self._stream or refusal(502, "the call has no reply")

    def _failure(self, outcome: Outcome) -> web.Response:
        """The provider's own error where there is one, since the agent's client acts on it."""
        fault = self._fault
        if not (status := outcome.details.get(STATUS)):
            failure = refusal(502, self._secrets.redact_error(outcome.error))
            if not fault or fault.kind == "transport":
                del failure.headers["x-should-retry"]
            return failure
        body, after = outcome.details[BODY], fault and fault.retry_after
        wait = {} if after is None else {"retry-after": f"{after:g}"}
        kind = "application/json" if isinstance(body, dict | list) else "text/plain"
        return web.Response(status=status, text=as_text(body), content_type=kind, headers=wait)


class _Passing(Reading):
    """Passes on each event before it waits for the next. The last waits until the call is settled,
    so that the agent's next call is never on the ledger before this one is kept."""

    def __init__(
        self,
        endpoint: RelayEndpoint,
        asked: Asked,
        events: list[Json],
        pass_on: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(endpoint, asked.model.wire.stream_reader(), endpoint.max_reply_bytes)
        self._seen = events
        self._pass_on = pass_on

    def _interpret(self, events: list[Event]) -> None:
        for name, text, _ in events:
            data = found if isinstance(found := unpacked(text), dict) else text
            self._seen.append([data] if name == "message" else [name, data])
        super()._interpret(events)

    async def _next(self, content: StreamReader) -> bytes:
        if not self._whole:
            await self._pass_on()
        return await super()._next(content)


def _is_only_usage(event: Sequence[Json]) -> bool:
    data = event[-1]
    return isinstance(data, dict) and bool(data.get("usage")) and not data.get("choices")
