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

_workers: list[Callable[[str, int], None]] = []


@DBOS.step(name="perform_evaluation")
def _perform(evaluation_id: str, attempt: int) -> None:
    _workers[-1](evaluation_id, attempt)


@DBOS.workflow(name="evaluation", max_recovery_attempts=_RECOVERIES)
def _evaluation(evaluation_id: str, attempt: int) -> None:
    _perform(evaluation_id, attempt)


@contextmanager
def serving(database: Database, perform: Callable[[str, int], None]) -> Iterator[None]:
    """Call `perform` with each evaluation's id and attempt, and again if the process died in it."""
    _workers.append(perform)
    try:
        with launched(database, "lab", [_QUEUE]):
            DBOS.register_queue(_QUEUE, global_concurrency=1, polling_interval_sec=_POLL_SECONDS)
            yield
    finally:
        _workers.pop()


def enqueue(evaluation_id: str, attempt: int) -> Literal["waiting", "performed", "given up"]:
    """Queue an attempt, unless it has been. Returns what the queue has made of it so far."""
    name = f"evaluation-{evaluation_id}-{attempt}"
    if not (known := DBOS.get_workflow_status(name)):
        with SetWorkflowID(name):
            DBOS.enqueue_workflow(_QUEUE, _evaluation, evaluation_id, attempt)
    elif known.status not in ("ENQUEUED", "PENDING"):
        return "performed" if known.status == "SUCCESS" else "given up"
    return "waiting"
