"""Who carries out an invocation. Only a distributed one pays for importing the queue."""

from importlib.util import find_spec

from truegate.core.errors import missing_extra
from truegate.engine.crew import Hiring, local_crews
from truegate.engine.job import Invocation


def hiring(invocation: Invocation) -> Hiring:
    if not invocation.jobs[0].plan.caps.distributed:
        return local_crews
    check_installed("A distributed run")
    from truegate.queue.submitting import submissions

    return submissions


def check_installed(need: str) -> None:
    if not (find_spec("dbos") and find_spec("psycopg")):
        raise missing_extra(need, "workers")
