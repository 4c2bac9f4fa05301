"""Numbers that a row has beside its status: their budgets, their means and their changes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from truegate.core.settings import Settings

# What any row may have. All other metrics are graders' scores.
USAGE_METRICS = ("cost_usd", "tokens", "latency_ms")

Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Allowance = Annotated[float, Meta(ge=0, le=1e300)]
# By metric: a case's mean over its trials.
Means = tuple[tuple[str, float], ...]


class Budget(Settings, frozen=True, kw_only=True, omit_defaults=True):
    """Limits on a metric's mean, and on its change from the baseline. A change is a share of the
    baseline's mean for cost, tokens and latency, and absolute for a score."""

    min: Finite | None = None
    max: Finite | None = None
    max_drop: Allowance | None = None
    max_rise: Allowance | None = None

    @property
    def is_absolute(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def is_relative(self) -> bool:
        return self.max_drop is not None or self.max_rise is not None


class Metric(Struct, frozen=True, kw_only=True):
    """So many `rows` have a value, and so many are `missing` one. Those count as 0 where that is
    the worst value, and otherwise leave the `mean` null.

    `spread` counts the values in equal steps from the `least` to the `most`.
    """

    mean: float | None
    interval: tuple[float, float] | None
    rows: int
    missing: int
    least: float
    most: float
    spread: list[int]


class MetricChange(Struct, frozen=True, kw_only=True):
    """Over the paired `cases` that have a value in the first run. `missing` are those of them that
    lack one in the second, and could not be counted as 0."""

    cases: int
    first: float
    second: float
    difference: float
    interval: tuple[float, float] | None
    p_value: float
    finding: Literal["rose", "fell", "cannot_tell"]
    missing: int = 0
    # Whether a rise is for the worse.
    lower_is_better: bool = False
    # What a budget judges, if it differs: a case that was edited can lose there, but not gain.
    gated: "MetricChange | None" = None
