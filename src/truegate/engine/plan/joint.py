"""Runs of different suites, joined under one consent and one set of caps."""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from truegate.engine.plan.dataset import attempt_caps
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.suite.resume_info import new_id


def join(group: RunGroup, runs: Iterable[PlannedRun], kind: str) -> None:
    """Add runs that were planned without caps. `kind` names them all, as in "this gate"."""
    options, account = group.options, f"{kind}:{new_id()}"
    for planned in runs:
        use = planned.plan.caps.round
        caps = attempt_caps(
            planned.suite, planned.estimator, options.max_calls, options.max_cost, use
        )
        plan = structs.replace(planned.plan, caps=caps, joint_account=account)
        group.runs.append(replace(planned, plan=plan))
