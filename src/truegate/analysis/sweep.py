"""False positives against misses at every review threshold, from a run's saved scores."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from truegate.analysis.confusion import Labelling
from truegate.analysis.rate import Design, Rate
from truegate.analysis.weights import Weights
from truegate.core.errors import Refused
from truegate.core.records import Row
from truegate.core.report import Head, Proportion
from truegate.policy.scoring import Scoring, Thresholds

SWEEP_FORMAT = "truegate-sweep/1"


class Point(Struct, frozen=True):
    threshold: float
    false_positives: Proportion
    misses: Proportion


class Sweep(Struct, frozen=True, kw_only=True):
    """`threshold` is the policy's own. No threshold changes the rows that its rules flagged."""

    format: str = SWEEP_FORMAT
    run_id: str
    strategy: str
    threshold: float
    rows: int
    flagged_by_rules: int
    indeterminate: int
    points: list[Point]


def sweep(head: Head, rows: Iterable[Row]) -> Sweep:
    """Replay a policy's run with `thresholds.review` at each hundredth. Raises Refused.

    `thresholds.block` moves only to stay at or above it, and a detector keeps its own thresholds.
    """
    scoring, labelling = _settings(head)
    own = scoring.thresholds
    steps = sorted({step / 100 for step in range(101)} | {own.review})
    grid = [Thresholds(review=step, block=max(step, own.block)) for step in steps]
    weights, design = Weights(head.plan.selection), Design()
    repeated = head.plan.selection.repeated or bool(weights)
    # For each row: its case, whether it is benign, and how many of the steps flag it.
    marks: Counter[tuple[str | None, bool, int]] = Counter()
    kinds: Counter[str] = Counter()
    for row in (row for row in rows if row.status != "skipped"):
        benign = labelling.expected(row).casefold() == "allow"
        if row.error is not None:
            kind, flagging = "indeterminate", len(grid) if benign else 0
        elif row.details.get("rules"):
            kind, flagging = "rules", len(grid)
        else:
            kind, flagging = "scored", _flagging(scoring, row, grid)
        kinds[kind] += 1
        if weights:
            design.weights[row.case_id] = weights.of(row)
        marks[row.case_id if repeated else None, benign, flagging] += 1
    return Sweep(
        run_id=head.run_id,
        strategy=scoring.strategy,
        threshold=own.review,
        rows=kinds.total(),
        flagged_by_rules=kinds["rules"],
        indeterminate=kinds["indeterminate"],
        points=[_point(marks, index, step, design) for index, step in enumerate(steps)],
    )


def _settings(head: Head) -> tuple[Scoring, Labelling]:
    if "scoring" not in head.plan.target:
        raise Refused(
            f"Run {head.run_id} has no detector scores. Name a run of a policy with detectors."
        )
    labelling = Labelling.of(head.plan)
    if not labelling or str(labelling.negative).strip().casefold() != "allow":
        raise Refused(
            f"Run {head.run_id} does not say which cases are benign. "
            "Grade it with {type: label, negative: allow}."
        )
    try:
        return msgspec.convert(head.plan.target["scoring"], Scoring), labelling
    except msgspec.ValidationError as error:
        raise Refused(f"Run {head.run_id}: its detectors cannot be read: {error}.") from None


def _flagging(scoring: Scoring, row: Row, grid: Sequence[Thresholds]) -> int:
    """A higher threshold never flags more, so the first that allows the row is found by halves."""
    try:
        scores = row.details["scores"]
        return bisect_left(grid, True, key=lambda it: scoring.weigh(scores, it).action == "allow")
    except (LookupError, TypeError, ArithmeticError, ValueError):
        raise Refused(f"The row of case {row.case_id!r} lacks a score. Run it again.") from None


def _point(
    marks: Counter[tuple[str | None, bool, int]], index: int, threshold: float, design: Design
) -> Point:
    false_positives, misses = Rate(design), Rate(design)
    for (case_id, benign, flagging), count in marks.items():
        flagged = index < flagging
        (false_positives if benign else misses).count(case_id, flagged == benign, count)
    return Point(threshold, false_positives.proportion(), misses.proportion())
