"""Who carries out a run's trials: this process, or workers."""

import asyncio
import os
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Generator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import sqlalchemy as sa
from msgspec import structs

from truegate.core.cancelling import CancelToken
from truegate.core.digests import digest_value
from truegate.core.errors import Drift, Refused, Stop
from truegate.core.plan import Plan
from truegate.core.secrets import Secrets
from truegate.engine.plan import pinning
from truegate.engine.plan.generation import GenerationGuard, Tree
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.saved import failed
from truegate.engine.report.finalize import regressions_to_rerun
from truegate.engine.report.redaction import redacted_plan
from truegate.engine.run.attempt import RunAttempt
from truegate.engine.run.feed import Feed
from truegate.engine.run.loop import Guard
from truegate.engine.run.quarantine import impound
from truegate.engine.run.reruns import waves
from truegate.engine.spend import admission
from truegate.engine.spend.reuse import KeptCalls
from truegate.store.database import FAILURES, describe_failure
from truegate.store.ledger import Amounts, run_account
from truegate.store.run import StoredRun, Work
from truegate.store.store import Store
from truegate.store.writer import Writer
from truegate.usercode.watchdog import Watchdog, take_note

_STUCK = "the suite's own code got stuck in this case, and the process had to be ended"


class Ending(NamedTuple):
    """The run's counters as last committed, and why the store takes no more, if it does not."""

    used: Amounts
    store_failure: Stop | None = None


class Backend(Protocol):
    """Making one may raise Refused, and spends nothing."""

    cancel: CancelToken
    secrets: Secrets

    def begin(self, connection: sa.Connection, run: StoredRun) -> None:
        """Begin the attempt, inside the transaction that admits it."""

    async def carry_out(self, store: Store, run: StoredRun, statuses: Counter[str]) -> Ending: ...

    async def check_source(self) -> None:
        """The last check before a report. Raises Drift."""

    def is_waiting(self) -> bool:
        """Whether a rate limit is holding its calls back."""


Backends = Callable[[RunGroup, AsyncExitStack], list[Backend]]


def local_backends(group: RunGroup, stack: AsyncExitStack) -> list[Backend]:
    secrets = Secrets(os.environ)
    return [LocalBackend(planned, group.tree, secrets, stack) for planned in group.runs]


class LocalBackend:
    def __init__(
        self, planned: PlannedRun, tree: Tree | None, secrets: Secrets, stack: AsyncExitStack
    ) -> None:
        self._planned = planned
        self._attempt = RunAttempt(
            planned.suite,
            planned.estimator,
            planned.plan,
            planned.resume_info.subject,
            secrets,
            stack,
        )
        self.cancel = self._attempt.cancel
        self.secrets = secrets
        self._plan = redacted_plan(with_origins(planned, self._attempt.origins), secrets)
        self._guards: list[Guard] = []
        self._stuck: str | None = None
        if tree and (expected := planned.plan.provenance.generation):
            self._guards.append(GenerationGuard(tree, expected))

    def begin(self, connection: sa.Connection, run: StoredRun) -> None:
        run.restart(connection, self._plan)

    async def carry_out(self, store: Store, run: StoredRun, statuses: Counter[str]) -> Ending:
        feed = Feed(run) if run.plan.stop_early else None
        rows, finished = self._planned.estimator.estimate.rows, feed.finished if feed else None
        left = feed.work() if feed else run.work()
        if originals := self._planned.originals:
            left = (structs.replace(it, trial=originals.get(it.position, it.trial)) for it in left)
        self._stuck = take_note(_note(store, run))
        async with self._writing(store, run) as writer:
            with closing(_or_stop(self._unstuck(left))) as work:
                guards = self._guards_of(store, run)
                await self._attempt.work(writer, work, rows, statuses, guards, finished)
        return Ending(writer.used, writer.failure)

    async def rerun(self, store: Store, run: StoredRun) -> Ending:
        """Rerun the cases that regressed, on the same loop, until the verdict is certain."""
        self._attempt.begin_reruns()
        async with self._writing(store, run) as writer:
            try:
                regressions = await asyncio.to_thread(regressions_to_rerun, store, run)
                for wave in waves(run, regressions, self._planned.originals) if regressions else ():
                    work, guards = self._unstuck(iter(wave)), self._guards_of(store, run)
                    await self._attempt.work(writer, work, len(wave), Counter(), guards)
                    await writer.flush()
                    self.cancel.check()
            except Stop as stop:
                self.cancel.request(stop)
            except FAILURES as error:
                self.cancel.request(Stop("store_lost", describe_failure(error)))
        return Ending(writer.used, writer.failure)

    def _unstuck(self, work: Iterator[Work]) -> Iterator[Work]:
        if self._stuck is None:
            return work
        return (failed(it, _STUCK) if it.trial.case.id == self._stuck else it for it in work)

    def _guards_of(self, store: Store, run: StoredRun) -> list[Guard]:
        return [partial(_impounding, guard, store, run) for guard in self._guards]

    @asynccontextmanager
    async def _writing(self, store: Store, run: StoredRun) -> AsyncIterator[Writer]:
        writer = Writer(store, run, admission.accounts_of(run.id, run.plan), self.cancel.request)
        if own := store.account(run_account(run.id)):
            writer.used = own.used
        kept = await asyncio.to_thread(KeptCalls.of, store, run, run.plan)
        self._attempt.use(kept)
        with self._watched(store, run), kept:  # It holds the store for as long as the writer does.
            try:
                yield writer
                await self._attempt.rest()
            finally:
                await writer.close()

    @contextmanager
    def _watched(self, store: Store, run: StoredRun) -> Iterator[None]:
        """The user's code may get stuck, and may open the store's files."""
        if not self._planned.estimator.runs_user_code or sys.platform == "win32":
            yield
            return
        with store.database.exposed() as file, closing(Watchdog(run.id, _note(store, run), file)):
            yield

    def is_waiting(self) -> bool:
        return self._attempt.is_waiting()

    async def check_source(self) -> None:
        for guard in self._guards:
            await guard("before_report")
        check_pins(self._planned)


def _note(store: Store, run: StoredRun) -> Path:
    return store.database.folder / "locks" / f"{run.id}.stuck"


def with_origins(planned: PlannedRun, origins: Collection[str]) -> Plan:
    """Pin the servers that the environment named, which a plan alone cannot know."""
    before = planned.plan.provenance.origins
    if planned.plan.legs > 1 and (moved := set(origins).difference(before)) and before:
        raise Refused(
            f"Run {planned.run_id} began against {', '.join(before)}, and the environment "
            f"now names {min(moved)}. Set it back, or start a new run."
        )
    provenance = structs.replace(planned.plan.provenance, origins=sorted({*origins, *before}))
    return structs.replace(planned.plan, provenance=provenance)


def _or_stop(work: Iterator[Work]) -> Generator[Work, None, None]:
    try:
        yield from work
    except FAILURES as error:
        raise Stop("store_lost", describe_failure(error)) from None


async def _impounding(guard: Guard, store: Store, run: StoredRun, phase: str) -> None:
    try:
        await guard(phase)
    except Drift:
        impound(store, run)  # Blocking, so that nothing else is sent first.
        raise


def check_pins(planned: PlannedRun) -> None:
    pinned = planned.plan.provenance.files
    expected = digest_value(pinned)
    try:
        changed = pinning.changed_files(planned.suite, pinned)
    except Refused as refusal:
        raise Drift(str(refusal), "before_report", expected, None) from None
    if changed:
        message = f"Pinned files changed: {', '.join(list(changed)[:10])}."
        raise Drift(message, "before_report", expected, digest_value(pinned | changed))
