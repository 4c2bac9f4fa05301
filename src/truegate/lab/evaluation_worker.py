"""The lab's worker: it carries out what the queue hands it, and stops when it is told to."""

import asyncio
import threading
import time
from contextlib import closing, suppress

from truegate.core.cancelling import GRACE_SECONDS
from truegate.core.clock import seconds_until
from truegate.core.errors import Refused, Stop, TruegateError
from truegate.core.report import Report
from truegate.engine.run.execute import Watch, execute
from truegate.lab.datasets import Datasets
from truegate.lab.errors import log_failure
from truegate.lab.evaluation_store import ACTIVE, EvaluationRecord, EvaluationStore
from truegate.lab.planning import Planner
from truegate.store.store import Store

_CLOSING = Stop("interrupted", "The lab was shut down.")
EXPIRED = Stop("expired", "Its dataset has expired.")


class _ActiveRun:
    """One attempt in progress. Any thread may stop it."""

    def __init__(self, evaluation_id: str, loop: asyncio.AbstractEventLoop) -> None:
        self.evaluation_id = evaluation_id
        self.watch = Watch()
        self.why: Stop | None = None
        self._loop = loop

    def stop(self, why: Stop, grace: float | None) -> None:
        self.why = self.why or why
        with suppress(RuntimeError):  # It has just ended.
            self._loop.call_soon_threadsafe(self.watch.stop, why, grace)


class EvaluationWorker:
    def __init__(
        self, records: EvaluationStore, planner: Planner, datasets: Datasets, deadline: float
    ) -> None:
        self._records = records
        self._planner = planner
        self._datasets = datasets
        self._deadline = deadline
        self._active: _ActiveRun | None = None
        self._busy = threading.Lock()
        self._closed = False

    def is_working_on(self, evaluation_id: str) -> bool:
        return bool((active := self._active) and active.evaluation_id == evaluation_id)

    def stop(self, evaluation_id: str, why: Stop, grace: float | None = None) -> None:
        """Change its status first, so that an attempt which has not begun never does."""
        if (active := self._active) and active.evaluation_id == evaluation_id:
            active.stop(why, grace)

    def close(self) -> None:
        """Wait for the calls in flight. The evaluation stays active, and the next lab goes on."""
        self._closed = True
        if active := self._active:
            active.stop(_CLOSING, GRACE_SECONDS)
        with self._busy:
            pass

    def perform(self, evaluation_id: str, attempt: int) -> None:
        """Nothing is raised: the queue would store it readably."""
        with self._busy:
            try:
                asyncio.run(self._perform(evaluation_id, attempt))
                self._datasets.tidy()  # Its dataset may have gone while it held the runs.
            except Exception as error:
                log_failure(f"Evaluation {evaluation_id}", error)
            finally:
                self._active = None

    async def _perform(self, evaluation_id: str, attempt: int) -> None:
        active = self._active = _ActiveRun(evaluation_id, asyncio.get_running_loop())
        entry = self._records.get(evaluation_id)
        if self._closed or entry.attempt != attempt:
            return
        # Errors are reopened once: a recovery has no consent to redo new ones.
        if not self._records.change(entry, ACTIVE, status="running", retry_errors=False):
            return
        try:
            problem = _unfinished(await self._execute(entry, active))
        except TruegateError as error:
            problem = str(error)
        except Exception as error:
            log_failure(f"Evaluation {evaluation_id}", error)
            problem = f"The lab failed with {type(error).__name__}. Its log has more."
        if not problem:
            self._records.change(entry, ACTIVE, status="complete")
        elif active.why is EXPIRED:
            self._records.change(entry, ACTIVE, status="cancelled", reason=str(EXPIRED))
        elif active.why is not _CLOSING:
            self._records.change(entry, ACTIVE, status="failed", reason=problem)

    async def _execute(self, entry: EvaluationRecord, active: _ActiveRun) -> list[Report]:
        started, loop = time.monotonic(), asyncio.get_running_loop()
        store = self._datasets.store(entry.dataset_id)
        late = Stop("deadline", f"It ran past the limit of {self._deadline:g} s for one job.")
        left = seconds_until(self._datasets.get(entry.dataset_id).expires_at)
        loop.call_later(left, active.stop, EXPIRED, 0)
        loop.call_later(self._deadline, active.stop, late, GRACE_SECONDS)
        for subject in entry.policies:
            store.discard(subject.run_id)
        try:
            group = await asyncio.to_thread(self._planner.plan, entry, store, hold=True)
        except Refused as refusal:
            raise _in_the_lab(refusal, entry, store) from None
        with closing(group):
            if time.monotonic() - started > self._deadline:
                raise Refused(str(late))
            return await execute(group, active.watch, store) if group.runs else []


def _unfinished(reports: list[Report]) -> str | None:
    return next((it.reasons[0].message for it in reports if it.status == "stopped"), None)


def _in_the_lab(refusal: Refused, entry: EvaluationRecord, store: Store) -> Refused:
    """The engine's remedy for a cap is a flag."""
    account = store.account(entry.account)
    if not (account and refusal.code == "cap_on_calls"):
        return refusal
    return Refused(
        f"Interruptions have used up its allowance: {account['calls']:,} of the "
        f"{entry.consented_calls:,} agreed calls are spent, and the rest are too few to finish. "
        "Resume it to agree to more."
    )
