"""The queue of the calls to one model at one address, which answers and judges share."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from truegate.core.cancelling import CancelToken
from truegate.core.errors import CallError
from truegate.core.interfaces import Limit
from truegate.core.records import Usage
from truegate.engine.spend.pacing import Pacer

# Books a start so many seconds after the last one of any worker, and gives the wait until then.
Booking = Callable[[float], Awaitable[float]]

# A reply may shorten a wait.
_LOOK_SECONDS = 0.05
# After so long, a request is sent anyway, and the provider says how long is left.
_LONGEST_WAIT = 65.0


class Turn:
    """One attempt's place in its queue. It hears the limits that the reply states."""

    __slots__ = ("_pacer", "limits", "number", "sent")

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self.number = pacer.started = pacer.started + 1
        self.sent = 0.0
        self.limits: Sequence[Limit] = ()

    def hear(self, limits: Sequence[Limit]) -> None:
        self.limits = limits
        self._pacer.hear(limits, self.number, self.sent, time.perf_counter())

    def end(self, usage: Usage | None, fault: CallError | None) -> None:
        if not fault:
            self._pacer.note_answer(self.number, self.sent, usage)
        elif fault.rejection == "rate_limit":
            after, now = fault.retry_after, time.perf_counter()
            self._pacer.note_refusal(self.number, self.limits, after, self.sent, now)
        else:
            self._pacer.note_failure(self.number)


class ModelQueue:
    def __init__(self, cancel: CancelToken) -> None:
        self.pacer = Pacer()
        self.waited_at = 0.0
        # Under a cap on dollars, the first call holds this until its cost is known.
        self.first_call: asyncio.Lock | None = asyncio.Lock()
        self._cancel = cancel
        self._line = asyncio.Lock()

    async def wait(self, book: Booking | None) -> None:
        """Until a call may start. They go in the order that they came."""
        async with self._line:
            pacer, until = self.pacer, time.perf_counter() + _LONGEST_WAIT
            if book and (spacing := pacer.spacing) and (wait := await book(spacing)) > 0:
                await self._sleep(min(wait, _LONGEST_WAIT))
            while (wait := pacer.wait(now := time.perf_counter())) > 0 and now < until:
                await self._sleep(min(wait, _LOOK_SECONDS))
            pacer.start(now)

    async def _sleep(self, seconds: float) -> None:
        self.waited_at = time.perf_counter() + seconds
        await self._cancel.sleep(seconds)
