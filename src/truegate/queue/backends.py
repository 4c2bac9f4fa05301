"""Who carries out a group of runs. Only a distributed one pays for importing the queue."""

from importlib.util import find_spec

from truegate.core.errors import missing_extra
from truegate.engine.plan.group import RunGroup
from truegate.engine.run.backend import Backends, local_backends


def backends_for(group: RunGroup) -> Backends:
    if not group.runs[0].plan.caps.distributed:
        return local_backends
    check_installed("A distributed run")
    from truegate.queue.submitting import workers_backends

    return workers_backends


def check_installed(need: str) -> None:
    if not (find_spec("dbos") and find_spec("psycopg")):
        raise missing_extra(need, "workers")
