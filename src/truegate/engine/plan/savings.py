"""What `--reuse` would have saved a run that did without it."""

from itertools import islice
from typing import NamedTuple

from truegate.core.money import dollars
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun
from truegate.engine.spend.reuse import KeptCalls, Reuser, sources
from truegate.store.store import Store

# It looks at so little that it costs a large run nothing.
_TRIALS = 300
_RUNS = 3
_RUNS_SEEN = 30


class Saving(NamedTuple):
    """Unless it is `exact`, it is worked out from the run's first trials."""

    calls: int
    cost_usd: float | None
    exact: bool


def missed_saving(store: Store, planned: PlannedRun) -> Saving | None:
    """Only if that is most of its calls."""
    plan, settings = planned.plan, planned.suite.settings
    if plan.reuse_days or plan.legs > 1 or not planned.estimator.estimate.to_models:
        return None
    reuser = Reuser.of(planned.run_id, plan, settings.reuse_days)
    found = islice(sources(store, reuser), _RUNS_SEEN)
    earlier = [*islice((run for run in found if run.plan.suite == plan.suite), _RUNS)]
    if not (earlier and (run := store.find(planned.run_id))):
        return None
    with KeptCalls(store, earlier, before=2 * _TRIALS) as kept:
        estimator = Estimator(planned.suite, judging=plan.judging, answering=not plan.parent)
        estimator.kept = kept
        for _, trial in islice(run.trials(), _TRIALS):
            estimator.add("", trial.case, 1, trial.answer)
    estimate = estimator.estimate
    if estimate.kept.total() <= estimate.calls.total():
        return None
    scale, cost = plan.selection.rows / estimate.rows, estimate.reused_cost
    cost_usd = None if cost is None else dollars(round(cost * scale))
    return Saving(round(estimate.kept.total() * scale), cost_usd, scale == 1)
