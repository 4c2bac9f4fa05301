"""Intervals for rates, and the chance that several trials of a case all pass."""

from collections.abc import Mapping, Sequence
from math import ceil, sqrt

Z95 = 1.959963984540054

# How many cases had each (passes, trials).
Clusters = Mapping[tuple[int, int], float]


def wilson(rate: float, trials: float) -> tuple[float, float]:
    """The 95% Wilson score interval."""
    weight = Z95**2 / trials
    centre = (rate + weight / 2) / (1 + weight)
    half = Z95 * sqrt(rate * (1 - rate) / trials + weight / (4 * trials)) / (1 + weight)
    return (0.0 if rate == 0 else centre - half), (1.0 if rate == 1 else centre + half)


def clustered_interval(clusters: Clusters) -> tuple[float, float]:
    """Wilson's interval on the effective number of trials. With one a case, it is the plain one."""
    trials = sum(size * count for (_, size), count in clusters.items())
    passed = sum(passes * count for (passes, _), count in clusters.items())
    return wilson(passed / trials, effective_trials(clusters))


def kish(weights: Sequence[float]) -> float:
    """Kish's design effect: by how much unequal weights shrink the effective size of a sample."""
    return len(weights) * sum(it * it for it in weights) / sum(weights) ** 2


def effective_trials(clusters: Clusters) -> float:
    """Trials of one case go together, so they are worth between the cases and the trials."""
    cases = sum(clusters.values())
    trials = sum(size * count for (_, size), count in clusters.items())
    rate = sum(passes * count for (passes, _), count in clusters.items()) / trials
    squares = sum((passes - rate * size) ** 2 * count for (passes, size), count in clusters.items())
    if cases in (1, trials) or squares == 0:
        return cases
    # Near 0 or 1 the spread comes from rare cases that go the other way whole, and a small suite
    # may hold none. Half of such a case is added; without it, 10 cases covered as little as 85%.
    unseen = max(rate, 1 - rate) ** 2 / 2
    spread = squares / (trials / cases) ** 2 * cases / (cases - 1) + unseen
    effective = cases * (cases * rate * (1 - rate) + unseen) / spread
    return min(max(effective, cases), trials)


def pass_hat_k(clusters: Clusters, most: int) -> list[float]:
    """For each k up to `most`, the mean chance that k random trials of a case all pass."""
    totals, cases = [0.0] * most, sum(clusters.values())
    for (passes, size), count in clusters.items():
        ways = draws = 1
        for k in range(min(passes, most)):  # C(passes, k + 1) and C(size, k + 1).
            ways, draws = ways * (passes - k) // (k + 1), draws * (size - k) // (k + 1)
            totals[k] += ways / draws * count
    return [total / cases for total in totals]


def pass_at_k(clusters: Clusters, most: int) -> list[float]:
    """The same for any of them passing."""
    failures = {(size - passes, size): count for (passes, size), count in clusters.items()}
    return [1 - chance for chance in pass_hat_k(failures, most)]


def percentile(ordered: Sequence[float], share: float) -> float:
    """By nearest rank, so the result is a value that was measured."""
    return ordered[max(ceil(round(share * len(ordered), 9)), 1) - 1]
