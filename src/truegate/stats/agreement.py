"""How a judge agrees with labels on a random sample, and the rate corrected for its errors."""

from math import sqrt
from typing import NamedTuple

from truegate.stats.rates import Z95, wilson


class Table(NamedTuple):
    """The labelled rows, by who passed them."""

    both: float
    judge_only: float
    label_only: float
    neither: float

    def smoothed(self) -> "Table":
        """With half a row more in each cell: an error that was not seen may still be made."""
        return Table(*(count + 0.5 for count in self))

    @property
    def judged(self) -> float:
        return (self.both + self.judge_only) / sum(self)

    @property
    def labelled(self) -> float:
        return (self.both + self.label_only) / sum(self)

    @property
    def covariance(self) -> float:
        return (self.both * self.neither - self.judge_only * self.label_only) / sum(self) ** 2


def kappa(table: Table) -> float | None:
    """Cohen's. There is none where judge and labels give one and the same verdict throughout."""
    apart = _apart_by_chance(table)
    return max(-1.0, min(2 * table.covariance / apart, 1.0)) if apart else None


def kappa_interval(table: Table) -> tuple[float, float]:
    """95%, from the large-sample variance (the delta method) of the smoothed table."""
    smooth = table.smoothed()
    apart, differ = _apart_by_chance(smooth), (smooth.judge_only + smooth.label_only) / sum(smooth)
    judged, labelled, lack = smooth.judged, smooth.labelled, differ / apart
    influences = (
        -lack * (2 - judged - labelled),
        1 - lack * (1 + judged - labelled),
        1 - lack * (1 - judged + labelled),
        -lack * (judged + labelled),
    )
    shares = [(count / sum(smooth), it) for count, it in zip(smooth, influences, strict=True)]
    mean = sum(share * it for share, it in shares)
    variance = sum(share * (it - mean) ** 2 for share, it in shares)
    half = Z95 * sqrt(variance / sum(table)) / apart
    seen = 1 - lack if (found := kappa(table)) is None else found
    return max(min(1 - lack - half, seen), -1.0), min(max(1 - lack + half, seen), 1.0)


def _apart_by_chance(table: Table) -> float:
    return table.judged * (1 - table.labelled) + table.labelled * (1 - table.judged)


def corrected_rate(
    table: Table, judged: float, rows: int, cases: float
) -> tuple[float, tuple[float, float]]:
    """The rate that labels on all `rows` would give, of which the judge passed the share `judged`.

    This is PPI++: the labels' own rate, moved by the best multiple of how far the judge's rate on
    all rows is from its rate on the sample. A useless judge gets the multiple 0. The interval is
    Wilson's, on the number of labels that would be as precise without a judge.
    """
    labels, rate, unexplained = sum(table), table.labelled, 1.0
    if table.covariance > 0:
        rate += table.covariance / (table.judged * (1 - table.judged)) * (judged - table.judged)
        smooth = table.smoothed()
        spread = smooth.judged * (1 - smooth.judged) * smooth.labelled * (1 - smooth.labelled)
        unexplained -= max(smooth.covariance, 0) ** 2 / spread
    rate = min(max(rate, 0.0), 1.0)
    return rate, wilson(rate, 1 / (unexplained * (1 / labels - 1 / rows) + 1 / cases))
