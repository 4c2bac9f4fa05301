"""A rate and its interval, in which the trials of one case count as a cluster."""

from collections import Counter, defaultdict

from msgspec import Struct, field

from truegate.core.records import Row
from truegate.core.report import Interval, Proportion
from truegate.stats.paired import Change
from truegate.stats.rates import Clusters, clustered_interval, effective_trials, kish, wilson


def cluster_of(row: Row, tag: str) -> str | None:
    return row.tag(tag) or None


class Design(Struct, frozen=True):
    """How cases were drawn, by id. Those with one of `groups` are one cluster."""

    groups: dict[str, str] = field(default_factory=dict)
    weights: dict[str, Change] = field(default_factory=dict)


class Rate:
    """Statuses, and the cases that they belong to."""

    def __init__(self, design: Design | None = None) -> None:
        self._groups = design.groups if design else {}
        self._weights = design.weights if design else {}
        self.statuses: Counter[str] = Counter()
        self._single: Counter[tuple[int, int]] = Counter()
        self._by_case: dict[str, tuple[int, int]] = {}

    def add(self, case_id: str | None, status: str, count: int) -> None:
        self.statuses[status] += count
        passed = int(status == "pass")
        if case_id is None:
            self._single[passed, 1] += count
        else:
            passes, trials = self._by_case.get(case_id, (0, 0))
            self._by_case[case_id] = passes + passed * count, trials + count

    def clusters(self) -> Clusters:
        return self._single + Counter(self._by_case.values())

    def weighted_clusters(self) -> Clusters:
        if not self._weights:
            return self.clusters()
        totals: defaultdict[tuple[int, int], float] = defaultdict(float)
        for case, counts in self._by_case.items():
            totals[counts] += self._weights[case]
        return totals

    def cases_with(self, other: "Rate") -> int:
        """How many cases are in either."""
        more = sum(case not in self._by_case for case in other._by_case)
        return self._single.total() + other._single.total() + len(self._by_case) + more

    def flaky(self) -> list[str]:
        return [case for case, (passes, trials) in self._by_case.items() if 0 < passes < trials]

    def _grouped(self) -> Clusters:
        if not self._groups:
            return self.clusters()
        merged: dict[tuple[bool, str], tuple[int, int]] = {}
        for case, (passes, trials) in self._by_case.items():
            key = case in self._groups, self._groups.get(case, case)
            before = merged.get(key, (0, 0))
            merged[key] = before[0] + passes, before[1] + trials
        return Counter(merged.values())

    def estimate(self) -> tuple[float, Interval] | tuple[None, None]:
        """The share that passed, unless there is nothing to measure or some of it is ungraded."""
        if not self.statuses or self.statuses["ungraded"]:
            return None, None
        if not self._weights:
            return self.statuses["pass"] / self.statuses.total(), clustered_interval(
                self._grouped()
            )
        weighed = [(self._weights[case], *counts) for case, counts in self._by_case.items()]
        passed = sum(weight * passes for weight, passes, _ in weighed)
        rate = float(passed / sum(weight * trials for weight, _, trials in weighed))
        effect = kish([float(weight) for weight, _, _ in weighed])
        return rate, wilson(rate, effective_trials(self._grouped()) / effect)

    def count(self, case_id: str | None, happened: bool, count: int) -> None:
        """For the rate of any event, such as a miss."""
        self.add(case_id, "pass" if happened else "fail", count)

    def proportion(self) -> Proportion:
        return Proportion(self.statuses["pass"], self.statuses.total(), *self.estimate())
