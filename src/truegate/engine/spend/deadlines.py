"""One timer for all of a meter's calls. `asyncio.timeout` on each costs 5% of a fast call, and
would count against every call the time for which something else kept the loop."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_LOOK_SECONDS = 0.1
# A timer that is later than this was kept waiting.
_LATE_SECONDS = 0.05


class Deadlines:
    """Around a call, which raises TimeoutError if it takes too long. Every call gets the same
    time, so the oldest is always the next to run out."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._due: dict[asyncio.Task[Any], float] = {}
        self._next_look: float | None = None
        self._excuses: dict[asyncio.Task[Any], tuple[Callable[[], float], float]] = {}

    @contextmanager
    def excusing(self, held: Callable[[], float]) -> Iterator[None]:
        """A call of this task that runs out gets back the seconds for which it was `held`."""
        task = asyncio.current_task()
        assert task
        self._excuses[task] = held, 0.0
        try:
            yield
        finally:
            del self._excuses[task]

    def _is_excused(self, task: asyncio.Task[Any], now: float) -> bool:
        held, granted = self._excuses.get(task, (float, 0.0))
        if (more := min(held() - granted, self.seconds)) < _LATE_SECONDS:
            return False
        self._excuses[task], self._due[task] = (held, granted + more), now + more
        self._due = dict(sorted(self._due.items(), key=lambda it: it[1]))
        return True

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task
        self._due[task] = time.monotonic() + self.seconds
        if self._next_look is None:
            self._look()

    def __exit__(self, *raised: object) -> None:
        task = asyncio.current_task()
        assert task
        if self._due.pop(task, None) is None and not task.uncancel():
            raise TimeoutError from None

    def _look(self) -> None:
        now = time.monotonic()
        if self._next_look is not None and (late := now - self._next_look) > _LATE_SECONDS:
            latest = now + self.seconds
            self._due = {task: min(due + late, latest) for task, due in self._due.items()}
        self._next_look = None
        while self._due:
            task, due = next(iter(self._due.items()))
            if due > now:
                self._next_look = now + (wait := min(due - now, _LOOK_SECONDS))
                asyncio.get_running_loop().call_later(wait, self._look)
                return
            if not self._is_excused(task, now):
                del self._due[task]
                task.cancel()
