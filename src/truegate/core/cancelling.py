"""How a run ends early. Anything may ask; the loop and the meter only look here."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from truegate.core.errors import Drift, Stop

# How long calls in flight may take to finish when a person or a deadline stops the run.
GRACE_SECONDS = 5.0


class CancelToken:
    def __init__(self) -> None:
        self.stop: Stop | None = None
        self.grace: float | None = None  # The shortest that was asked for.
        self._stopped = asyncio.Event()
        self._timer: asyncio.Timeout | None = None

    def request(self, stop: Stop, grace: float | None = None) -> None:
        """Start no more calls. Those in flight are paid for, so they get `grace` seconds, or all
        the time that they need. The first reason stands, unless the source has changed."""
        if not self.stop or (isinstance(stop, Drift) and not isinstance(self.stop, Drift)):
            self.stop = stop
        self._stopped.set()
        if grace is not None and (self.grace is None or grace < self.grace):
            self.grace = grace
        if grace is not None and self._timer and not self._timer.expired():
            when = asyncio.get_running_loop().time() + grace
            self._timer.reschedule(min(when, self._timer.when() or when))

    def check(self) -> None:
        if self.stop:
            raise self.stop

    async def sleep(self, seconds: float) -> None:
        """Wait, but raise the Stop as soon as there is one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopped.wait()
        self.check()

    @asynccontextmanager
    async def abandoning(self) -> AsyncIterator[None]:
        """Cancel the work inside when a grace period is over."""
        grace = self._timer = asyncio.timeout(None)
        try:
            async with grace:
                yield
        except TimeoutError:
            if not grace.expired():
                raise
        finally:
            self._timer = None
