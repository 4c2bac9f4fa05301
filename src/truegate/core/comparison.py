"""A comparison of two runs, case by case. Every difference is the second less the first."""

from typing import Literal

from msgspec import Struct, field

from truegate.core.metrics import MetricChange
from truegate.core.notebook import in_a_notebook
from truegate.core.rules import FIRST_RULES
from truegate.core.strictness import Strictness

COMPARISON_FORMAT = "truegate-comparison/1"
# Each list of cases stops here, so that a comparison stays small. The counts cover them all.
MOST_LISTED = 1000

Finding = Literal["better", "worse", "cannot_tell"]


class Side(Struct, frozen=True, kw_only=True):
    """One of the two runs. `cases` and `accuracy` are of the whole run.

    `rate` is its mean pass rate over the paired cases, and `indeterminate` counts their rows.
    `rules` is the version of the rules that graded it. A baseline file has a `path`.
    """

    run_id: str
    suite: str
    created_at: str
    labels: list[str]
    rules: int = FIRST_RULES
    cases: int
    accuracy: float | None
    rate: float
    indeterminate: int
    name: str | None = None
    path: str | None = None

    @property
    def title(self) -> str:
        return self.path or f"run {self.run_id}" + (f" {self.name!r}" if self.name else "")


class Regression(Struct, frozen=True):
    """A case that always passed in the baseline and now did not. `note` says what was seen."""

    case_id: str
    finding: Literal["confirmed", "unconfirmed", "flaky"]
    note: str
    erred: bool = False
    # More reruns could still change its finding.
    is_open: bool = False


class Flip(Struct, frozen=True):
    """A case whose pass rate moved. Without repeats, `first` and `second` are 0 or 1."""

    case_id: str
    category: str
    first: float
    second: float


class Unpaired(Struct, frozen=True):
    count: int
    ids: list[str]


class Edit(Struct, frozen=True):
    """A value of a case that differs between the runs, cut to the part that changed."""

    case_id: str
    field: str
    before: str
    after: str


class CategoryChange(Struct, frozen=True, kw_only=True):
    """`first` and `second` are rates. `finding` follows `holm_p_value`; `interval` stands alone."""

    cases: int
    first: float
    second: float
    difference: float
    interval: tuple[float, float]
    improved: int
    regressed: int
    p_value: float
    holm_p_value: float
    finding: Finding


class Shift(Struct, frozen=True):
    """A figure of each whole run. It is null where it is unknown or was not measured."""

    first: float | None
    second: float | None


class Gated(Struct, frozen=True, kw_only=True):
    """What the budgets against a baseline judge: every case of the first run.

    One that the suite has lost has failed, and is `retired` if it ever passed.
    One that has changed can lose but not gain.
    `unexcused` are the cases that did not pass, and have no result in the first run to be held to.
    """

    cases: int
    regressed: int
    difference: float
    interval: tuple[float, float]
    p_value: float = 1
    retired: int = 0
    unexcused: Unpaired = field(default_factory=lambda: Unpaired(0, []))
    failing_new_graders: Unpaired = field(default_factory=lambda: Unpaired(0, []))
    # What the first run's own gate had let it lose.
    tolerated_regressions: int = 0
    tolerated_drop: float = 0


class Comparison(Struct, frozen=True, kw_only=True):
    """The figures are over the paired `cases`: those in both runs, with one id and one hash.

    `skipped` counts the cases that a run which stopped early never needed. `detectable` is the
    change that so many cases would find four times in five. `sentence` says it all in words.
    """

    format: str = COMPARISON_FORMAT
    first: Side
    second: Side
    cases: int
    difference: float
    interval: tuple[float, float]
    p_value: float
    improved: int
    regressed: int
    finding: Finding
    sentence: str
    detectable: float
    gated: Gated
    cost_usd_per_row: Shift
    latency_p50_ms: Shift
    latency_p95_ms: Shift
    categories: dict[str, CategoryChange]
    only_in_first: Unpaired
    only_in_second: Unpaired
    changed: Unpaired
    skipped: int
    regressed_cases: list[Flip]
    improved_cases: list[Flip]
    metrics: dict[str, MetricChange] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    inputs_compared: bool = True
    # The deciding graders that only the second run has, and those that only the first has.
    new_graders: list[str] = field(default_factory=list)
    dropped_graders: list[str] = field(default_factory=list)
    # Of two runs of classifiers that have a benign label, as policies do.
    strictness: Strictness | None = None
    # The baseline's answers to the first cases that regressed, where its report was at hand.
    old_answers: dict[str, str] = field(default_factory=dict)
    # The rest is filled under `block_if_worse`. `confirmed` and `flaky` are ids of `regressions`.
    regressions: list[Regression] = field(default_factory=list)
    confirmed: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    blind_spot: str = ""

    def _repr_html_(self) -> str:
        return in_a_notebook(self)

    def __repr__(self) -> str:
        return f"<Comparison of {self.first.run_id} and {self.second.run_id}: {self.sentence}>"


def regressed_ids(comparison: Comparison | None) -> list[str]:
    """The cases that a reader should see first. Under `block_if_worse`, the flaky are not such."""
    if not comparison:
        return []
    if comparison.blind_spot:
        return [it.case_id for it in comparison.regressions if it.finding != "flaky"]
    return [it.case_id for it in comparison.regressed_cases]
