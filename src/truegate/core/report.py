"""A report: the verdict on a run, with all that it rests on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, overload

import msgspec
from msgspec import Struct, field

from truegate.core.comparison import Comparison, regressed_ids
from truegate.core.jsontext import Json, as_text
from truegate.core.metrics import Metric
from truegate.core.notebook import in_a_notebook
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.reruns import Rerun
from truegate.core.rules import FIRST_RULES
from truegate.core.scores import criterion_name, numbers_of
from truegate.core.stopping import Settlement
from truegate.core.text import counted, excerpt, for_a_log

REPORT_FORMAT = "truegate-report/1"
MATRIX_FORMAT = "truegate-matrix/1"
QUARANTINE_FORMAT = "truegate-quarantine/1"
_FIRST_ROWS = 5
_BLOCKS = 32

Interval = tuple[float, float]
Verdict = Literal["passed", "advisory", "blocked"]

decode_row = msgspec.json.Decoder(Row).decode


class Reason(Struct, frozen=True):
    code: str
    message: str


class Latency(Struct, frozen=True):
    p50: float
    p95: float


class GraderSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Rows whose target failed count here as indeterminate, so that the rate cannot hide them.

    A judge also has its `verdicts` counted, and in the whole run's summary, counted by tag. A
    grader that gives a number has its `mean`.
    """

    rows: int
    passed: int
    failed: int
    indeterminate: int
    accuracy: float | None
    interval: Interval | None
    mean: float | None = None
    mean_interval: Interval | None = None
    verdicts: dict[str, int] = field(default_factory=dict)
    verdicts_by_tag: dict[str, dict[str, int]] = field(default_factory=dict)


class Proportion(Struct, frozen=True):
    """`count` rows out of `of`. With no row to measure, it has no rate."""

    count: int
    of: int
    rate: float | None
    interval: Interval | None


class LabelSummary(Struct, frozen=True):
    precision: Proportion
    recall: Proportion


class Disagreement(Struct, frozen=True):
    """One cell of the confusion matrix, off its diagonal."""

    expected: str
    actual: str
    rows: int
    first_cases: list[str]


class Classifier(Struct, frozen=True, kw_only=True):
    """What a `label` grader found. An indeterminate row is a false positive or a miss."""

    grader: str
    negative: str | None
    false_positives: Proportion
    misses: Proportion
    labels: dict[str, LabelSummary]
    disagreements: list[Disagreement]


class Summary(Struct, frozen=True, kw_only=True):
    """`flaky` counts the cases that passed some trials and not others, and lists the first."""

    cases: int
    rows: int
    passed: int
    failed: int
    indeterminate: int
    ungraded: int
    skipped: int
    accuracy: float | None
    interval: Interval | None
    pass_hat_k: dict[str, float]
    pass_at_k: dict[str, float] = field(default_factory=dict)
    flaky: int = 0
    flaky_cases: list[str] = field(default_factory=list)
    false_positive_rate: float | None = None
    miss_rate: float | None = None
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    classifier: Classifier | None = None
    latency_ms: Latency
    graders: dict[str, GraderSummary]
    metrics: dict[str, Metric] = field(default_factory=dict)
    categories: dict[str, "Summary"]

    @property
    def counted(self) -> int:
        """The denominator: every row but those that stopping early skipped."""
        return self.rows - self.skipped


class Spend(Struct, frozen=True, kw_only=True):
    """Every paid attempt of every attempt. `cost_usd` is null while any one's cost is unknown.

    It is null too if the target is not `metered`: it may call a model, and reported no cost.
    """

    answer_calls: int
    judge_calls: int
    retries: int
    reused_calls: int = 0
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    reported_cost_usd: float | None
    estimated_cost_usd: float | None
    calls_without_cost: int
    metered: bool = True

    def calls_in_words(self) -> str:
        answers = counted(self.answer_calls, "answer call")
        return f"{answers}, {counted(self.judge_calls, 'judge call')}"


def _is_a_criterion(name: str, plan: Plan) -> bool:
    return any(
        name == criterion_name(it["name"], part)
        for it in plan.graders
        for part in it.get("criteria") or ()
    )


class Rows(Sequence[Row]):
    """A report's rows, read from its store or file each time. They are never all in memory."""

    def __init__(self, read: Callable[[], Iterable[bytes]], count: int) -> None:
        self._block: tuple[int, list[bytes]] = 0, []
        self.encoded = read
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        return map(decode_row, self.encoded())

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if not isinstance(index, slice):
            return decode_row(self._encoded_at(range(self._count)[index]))
        if not (wanted := range(self._count)[index]):
            return []
        first, last = sorted((wanted[0], wanted[-1]))
        rows = list(map(decode_row, islice(self.encoded(), first, last + 1, abs(wanted.step))))
        return rows if wanted.step > 0 else rows[::-1]

    def _encoded_at(self, position: int) -> bytes:
        """Reads a block, so that going through the rows by number is not a pass for each."""
        start, block = self._block
        if not start <= position < start + len(block):
            size = self._count // _BLOCKS + 1
            start = position - position % size
            self._block = start, (block := list(islice(self.encoded(), start, start + size)))
        return block[position - start]

    def __repr__(self) -> str:
        return f"<{self._count} rows>"


class Head(Struct, frozen=True, kw_only=True):
    """All of a report but its rows and digest. `rules` is the version that gave the verdict."""

    format: str
    rules: int = FIRST_RULES
    run_id: str
    created_at: str
    status: Literal["complete", "stopped", "settled"]
    verdict: Verdict
    reasons: list[Reason]
    labels: list[str]
    plan: Plan
    summary: Summary
    spend: Spend
    comparison: Comparison | None = None
    reruns: list[Rerun] = field(default_factory=list)
    settlement: Settlement | None = None


class Report(Head, frozen=True, kw_only=True):
    """The result of a run. Its attributes are the keys of the report JSON."""

    rows: Rows
    digest: str
    # Kept as first written, so that an export by any later version matches the digest.
    _encoded_head: bytes

    @classmethod
    def _of(cls, encoded_head: bytes, rows: Rows, digest: str) -> "Report":
        head = msgspec.structs.asdict(msgspec.json.decode(encoded_head, type=Head))
        return cls(**head, rows=rows, digest=digest, _encoded_head=encoded_head)

    def assert_passed(self) -> None:
        """Raise AssertionError, with the reasons and the first rows, if the verdict is `blocked`.

        As with the exit code, `advisory` does not fail. `require_live` in the gate makes it.
        """
        __tracebackhide__ = True
        if self.verdict != "blocked":
            return
        cell = f" {self.plan.matrix.values}" if self.plan.matrix else ""
        lines = [f"{self.plan.suite}{cell} is blocked (run {self.run_id})"]
        lines += [f"  - {reason.message}" for reason in self.reasons]
        for row in self._regressed(_FIRST_ROWS) or islice(self._unpassed(), _FIRST_ROWS):
            lines.append(f"{row.status} {excerpt(row.case_id, 60)}: {excerpt(row.problem, 300)}")
            shown = {"input ": row.input, "output": row.output}.items()
            lines += [f"    {name}  {excerpt(as_text(it))}" for name, it in shown if it is not None]
        lines.append(f"See every failure: truegate show {self.run_id} --failures")
        raise AssertionError(for_a_log("\n".join(lines)))

    def records(self) -> list[dict[str, Json]]:
        """The rows, flat, for `pandas.DataFrame` or `polars.DataFrame`. All have the same keys."""
        tags = sorted({name for row in self.rows for name in row.tags})
        graders = [name for name in self.summary.graders if not _is_a_criterion(name, self.plan)]
        scoring = [
            it["name"]
            for it in self.plan.graders
            if it.get("scores") and it["name"] in self.summary.metrics
        ]
        return [row._record(tags, graders, numbers_of(row, scoring)) for row in self.rows]

    def _unpassed(self) -> Iterator[Row]:
        """Those that were tried."""
        missed = (row for row in self.rows if row.status in ("fail", "indeterminate"))
        return (row for row in missed if row.error_kind != "not_run")

    def _regressed(self, most: int) -> list[Row]:
        """A row that did not pass for each of the first cases that regressed."""
        found: dict[str, Row | None] = dict.fromkeys(regressed_ids(self.comparison)[:most])
        for row in self._unpassed() if found else ():
            if found.get(row.case_id, row) is None:
                found[row.case_id] = row
        return [row for row in found.values() if row]

    def _repr_html_(self) -> str:
        return in_a_notebook(self)

    def __repr__(self) -> str:
        passed = f"{self.summary.passed} of {self.summary.counted} rows passed"
        return f"<Report {self.run_id} of {self.plan.suite!r}: {self.verdict}, {passed}>"
