"""The mean of a score or a cost, its interval, and the test of a paired difference."""

from collections.abc import Hashable, Iterable, Sequence
from math import fsum, sqrt
from typing import NamedTuple

from truegate.stats.student import t95, two_sided

Span = tuple[float, float]

# With no known end to the scale, an unseen case lies this many times as far out as any seen.
_REACH = 2.0
# Values that differ by less than this share are the same, but for rounding.
_ROUNDING = 1e-12


class Sample(NamedTuple):
    """Independent units, such as cases or clusters: the mean of each, and any weights."""

    values: Sequence[float]
    weights: Sequence[float] | None = None

    @classmethod
    def of(cls, rows: Iterable[tuple[Hashable, float, float]]) -> "Sample":
        """From the unit, the value and the weight of each row."""
        units: dict[Hashable, tuple[float, float]] = {}
        for unit, value, weight in rows:
            total, weights = units.get(unit, (0.0, 0.0))
            units[unit] = total + value * weight, weights + weight
        return cls([total / it for total, it in units.values()], [it for _, it in units.values()])


class Estimate:
    """Of a sample with at least one unit."""

    def __init__(self, sample: Sample) -> None:
        values, weights = sample
        self._count = count = len(values)
        self._least, self._most = min(values), max(values)
        if weights is None:
            self.mean = mean = fsum(values) / count
            self._squares = fsum([(it - mean) ** 2 for it in values])
            self._size = float(count)
        else:  # In units of the mean weight, for the linearized variance of a ratio.
            total = fsum(weights)
            pairs = [
                (it, weight * count / total) for it, weight in zip(values, weights, strict=True)
            ]
            self.mean = mean = fsum(it * weight for it, weight in pairs) / count
            self._squares = fsum(((it - mean) * weight) ** 2 for it, weight in pairs)
            self._size = count**2 / fsum(weight**2 for _, weight in pairs)
        self.mean = min(max(mean, self._least), self._most)

    def p_value(self) -> float:
        """Of the two-sided t test that the mean is zero."""
        count, scale = self._count, max(-self._least, self._most)
        if count < 2 or abs(self.mean) <= _ROUNDING * scale:
            return 1.0
        error = sqrt(self._squares / (count * (count - 1)))
        return two_sided(self.mean / error, count - 1) if error else 0.0

    def interval(self, scale: Span | None = None) -> Span | None:
        """Student's 95% interval, with each end moved as half an unseen case would move it.

        A few dozen cases of a skewed score often hold none of the rare far ones, and then look
        far steadier than they are. The unseen case lies at the end of the `scale`, if one is known.
        """
        if self._count < 2:
            return scale
        mean = self.mean
        low, high = scale or (
            mean - _REACH * (mean - self._least),
            mean + _REACH * (self._most - mean),
        )
        ends = mean - self._reach(mean - low), mean + self._reach(high - mean)
        return (max(ends[0], scale[0]), min(ends[1], scale[1])) if scale else ends

    def _reach(self, distance: float) -> float:
        count, share = self._count, 0.5 / self._size
        variance = self._squares / (count * (count - 1)) + distance**2 * share / self._size
        return distance * share + t95(max(round(self._size) - 1, 1)) * sqrt(variance)
