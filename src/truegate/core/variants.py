"""Several runs of the same cases, each compared with the first."""

from msgspec import Struct

from truegate.core.comparison import Finding
from truegate.core.notebook import in_a_notebook
from truegate.core.report import Interval

VARIANTS_FORMAT = "truegate-variants/1"


class Change(Struct, frozen=True, kw_only=True):
    """A variant less the first, over their paired `cases`. `finding` follows `holm_p_value`."""

    cases: int
    difference: float
    interval: Interval
    improved: int
    regressed: int
    p_value: float
    holm_p_value: float
    finding: Finding


class Variant(Struct, frozen=True, kw_only=True):
    """One run. The first has no `change`."""

    name: str
    run_id: str
    labels: list[str]
    accuracy: float | None
    interval: Interval | None
    indeterminate: int
    cost_usd: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    change: Change | None


class Result(Struct, frozen=True, gc=False):
    """How one case did in one variant."""

    passed: int
    rows: int
    indeterminate: int


class GridRow(Struct, frozen=True):
    """A case of the first run, with its result in each variant that ran it unchanged."""

    case_id: str
    results: list[Result | None]


class Variants(Struct, frozen=True, kw_only=True):
    """`grid` lists the first run's `cases` up to a limit, the `differing` ones first."""

    format: str = VARIANTS_FORMAT
    suite: str
    created_at: str
    variants: list[Variant]
    cases: int
    differing: int
    grid: list[GridRow]
    sentence: str

    def _repr_html_(self) -> str:
        return in_a_notebook(self)

    def __repr__(self) -> str:
        return f"<{len(self.variants)} variants of {self.suite!r}: {self.sentence}>"
