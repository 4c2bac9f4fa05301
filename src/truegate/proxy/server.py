"""The proxy's server. It listens on loopback, and serves only the trials that are running."""

import asyncio
import secrets
import select
import socket
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web
from msgspec import structs

from truegate.core import jsontext
from truegate.core.errors import Stop
from truegate.core.interfaces import (
    Answer,
    Context,
    Destination,
    ModelRequest,
    Target,
    TrialContext,
)
from truegate.core.records import Outcome
from truegate.providers.addresses import is_loopback
from truegate.providers.client import ModelEndpoint
from truegate.providers.model import Charger
from truegate.proxy import environment
from truegate.proxy.calls import Step, TrialCalls
from truegate.proxy.relay import Relay, RelayEndpoint, refusal
from truegate.proxy.requests import Asked, Requests, Unmetered
from truegate.proxy.settings import Proxy

TRIAL_HEADER = "x-truegate-trial"
MAX_REQUEST_BYTES = 32 * 2**20

_HOST = "127.0.0.1"
_TOKEN_PREFIX = "trial-"
# The one status after which no client that was tried sends its request again.
_REFUSED = 402
_NO_HEADER = (
    "a model call did not say which trial it is of. Have the server pass on the header "
    f"{TRIAL_HEADER}, or set `concurrency: 1`"
)


class _Way(NamedTuple):
    """All that the calls to one model have in common. A replay has no `endpoint`."""

    endpoint: RelayEndpoint | None
    destination: Destination
    charge: Charger


def new_token() -> str:
    return _TOKEN_PREFIX + secrets.token_hex(16)


class ProxyServer:
    """Raises Refused or ValueError if a key is missing, or the port is taken."""

    def __init__(self, settings: Proxy, target: Target, context: Context) -> None:
        self._settings = settings
        self._declared = jsontext.builtins(target.declares)
        self._context = context
        self._requests = Requests(settings)
        self._ways: dict[bytes, _Way] = {}
        self._running: dict[str, TrialCalls] = {}
        # The addresses that were called between trials, by work that one had left behind.
        self.called_idle: set[str] = set()
        self._socket: socket.socket | None = None
        self._starting: asyncio.Task[tuple[web.Server, asyncio.Server]] | None = None
        for model in () if context.replaying else settings.models().values():
            url = ModelEndpoint(model, context).url
            if is_loopback(url.host or "") and url.port == settings.port:
                raise ValueError(
                    f"the proxy would forward to its own port. Give `{model.type}` the provider's "
                    f"`base_url`, or set {model.vendor.url_env} only for your server."
                )
        context.stack.push_async_callback(self.close)
        context.at_rest.append(self.close)
        self._listening()
        if settings.port:  # It is free. Other runs of the group may want it first.
            self.release()

    def _listening(self) -> socket.socket:
        port = self._settings.port or 0
        try:
            self._socket = self._socket or socket.create_server((_HOST, port), backlog=1024)
        except OSError as error:
            raise ValueError(
                f"the proxy cannot take port {port}: {error.strerror}. Name another."
            ) from None
        return self._socket

    def release(self) -> None:
        """Give the port up, until a trial needs it."""
        if self._socket and not self._starting:
            self._socket.close()
            self._socket = None

    def is_called(self) -> bool:
        """Before it serves: whether somebody is waiting for it to."""
        return bool(self._socket and select.select([self._socket], [], [], 0)[0])

    @cached_property
    def _environment(self) -> dict[str, str]:
        return environment.without_keys(self._settings)

    def environment(self, token: str) -> dict[str, str]:
        port = self._listening().getsockname()[1]
        return self._environment | environment.addresses(f"http://{_HOST}:{port}/{token}")

    def around(self, answer: Answer) -> Answer:
        """For a server that the user starts, which is told the trial in a header."""

        def served(trial: TrialContext) -> Awaitable[Outcome]:
            trial.headers = {TRIAL_HEADER: (token := new_token())}
            return self.serve(trial, token, lambda: answer(trial))

        return served

    async def serve(
        self, trial: TrialContext, token: str, work: Callable[[], Awaitable[Outcome]]
    ) -> Outcome:
        """The outcome of `work`, with the calls that were made meanwhile at the token's address."""
        outcome, cutoff = Outcome(reports_calls=False), asyncio.timeout(None)
        calls = TrialCalls(trial, self._settings.max_calls, cutoff)
        try:
            try:
                async with cutoff:
                    self._running[token] = calls
                    await self._start()
                    with trial.meter.excusing(calls.clock.held):
                        outcome = await work()
            except TimeoutError:
                if not cutoff.expired():
                    raise
            except Stop as stop:
                calls.stop = stop
            finally:
                del self._running[token]
                calls.close()
            if calls.in_flight:  # They are being paid for.
                await asyncio.wait(calls.in_flight)
        finally:
            for task in calls.in_flight:
                task.cancel()
        if calls.stop:
            raise calls.stop
        return calls.added_to(outcome)

    async def _start(self) -> None:
        async def start(listening: socket.socket) -> tuple[web.Server, asyncio.Server]:
            handler = web.Server(self._handle, access_log=None)
            loop = asyncio.get_running_loop()
            return handler, await loop.create_server(handler, sock=listening, backlog=1024)

        try:
            self._starting = self._starting or asyncio.create_task(start(self._listening()))
        except ValueError as error:
            raise Stop("proxy", str(error).capitalize()) from None
        await asyncio.shield(self._starting)

    async def close(self) -> None:
        if starting := self._starting:
            handler, server = await starting
            server.close()
            handler.pre_shutdown()
            await handler.shutdown(0.1)
            self._starting = self._socket = None
        self.release()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if "origin" in request.headers or not is_loopback(
            urlsplit(f"//{request.host}").hostname or ""
        ):
            return refusal(403, "the proxy serves no web page, and no other machine")
        first, _, rest = request.path[1:].partition("/")
        token, path = (first, f"/{rest}") if first.startswith(_TOKEN_PREFIX) else ("", request.path)
        if not (calls := self._calls_of(token or request.headers.get(TRIAL_HEADER))):
            return refusal(
                403, _NO_HEADER if self._running and not token else "no trial is running here"
            )
        try:
            data = await _read(request)
            asked = self._requests.read(request.method, path, request.query, request.headers, data)
        except Unmetered as error:
            calls.refuse(f"the proxy refused a request: {error}")
            return refusal(_REFUSED, str(error))
        if calls not in self._running.values():
            return refusal(403, "the trial has ended")
        if not (step := calls.begin(asked)):
            return refusal(_REFUSED, calls.problem[0] if calls.problem else str(calls.stop))
        task = asyncio.create_task(self._forward(request, asked, calls, step))
        calls.in_flight.add(task)
        task.add_done_callback(calls.in_flight.discard)
        return await task

    def _calls_of(self, token: str | None) -> TrialCalls | None:
        if token and token not in self._running and len(self.called_idle) < 10_000:
            self.called_idle.add(token)
        if token or not self._settings.port:
            return self._running.get(token or "")
        if self._context.one_at_a_time:
            return next(iter(self._running.values()), None)
        for calls in self._running.values():  # Any of them may answer without its model now.
            calls.refuse(_NO_HEADER)
        return None

    async def _forward(
        self, request: web.BaseRequest, asked: Asked, calls: TrialCalls, step: Step
    ) -> web.StreamResponse:
        endpoint, destination, charge = self._way(asked)
        body, matched, trial = jsontext.encode(asked.body), b"", calls.trial
        if self._settings.ignore:  # What is left out may be all that tells two cases apart.
            matched = jsontext.encode(trial.case.id) + self._settings.matched(body)
        relay = Relay(request, asked, endpoint, self._context.secrets, calls.clock)
        try:
            call = ModelRequest(
                relay, body, charge(asked.body, len(body)), destination, matched=matched
            )
            with calls.clock.metering():
                reply = await trial.send(call)
        except Stop as stop:
            calls.halt(stop)
            return refusal(_REFUSED, str(stop))
        calls.end(step, reply, was_sent=relay.was_sent)
        if reply.error is not None and self._context.replaying and not reply.reused_from:
            calls.refuse(reply.error, "reply")
            return refusal(_REFUSED, reply.error)
        return await relay.answer(reply)

    def _way(self, asked: Asked) -> _Way:
        model, context = asked.model, self._context
        key = jsontext.encode(
            [model.url, model.model, model.stream, asked.headers, asked.added_limit]
        )
        if not (way := self._ways.get(key)):
            endpoint = None if context.replaying else RelayEndpoint(asked, context)
            # Its kept replies are in the provider's own form, and so of no use to a target.
            destination = model.destination(["proxy", asked.headers, self._declared])
            if model.stream and model.type == "gemini":  # The body does not say so.
                destination = structs.replace(destination, name=f"{destination.name} stream")
            way = self._ways[key] = _Way(endpoint, destination, model.charger())
        return way


async def _read(request: web.BaseRequest) -> bytes:
    data = bytearray()
    async for chunk in request.content.iter_any():
        data += chunk
        if len(data) > MAX_REQUEST_BYTES:
            raise Unmetered(f"the request is over {MAX_REQUEST_BYTES // 2**20} MiB")
    return bytes(data)
