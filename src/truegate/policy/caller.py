"""Provider calls outside a run. One thread makes them all, so that they share connections
whichever thread or event loop asks."""

import asyncio
import atexit
import os
import threading
import time
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, ClassVar

from msgspec import structs

from truegate.core import jsontext
from truegate.core.errors import CallError, Refused
from truegate.core.interfaces import Context, Workspace
from truegate.core.records import Outcome
from truegate.core.secrets import Secrets
from truegate.policy.connection import Connection
from truegate.policy.policy import Policy
from truegate.providers.http import session_of
from truegate.providers.wire.format import Body

_CLOSING_SECONDS = 5
# A decision in production should seldom wait for a new connection.
_IDLE_SECONDS = 4


class Caller:
    # A forked worker has no thread and must leave its parent's sockets alone, so it gets its own.
    _by_process: ClassVar[dict[int, "Caller"]] = {}

    def __init__(self) -> None:
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="truegate-policy", daemon=True)
        self._stack = AsyncExitStack()
        self._shared: dict[str, Any] = {}

    @classmethod
    def of_this_process(cls) -> "Caller":
        if caller := cls._by_process.get(os.getpid()):
            return caller
        # No lock: one that was held across a fork would never be released.
        made = cls()
        caller = cls._by_process.setdefault(made._process, made)
        if caller is made:
            made._thread.start()
            atexit.register(made._close)
        else:
            made._loop.close()
        return caller

    def ask(self, policy: Policy, request: Body) -> Future[Outcome]:
        return asyncio.run_coroutine_threadsafe(self._ask(policy, request), self._loop)

    async def _ask(self, policy: Policy, request: Body) -> Outcome:
        """One attempt, timed, whose every failure is an Outcome."""
        started = time.perf_counter()
        try:
            outcome = await self._connection(policy).send(jsontext.encode(request))
        except (CallError, Refused) as failure:
            outcome = Outcome(error=str(failure))
        except Exception as error:
            outcome = Outcome(error=type(error).__name__)  # Its message might quote the input.
        return structs.replace(outcome, latency_ms=(time.perf_counter() - started) * 1000)

    def _connection(self, policy: Policy) -> Connection:
        """The environment is read for each call, so that a rotated key takes effect."""
        assert policy.provider
        context = Context(Workspace(Path()), Secrets(os.environ), self._stack, self._shared)
        session_of(context, _IDLE_SECONDS)
        try:
            return Connection(policy.provider, policy.questions(), context)
        except ValueError as error:
            raise Refused(str(error)) from None

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.run_until_complete(self._stack.aclose())
        self._loop.close()

    def _close(self) -> None:
        if os.getpid() == self._process:
            del self._by_process[self._process]
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(_CLOSING_SECONDS)
