"""DBOS notices no dead worker. So each keeps a lease, and recovers the shards of those without."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from dbos import DBOS

from truegate import __version__
from truegate.queue.shards import ShardQueue
from truegate.store import roster
from truegate.store.database import FAILURES, Database

_BEATS_A_LEASE = 5


class Lease:
    def __init__(self, database: Database, worker: str, seconds: float) -> None:
        self._database = database
        self._worker = worker
        self._seconds = seconds
        self._last_beat = self._steady_since = time.monotonic()

    @contextmanager
    def held(self) -> Iterator[None]:
        """On a thread that never calls DBOS, which blocks while the database is away."""
        roster.forget_the_dead(self._database)
        self._beat()
        try:
            with self._every_beat(self._beat):
                yield
        finally:
            with suppress(*FAILURES):
                roster.beat(self._database, self._worker, __version__, 0)

    def recovering(self, queue: ShardQueue) -> AbstractContextManager[None]:
        return self._every_beat(lambda: self._recover(queue))

    def _beat(self) -> None:
        roster.beat(self._database, self._worker, __version__, self._seconds)
        now = time.monotonic()
        if now - self._last_beat > self._seconds / 2:
            self._steady_since = now
        self._last_beat = now

    def _recover(self, queue: ShardQueue) -> None:
        dead = queue.tend() - roster.listening(self._database).keys()
        # After an outage every lease has run out. The others get a whole one to renew theirs.
        now = time.monotonic()
        beating = now - self._last_beat < self._seconds / 2
        if dead and beating and now - self._steady_since > self._seconds:
            DBOS.recover_workflows(sorted(dead))

    @contextmanager
    def _every_beat(self, act: Callable[[], None]) -> Iterator[None]:
        ended, pause = threading.Event(), self._seconds / _BEATS_A_LEASE

        def repeat() -> None:
            while not ended.wait(pause):
                with suppress(Exception):  # Whatever an outage raises, the next turn tries again.
                    act()

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(pause)
