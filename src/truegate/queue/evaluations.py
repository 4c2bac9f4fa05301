"""The queue of the lab's evaluations: one at a time, oldest first, and durable."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from dbos import DBOS, SetWorkflowID

from truegate.queue.launching import launched
from truegate.store.database import Database

_QUEUE = "evaluations"
_POLL_SECONDS = 0.2
# A job that kills its process each time must not do so for ever.
_RECOVERIES = 5

_performers: list[Callable[[str, int], None]] = []


@DBOS.step(name="perform_evaluation")
def _perform(evaluation_id: str, leg: int) -> None:
    _performers[-1](evaluation_id, leg)


@DBOS.workflow(name="evaluation", max_recovery_attempts=_RECOVERIES)
def _evaluation(evaluation_id: str, leg: int) -> None:
    _perform(evaluation_id, leg)


@contextmanager
def serving(database: Database, perform: Callable[[str, int], None]) -> Iterator[None]:
    """Call `perform` with each evaluation's id and leg, and again if the process died in it."""
    _performers.append(perform)
    try:
        with launched(database, "lab", [_QUEUE]):
            DBOS.register_queue(_QUEUE, global_concurrency=1, polling_interval_sec=_POLL_SECONDS)
            yield
    finally:
        _performers.pop()


def enqueue(evaluation_id: str, leg: int) -> Literal["waiting", "performed", "given up"]:
    """Queue a leg, unless it has been. Returns what the queue has made of it so far."""
    name = f"evaluation-{evaluation_id}-{leg}"
    if not (known := DBOS.get_workflow_status(name)):
        with SetWorkflowID(name):
            DBOS.enqueue_workflow(_QUEUE, _evaluation, evaluation_id, leg)
    elif known.status not in ("ENQUEUED", "PENDING"):
        return "performed" if known.status == "SUCCESS" else "given up"
    return "waiting"
