"""A comparison, built as the second run's rows stream past, each with its case's prior."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import fsum
from typing import NamedTuple

from msgspec import structs

from truegate.analysis.baseline import RunBaseline, cost_per_row, is_compared, with_row
from truegate.analysis.findings import closing_sentence, finding
from truegate.analysis.graders_in_common import left_out, status_without
from truegate.analysis.metric_changes import MetricPairing, scores_that_moved
from truegate.analysis.rate import cluster_of
from truegate.analysis.regressions import Regressions
from truegate.analysis.strictness import caveats, strictness
from truegate.analysis.weights import Weights
from truegate.core.baseline import BaselinePin, CaseCounts
from truegate.core.comparison import (
    MOST_LISTED,
    CategoryChange,
    Comparison,
    Flip,
    Gated,
    Shift,
    Side,
    Unpaired,
)
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.report import Head, Interval, Report
from truegate.stats.betting import total_interval, total_p_value
from truegate.stats.paired import Change, Differences, holm


def compare_reports(first: Report, second: Report) -> Comparison:
    plan = second.plan
    blind = is_blind(first.plan, plan)
    baseline = RunBaseline(first, plan.graders, plan.gate, plan.provenance.rules, blind=blind)
    if not second.plan.judging:
        raise Refused(
            f"Run {second.run_id} left out its judges, so its rows have no result to compare. "
            f"Grade them first: truegate regrade {second.run_id}"
        )
    if second.status == "stopped":
        raise Refused(
            f"Run {second.run_id} stopped before its last row, so it would look worse than it is.",
            f"Finish it first: truegate resume {second.run_id}",
        )
    # Two runs that both stopped early may share an order, which is then not a random one.
    settled = second.status == "settled" != first.status
    pairing = Pairing(plan, baseline.graders.new, settled=settled)
    for row in second.rows:
        pairing.add(row, baseline.prior(row))
    if not (comparison := pairing.comparison(baseline.pin(second.plan), second)):
        raise baseline.no_overlap()
    found = strictness(first, second, blind=blind)
    sentence = " ".join([comparison.sentence, *caveats(found)])
    return structs.replace(comparison, strictness=found, sentence=sentence)


def is_blind(first: Plan, second: Plan) -> bool:
    """Whether their rows hide their inputs under different keys."""
    return first.dataset.input_key != second.dataset.input_key


def pass_rate(counts: CaseCounts) -> Change:
    return counts.passed if counts.rows == 1 else Fraction(counts.passed, counts.rows)


def graded_rate(prior: CaseCounts) -> Change:
    """Among the rows that were graded: an error in the baseline must not lower the bar."""
    if not prior.indeterminate:
        return pass_rate(prior)
    return Fraction(prior.passed, prior.rows - prior.indeterminate or 1)


def gated_change(prior: CaseCounts, now: CaseCounts) -> Change:
    """Editing a case is no way to gain, and no way to hide a loss. Nor is an error a gain."""
    change = pass_rate(now) - graded_rate(prior)
    return min(change, 0) if prior.changed or prior.indeterminate == prior.rows else change


class _Case(NamedTuple):
    """`now` is the second run's rows so far."""

    category: str
    cluster: str | None
    prior: CaseCounts | None
    now: CaseCounts
    weight: Change


class _Group:
    """Paired cases: all of them, or those of one category."""

    def __init__(self) -> None:
        self.differences = Differences()
        self._first: Change = 0
        self._second: Change = 0

    def add(self, first: Change, second: Change, case: _Case) -> None:
        self.differences.add(second - first, case.cluster, weight=case.weight)
        self._first += first * case.weight
        self._second += second * case.weight

    def rates(self) -> tuple[float, float]:
        weight = self.differences.weight
        return float(self._first / weight), float(self._second / weight)


class _Drawn:
    """The changes of a run that stopped early, in its order, for figures that allow for that."""

    def __init__(self, critical: Iterable[str], reach: float) -> None:
        self._critical = set(critical)
        self._reach = reach
        self._known = 0.0
        self._values = array("d")
        self._unseen = 0

    def add(self, case: _Case, change: Change) -> None:
        if case.now.skipped or self._unseen:  # Past a gap, only the quick answers are in.
            self._unseen += 1
        elif case.category in self._critical:
            self._known += change * case.weight
        else:
            self._values.append(float(change * case.weight))

    def mean(self, cases: int, more: float = 0) -> tuple[float, Interval]:
        """Over `cases`, of which some outside the run add `more` to the total."""
        values, known = self._values, self._known + more
        draws = len(values) + self._unseen
        low, high = total_interval(values, draws, -self._reach, self._reach)
        total = fsum(values) * draws / len(values) if values else 0
        return (known + total) / cases, ((known + low) / cases, (known + high) / cases)

    def p_value(self) -> float:
        return total_p_value(
            self._values, len(self._values) + self._unseen, -self._known, self._reach
        )


class Pairing:
    """`settled` says that the run stopped early. `regressions` is told of each paired case."""

    def __init__(
        self,
        plan: Plan,
        new_graders: Sequence[str],
        regressions: Regressions | None = None,
        *,
        settled: bool,
    ) -> None:
        self._new_graders = left_out(new_graders, plan.graders)
        self._new_names = new_graders
        self._regressions = regressions
        self._metrics = MetricPairing(plan)
        self._forbidden: set[str] = set()
        self._failing_new: dict[str, None] = {}
        self._cluster_by = plan.cluster_by
        self._repeated = plan.selection.repeated
        self._open: dict[str, _Case] = {}
        self._shared: dict[_Case, _Case] = {}
        self._paired, self._gated = _Group(), Differences()
        self._categories: defaultdict[str, _Group] = defaultdict(_Group)
        self._weights = Weights(plan.selection)
        drawn = [_Drawn(plan.gate.critical, self._weights.largest) for _ in ("paired", "gated")]
        self._drawn = drawn if settled else None
        self._counts: Counter[str] = Counter()
        self._ids: defaultdict[str, list[str]] = defaultdict(list)
        self._regressed: list[Flip] = []
        self._improved: list[Flip] = []

    def add(self, row: Row, prior: CaseCounts | None) -> None:
        cluster = cluster_of(row, self._cluster_by) if self._cluster_by else None
        before = self._open.get(row.case_id)
        if prior and prior.means:
            self._metrics.add(row, prior, cluster, float(self._weights.of(row)))
            prior = structs.replace(prior, means=())
        if before and before.prior and before.prior.changed:
            prior = before.prior
        status = status_without(row, self._new_graders) if prior else row.status
        if self._new_graders and prior and self._fails_a_new_grader(row):
            self._failing_new[row.case_id] = None
        if row.forbidden:
            self._forbidden.add(row.case_id)
        now = with_row(before.now if before else CaseCounts(0, 0), status)
        case = _Case(row.category, cluster, prior, now, self._weights.of(row))
        if self._repeated:
            self._open[row.case_id] = self._shared.setdefault(case, case)
        else:
            self._close(row.case_id, case)

    def _fails_a_new_grader(self, row: Row) -> bool:
        return any(it.status == "fail" and it.grader in self._new_names for it in row.scores)

    def _close(self, case_id: str, case: _Case) -> None:
        _, cluster, prior, now, weight = case
        if now.passed < now.rows and not (now.skipped or is_compared(prior)):
            self._note("unexcused", case_id)
        if not prior:
            self._note("only_in_second", case_id)
            return
        if self._drawn:
            self._drawn[1].add(case, change := gated_change(prior, now))
            if not prior.changed:
                self._drawn[0].add(case, change)
        if prior.changed:
            self._note("changed", case_id)
        if prior.skipped or now.skipped:
            self._counts["skipped"] += 1
            self._counts["skipped_pairs"] += not prior.changed
            return
        self._gated.add(gated_change(prior, now), cluster, weight=weight)
        if self._regressions:
            forbidden = case_id in self._forbidden
            self._regressions.add(case_id, case.category, prior, now, forbidden=forbidden)
        if not prior.changed:
            self._pair(case_id, case, prior)

    def _pair(self, case_id: str, case: _Case, prior: CaseCounts) -> None:
        first, second = pass_rate(prior), pass_rate(case.now)
        self._paired.add(first, second, case)
        self._categories[case.category].add(first, second, case)
        if prior.indeterminate or case.now.indeterminate:
            self._counts["first_errors"] += prior.indeterminate
            self._counts["second_errors"] += case.now.indeterminate
            self._counts["lost_to_errors"] += second < first and bool(case.now.indeterminate)
            self._counts["won_from_errors"] += second > first and bool(prior.indeterminate)
        flips = self._improved if second > first else self._regressed
        if second != first and len(flips) < MOST_LISTED:
            flips.append(Flip(case_id, case.category, float(first), float(second)))

    def _note(self, kind: str, case_id: str) -> None:
        self._counts[kind] += 1
        if len(self._ids[kind]) < MOST_LISTED:
            self._ids[kind].append(case_id)

    def _noted(self, kind: str) -> Unpaired:
        return Unpaired(self._counts[kind], self._ids[kind])

    def comparison(self, pin: BaselinePin, second: Head) -> Comparison | None:
        """Call it once. There is none if no case ran in both."""
        for case_id, case in self._open.items():
            self._close(case_id, case)
        paired, counts = self._paired.differences, self._counts
        if not paired.cases:
            return None
        difference, interval, p_value = paired.mean, paired.interval(), paired.p_value()
        if self._drawn:
            difference, interval = self._drawn[0].mean(paired.cases + counts["skipped_pairs"])
            p_value = self._drawn[0].p_value()
        latency, sides = second.summary.latency_ms, self._sides(pin, second)
        made = Comparison(
            first=sides[0],
            second=sides[1],
            cases=paired.cases,
            difference=difference,
            interval=interval,
            p_value=p_value,
            improved=paired.improved,
            regressed=paired.regressed,
            finding=finding(difference, p_value),
            sentence="",
            detectable=paired.detectable(),
            gated=self._gated_figures(pin),
            cost_usd_per_row=Shift(
                pin.cost_usd_per_row, cost_per_row(second.summary, second.spend)
            ),
            latency_p50_ms=Shift(pin.latency_p50_ms, latency.p50 or None),
            latency_p95_ms=Shift(pin.latency_p95_ms, latency.p95 or None),
            categories=self._category_changes(),
            only_in_first=pin.missing,
            only_in_second=self._noted("only_in_second"),
            changed=self._noted("changed"),
            metrics={} if self._drawn else self._metrics.changes(),
            edits=pin.edits,
            inputs_compared=pin.inputs_compared,
            new_graders=pin.new_graders,
            dropped_graders=pin.dropped_graders,
            skipped=counts["skipped"],
            regressed_cases=self._regressed,
            improved_cases=self._improved,
        )
        by_errors = counts["won_from_errors"], counts["lost_to_errors"]
        sentence = closing_sentence(made, paired, *by_errors)
        return structs.replace(
            made, sentence=" ".join([sentence, *scores_that_moved(made.metrics)])
        )

    def _sides(self, pin: BaselinePin, second: Head) -> tuple[Side, Side]:
        rates = self._paired.rates()
        return Side(
            run_id=pin.run_id,
            suite=pin.suite,
            name=pin.name,
            path=pin.path,
            created_at=pin.created_at,
            labels=pin.labels,
            rules=pin.rules,
            cases=pin.cases,
            accuracy=pin.accuracy,
            rate=rates[0],
            indeterminate=self._counts["first_errors"],
        ), Side(
            run_id=second.run_id,
            suite=second.plan.suite,
            name=second.plan.name,
            created_at=second.created_at,
            labels=second.labels,
            rules=second.plan.provenance.rules,
            cases=second.summary.cases,
            accuracy=second.summary.accuracy,
            rate=rates[1],
            indeterminate=self._counts["second_errors"],
        )

    def _gated_figures(self, pin: BaselinePin) -> Gated:
        gated, lost = self._gated, 0.0
        for prior, count in pin.missing_priors:
            gated.add(-graded_rate(prior), count=count)
            lost += graded_rate(prior) * count
        cases, difference, interval = gated.cases, gated.mean, gated.interval()
        if self._drawn:
            cases = pin.cases
            difference, interval = self._drawn[1].mean(cases, -lost)
        return Gated(
            cases=cases,
            regressed=gated.regressed,
            difference=difference,
            interval=interval,
            p_value=self._drawn[1].p_value() if self._drawn else gated.p_value(),
            retired=sum(count for prior, count in pin.missing_priors if prior.passed),
            unexcused=self._noted("unexcused"),
            failing_new_graders=Unpaired(
                len(self._failing_new), [*self._failing_new][:MOST_LISTED]
            ),
            tolerated_regressions=pin.tolerated_regressions,
            tolerated_drop=pin.tolerated_drop,
        )

    def _category_changes(self) -> dict[str, CategoryChange]:
        groups = {} if set(self._categories) == {""} else dict(sorted(self._categories.items()))
        p_values = [group.differences.p_value() for group in groups.values()]
        changes = {}
        for name, p_value, adjusted in zip(groups, p_values, holm(p_values), strict=True):
            differences, (first, second) = groups[name].differences, groups[name].rates()
            changes[name] = CategoryChange(
                cases=differences.cases,
                first=first,
                second=second,
                difference=differences.mean,
                interval=differences.interval(),
                improved=differences.improved,
                regressed=differences.regressed,
                p_value=p_value,
                holm_p_value=adjusted,
                finding=finding(differences.mean, adjusted),
            )
        return changes
