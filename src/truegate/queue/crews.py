"""Who carries out an invocation. Only a distributed one pays for importing the queue."""

from truegate.core.errors import missing_extra
from truegate.engine.crew import Hiring, local_crews
from truegate.engine.job import Invocation


def hiring(invocation: Invocation) -> Hiring:
    if not invocation.jobs[0].plan.caps.distributed:
        return local_crews
    try:
        from truegate.queue.submitting import submissions
    except ModuleNotFoundError:
        raise missing_extra("A distributed run", "workers") from None
    return submissions
