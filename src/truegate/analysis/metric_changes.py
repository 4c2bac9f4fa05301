"""How each metric moved between two runs, case by case."""

from array import array
from collections.abc import Hashable, Iterator, Mapping, Sequence
from math import fsum, isnan
from typing import Literal, NamedTuple

from msgspec import structs

from truegate.analysis.findings import finding
from truegate.analysis.metrics import Metrics, Scoring, rounded
from truegate.core.baseline import CaseCounts
from truegate.core.metrics import USAGE_METRICS, MetricChange
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.stats.means import Estimate, Sample

_FINDINGS: dict[str, Literal["rose", "fell"]] = {"better": "rose", "worse": "fell"}


class _Case(NamedTuple):
    """`rows` has the values of each of its trials in the second run."""

    prior: CaseCounts
    cluster: str | None
    weight: float
    rows: list[Sequence[float]]


class _Pairs:
    """One metric's values in both runs. The `edited` are of cases that have changed."""

    def __init__(self) -> None:
        self.first, self.second, self.weights = array("d"), array("d"), array("d")
        self.clusters: dict[int, str] = {}
        self.edited: set[int] = set()
        self.lacking: set[int] = set()  # Where a trial with no value was counted as 0.


class MetricPairing:
    def __init__(self, plan: Plan) -> None:
        self._metrics = Metrics.of(plan)
        self._repeated = plan.selection.repeated
        self._open: dict[str, _Case] = {}
        self._pairs = {it.name: _Pairs() for it in self._metrics.all}
        self._places = {it.name: at for at, it in enumerate(self._metrics.all)}

    def add(self, row: Row, prior: CaseCounts, cluster: str | None, weight: float) -> None:
        if row.status == "skipped" or not prior.means:
            return
        case = self._open.get(row.case_id) or _Case(prior, cluster, weight, [])
        case.rows.append(self._metrics.values(row))
        if self._repeated:
            self._open[row.case_id] = case
        else:
            self._close(case)

    def _close(self, case: _Case) -> None:
        for name, first in case.prior.means:
            if not (pairs := self._pairs.get(name)):
                continue
            at, values = len(pairs.first), [row[self._places[name]] for row in case.rows]
            if any(map(isnan, values)):
                pairs.lacking.add(at)
            if case.prior.changed:
                pairs.edited.add(at)
            if case.cluster is not None:
                pairs.clusters[at] = case.cluster
            pairs.first.append(first)
            pairs.second.append(rounded(fsum(it for it in values if it == it) / len(values)))
            pairs.weights.append(case.weight)

    def changes(self) -> dict[str, MetricChange]:
        """Call it once."""
        for case in self._open.values():
            self._close(case)
        found = {it.name: _change(it, self._pairs[it.name]) for it in self._metrics.all}
        return {name: change for name, change in found.items() if change}


def scores_that_moved(changes: Mapping[str, MetricChange]) -> Iterator[str]:
    """A sentence for each, since a pass rate can stand still while a score does not."""
    for name, it in changes.items():
        if name not in USAGE_METRICS and it.finding != "cannot_tell":
            yield f"The mean of {name} {it.finding}."


def _change(scoring: Scoring, pairs: _Pairs) -> MetricChange | None:
    if not pairs.first:
        return None
    least = min(map(min, (pairs.first, pairs.second)))
    lacking = set() if scoring.counts_as_zero(least) else pairs.lacking
    left_out = lacking | pairs.edited
    paired = array("q", (at for at in range(len(pairs.first)) if at not in left_out))
    if not paired:
        return None
    change = _over(paired, scoring, pairs, len(lacking))
    sign = 1 if scoring.lower_is_better else -1
    lost = [at for at in pairs.edited - lacking if (pairs.second[at] - pairs.first[at]) * sign > 0]
    if not lost:
        return change
    gated = _over(paired + array("q", sorted(lost)), scoring, pairs, len(lacking))
    return structs.replace(change, gated=gated)


def _over(places: Sequence[int], scoring: Scoring, pairs: _Pairs, missing: int) -> MetricChange:
    first, second, weights = (
        array("d", map(it.__getitem__, places)) for it in (pairs.first, pairs.second, pairs.weights)
    )
    sample = Sample(array("d", map(float.__sub__, second, first)))
    if pairs.clusters or min(weights) != max(weights):
        units: list[Hashable] = [pairs.clusters.get(at, at) for at in places]
        sample = Sample.of(zip(units, sample.values, weights, strict=True))
    estimate = Estimate(sample)
    is_share = scoring.name not in USAGE_METRICS and all(
        0 <= min(it) <= max(it) <= 1 for it in (first, second)
    )
    before, after = (
        fsum(map(float.__mul__, it, weights)) / fsum(weights) for it in (first, second)
    )
    p_value = estimate.p_value()
    return MetricChange(
        cases=len(places),
        first=before,
        second=after,
        difference=estimate.mean,
        interval=estimate.interval((-1, 1) if is_share else None),
        p_value=p_value,
        finding=_FINDINGS.get(finding(estimate.mean, p_value), "cannot_tell"),
        missing=missing,
        lower_is_better=scoring.lower_is_better,
    )
