"""A feed of work that ends once `--stop-early` has settled the verdict."""

from collections.abc import Iterator

from truegate.analysis.stopping import StoppingRule
from truegate.core.baseline import CaseCounts
from truegate.core.records import Case, Row
from truegate.store.run import StoredRun, Work


class Feed:
    """Gives the loop its work, and the rule each finished row, in planned order.

    Nothing is cancelled: what is in flight when the verdict is settled is paid for, so it is kept.
    """

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self._rule = StoppingRule(run.plan)
        self._next = 0
        self._waiting: dict[int, tuple[str, CaseCounts | None, Case | Row]] = {}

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

    def _take(self, position: int, status: str, prior: CaseCounts | None, case: Case | Row) -> None:
        self._waiting[position] = status, prior, case
        while self._next in self._waiting:
            self._rule.add(*self._waiting.pop(self._next))
            self._next += 1
