"""Executing a group of runs: consent, open the parts, admit the runs, loop, and conclude."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.errors import ConsentRequired, Drift, Refused, Stop, StoreLost, TruegateError
from truegate.core.report import Reason, Report
from truegate.core.text import counted
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.report.finalize import finalize
from truegate.engine.report.redaction import redacted_plan, redacted_trials
from truegate.engine.run.backend import Backend, Backends, Ending, LocalBackend, local_backends
from truegate.engine.run.quarantine import quarantine
from truegate.engine.spend import admission
from truegate.engine.spend.recording import write_recording
from truegate.store.database import FAILURES, describe_failure
from truegate.store.groups import save_group
from truegate.store.locking import holding
from truegate.store.run import Status, StoredRun
from truegate.store.store import Store


class Watch:
    """A caller's view of a group of runs in progress, and its way to stop it."""

    def __init__(self) -> None:
        self.started = asyncio.Event()
        self.statuses: Counter[str] = Counter()
        self._backends: list[Backend] = []
        self._stop: Stop | None = None

    def is_waiting(self) -> bool:
        return any(backend.is_waiting() for backend in self._backends)

    def start(self, backends: list[Backend]) -> None:
        self._backends = backends
        if self._stop:
            self.stop(self._stop)
        self.started.set()

    def stop(self, stop: Stop, grace: float | None = None) -> None:
        self._stop = self._stop or stop
        for backend in self._backends:
            backend.cancel.request(stop, grace)


def require_consent(group: RunGroup) -> None:
    if group.lacks_consent:
        plans = [planned.plan for planned in group.runs]
        places = sorted({place for plan in plans for place in plan.provenance.destinations})
        raise ConsentRequired(
            f"This would make up to {counted(admission.total_bound(plans).calls, 'paid call')} and "
            f"send the cases to {', '.join(places) or 'code that the suite marks as paid'}. "
            "Nothing was sent. To agree, add --confirm-paid (in Python, confirm_paid=True)."
        )


async def execute(
    group: RunGroup,
    watch: Watch | None = None,
    store: Store | None = None,
    backends_for: Backends = local_backends,
) -> list[Report]:
    """One report a run. They go in turn, once all of them are open and admitted.

    Reruns come after them all, so that they cannot use up a cap that another run needs.
    """
    require_consent(group)
    watch, reports = watch or Watch(), dict[str, Report]()
    async with AsyncExitStack() as stack:
        backends = backends_for(group, stack)
        store = store or Store(group.database)
        runs = _admit(group, store, backends)
        watch.start(backends)
        rerunning = []
        for planned, backend, run in zip(group.runs, backends, runs, strict=True):
            ending = await backend.carry_out(store, run, watch.statuses)
            if run.plan.reruns and isinstance(backend, LocalBackend) and _is_whole(run, backend):
                rerunning.append((planned, backend, run))
            else:
                reports[run.id] = await _end(store, run, backend, ending, planned)
        for planned, backend, run in rerunning:
            ending = await backend.rerun(store, run)
            reports[run.id] = await _end(store, run, backend, ending, planned)
    return [reports[run.id] for run in runs]


def _record(planned: PlannedRun, run: StoredRun, status: Status) -> None:
    """Before the run is finished, so that it can be resumed until its calls are in the file."""
    if not (pin := run.plan.recording) or pin.replays or status == "stopped":
        return
    path, selection = planned.suite.workspace.folder / pin.path, run.plan.selection
    whole = status == "complete" and selection.cases >= (selection.of or 0)
    try:
        write_recording(path, run, whole=whole)
    except (OSError, Refused) as error:
        raise TruegateError(
            f"The calls could not be recorded: {error}. They are saved, so mend that, and then: "
            f"truegate resume {run.id}"
        ) from None


def _is_whole(run: StoredRun, backend: Backend) -> bool:
    return not backend.cancel.stop and run.count_final() == run.plan.selection.rows


def _admit(group: RunGroup, store: Store, backends: list[Backend]) -> list[StoredRun]:
    """Store the runs, and open their accounts in the transaction that checks every cap."""
    runs, now = [], timestamp()
    with store.usable():
        for planned, backend in zip(group.runs, backends, strict=True):
            if isinstance(planned.work, StoredRun):
                runs.append(planned.work)
            else:
                group.resources.enter_context(holding(store, planned.run_id))
                info, plan = (
                    jsontext.encode(planned.resume_info),
                    redacted_plan(planned.plan, backend.secrets),
                )
                trials = redacted_trials(planned.work, backend.secrets, planned.originals)
                runs.append(store.add_run(planned.run_id, now, info, plan, trials))
        try:
            for planned in group.runs:
                _check_shareable(planned)
            with store.opening(*group.account_ids()) as (connection, accounts):
                group.admit(accounts)
                if group.kind:
                    save_group(
                        store.database, connection, group.stored(is_open=group.kind == "gate")
                    )
                for backend, run in zip(backends, runs, strict=True):
                    if group.retry_errors:
                        run.reopen_errors(connection)
                    backend.begin(connection, run)
        except Refused:
            for run in runs:
                store.discard(run.id)
            raise
    return runs


def _check_shareable(planned: PlannedRun) -> None:
    for trial in planned.originals.values() if planned.plan.caps.distributed else ():
        raise Refused(
            f"Case {trial.case.id!r} holds a secret of this environment, and workers read cases "
            "from the database. Take it out of the case, or remove --distributed."
        )


async def _end(
    store: Store, run: StoredRun, backend: Backend, ending: Ending, planned: PlannedRun
) -> Report:
    """A report, a quarantine, or word that the store is lost."""
    stop, spend = backend.cancel.stop, admission.spend_of(ending.used)
    try:
        if isinstance(stop, Drift):
            raise stop
        if ending.store_failure or (stop and stop.code == "store_lost"):
            raise OSError(ending.store_failure or stop)
        reason = Reason(stop.code, backend.secrets.redact_error(str(stop))) if stop else None
        status, head, digest = await asyncio.to_thread(
            finalize, store, run, reason, spend, planned.baseline
        )
        await backend.check_source()
        _record(planned, run, status)
        return run.finish(status, head, digest)
    except Drift as drift:
        raise await asyncio.to_thread(quarantine, store, run, drift, spend) from None
    except FAILURES as error:
        raise StoreLost(
            f"{store.database.name}: the store failed, so spending stopped at once: "
            f"{describe_failure(error)}. Started so far: {spend.calls_in_words()}. Once the "
            f"store works again: truegate resume {run.id}"
        ) from None
