"""One timer for all of a meter's calls. `asyncio.timeout` on each costs 5% of a fast call."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

T = TypeVar("T")


class Deadlines:
    """Every call gets the same time, so the oldest is always the next to run out."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._due: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def within(self, call: Awaitable[T]) -> T:
        """The call's result, or TimeoutError, even if the call swallows its cancellation."""
        task = asyncio.current_task()
        assert task
        self._due[task] = time.monotonic() + self.seconds
        if not self._timer:
            self._expire()
        try:
            return await call
        finally:
            # With its deadline still here, the call may have blocked the loop, and the timer too.
            due = self._due.pop(task, None)
            if (time.monotonic() > due and not task.cancelling()) if due else not task.uncancel():
                raise TimeoutError from None

    def _expire(self) -> None:
        self._timer = None
        for task, due in list(self._due.items()):
            if (left := due - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(left, self._expire)
                return
            del self._due[task]
            task.cancel()
