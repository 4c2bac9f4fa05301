"""The runs of a store, by suite and by date."""

import os
from collections.abc import Iterator

import msgspec

from truegate.core.errors import Refused
from truegate.engine.suite.resume_info import resume_info_of
from truegate.store.run import StoredRun
from truegate.store.schema import runs
from truegate.store.store import Store


def listed_runs(
    store: Store, suite: str | None, since: str | None, until: str | None
) -> Iterator[StoredRun]:
    """Newest first. `suite` is a suite's name or its file, and both times are included."""
    conditions = [runs.c.created_at >= since] if since else []
    conditions += [runs.c.created_at <= until] if until else []
    return (run for run in store.runs(*conditions) if suite is None or _is_of(run, suite))


def _is_of(run: StoredRun, suite: str) -> bool:
    try:
        name, file = run.plan.suite, resume_info_of(run).suite
    except (Refused, msgspec.DecodeError):  # It is damaged.
        return False
    return name == suite or bool(file and os.path.realpath(file) == os.path.realpath(suite))
