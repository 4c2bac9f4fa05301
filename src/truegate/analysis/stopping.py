"""The rule of `--stop-early`. It sees rows in planned order, so a report's rows replay it."""

from array import array
from bisect import bisect_left
from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

from msgspec import structs

from truegate.analysis.baseline import with_row
from truegate.analysis.pairing import gated_change, graded_rate
from truegate.analysis.verdict import least_accuracy, need_every_row
from truegate.analysis.weights import Weights
from truegate.core.baseline import BaselinePin, CaseCounts
from truegate.core.plan import Plan
from truegate.core.records import Case, Row
from truegate.core.report import Summary
from truegate.core.stopping import Settlement
from truegate.stats.betting import Bet, total_interval
from truegate.stats.rates import Z95


class _Claim(NamedTuple):
    """That `value`, which is never under `floor`, totals at most `most` over the run's cases."""

    value: Callable[[CaseCounts | None, CaseCounts], float]
    floor: float
    most: float


class _Budget(NamedTuple):
    """It is kept once the claim that it is `broken` is refuted, and the other way about."""

    broken: _Claim
    kept: _Claim


def _accuracy(least: float, rows: int, repeats: int, weighted: bool) -> _Budget:
    needed = bisect_left(range(rows + 1), True, key=lambda passed: passed / rows >= least)
    # Each claim must be clear of rounding. Passes that are not weighted are whole.
    bar = least * rows - 1e-6 if weighted else needed - 0.5
    return _Budget(
        broken=_Claim(lambda _, now: now.passed, 0, bar),
        kept=_Claim(lambda _, now: -now.passed, -repeats, -bar),
    )


def _drop(most: float, pin: BaselinePin, largest_weight: float) -> _Budget:
    """The whole run would keep `max_drop` by its interval, so that is what must be foreseen.

    It cannot if the mean change is under -most. It must if the change clears -most by
    z sqrt((churn + most) / cases), where churn is the mean size of a change. A root is at most
    its argument plus 1/4, which makes that a claim about one total.
    """
    toll = Z95 / sqrt(pin.cases / largest_weight)
    lost = float(sum(graded_rate(prior) * count for prior, count in pin.missing_priors))

    def change(prior: CaseCounts | None, now: CaseCounts) -> float:
        return float(gated_change(prior, now)) if prior else 0

    def tolled(prior: CaseCounts | None, now: CaseCounts) -> float:
        return (moved := change(prior, now)) - toll * abs(moved)

    needed = pin.cases * (toll * (most + 0.25) - most) + lost * (1 + toll)
    return _Budget(
        broken=_Claim(tolled, -1 - toll, needed),
        kept=_Claim(lambda prior, now: -change(prior, now), -1, most * pin.cases - lost),
    )


class StoppingRule:
    """The critical cases come first, and are counted whole. The rest are a random draw."""

    def __init__(self, plan: Plan) -> None:
        assert plan.stop_early
        gate, selection = plan.gate, plan.selection
        self.settlement: Settlement | None = None
        self._error_rate = plan.stop_early.error_rate
        self._selection = selection
        self._weights = weights = Weights(selection)
        self._may_pass = not need_every_row(plan)
        self._critical = sum(selection.categories.get(name, 0) for name in set(gate.critical))
        self._budgets: dict[str, _Budget] = {}
        if (least := least_accuracy(gate)) is not None:
            self._budgets["min_accuracy"] = _accuracy(
                least, selection.rows, selection.repeats, bool(weights)
            )
        if gate.max_drop is not None and plan.baseline:
            self._budgets["max_drop"] = _drop(gate.max_drop, plan.baseline, weights.largest)
        self._now = CaseCounts(0, 0)
        self._passes = array("d")  # Of each case, by its weight.
        self._any_missed = False
        self._known = {claim: 0.0 for budget in self._budgets.values() for claim in budget}
        self._bets: dict[_Claim, Bet] = {}

    def add(self, status: str, prior: CaseCounts | None, case: Case | Row) -> None:
        """The next row. Those that were in flight when the verdict was settled change nothing."""
        if self.settlement:
            return
        now = self._now = with_row(self._now, status)
        if now.rows < self._selection.repeats:
            return
        self._now = CaseCounts(0, 0)
        weight = float(self._weights.of(case))
        self._passes.append(now.passed * weight)
        self._any_missed |= now.passed < now.rows
        if len(self._passes) <= self._critical:
            for claim in self._known:
                self._known[claim] += claim.value(prior, now) * weight
        else:
            for claim, bet in self._open_bets().items():
                bet.add(claim.value(prior, now) * weight)
        if self._critical <= len(self._passes) < self._selection.cases:
            self.settlement = self._settle()

    def _open_bets(self) -> dict[_Claim, Bet]:
        if not self._bets:
            draws = self._selection.cases - self._critical
            self._bets = {
                claim: Bet(claim.most - known, draws, claim.floor * self._weights.largest)
                for claim, known in self._known.items()
            }
        return self._bets

    def _settle(self) -> Settlement | None:
        cases, bets, budgets = len(self._passes), self._open_bets(), self._budgets
        if cases == self._critical and self._any_missed:
            return Settlement(cases=cases, certain=True, broken=["critical"])
        # Any one budget can block by mistake, so they share the rate. To pass takes them all.
        level = self._error_rate / len(budgets)
        if broken := [name for name, it in budgets.items() if bets[it.kept].p_value <= level]:
            certain = any(bets[budgets[name].kept].certain for name in broken)
            return Settlement(cases=cases, certain=certain, broken=broken)
        doubts = [bets[it.broken] for it in budgets.values()]
        if self._may_pass and all(bet.p_value <= self._error_rate for bet in doubts):
            certain = all(bet.certain for bet in doubts)
            return Settlement(cases=cases, certain=certain, broken=[])
        return None

    def added_to(self, summary: Summary) -> Summary:
        """With the accuracy of the whole selection, and an interval that allows for stopping."""
        rows, repeats = self._selection.rows, self._selection.repeats
        known, drawn = sum(self._passes[: self._critical]), self._passes[self._critical :]
        low, high = total_interval(
            drawn, self._selection.cases - self._critical, 0, repeats * self._weights.largest
        )
        accuracy, whole = summary.passed / summary.counted, self._critical * repeats
        if self._weights and drawn:
            accuracy = min((known + sum(drawn) / len(drawn) * (rows - whole) / repeats) / rows, 1)
        elif (
            0 < whole < summary.counted
        ):  # The critical rows are over-represented in those that ran.
            rest = (summary.passed - known) / (summary.counted - whole)
            accuracy = (known + rest * (rows - whole)) / rows
        interval = min((known + low) / rows, accuracy), max(min((known + high) / rows, 1), accuracy)
        return structs.replace(summary, accuracy=accuracy, interval=interval)
