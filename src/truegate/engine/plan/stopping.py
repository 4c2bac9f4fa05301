"""The order of the cases, and the rule, of a run with `--stop-early`."""

from collections.abc import Callable

from truegate.core.errors import Refused
from truegate.core.jsontext import plain
from truegate.core.records import Case
from truegate.core.stopping import StopEarly
from truegate.datasets.selection import rank
from truegate.engine.plan.estimator import Estimator
from truegate.engine.suite.loading import LoadedSuite
from truegate.engine.suite.options import RunOptions

_ERROR_RATE = 0.01


def case_order(suite: LoadedSuite, options: RunOptions) -> Callable[[Case], bytes] | None:
    """Critical cases first, and the rest at random. None leaves them as they were read."""
    if not options.stop_early:
        return None
    if suite.settings.dataset and suite.settings.dataset.fields.repeat:
        raise Refused("--stop-early takes whole cases, and `fields.repeat` reads trials. Drop one.")
    # A sample holds the lowest ranks of each stratum, so its own ranks are not a random order.
    seed, critical = f"order {_seed(suite, options)}", set(suite.settings.gate.critical)
    return lambda case: bytes([case.category not in critical]) + rank(seed, case.id)[:12]


def planned_rule(suite: LoadedSuite, options: RunOptions, estimator: Estimator) -> StopEarly | None:
    if not options.stop_early:
        return None
    return StopEarly(
        seed=_seed(suite, options),
        error_rate=options.error_rate or _ERROR_RATE,
        calls=estimator.estimate.calls.total(),
    )


def _seed(suite: LoadedSuite, options: RunOptions) -> str:
    sample = suite.settings.sample
    unless_given = sample.seed if sample else 0
    return str(plain(unless_given if options.seed is None else options.seed))
