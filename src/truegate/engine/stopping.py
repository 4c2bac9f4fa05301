"""`--stop-early`: the order of the cases, and a feed of work that ends with the verdict."""

from collections.abc import Callable, Iterator

from truegate.core.baseline import Prior
from truegate.core.errors import Refused
from truegate.core.jsontext import plain
from truegate.core.records import Case, Row
from truegate.core.stopping import StopEarly
from truegate.datasets.selection import rank
from truegate.engine.options import RunOptions
from truegate.engine.suite import Loaded
from truegate.engine.survey import Survey
from truegate.gate.stopping import StoppingRule
from truegate.store.run import StoredRun, Work

_ERROR_RATE = 0.01


def case_order(suite: Loaded, options: RunOptions) -> Callable[[Case], bytes] | None:
    """Critical cases first, and the rest at random. None leaves them as they were read."""
    if not options.stop_early:
        return None
    if suite.settings.dataset and suite.settings.dataset.fields.repeat:
        raise Refused("--stop-early takes whole cases, and `fields.repeat` reads trials. Drop one.")
    # A sample holds the lowest ranks of each stratum, so its own ranks are not a random order.
    seed, critical = f"order {_seed(suite, options)}", set(suite.settings.gate.critical)
    return lambda case: bytes([case.category not in critical]) + rank(seed, case.id)[:12]


def planned_rule(suite: Loaded, options: RunOptions, survey: Survey) -> StopEarly | None:
    if not options.stop_early:
        return None
    return StopEarly(
        seed=_seed(suite, options),
        error_rate=options.error_rate or _ERROR_RATE,
        calls=survey.demand.calls.total(),
    )


def _seed(suite: Loaded, options: RunOptions) -> str:
    sample = suite.settings.sample
    unless_given = sample.seed if sample else 0
    return str(plain(unless_given if options.seed is None else options.seed))


class Feed:
    """Gives the loop its work, and the rule each finished row, in planned order.

    Nothing is cancelled: what is in flight when the verdict is settled is paid for, so it is kept.
    """

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._rule = StoppingRule(run.plan)
        self._next = 0
        self._waiting: dict[int, tuple[str, Prior | None, Case | Row]] = {}

    def work(self) -> Iterator[Work]:
        for position, row in self._run.final_rows():
            self._take(position, row.status, row.baseline or None, row)
        redone, last = set(), None
        # The rule cannot get past a reopened row, so those go first.
        for item in self._run.work(reopened_first=True):
            if item.redo:
                redone.add(item.position)
            elif item.position in redone:  # Its new answer is saved, and is being graded.
                continue
            elif self._rule.settlement and item.trial.case.id != last:
                return
            last = item.trial.case.id
            yield item

    def finished(self, item: Work, status: str) -> None:
        self._take(item.position, status, item.trial.prior, item.trial.case)

    def _take(self, position: int, status: str, prior: Prior | None, case: Case | Row) -> None:
        self._waiting[position] = status, prior, case
        while self._next in self._waiting:
            self._rule.add(*self._waiting.pop(self._next))
            self._next += 1
