"""A baseline file, and what a run keeps of any baseline, to resume and verify without it."""

from typing import Annotated

from msgspec import Meta, Struct, field

from truegate.core.comparison import Edit, Unpaired
from truegate.core.metrics import Means
from truegate.core.rules import FIRST_RULES

BASELINE_FORMAT = "truegate-baseline/1"


class CaseCounts(Struct, frozen=True, omit_defaults=True, gc=False):
    """How one case did in the baseline. It has `changed` if it had another hash there.

    `failed` names the graders that ever failed it.
    """

    passed: int
    rows: int
    indeterminate: int = 0
    skipped: bool = False
    changed: bool = False
    failed: tuple[str, ...] = ()
    means: Means = ()

    @property
    def is_steady(self) -> bool:
        """Whether it passed every trial that was graded."""
        return 0 < self.passed == self.rows - self.indeterminate


class BaselinePin(Struct, frozen=True, kw_only=True):
    """The baseline as a whole. `missing` are its cases that the run lacks, and `missing_priors`
    counts them by how they did. Each case that the run has brings its own CaseCounts.

    `edits` are those of the first cases that changed. It `covers_all` if it has a result for each
    case of the run. Inputs that were hidden under different keys are not `inputs_compared`.
    """

    run_id: str
    digest: str
    suite: str
    name: str | None = None
    created_at: str
    labels: list[str]
    rules: int = FIRST_RULES
    cases: int = 0
    accuracy: float | None
    cost_usd_per_row: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    missing: Unpaired = field(default_factory=lambda: Unpaired(0, []))
    missing_priors: list[tuple[CaseCounts, int]] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    covers_all: bool = True
    inputs_compared: bool = True
    # The baseline file, as the user would name it. None for a run.
    path: str | None = None
    # Its cases that the suite still has, and the run left out.
    left_out: int = 0
    # The deciding graders that only the run has, and those that only the baseline has.
    new_graders: list[str] = field(default_factory=list)
    dropped_graders: list[str] = field(default_factory=list)
    # How many of its cases both passed and failed, and how many trials most of them had.
    unsteady: int = 0
    trials: int = 1
    # The run's metrics that it has values of.
    metrics: list[str] = field(default_factory=list)
    # What it had lost on its own baseline, and its gate let through. That still counts.
    tolerated_regressions: int = 0
    tolerated_drop: float = 0


class BaselineHeader(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The first line of a baseline file. `graders` has the digest of each that decides.

    `reads` are the other keys of a record that its hashes cover. With an `input_key`, the inputs
    are a policy's, and the hashes leave them out.
    """

    format: str
    suite: str
    rules: int
    runs: list[str]
    graders: dict[str, str]
    # The digest of the grader of each score that its lines have means of.
    metrics: dict[str, str] = field(default_factory=dict)
    reads: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    sampled: bool = False
    input_key: str | None = None


class BaselineLine(Struct, frozen=True, omit_defaults=True, gc=False):
    """One case of a baseline file. `scores` has the passes of each grader that ever failed it."""

    id: str
    hash: str
    passes: Annotated[int, Meta(ge=0)]
    trials: Annotated[int, Meta(ge=1, le=1_000_000)]
    scores: dict[str, int] = field(default_factory=dict)
    means: dict[str, Annotated[float, Meta(ge=-1e100, le=1e100)]] = field(default_factory=dict)


class BaselineFile(Struct, frozen=True):
    """A baseline to commit beside a suite. Its `lines` are by id."""

    header: BaselineHeader
    lines: dict[str, BaselineLine]
    path: str = ""
    digest: str = ""
