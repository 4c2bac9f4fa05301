"""A gate report: the one verdict on a release, with the lanes and checks that it rests on."""

from collections.abc import Mapping

from msgspec import Struct

from truegate.core.report import Reason, Report, Spend, Summary, Verdict
from truegate.core.rules import FIRST_RULES

GATE_FORMAT = "truegate-gate/1"
# Where a bundle keeps the gate report and the lanes' reports.
GATE_FILE = "gate.json"
LANES_FOLDER = "lanes"


def lane_file(name: str) -> str:
    return f"{LANES_FOLDER}/{name}.json"


class LaneResult(Struct, frozen=True, kw_only=True):
    """One suite of a release. `simulated` says that its answers are recorded.

    `verdict` is its run's, made stricter where it is `critical`. A lane that could not run is
    blocked, and has no `run_id`, `summary`, `spend` or `digest` (that of its report).
    """

    suite: str
    critical: bool
    optional: bool
    simulated: bool
    verdict: Verdict
    reasons: list[Reason]
    run_id: str | None = None
    summary: Summary | None = None
    spend: Spend | None = None
    digest: str | None = None


class CheckResult(Struct, frozen=True, kw_only=True):
    """A command that must exit 0. With no `exit_code`, `error` says why it gave none.

    `output` is stdout and stderr together, redacted; if `truncated`, only their end.
    """

    argv: list[str]
    exit_code: int | None
    output: str
    truncated: bool = False
    error: str | None = None
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


class GateReport(Struct, frozen=True, kw_only=True):
    """Its attributes are the keys of the JSON that `gate --output` writes.

    `dirty` says that tracked files differed from `commit`. `artifacts` maps each path, or a
    pattern that matched no file, to its digest or to None.
    """

    format: str
    rules: int = FIRST_RULES
    verdict: Verdict
    reasons: list[Reason]
    labels: list[str]
    release: str
    created_at: str
    require_live: bool
    runner: str | None
    lanes: dict[str, LaneResult]
    checks: dict[str, CheckResult]
    commit: str | None
    dirty: bool | None
    platform: dict[str, str]
    artifacts: dict[str, str | None]
    release_digest: str | None = None


class Release(Struct, frozen=True):
    """A gate report, with the report of each lane that ran, by the lane's name."""

    gate: GateReport
    reports: Mapping[str, Report]
