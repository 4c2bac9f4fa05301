"""One metered request that is answered by a stream. Once it has begun, it is never sent again."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from truegate.core import jsontext
from truegate.core.bills import totals
from truegate.core.errors import CallError
from truegate.core.interfaces import Charge, Destination, Listener, ModelRequest, TrialContext
from truegate.core.records import Outcome
from truegate.core.text import counted
from truegate.providers.http import Endpoint
from truegate.providers.reply import MISSHAPEN, ErrorEvent, Reply, Unmatched
from truegate.providers.sse import Event, EventParser

if TYPE_CHECKING:
    from aiohttp import ClientResponse, StreamReader

EVENT_STREAM = "text/event-stream"
# How long a stream may stay open after its terminal event. Hanging up at once would miss a late
# error, and could cancel the handler while it saves the conversation.
LINGER_SECONDS = 0.5
_OPENING_TOKENS = 5


class Streamer(Struct, frozen=True):
    """Streams from one endpoint. `prepare` runs just before each attempt."""

    endpoint: Endpoint
    dialect: Callable[[], Reply]
    prepare: Callable[[], None] | None = None

    async def call(
        self,
        trial: TrialContext,
        body: bytes,
        charge: Charge | None,
        destination: Destination,
        is_answer: bool = False,
    ) -> Outcome:
        route = _Stream(self, trial.headers)
        metered = await trial.send(ModelRequest(route, body, charge, destination, is_answer))
        if metered.error is None or not (reading := route.reading) or not reading.events:
            return metered
        # What did arrive is added only now, so that the meter never prices a partial count.
        return structs.replace(
            partial := reading.outcome(),
            usage=totals(partial.usage),
            error=metered.error,
            error_kind=metered.error_kind,
            latency_ms=metered.latency_ms,
            cost_usd=None,
        )


@dataclass
class _Stream:
    """The Route of one request. It keeps what its last attempt read."""

    streamer: Streamer
    headers: dict[str, str] | None
    reading: "Reading | None" = None

    async def send(self, body: bytes, listener: Listener | None = None) -> Outcome:
        endpoint = self.streamer.endpoint
        if self.streamer.prepare:
            self.streamer.prepare()
        self.reading = Reading(endpoint, self.streamer.dialect(), endpoint.max_reply_bytes)
        return await endpoint.post(body, self.reading.read, self.headers, listener=listener)


class Reading:
    """One response, read into a Reply. Once anything is said, no CallError is retryable."""

    def __init__(self, endpoint: Endpoint, reply: Reply, limit: int) -> None:
        self.events = 0
        self._endpoint = endpoint
        self._reply = reply
        self._limit = limit
        self._size = 0
        self._parser = EventParser()
        self._last_data = ""
        self._whole: Outcome | None = None
        self._timings: dict[str, float] = {}
        self._sent = time.perf_counter()

    async def read(self, response: "ClientResponse") -> Outcome:
        if response.content_type != EVENT_STREAM:
            problem = f"is {response.content_type}, not an event stream"
            body = b""
            with suppress(Exception):  # A body that breaks off is no reason to pay again.
                body = await self._endpoint.read(response)
            fault = self._endpoint.unreadable(response.status, problem, body)
            with suppress(*MISSHAPEN):
                fault = self._endpoint.failed_within(fault, jsontext.decode(body)["error"])
            raise fault
        content = response.content
        while not self._whole and (chunk := await self._next(content)):
            self._take(chunk)
        if not self._whole:
            try:
                self._reply.close()
            except ErrorEvent as error:
                raise self._failure(error) from None
            if not self._reply.ended:
                raise self._cut_short()
            return self.outcome()
        if not content.at_eof():
            with suppress(TimeoutError):
                async with asyncio.timeout(LINGER_SECONDS):
                    while chunk := await self._next(content):
                        self._take(chunk)
        return self._whole

    def outcome(self) -> Outcome:
        found = self._reply.outcome()
        return structs.replace(found, latency_ms=self._now(), details=self._timings | found.details)

    async def _next(self, content: "StreamReader") -> bytes:
        try:
            return await content.readany()
        except Exception as error:  # Whatever aiohttp's parser or the socket raised.
            if self._whole:
                return b""
            raise CallError(
                f"the connection was lost after {counted(self.events, 'event')}: "
                f"{type(error).__name__}",
                "transport",
            ) from None

    def _take(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > self._limit:
            raise CallError.too_large(self._limit)
        if events := self._parser.feed(chunk):
            if not self.events:
                self._timings["first_frame_ms"] = self._now()
            self.events += len(events)
            self._interpret(events)

    def _interpret(self, events: list[Event]) -> None:
        reply, silent, data = self._reply, not self._reply.spoke, ""
        try:
            for event, data, _ in events:
                if self._whole:  # After the terminal event, only an error matters.
                    with suppress(*MISSHAPEN):
                        reply.take(event, data)
                    continue
                reply.take(event, data)
                if silent and reply.spoke:
                    silent, self._timings["first_token_ms"] = False, self._now()
                if reply.ended:
                    self._whole = self.outcome()
        except ErrorEvent as error:
            raise self._failure(error) from None
        except Unmatched as frame:
            shown = self._endpoint.quote(str(frame))
            problem = f"no frame gave text. Check `dialect.text`; it passed over {shown}"
            raise CallError(problem, "reply") from None
        except MISSHAPEN:
            shown = self._endpoint.quote(data)
            raise CallError(f"a frame does not fit the dialect: {shown}", "reply") from None
        self._last_data = data

    def _failure(self, event: ErrorEvent) -> CallError:
        fault = CallError(f"the stream sent an error: {self._endpoint.quote(str(event))}")
        reply = self._reply  # Anthropic counts some tokens before it has begun.
        written = reply.usage.output_tokens if reply.usage else 0
        began = reply.parts or reply.reasoning or reply.cost_usd or written > _OPENING_TOKENS
        return fault if began else self._endpoint.failed_within(fault, event.error)

    def _cut_short(self) -> CallError:
        message = (
            f"the stream closed after {counted(self.events, 'event')} with no terminal event "
            f"({self._reply.terminal_event})"
        )
        if self._parser.mid_event:
            message += ", in the middle of an event: each must end with a blank line"
        if self.events and not any(self._reply.parts):
            message += f". Check `dialect`; the last was {self._endpoint.quote(self._last_data)}"
        return CallError(message, "transport")

    def _now(self) -> float:
        return round((time.perf_counter() - self._sent) * 1000, 3)
