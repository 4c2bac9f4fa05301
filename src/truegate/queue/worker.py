"""`truegate worker`: takes shards from the queue, one at a time, and runs the loop on them."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager, suppress
from pathlib import Path

from dbos import DBOS

from truegate.core.errors import Refused, StoreLost
from truegate.core.jsontext import well_formed
from truegate.core.secrets import Secrets
from truegate.core.text import excerpt, visible
from truegate.engine.run.shard_runner import LEAVING, ShardRunner
from truegate.queue.launching import launched
from truegate.queue.lease import Lease
from truegate.queue.shards import QUEUE, WORKFLOW, ShardQueue
from truegate.store.database import FAILURES, describe_failure, retry_on_outage
from truegate.store.dispatch import Claim, Dispatch, Ticket
from truegate.store.store import Store

_POLL_SECONDS = 0.05
# Without a pause, a worker that refuses would take every shard before the others could.
_REFUSAL_SECONDS = 1.0

log = logging.getLogger("truegate.worker")
_serving: list["Worker"] = []


@DBOS.step(name="run_shard")
def _run_shard(dispatch_id: str, number: int, attempt: int) -> None:
    _serving[-1].take(Ticket(dispatch_id, number, attempt))


@DBOS.workflow(name=WORKFLOW, max_recovery_attempts=5)
def _shard(dispatch_id: str, number: int, attempt: int) -> None:
    _run_shard(dispatch_id, number, attempt)


class Worker:
    """Shards run on the event loop that makes this, so their connections outlast each."""

    _queue: ShardQueue

    def __init__(self, store: Store, lease_seconds: float) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"
        self._store = store
        self._home = Path.cwd()
        self._lease = Lease(store.database, self.id, lease_seconds)
        self._loop = asyncio.get_running_loop()
        self._leaving = asyncio.Event()
        self._left = threading.Event()
        self._busy = asyncio.Lock()
        self._runner: ShardRunner | None = None
        self._stack = AsyncExitStack()
        self._refusal = ""
        self._failure: str | None = None

    async def serve(self) -> None:
        """Until `leave`. The queue starts on a thread, or DBOS would run its jobs on this loop."""
        listening = self._listening()
        with self._store.usable():
            await asyncio.to_thread(listening.__enter__)
        try:
            log.info("Worker %s is listening on %s.", self.id, self._store.database.name)
            await self._leaving.wait()
            async with self._busy:
                await self._put_away()
        finally:
            self._left.set()
            await asyncio.to_thread(listening.__exit__, None, None, None)
        if self._failure:
            raise StoreLost(f"{self._store.database.name}: the store failed: {self._failure}.")

    def leave(self, grace: float) -> None:
        """Calls in flight get `grace` seconds. Other workers take up what is left of the shard."""
        self._leaving.set()
        if self._runner:
            self._runner.attempt.cancel.request(LEAVING, grace)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        database = self._store.database
        _serving.append(self)
        with (
            closing(ShardQueue(database)) as self._queue,
            self._lease.held(),
            launched(database, self.id, [QUEUE]),
            self._lease.recovering(self._queue),
        ):
            DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS)
            yield

    def take(self, ticket: Ticket) -> None:
        """From the queue's thread. Nothing is raised: the queue would store it readably."""
        problem = None
        try:
            if asyncio.run_coroutine_threadsafe(self._take(ticket), self._loop).result():
                return
        except Refused as refusal:
            problem = str(refusal)
        except Exception as error:
            problem = f"it failed with {type(error).__name__}: {describe_failure(error)}"
        with suppress(*FAILURES):  # Whoever next tends the queue sees to the shard.
            self._queue.hand_back(ticket)
            if problem:
                self._refuse(ticket.dispatch, problem)
        if problem or self._leaving.is_set():
            self._left.wait(_REFUSAL_SECONDS)

    def _refuse(self, dispatch_id: str, problem: str) -> None:
        why = visible(excerpt(Secrets(os.environ).redact(well_formed(problem)), 1000))
        if (refusal := f"{dispatch_id}: refused: {why}") != self._refusal:
            Dispatch(self._store.database, dispatch_id).refuse(self.id, why)
            log.warning("%s", refusal)
            self._refusal = refusal

    async def _take(self, ticket: Ticket) -> bool:
        """False if the shard may still be to do."""
        async with self._busy:
            if self._leaving.is_set():
                return False
            try:
                if not (runner := await self._runner_for(ticket.dispatch)):
                    return True
                await asyncio.to_thread(retry_on_outage, runner.check)
                claim = await asyncio.to_thread(
                    retry_on_outage, runner.claim, ticket.number, self.id
                )
                return await self._work(runner, claim) if claim else True
            except Exception:
                await self._put_away()
                raise

    async def _work(self, runner: ShardRunner, claim: Claim) -> bool:
        done = False
        try:
            done = not self._leaving.is_set() and await runner.work(claim)
        finally:
            try:
                await asyncio.to_thread(retry_on_outage, runner.dispatch.release, claim, done=done)
            except FAILURES as error:  # While this worker lived, no other could have the shard.
                self._failure = describe_failure(error)
                self._leaving.set()
        if stop := runner.attempt.cancel.stop:
            why = visible(runner.attempt.secrets.redact(str(stop)))
            log.info("%s: left shard %d: %s", claim.dispatch, claim.number, why)
            await self._put_away()
        elif done:
            log.info("%s: finished shard %d.", claim.dispatch, claim.number)
        return done

    async def _runner_for(self, dispatch_id: str) -> ShardRunner | None:
        if not self._runner or self._runner.dispatch.id != dispatch_id:
            await self._put_away()
            dispatch = Dispatch(self._store.database, dispatch_id)
            found = await asyncio.to_thread(retry_on_outage, dispatch.brief)
            if found and (run := await asyncio.to_thread(self._store.find, found[0])):
                self._runner = ShardRunner(
                    self._store, dispatch, run, found[1], self._home, self._stack
                )
        return self._runner

    async def _put_away(self) -> None:
        self._runner = None
        await self._stack.aclose()
