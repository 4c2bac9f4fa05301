"""What a plan allows for rerunning the cases that regress."""

from truegate.analysis.regressions import allowance, why_no_reruns
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.core.reruns import RerunPlan
from truegate.engine.spend.estimate import CallEstimate


class RerunEstimate:
    """The most that one trial of a steady case takes, from how each case adds to `estimate`."""

    def __init__(self, estimate: CallEstimate) -> None:
        self._estimate = estimate
        self._before = self._totals()
        self._most = [0, 0, 0, 0]
        self._steady = 0

    def _totals(self) -> tuple[int, int, int, int]:
        it = self._estimate
        calls = it.calls + it.kept  # A rerun reuses nothing.
        return calls["answer"], calls["judge"], it.requests, it.worst + it.kept_worst

    def add(self, repeats: int, *, steady: bool) -> None:
        """After each case is added."""
        before, self._before = self._before, self._totals()
        if steady:
            self._steady += 1
            added = (
                (now - then) // repeats for now, then in zip(self._before, before, strict=True)
            )
            self._most = list(map(max, self._most, added))

    def planned(self, plan: Plan) -> RerunPlan | None:
        if not self._steady or why_no_reruns(plan):
            return None
        if plan.caps.distributed:
            raise Refused(
                "`block_if_worse` reruns cases on one machine.",
                "Remove --distributed, or turn the reruns off with --confirm 0.",
            )
        answers, judgings, requests, worst = self._most
        return RerunPlan(
            allowance=allowance(plan, self._steady),
            answer_calls=answers,
            judge_calls=judgings,
            requests=requests,
            worst=None if self._estimate.unbounded or self._estimate.bounded_later else worst,
        )
