"""The metrics of a run: which there are, each row's values, and their means."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, pairwise
from math import isnan, nan
from typing import NamedTuple

from msgspec import structs

from truegate.analysis.graders_in_common import Graders
from truegate.analysis.rate import cluster_of
from truegate.analysis.weights import Weights
from truegate.core.jsontext import Json
from truegate.core.metrics import USAGE_METRICS, Budget, Metric
from truegate.core.plan import Gate, Plan
from truegate.core.records import Row
from truegate.core.report import Summary
from truegate.core.scores import criterion_name, criterion_statuses, number_of
from truegate.stats.means import Estimate, Sample

_STEPS = 16
_DIGITS = 6
_RATES = {"pass": 1.0, "fail": 0.0}


class Scoring(NamedTuple):
    """A metric. It is a grader's number, or else the `rate` at which the grader passes."""

    name: str
    digest: str = ""
    rate: bool = False
    lower_is_better: bool = True

    def counts_as_zero(self, least: float) -> bool:
        """Whether 0 is the worst value, given the least that was seen."""
        return not self.lower_is_better and least >= 0


def scores_of(graders: Graders, gate: Gate, *, former: bool = False) -> Iterator[Scoring]:
    """Those of the suite's graders that give a number, and the rates that have a budget."""
    for grader in graders:
        own, digest = grader["name"], (former and grader.get("former_digest")) or grader["digest"]
        for name in (own, *(criterion_name(own, it) for it in grader.get("criteria") or ())):
            rate, budget = name != own or not grader.get("scores"), gate.metrics.get(name)
            if name not in USAGE_METRICS and (budget or not rate):
                yield Scoring(name, digest, rate, _is_lower_better(grader, budget, rate=rate))


def _is_lower_better(grader: Mapping[str, Json], budget: Budget | None, *, rate: bool) -> bool:
    if budget and (budget.max, budget.max_rise) != (None, None):
        return True
    has_a_ceiling = (grader.get("max"), grader.get("max_ms")) != (None, None)
    return not rate and has_a_ceiling != bool(grader.get("negate"))


def stood_in_for(gate: Gate) -> list[str]:
    """The graders whose failures a baseline's rows must not count, as the run's own do not."""
    return [name for name, it in gate.metrics.items() if it.is_absolute or it.is_relative]


def rounded(value: float) -> float:
    """As a baseline file keeps it, so that the same values compare as the same."""
    return float(f"{value:.{_DIGITS}g}")


class Metrics:
    """The usage metrics, and then these scores."""

    def __init__(self, scores: Sequence[Scoring]) -> None:
        self.scores = scores
        self.all = [*map(Scoring, USAGE_METRICS), *scores]
        self._has_rates = any(it.rate for it in scores)

    @classmethod
    def of(cls, plan: Plan) -> "Metrics":
        return cls([*scores_of(plan.graders, plan.gate)])

    def values(self, row: Row) -> tuple[float, ...]:
        """NaN for each that the row lacks."""
        usage, cost = row.usage, row.cost_usd
        own = (
            nan if cost is None else cost,
            usage.input_tokens + usage.output_tokens if usage else nan,
            row.latency_ms or nan,
        )
        if not self.scores:
            return own
        numbers = {score.grader: number_of(score) for score in row.scores}
        statuses = {score.grader: score.status for score in row.scores} if self._has_rates else {}
        for score in row.scores if self._has_rates else ():
            statuses |= criterion_statuses(score)
        found = (
            _RATES.get(statuses.get(it.name, "indeterminate")) if it.rate else numbers.get(it.name)
            for it in self.scores
        )
        return (*own, *(nan if it is None else it for it in found))


class MetricTally:
    """Each row's values, by category. Rows of one case, or of one cluster, make one unit."""

    def __init__(self, plan: Plan) -> None:
        self._metrics = Metrics.of(plan)
        self._cluster_by = plan.cluster_by
        self._weights = Weights(plan.selection)
        self._grouped = plan.selection.repeated or bool(plan.cluster_by or self._weights)
        self._values: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._units: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._row_weights: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._numbers: dict[Hashable, int] = {}

    def add(self, row: Row) -> None:
        self._values[row.category].extend(self._metrics.values(row))
        if self._grouped:
            cluster = cluster_of(row, self._cluster_by) if self._cluster_by else None
            unit = row.case_id if cluster is None else (cluster,)
            self._units[row.category].append(self._numbers.setdefault(unit, len(self._numbers)))
            self._row_weights[row.category].append(float(self._weights.of(row)))

    def added_to(self, summary: Summary) -> Summary:
        categories = summary.categories
        if self._metrics.scores:
            categories = {
                name: _with(it, self._measured([name], len(USAGE_METRICS)))
                for name, it in categories.items()
            }
        found = self._measured([*self._values], 0)
        return structs.replace(_with(summary, found), metrics=found, categories=categories)

    def _measured(self, categories: Sequence[str], first: int) -> dict[str, Metric]:
        every, found = self._metrics.all, {}
        for at, scoring in list(enumerate(every))[first:]:
            values = array("d")
            for name in categories:
                values += self._values[name][at :: len(every)]
            if known := array("d", sorted(filterfalse(isnan, values))):
                found[scoring.name] = self._metric(scoring, values, known, categories)
        return found

    def _metric(
        self,
        scoring: Scoring,
        values: Sequence[float],
        known: Sequence[float],
        categories: Sequence[str],
    ) -> Metric:
        least, most, missing = known[0], known[-1], len(values) - len(known)
        mean = interval = None
        if not missing or scoring.counts_as_zero(least):
            values = array("d", (0 if isnan(it) else it for it in values)) if missing else values
            sample = Sample(values)
            if self._grouped:
                units, weights = (
                    chain(*(by_category[name] for name in categories))
                    for by_category in (self._units, self._row_weights)
                )
                sample = Sample.of(zip(units, values, weights, strict=True))
            is_share = scoring.name not in USAGE_METRICS and 0 <= least <= most <= 1
            estimate = Estimate(sample)
            mean, interval = estimate.mean, estimate.interval((0, 1) if is_share else None)
            if interval and least >= 0:
                interval = max(interval[0], 0), interval[1]
            least, most = (0, 1) if is_share else (least, most)
        edges = [
            bisect_left(known, least + (most - least) * step / _STEPS) for step in range(1, _STEPS)
        ]
        spread = [after - before for before, after in pairwise([0, *edges, len(known)])]
        return Metric(
            mean=mean,
            interval=interval,
            rows=len(known),
            missing=missing,
            least=least,
            most=most,
            spread=spread if most > least else [len(known)],
        )


def _with(summary: Summary, metrics: dict[str, Metric]) -> Summary:
    graders = {
        name: structs.replace(it, mean=metrics[name].mean, mean_interval=metrics[name].interval)
        if name in metrics and name not in USAGE_METRICS
        else it
        for name, it in summary.graders.items()
    }
    return structs.replace(summary, graders=graders)


class CaseMeans:
    """The mean of each metric over the trials of each case, which is known by its place."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._width = len(metrics.all)
        self._totals = array("d")
        self._counts = array("H")

    def add(self, place: int, row: Row) -> None:
        if (start := place * self._width) == len(self._counts):
            self._totals.extend([0.0] * self._width)
            self._counts.extend([0] * self._width)
        for at, value in enumerate(self._metrics.values(row), start):
            if value == value and self._counts[at] < 2**16 - 1:
                self._totals[at] += value
                self._counts[at] += 1

    def of(self, place: int) -> dict[str, float]:
        """Over the trials that have a value: an error must not lower the bar."""
        return {
            it.name: rounded(self._totals[at] / self._counts[at])
            for at, it in enumerate(self._metrics.all, place * self._width)
            if self._counts[at]
        }
