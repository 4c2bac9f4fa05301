"""The change in a rate between two runs of the same cases: its interval, its test and its power."""

from collections import Counter
from collections.abc import Hashable, Sequence
from fractions import Fraction
from math import ceil, erfc, exp, fsum, gcd, lcm, lgamma, log, sqrt

from truegate.stats.rates import Z95

# Standard errors that a change must span to be found four times in five at the 5% level.
_POWER = Z95 + 0.8416212335729143
# Past this many steps the exact test is slow, and the normal curve is close to it.
_MOST_STEPS = 2_000_000

# Whole where it can be, which is far quicker.
Change = int | Fraction


class Differences:
    """Each case's pass rate in the second run less that in the first.

    Cases that share a `cluster` are taken to move together. One counts as much as its `weight`.
    """

    def __init__(self) -> None:
        self.changes: Counter[Change] = Counter()
        self._alone: Counter[Change] = Counter()
        self._clusters: dict[Hashable, Change] = {}
        self._squared_weights: Change = 0
        self.weight: Change = 0

    def add(
        self, change: Change, cluster: Hashable = None, count: int = 1, weight: Change = 1
    ) -> None:
        change *= weight
        self.weight += weight * count
        self._squared_weights += weight * weight * count
        self.changes[change] += count
        if cluster is None:
            self._alone[change] += count
        else:
            self._clusters[cluster] = self._clusters.get(cluster, 0) + change * count

    @property
    def cases(self) -> int:
        return self.changes.total()

    @property
    def improved(self) -> int:
        return sum(count for change, count in self.changes.items() if change > 0)

    @property
    def regressed(self) -> int:
        return sum(count for change, count in self.changes.items() if change < 0)

    @property
    def mean(self) -> float:
        return float(sum(change * count for change, count in self.changes.items()) / self.weight)

    def interval(self) -> tuple[float, float]:
        """Tango's, on the effective number of cases. For single trials that is the cases."""
        step = self._step()
        gains, losses = self._moved(1), self._moved(-1)
        return tango(gains / step, losses / step, self.weight / step)

    def p_value(self) -> float:
        """Two-sided, of each cluster's change being as likely to have had the other sign."""
        sums = self._sums()
        sizes: Counter[Change] = Counter()
        for change, count in sums.items():
            if change:
                sizes[max(change, -change)] += count
        if len(sizes) < 2:
            rose = sum(count for change, count in sums.items() if change > 0)
            return mcnemar(rose, sizes.total() - rose)
        total = sum(change * count for change, count in sums.items())
        return _sign_flip(sizes, max(total, -total))

    def detectable(self) -> float:
        """The least change that so many cases, as unsteady as these, find four times in five."""
        share = _POWER**2 * self._step() / self.weight
        return min(max(sqrt(share * self._churn()), share), 1.0)

    def cases_to_detect(self, change: float) -> int:
        step = self._step() * self.cases / self.weight
        return ceil(_POWER**2 * step * max(self._churn(), change) / change**2)

    def _sums(self) -> Counter[Change]:
        return self._alone + Counter(self._clusters.values())

    def _moved(self, sign: int) -> float:
        return float(sum(max(sign * change, 0) * count for change, count in self.changes.items()))

    def _churn(self) -> float:
        return (self._moved(1) + self._moved(-1)) / self.weight

    def _step(self) -> float:
        """How many cases' worth moves at a time: under 1 with repeats, over 1 in clusters.

        One cluster that flips whole is added, since a few small moves do not rule that out.
        """
        sums = self._sums()
        size = float(self._squared_weights / self.weight) * self.cases / sums.total()
        squares = float(sum(change**2 * count for change, count in sums.items()))
        return (squares + size**2) / (self._moved(1) + self._moved(-1) + size)


def tango(gains: float, losses: float, cases: float) -> tuple[float, float]:
    """Tango's 95% score interval for (gains - losses) / cases."""
    return _tango_low(gains, losses, cases), 0.0 - _tango_low(losses, gains, cases)


def _tango_low(gains: float, losses: float, cases: float) -> float:
    low, high = -1.0, (gains - losses) / cases
    for _ in range(50):
        change = (low + high) / 2
        # The likeliest chance of a loss, were this the true change, is a root of a quadratic.
        linear = (2 * cases - gains + losses) * change - gains - losses
        square = linear**2 + 8 * cases * losses * change * (1 - change)
        loss = (sqrt(max(square, 0)) - linear) / (4 * cases)
        variance = cases * max(2 * loss + change * (1 - change), 0)
        if gains - losses - cases * change > Z95 * sqrt(variance):
            low = change
        else:
            high = change
    return low


def mcnemar(improved: int, regressed: int) -> float:
    """The exact two-sided p."""
    flips, fewer = improved + regressed, min(improved, regressed)
    term = exp(lgamma(flips + 1) - lgamma(fewer + 1) - lgamma(flips - fewer + 1) - flips * log(2))
    tail = 0.0
    for count in range(fewer, -1, -1):
        tail += term
        term *= count / (flips - count + 1)
    return 1.0 if flips - 2 * fewer < 2 else min(2 * tail, 1.0)


def _sign_flip(sizes: Counter[Change], observed: Change) -> float:
    """The chance that changes of these sizes, signed at random, sum as far from zero."""
    unit = Fraction(gcd(*(it.numerator for it in sizes)), lcm(*(it.denominator for it in sizes)))
    steps = {int(size / unit): count for size, count in sizes.items()}
    total, reached = sum(step * count for step, count in steps.items()), int(observed / unit)
    if total * sizes.total() > _MOST_STEPS:
        variance = sum(step**2 * count for step, count in steps.items())
        return min(erfc((reached - 1) / sqrt(2 * variance)), 1.0)
    # The chance of each sum of the negative steps, as far as the one that was seen.
    chances = [1.0] + [0.0] * ((total - reached) // 2)
    for step in Counter(steps).elements():
        shifted = [0.0] * step + chances
        chances = [(kept + moved) / 2 for kept, moved in zip(chances, shifted, strict=False)]
    return min(2 * fsum(chances), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min((len(p_values) - rank) * p_values[index], 1.0))
        adjusted[index] = highest
    return adjusted
