"""The submitter of a distributed run: it hands the shards out, watches, and stops the workers."""

import asyncio
import os
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress

import sqlalchemy as sa

from truegate import __version__
from truegate.core.cancelling import CancelToken
from truegate.core.errors import Stop, TruegateError
from truegate.core.secrets import Secrets
from truegate.core.text import for_a_log
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.run.backend import Backend, Ending, check_pins, with_origins
from truegate.engine.run.worker_spec import write_spec
from truegate.queue.shards import ShardQueue
from truegate.store import roster
from truegate.store.database import FAILURES, Database, describe_failure, locate, retry_on_outage
from truegate.store.dispatch import Dispatch, Flag, Progress
from truegate.store.ledger import run_account
from truegate.store.run import StoredRun
from truegate.store.store import Store

_POLL_SECONDS = 0.1
# A run that no worker can take is stopped after this long, so that a CI run ends.
_PATIENCE_SECONDS = 600
# Time for a worker to see the flag and save, beyond what its calls are given.
_SLACK_SECONDS = 2
_FEWEST_SHARDS = 16
_MOST_SHARDS = 512
_TURNS_A_SHARD = 20


def workers_backends(group: RunGroup, stack: AsyncExitStack) -> list[Backend]:
    database = locate(group.options.store, pooled=True)
    stack.callback(database.engine.dispose)
    together: list[WorkersBackend] = []
    together += [WorkersBackend(planned, database, together) for planned in group.runs]
    return list(together)


def shard_rows(rows: int, concurrency: int) -> int:
    """Enough shards to share out, each long enough that changing to the next costs little."""
    turns = min(-(-rows // (_FEWEST_SHARDS * concurrency)), _TURNS_A_SHARD)
    return max(turns, -(-rows // (_MOST_SHARDS * concurrency))) * concurrency


class WorkersBackend:
    """The backend of a distributed run. It reads no key and imports none of the user's code."""

    def __init__(
        self, planned: PlannedRun, database: Database, together: list["WorkersBackend"]
    ) -> None:
        self.cancel = CancelToken()
        self.secrets = Secrets(os.environ)
        self._planned = planned
        self._database = database
        self._together = together
        self._dispatch = Dispatch(database, f"{planned.run_id}/{planned.plan.legs}")
        self._brief = b"" if planned.attached else write_spec(planned.suite, planned.estimator)
        self._flagged = self._is_paced = False
        self._said: set[str] = set()
        self._served_at = time.monotonic()

    def begin(self, connection: sa.Connection, run: StoredRun) -> None:
        if not self._planned.attached:
            plan = self._planned.plan
            run.restart(connection, plan)
            size = shard_rows(plan.selection.rows, plan.caps.concurrency)
            spans = run.spans_left(connection, size)
            self._dispatch.open(connection, run.key, __version__, self._brief, spans)

    async def carry_out(self, store: Store, run: StoredRun, statuses: Counter[str]) -> Ending:
        try:
            with closing(
                await asyncio.to_thread(retry_on_outage, ShardQueue, self._database)
            ) as queue:
                await asyncio.to_thread(retry_on_outage, queue.tend)
                progress = await self._follow(statuses)
                await asyncio.to_thread(retry_on_outage, self._close, run, queue, progress)
        except asyncio.CancelledError:  # Nobody is watching any more, and not by accident.
            for submission in self._together:
                submission.cancel.request(Stop("interrupted", "It was cancelled."), 0)
            with suppress(*FAILURES):
                self._pass_on_stops()
            raise
        except FAILURES as error:
            raise TruegateError(
                f"{self._database.name}: the store failed: {describe_failure(error)}. Workers go "
                f"on within the agreed bound once it works again. Then: truegate resume {run.id}"
            ) from None
        account = store.account(run_account(run.id))
        return Ending(account.used if account else {})

    async def check_source(self) -> None:
        check_pins(self._planned)

    def is_waiting(self) -> bool:
        return self._is_paced

    async def _follow(self, statuses: Counter[str]) -> Progress:
        before, stopped_at = statuses.copy(), None
        progress = await asyncio.to_thread(retry_on_outage, self._look)
        earlier = progress.statuses if self._planned.attached else Counter()
        while True:
            self._is_paced = progress.is_paced
            statuses.clear()
            statuses.update(before + (progress.statuses - earlier))
            if progress.flag:
                self.cancel.request(progress.flag.stop(), progress.flag.grace)
                stopped_at = stopped_at or time.monotonic()
            if not progress.shards_left or (stopped_at and self._drained(progress, stopped_at)):
                return progress
            await asyncio.sleep(_POLL_SECONDS)
            progress = await asyncio.to_thread(retry_on_outage, self._look)

    def _drained(self, progress: Progress, stopped_at: float) -> bool:
        grace, waited = self.cancel.grace, time.monotonic() - stopped_at
        return not progress.shards_held or (grace is not None and waited > grace + _SLACK_SECONDS)

    def _pass_on_stops(self) -> None:
        """For every cell of a matrix, since the workers do not wait for this one."""
        for it in self._together:
            if it.cancel.stop and not it._flagged:
                it._dispatch.raise_flag(Flag.of(it.cancel.stop, it.cancel.grace))
                it._flagged = True

    def _look(self) -> Progress:
        self._pass_on_stops()
        if not (progress := self._dispatch.progress()):
            raise TruegateError(
                f"Another process has ended this: truegate show {self._planned.run_id}"
            )
        for worker, why in progress.refusals.items():
            self._say(f"Worker {worker} refuses this run: {why}")
        alive = roster.listening(self._database)
        willing = {it for it in alive if alive[it] == __version__} - progress.refusals.keys()
        if willing or progress.shards_held:
            self._served_at = time.monotonic()
        elif (waited := time.monotonic() - self._served_at) > _PATIENCE_SECONDS:
            message = f"No worker could take it for {_PATIENCE_SECONDS // 60} minutes."
            self._dispatch.raise_flag(Flag("no_workers", message))
        elif waited > 1 and progress.shards_left:
            self._say(_nobody(alive, self._database))
        return progress

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(for_a_log(message), file=sys.stderr, flush=True)

    def _close(self, run: StoredRun, queue: ShardQueue, progress: Progress) -> None:
        with self._database.writing() as connection:
            run.restart(connection, with_origins(self._planned, progress.origins))
        self._dispatch.close()
        queue.withdraw(self._dispatch.id)


def _nobody(alive: dict[str, str], database: Database) -> str:
    start = f"Start one: truegate worker --store {database.name}"
    if not alive:
        return f"No worker is listening. {start}"
    if others := sorted(set(alive.values()) - {__version__}):
        return f"This is Truegate {__version__}, and workers run {', '.join(others)}. {start}"
    return f"No worker is listening that can take this run. {start}"
