"""A model, open: its key is read, and its requests go through the meter."""

from collections.abc import Awaitable, Coroutine
from typing import Any

from aiohttp import ClientResponse

from truegate.core import jsontext
from truegate.core.errors import CallError, Rejection
from truegate.core.interfaces import Context, Listener, ModelRequest, Route, TrialContext
from truegate.core.jsontext import Json, as_text, unpacked
from truegate.core.paths import lookup
from truegate.core.records import Outcome
from truegate.providers.http import Endpoint, not_json, resolve_url
from truegate.providers.keys import api_key
from truegate.providers.model import Model
from truegate.providers.rejections import (
    delay_in,
    own_words,
    rejection_of,
    rejection_within,
    wants_the_new_limit,
)
from truegate.providers.reply import MISSHAPEN, ErrorEvent
from truegate.providers.streaming import Streamer
from truegate.providers.wire.format import Body

_WORTH_ANOTHER_TRY = ("rate_limit", "overloaded")
# A reply that has any of these beside its error may have been billed.
_WORK = ("usage", "usageMetadata", "output", "content", "candidates", "choices.0.message.content")


class ModelEndpoint(Endpoint):
    """The Route of a model whose replies are read whole. It knows what an API's errors mean."""

    def __init__(self, model: Model, context: Context) -> None:
        key = api_key(model, resolve_url(model.url, context.secrets), context.secrets)
        named = model.vendor.key_header
        headers = {named: key.value} if named and key.value else model.wire.headers(key.value)
        super().__init__(model.url, headers | model.headers, model.max_reply_bytes, context)
        self.advice_on_denial = key.withheld
        self.mends_the_limit = True
        self._wire = model.wire

    def outcome_of(self, reply: Json) -> Outcome:
        return self._wire.read(reply)

    def send(self, body: bytes, listener: Listener | None = None) -> Coroutine[Any, Any, Outcome]:
        return self.post(body, self._read_whole, listener=listener)

    async def _read_whole(self, response: ClientResponse) -> Outcome:
        body = await self.read(response)
        try:
            reply = jsontext.decode(body)
        except ValueError as problem:
            raise self.unreadable(response.status, not_json(problem), body) from None
        try:
            return self.outcome_of(reply)
        except (ErrorEvent, *MISSHAPEN) as problem:
            error = self.unreadable(response.status, "holds no answer", jsontext.encode(reply))
            if isinstance(problem, ErrorEvent) and not any(lookup(reply, it, None) for it in _WORK):
                error = self.failed_within(error, problem.error)
            raise error from None

    def failed_within(self, fault: CallError, error: Json) -> CallError:
        return self._rejected(fault, rejection_within(error), as_text(error))

    def failed(self, fault: CallError, body: bytes) -> CallError:
        status, text = fault.status or 0, own_words(unpacked(body.decode(errors="replace")))
        if self.mends_the_limit and wants_the_new_limit(status, text):
            self.amend = _with_the_new_limit
            fault.retryable, fault.rejection = True, "request"
            return fault
        return self._rejected(fault, rejection_of(status, text), text)

    def _rejected(self, fault: CallError, rejection: Rejection | None, text: str) -> CallError:
        if rejection:
            fault.kind, fault.rejection = "transport", rejection
            fault.retryable = rejection in _WORTH_ANOTHER_TRY
            fault.retry_after = delay_in(text) if fault.retry_after is None else fault.retry_after
        return fault


def _with_the_new_limit(body: bytes) -> bytes:
    names = {"max_tokens": "max_completion_tokens"}
    return jsontext.encode({names.get(key, key): it for key, it in jsontext.decode(body).items()})


class _Offline:
    """The Route of a model whose calls are replayed. It needs no key."""

    async def send(self, body: bytes, listener: Listener | None = None) -> Outcome:
        raise CallError("a replay sends nothing")


class Client:
    """Raises Refused or ValueError if the model's settings cannot work."""

    def __init__(self, model: Model, context: Context, declared: Json = None) -> None:
        self._endpoint: Route = _Offline()
        self._streamer = None
        if not context.replaying:
            self._endpoint = endpoint = ModelEndpoint(model, context)
            self._streamer = Streamer(endpoint, model.wire.stream_reader) if model.stream else None
        self._destination = model.destination(declared)
        self._charge = model.charger()

    def ask(self, trial: TrialContext, body: Body, is_answer: bool = False) -> Awaitable[Outcome]:
        data = jsontext.encode(body)
        charge = self._charge(body, len(data))
        if self._streamer:
            return self._streamer.call(trial, data, charge, self._destination, is_answer)
        request = ModelRequest(self._endpoint, data, charge, self._destination, is_answer)
        return trial.meter.send(request, trial)
