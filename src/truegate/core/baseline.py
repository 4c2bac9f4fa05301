"""What a run keeps of its baseline, so that it resumes and verifies without it."""

from msgspec import Struct, field

from truegate.core.comparison import Edit, Unpaired
from truegate.core.rules import FIRST_RULES


class CaseCounts(Struct, frozen=True, omit_defaults=True, gc=False):
    """How one case did in the baseline. It has `changed` if it had another hash there."""

    passed: int
    rows: int
    indeterminate: int = 0
    skipped: bool = False
    changed: bool = False


class BaselinePin(Struct, frozen=True, kw_only=True):
    """The baseline as a whole. `missing` are its cases that the run lacks, and `missing_priors`
    counts them by how they did. Each case that the run has brings its own CaseCounts.

    `edits` are those of the first cases that changed. It `covers_all` if it has a result for each
    case of the run. Inputs that were hidden under different keys are not `inputs_compared`.
    """

    run_id: str
    digest: str
    suite: str
    created_at: str
    labels: list[str]
    rules: int = FIRST_RULES
    cases: int
    accuracy: float | None
    cost_usd_per_row: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    missing: Unpaired
    missing_priors: list[tuple[CaseCounts, int]]
    edits: list[Edit] = field(default_factory=list)
    covers_all: bool = True
    inputs_compared: bool = True
