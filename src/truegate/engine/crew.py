"""Who carries out a job's trials: this process, or workers."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import NamedTuple, Protocol

import sqlalchemy as sa
from msgspec import structs

from truegate.core.digests import digest_value
from truegate.core.errors import Drift, Refused, Stop
from truegate.core.plan import Plan
from truegate.core.secrets import Secrets
from truegate.engine import budget, pinning
from truegate.engine.generation import GenerationGuard, Tree
from truegate.engine.halt import Halt
from truegate.engine.job import Invocation, Job
from truegate.engine.leg import Leg
from truegate.engine.loop import Guard
from truegate.engine.quarantine import impound
from truegate.engine.redaction import redacted_plan
from truegate.engine.stopping import Feed
from truegate.store.database import FAILURES, describe_failure
from truegate.store.ledger import Amounts, run_account
from truegate.store.run import StoredRun, Work
from truegate.store.store import Store
from truegate.store.writer import Writer


class Ending(NamedTuple):
    """The run's counters as last committed, and why the store takes no more, if it does not."""

    used: Amounts
    store_failure: Stop | None = None


class Crew(Protocol):
    """Making one may raise Refused, and spends nothing."""

    halt: Halt
    secrets: Secrets

    def begin(self, connection: sa.Connection, run: StoredRun) -> None:
        """Begin the leg, inside the transaction that admits it."""

    async def carry_out(self, store: Store, run: StoredRun, statuses: Counter[str]) -> Ending: ...

    async def check_source(self) -> None:
        """The last check before a report. Raises Drift."""


Hiring = Callable[[Invocation, AsyncExitStack], list[Crew]]


def local_crews(invocation: Invocation, stack: AsyncExitStack) -> list[Crew]:
    secrets = Secrets(os.environ)
    return [_LocalCrew(job, invocation.tree, secrets, stack) for job in invocation.jobs]


class _LocalCrew:
    def __init__(
        self, job: Job, tree: Tree | None, secrets: Secrets, stack: AsyncExitStack
    ) -> None:
        self._job = job
        self._leg = Leg(job.suite, job.survey, job.plan, job.launch.subject, secrets, stack)
        self.halt = self._leg.halt
        self.secrets = secrets
        self._plan = redacted_plan(with_origins(job, self._leg.origins), secrets)
        self._guards: list[Guard] = []
        if tree and (expected := job.plan.provenance.generation):
            self._guards.append(GenerationGuard(tree, expected))

    def begin(self, connection: sa.Connection, run: StoredRun) -> None:
        run.restart(connection, self._plan)

    async def carry_out(self, store: Store, run: StoredRun, statuses: Counter[str]) -> Ending:
        writer = Writer(store, run, budget.accounts_of(run.id, run.plan), self.halt.request)
        if own := store.account(run_account(run.id)):
            writer.used = own.used
        guards = [partial(_impounding, guard, store, run) for guard in self._guards]
        feed = Feed(run) if run.plan.stop_early else None
        rows, finished = self._job.survey.demand.rows, feed.finished if feed else None
        left = feed.work() if feed else run.work()
        if originals := self._job.originals:
            left = (structs.replace(it, trial=originals.get(it.position, it.trial)) for it in left)
        try:
            with closing(_or_stop(left)) as work:
                await self._leg.work(writer, work, rows, statuses, guards, finished)
        finally:
            await writer.close()
        return Ending(writer.used, writer.failure)

    async def check_source(self) -> None:
        for guard in self._guards:
            await guard("before_report")
        check_pins(self._job)


def with_origins(job: Job, origins: Collection[str]) -> Plan:
    """Pin the servers that the environment named, which a plan alone cannot know."""
    before = job.plan.provenance.origins
    if job.plan.legs > 1 and (moved := set(origins).difference(before)) and before:
        raise Refused(
            f"Run {job.run_id} began against {', '.join(before)}, and the environment now names "
            f"{min(moved)}. Set it back, or start a new run."
        )
    provenance = structs.replace(job.plan.provenance, origins=sorted({*origins, *before}))
    return structs.replace(job.plan, provenance=provenance)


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


def check_pins(job: Job) -> None:
    pinned = job.plan.provenance.files
    expected = digest_value(pinned)
    try:
        changed = pinning.changed_files(job.suite, pinned)
    except Refused as refusal:
        raise Drift(str(refusal), "before_report", expected, None) from None
    if changed:
        message = f"Pinned files changed: {', '.join(list(changed)[:10])}."
        raise Drift(message, "before_report", expected, digest_value(pinned | changed))
