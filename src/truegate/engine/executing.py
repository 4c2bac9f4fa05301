"""Executing an invocation: consent, open the parts, admit the runs, loop, and conclude."""

import asyncio
import os
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import AsyncExitStack, closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec import structs

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.errors import ConsentRequired, Drift, Refused, Stop, StoreLost
from truegate.core.parts import Answer, Context
from truegate.core.plan import Plan
from truegate.core.report import Reason, Report
from truegate.core.secrets import Secrets
from truegate.core.text import counted
from truegate.engine import budget, pinning
from truegate.engine.concluding import conclude
from truegate.engine.generation import GenerationGuard
from truegate.engine.grading import Check, Panel
from truegate.engine.halt import Halt
from truegate.engine.job import Invocation, Job, holding
from truegate.engine.loop import Guard, Loop
from truegate.engine.meter import LedgerMeter
from truegate.engine.quarantine import impound, quarantine
from truegate.engine.seeding import seeded
from truegate.engine.stopping import Feed
from truegate.gate.seeding import SEEDED
from truegate.store.database import FAILURES, describe_failure
from truegate.store.run import StoredRun, Work
from truegate.store.store import Store
from truegate.store.writer import Writer


class Watch:
    """A caller's view of an invocation in progress, and its way to stop it."""

    def __init__(self) -> None:
        self.started = asyncio.Event()
        self.statuses: Counter[str] = Counter()
        self._halts: list[Halt] = []
        self._stop: Stop | None = None

    def start(self, halts: list[Halt]) -> None:
        self._halts = halts
        if self._stop:
            self.stop(self._stop)
        self.started.set()

    def stop(self, stop: Stop, grace: float | None = None) -> None:
        self._stop = self._stop or stop
        for halt in self._halts:
            halt.request(stop, grace)


def require_consent(invocation: Invocation) -> None:
    if invocation.lacks_consent:
        plans = [job.plan for job in invocation.jobs]
        places = sorted({place for plan in plans for place in plan.provenance.destinations})
        raise ConsentRequired(
            f"This would make up to {counted(budget.total_bound(plans).calls, 'paid call')} and "
            f"send the cases to {', '.join(places) or 'code that the suite marks as paid'}. "
            "Nothing was sent. To agree, add --confirm-paid (in Python, confirm_paid=True)."
        )


async def execute(
    invocation: Invocation, watch: Watch | None = None, store: Store | None = None
) -> list[Report]:
    """One report a job. The jobs run in turn, once all of them are open and admitted."""
    require_consent(invocation)
    watch, secrets = watch or Watch(), Secrets(os.environ)
    async with AsyncExitStack() as stack:
        try:
            legs = [_Leg(job, invocation, secrets, stack) for job in invocation.jobs]
        except Refused as refusal:
            raise Refused(secrets.scan().redact(str(refusal))) from None
        secrets.scan()  # Importing the user's code may have loaded a dotenv file.
        store = store or Store(invocation.database)
        runs = _admit(invocation, store, [leg.plan for leg in legs])
        watch.start([leg.halt for leg in legs])
        return [await leg.run(store, run, watch) for leg, run in zip(legs, runs, strict=True)]


def _admit(invocation: Invocation, store: Store, plans: list[Plan]) -> list[StoredRun]:
    """Store the runs, and open their accounts in the transaction that checks every cap."""
    runs, now = [], f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    with store.usable():
        for job in invocation.jobs:
            if isinstance(job.work, StoredRun):
                runs.append(job.work)
            else:
                invocation.resources.enter_context(holding(store, job.run_id))
                launch = jsontext.encode(job.launch)
                runs.append(store.add_run(job.run_id, now, launch, job.plan, job.work))
        try:
            with store.opening(*invocation.account_ids()) as (connection, accounts):
                invocation.admit(accounts)
                for plan, run in zip(plans, runs, strict=True):
                    run.restart(connection, plan)
                    if invocation.retry_errors:
                        run.reopen_errors(connection)
        except Refused:
            for run in runs:
                store.discard(run.id)
            raise
    return runs


class _Leg:
    """A job with every key read and every function imported, so none fails after money is spent."""

    def __init__(
        self, job: Job, invocation: Invocation, secrets: Secrets, stack: AsyncExitStack
    ) -> None:
        caps, suite = job.plan.caps, job.suite
        self.halt = Halt()
        self._job = job
        self._secrets = secrets
        self._meters = (
            LedgerMeter("answer", caps, suite.settings.target.timeout or caps.timeout, self.halt),
            LedgerMeter("judge", caps, caps.timeout, self.halt),
        )
        self._guards: list[Guard] = []
        if invocation.tree and (expected := job.plan.provenance.generation):
            self._guards.append(GenerationGuard(invocation.tree, expected))
        shared: dict[str, Any] = {}
        answers, judges = (
            Context(suite.workspace, meter, secrets, stack, shared, job.launch.subject)
            for meter in self._meters
        )
        secrets.keep_literals(msgspec.to_builtins([suite.settings.target, suite.settings.graders]))
        self._answer = self._open_target(answers)
        if self._answer and SEEDED in job.plan.labels:
            self._answer = seeded(self._answer)
        self._panel = Panel(suite, lambda grader: Check.open(grader, judges, job.plan.judging))
        for place, graders in job.survey.own_graders.values():
            try:
                self._panel.of(graders)
            except ValueError as error:
                raise Refused(f"{place}: {error}") from None
        self.plan = _with_origins(job, shared.get("origins", set()))

    def _open_target(self, context: Context) -> Answer | None:
        suite = self._job.suite
        try:
            return suite.settings.target.open(context) if self._job.survey.answering else None
        except ValueError as error:
            raise suite.origin.refuse(("target",), str(error)) from None

    async def run(self, store: Store, run: StoredRun, watch: Watch) -> Report:
        plan = self.plan
        accounts = budget.accounts_of(run.id, plan)
        writer = Writer(store, run, accounts, lambda stop: self.halt.request(stop, grace=0))
        for meter in self._meters:
            meter.writer = writer
        feed = Feed(run) if plan.stop_early else None
        loop = Loop(
            answer=self._answer,
            panel=self._panel,
            guards=[partial(_impounding, guard, store, run) for guard in self._guards],
            writer=writer,
            secrets=self._secrets,
            halt=self.halt,
            statuses=watch.statuses,
            finished=feed.finished if feed else None,
        )
        try:
            with closing(self._work(feed.work() if feed else run.work())) as work:
                await loop.run(work, min(plan.caps.concurrency, self._job.survey.demand.rows))
        finally:
            await writer.close()
        return await self._end(store, run, writer)

    def _work(self, work: Iterator[Work]) -> Generator[Work, None, None]:
        try:
            yield from work
        except FAILURES as error:
            raise Stop("store_lost", describe_failure(error)) from None

    async def _end(self, store: Store, run: StoredRun, writer: Writer) -> Report:
        """A report, a quarantine, or word that the store is lost."""
        stop, spend = self.halt.stop, budget.spend_of(writer.used)
        try:
            if isinstance(stop, Drift):
                raise stop
            if writer.failure or (stop and stop.code == "store_lost"):
                raise OSError(writer.failure or stop)
            reason = Reason(stop.code, self._secrets.redact(str(stop))) if stop else None
            status, head, digest = await asyncio.to_thread(conclude, store, run, reason, spend)
            for guard in self._guards:
                await guard("before_report")
            _check_pins(self._job)
            return run.finish(status, head, digest)
        except Drift as drift:
            raise await asyncio.to_thread(quarantine, store, run, drift, spend) from None
        except FAILURES as error:
            raise StoreLost(
                f"{store.database.name}: the store failed, so spending stopped at once: "
                f"{describe_failure(error)}. Started so far: {spend.calls_in_words()}. Once the "
                f"store works again: truegate resume {run.id}"
            ) from None


def _with_origins(job: Job, origins: set[str]) -> Plan:
    """Pin the servers that the environment named, which a plan alone cannot know."""
    before = job.plan.provenance.origins
    if job.plan.legs > 1 and (moved := origins.difference(before)) and before:
        raise Refused(
            f"Run {job.run_id} began against {', '.join(before)}, and the environment now names "
            f"{min(moved)}. Set it back, or start a new run."
        )
    provenance = structs.replace(job.plan.provenance, origins=sorted(origins.union(before)))
    return structs.replace(job.plan, provenance=provenance)


async def _impounding(guard: Guard, store: Store, run: StoredRun, phase: str) -> None:
    try:
        await guard(phase)
    except Drift:
        impound(store, run)  # Blocking, so that nothing else is sent first.
        raise


def _check_pins(job: Job) -> None:
    pinned = job.plan.provenance.files
    expected = digest_value(pinned)
    try:
        changed = pinning.changed_files(job.suite, pinned)
    except Refused as refusal:
        raise Drift(str(refusal), "before_report", expected, None) from None
    if changed:
        message = f"Pinned files changed: {', '.join(list(changed)[:10])}."
        raise Drift(message, "before_report", expected, digest_value(pinned | changed))
