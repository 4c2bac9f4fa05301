"""Executing an invocation: consent, open the parts, admit the runs, loop, and conclude."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.errors import ConsentRequired, Drift, Refused, Stop, StoreLost
from truegate.core.report import Reason, Report
from truegate.core.text import counted
from truegate.engine import budget
from truegate.engine.concluding import conclude
from truegate.engine.crew import Crew, Ending, Hiring, local_crews
from truegate.engine.halt import Halt
from truegate.engine.job import Invocation, Job, holding
from truegate.engine.quarantine import quarantine
from truegate.engine.redaction import redacted_plan, redacted_trials
from truegate.store.database import FAILURES, describe_failure
from truegate.store.run import StoredRun
from truegate.store.store import Store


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
    invocation: Invocation,
    watch: Watch | None = None,
    store: Store | None = None,
    hiring: Hiring = local_crews,
) -> list[Report]:
    """One report a job. The jobs run in turn, once all of them are open and admitted."""
    require_consent(invocation)
    watch, reports = watch or Watch(), []
    async with AsyncExitStack() as stack:
        crews = hiring(invocation, stack)
        store = store or Store(invocation.database)
        runs = _admit(invocation, store, crews)
        watch.start([crew.halt for crew in crews])
        for crew, run in zip(crews, runs, strict=True):
            ending = await crew.carry_out(store, run, watch.statuses)
            reports.append(await _end(store, run, crew, ending))
    return reports


def _admit(invocation: Invocation, store: Store, crews: list[Crew]) -> list[StoredRun]:
    """Store the runs, and open their accounts in the transaction that checks every cap."""
    runs, now = [], timestamp()
    with store.usable():
        for job, crew in zip(invocation.jobs, crews, strict=True):
            if isinstance(job.work, StoredRun):
                runs.append(job.work)
            else:
                invocation.resources.enter_context(holding(store, job.run_id))
                launch, plan = jsontext.encode(job.launch), redacted_plan(job.plan, crew.secrets)
                trials = redacted_trials(job.work, crew.secrets, job.originals)
                runs.append(store.add_run(job.run_id, now, launch, plan, trials))
        try:
            for job in invocation.jobs:
                _check_shareable(job)
            with store.opening(*invocation.account_ids()) as (connection, accounts):
                invocation.admit(accounts)
                for crew, run in zip(crews, runs, strict=True):
                    if invocation.retry_errors:
                        run.reopen_errors(connection)
                    crew.begin(connection, run)
        except Refused:
            for run in runs:
                store.discard(run.id)
            raise
    return runs


def _check_shareable(job: Job) -> None:
    for trial in job.originals.values() if job.plan.caps.distributed else ():
        raise Refused(
            f"Case {trial.case.id!r} holds a secret of this environment, and workers read cases "
            "from the database. Take it out of the case, or remove --distributed."
        )


async def _end(store: Store, run: StoredRun, crew: Crew, ending: Ending) -> Report:
    """A report, a quarantine, or word that the store is lost."""
    stop, spend = crew.halt.stop, budget.spend_of(ending.used)
    try:
        if isinstance(stop, Drift):
            raise stop
        if ending.store_failure or (stop and stop.code == "store_lost"):
            raise OSError(ending.store_failure or stop)
        reason = Reason(stop.code, crew.secrets.redact_error(str(stop))) if stop else None
        status, head, digest = await asyncio.to_thread(conclude, store, run, reason, spend)
        await crew.check_source()
        return run.finish(status, head, digest)
    except Drift as drift:
        raise await asyncio.to_thread(quarantine, store, run, drift, spend) from None
    except FAILURES as error:
        raise StoreLost(
            f"{store.database.name}: the store failed, so spending stopped at once: "
            f"{describe_failure(error)}. Started so far: {spend.calls_in_words()}. Once the "
            f"store works again: truegate resume {run.id}"
        ) from None
