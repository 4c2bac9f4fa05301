"""The cases that always passed in the baseline and now did not, and what their reruns show."""

from collections.abc import Iterable
from dataclasses import dataclass

from truegate.analysis.findings import points
from truegate.core.baseline import BaselinePin, CaseCounts
from truegate.core.comparison import Regression
from truegate.core.plan import Plan
from truegate.core.reruns import Rerun
from truegate.core.text import counted, percent
from truegate.stats.confirming import Finding, Rule, rule_for

DEFAULT_CONFIRM = 20
# After every case's first rerun, one in so many goes on at a time. One confirmation ends it all.
_SHARE_AT_ONCE = 8
_FORBIDDEN = "said or called what is forbidden"


def confirm_of(plan: Plan) -> int:
    return DEFAULT_CONFIRM if plan.gate.confirm is None else plan.gate.confirm


def allowance(plan: Plan, steady_cases: int) -> int:
    """The most reruns of a run: twice `confirm`, and a tenth of its cases."""
    confirm = confirm_of(plan)
    return min(2 * confirm + plan.selection.cases // 10, steady_cases * confirm)


def why_no_reruns(plan: Plan) -> str | None:
    """Why a regression of this run stands as it is."""
    if plan.parent or "recorded" in plan.labels:
        return "its answer is saved, and cannot be asked again"
    if "replayed" in plan.labels:
        return "its calls are replayed, and would be the same again"
    if plan.target["type"] == "policy":
        return "a policy's decision is not asked again"
    return None if confirm_of(plan) else "not rerun"


@dataclass
class _Suspect:
    """With a `standing`, no rerun can clear it. One that `erred` was not graded in the run."""

    rule: Rule
    failures: int
    passes: int
    standing: str | None
    erred: bool
    reruns: int = 0

    @property
    def finding(self) -> Finding | None:
        if self.standing:
            return "confirmed"
        return None if self.erred else self.rule.finding(self.failures, self.passes, self.reruns)

    def described(self, case_id: str) -> Regression:
        if self.erred and not self.standing:
            return Regression(case_id, "unconfirmed", "could not be answered or graded", True)
        tries = counted(self.failures + self.passes, "time")
        finding = self.finding or ("flaky" if self.passes else "unconfirmed")
        note = self.standing or f"failed {self.failures:,} of {tries}"
        return Regression(case_id, finding, note, is_open=not self.finding)


class Regressions:
    """`add` each case of the run, and then `count` each rerun."""

    def __init__(self, plan: Plan, pin: BaselinePin) -> None:
        self._plan = plan
        self._pin = pin
        self._suspects: dict[str, _Suspect] = {}

    def _rule(self, steady_trials: int, trials: int) -> Rule:
        return rule_for(steady_trials, self._pin.unsteady, trials, confirm_of(self._plan))

    def add(
        self, case_id: str, category: str, prior: CaseCounts, now: CaseCounts, *, forbidden: bool
    ) -> None:
        if not (prior.is_steady or forbidden) or now.passed == now.rows:
            return
        failures, standing = now.rows - now.passed - now.indeterminate, None
        if forbidden:
            standing = _FORBIDDEN
        elif failures and category in self._plan.gate.critical:
            standing = "is critical"
        elif failures:
            standing = why_no_reruns(self._plan)
        rule = self._rule(prior.passed, now.rows)
        self._suspects[case_id] = _Suspect(
            rule, failures, now.passed, standing, bool(now.indeterminate)
        )

    def count(self, reruns: Iterable[Rerun]) -> None:
        """A rerun that ended in an error shows nothing."""
        for rerun in reruns:
            if not (suspect := self._suspects.get(rerun.case_id)) or suspect.finding:
                continue
            if rerun.forbidden:
                suspect.standing = f"{_FORBIDDEN}, in a rerun"
            elif rerun.status in ("pass", "fail"):
                suspect.reruns += 1
                suspect.passes += rerun.status == "pass"
                suspect.failures += rerun.status == "fail"

    def unsettled(self) -> list[str]:
        """The cases that reruns could still clear or confirm."""
        return [name for name, it in self._suspects.items() if not (it.finding or it.erred)]

    def next_reruns(self, leaving: Iterable[str] = ()) -> list[str]:
        """The cases to rerun once more, side by side. There are none once one is confirmed."""
        if any(it.finding == "confirmed" for it in self._suspects.values()):
            return []
        left = set(leaving)
        names = [name for name in self.unsettled() if name not in left]
        if untried := [name for name in names if not self._suspects[name].reruns]:
            return untried
        return names[: 1 + len(names) // _SHARE_AT_ONCE]

    def found(self) -> list[Regression]:
        """The confirmed first, and the flaky last."""
        order = ("confirmed", "unconfirmed", "flaky")
        described = [it.described(name) for name, it in self._suspects.items()]
        return sorted(described, key=lambda it: order.index(it.finding))

    def blind_spot(self, cases: int, detectable: float) -> str:
        """What so many cases, and a baseline of so many trials, cannot see."""
        pin, trials = self._pin, self._plan.selection.repeats
        missed = [f"an overall fall of under {points(detectable)}"] * (detectable < 1)
        missed = missed or ["any overall fall"]
        if not why_no_reruns(self._plan):
            chance = self._rule(pin.trials, trials).catches(0.1, trials)
            missed += [
                f"a case that now passes 1 time in 10 (caught {percent(chance)} of the time)"
            ]
        if pin.unsteady:
            missed += [f"a break in one of the {pin.unsteady:,} that were already unsteady"]
        size = f"{counted(cases, 'case')} and a baseline of {counted(pin.trials, 'trial')}"
        return f"With {size}, this can miss {', or '.join(missed)}."
