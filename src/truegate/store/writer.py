"""Group commit: one thread makes a run's reservations, settlements and rows durable together.

Whatever arrives during one commit goes into the next, so the busier the run, the fewer commits a
case. A reservation commits with every row saved before it: a worker's next call never starts
while its last answer could still be lost.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import sqlalchemy as sa

from truegate.core.errors import Stop
from truegate.store import ledger
from truegate.store.calls import KeptCall
from truegate.store.database import FAILURES, describe_failure
from truegate.store.ledger import Amounts, Denial
from truegate.store.run import Saved, StoredRun
from truegate.store.store import Store

_BACKLOG_ROWS = 512
_BACKLOG_BYTES = 2**22
# A reply that has reached its socket takes this many turns of the loop to reach the writer.
_QUIET_TURNS = 4


# What became of each waiter's draw, and the run's counters if the ledger was touched.
Posted = tuple[list[Denial | None], Amounts | None]


class Batch:
    def __init__(self) -> None:
        self.rows: list[Saved] = []
        self.calls: list[KeptCall] = []
        self.size = 0
        self.held = 0
        self.found: dict[str, int] = {}
        # A waiter with no draw only wants to know that the batch is durable.
        self.waiters: list[tuple[asyncio.Future[Denial | None], Amounts | None]] = []

    def __bool__(self) -> bool:
        return bool(self.waiters or self.rows or self.calls or self.found or self.held)


class Writer:
    """`accounts` maps each account that the run draws on, its own first, to extra limits on it.

    `used` is the run's own counters as last committed: what is still known if the store is lost.
    """

    def __init__(
        self,
        store: Store,
        run: StoredRun,
        accounts: Mapping[str, Amounts],
        cancel: Callable[[Stop, float | None], None],
    ) -> None:
        self.failure: Stop | None = None
        self.used: Amounts = {}
        self._holder = run.id
        self._next_start: dict[str, float] = {}
        self._store = store
        self._run = run
        self._accounts = accounts
        self._cancel = cancel
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "truegate-writer")
        self._connection: sa.Connection | None = None
        self._batch = Batch()
        self._draining: asyncio.Task[None] | None = None

    def reserve(self, draw: Amounts | None) -> asyncio.Future[Denial | None]:
        """Resolves once the draw is durably counted or denied. Raises Stop if the store is lost."""
        if self.failure:
            raise self.failure
        future = self._loop.create_future()
        self._batch.waiters.append((future, draw))
        self._wake()
        return future

    async def flush(self) -> None:
        """Wait until all that was handed over is durable."""
        if self._draining or self.failure:
            await self.reserve(None)

    async def take_turn(self, name: str, interval: float) -> float:
        """Book the next start that a rate limit allows. Returns the seconds until then."""
        now = time.monotonic()
        start = max(self._next_start.get(name, now), now)
        self._next_start[name] = start + interval
        return start - now

    def settle(self, held: int, found: Amounts) -> None:
        batch = self._batch
        batch.held += held
        for counter, amount in found.items():
            batch.found[counter] = batch.found.get(counter, 0) + amount
        self._wake()

    def keep(self, call: KeptCall) -> None:
        self._batch.calls.append(call)
        self._batch.size += len(call.payload)
        self._wake()

    def save(self, row: Saved) -> bool:
        """Hand over a row. True if so much is waiting that the caller should flush."""
        batch = self._batch
        batch.rows.append(row)
        batch.size += len(row.payload)
        self._wake()
        return len(batch.rows) >= _BACKLOG_ROWS or batch.size >= _BACKLOG_BYTES

    async def close(self) -> None:
        if self._draining:
            await self._draining
        await self._loop.run_in_executor(self._thread, self._disconnect)
        self._thread.shutdown()

    def _wake(self) -> None:
        if not self._draining:
            self._draining = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        while self._batch:
            await self._gather()
            batch, self._batch = self._batch, Batch()
            try:
                if not self.failure:
                    results = await self._loop.run_in_executor(self._thread, self._commit, batch)
            except Exception as error:
                self.failure = Stop("store_lost", describe_failure(error))
                self._cancel(self.failure, 0)
            for index, (future, _) in enumerate(batch.waiters):
                if future.done():
                    continue
                if self.failure:
                    future.set_exception(self.failure)
                else:
                    future.set_result(results[index])
        self._draining = None

    async def _gather(self) -> None:
        """Let workers that are ready to run join this commit. An idle loop is not held up."""
        quiet, waiters = 0, self._batch.waiters
        while quiet < _QUIET_TURNS and len(waiters) < _BACKLOG_ROWS:
            before = len(waiters)
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(waiters) == before else 0

    def _commit(self, batch: Batch) -> list[Denial | None]:
        connection = self._connection = self._connection or self._store.database.engine.connect()
        with self._store.database.transaction(connection):
            self._check_fence(connection)
            results, used = self._write(connection, batch)
        self.used = used or self.used
        return results

    def _check_fence(self, connection: sa.Connection) -> None:
        self._run.check_fence(connection)

    def _write(self, connection: sa.Connection, batch: Batch) -> Posted:
        self._run.save(connection, batch.rows)
        if batch.calls:
            self._run.calls.save(connection, batch.calls)
        if not (batch.held or batch.found or any(draw for _, draw in batch.waiters)):
            return [None] * len(batch.waiters), None
        with self._store.ledger(connection, *self._accounts) as found:
            accounts = [found[name] for name in self._accounts]
            return self._post(batch, accounts), accounts[0].used

    def _post(self, batch: Batch, accounts: list[ledger.Account]) -> list[Denial | None]:
        holder = self._holder
        ledger.settle(accounts, holder, batch.held, batch.found)
        draws = [draw for _, draw in batch.waiters if draw]
        if draws and ledger.reserve_together(accounts, holder, draws, self._accounts):
            return [None] * len(batch.waiters)
        results = [
            None if draw is None else ledger.reserve(accounts, holder, draw, self._accounts)
            for _, draw in batch.waiters
        ]
        if any(denial and denial.wait for denial in results):
            for account in accounts:
                # The dead will never settle. Their calls stay charged at their worst case.
                for other in [it for it in account.open if it != holder]:
                    if not self._store.may_settle(other):
                        del account.open[other]
        return results

    def _disconnect(self) -> None:
        if self._connection:
            with suppress(*FAILURES):
                self._connection.close()
