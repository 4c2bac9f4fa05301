"""Calibrating a run: drawing the sample to label, and reading the labels back."""

import heapq
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from truegate.analysis.calibration import RowKey, calibration
from truegate.core.calibration import Calibration
from truegate.core.errors import Refused
from truegate.core.files import File, shown
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.paths import lookup
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.core.text import counted, excerpt, visible
from truegate.datasets.dataset import Dataset, Fields
from truegate.datasets.readers import read_records
from truegate.datasets.selection import rank
from truegate.engine.report.compare import Run, report_of
from truegate.store.store import Location

_LABELS = {"pass": True, "fail": False, "true": True, "false": False, "1": True, "0": False}
_ENDINGS = (".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".csv", ".tsv", ".xlsx", ".parquet")


class _Label(NamedTuple):
    place: str
    passed: bool | None
    input: str
    output: str


class Labelled(NamedTuple):
    """A label, and the row that it is of. The file may show it beside `another_answer`."""

    key: RowKey
    position: int
    passed: bool
    place: str
    another_answer: bool


def calibrate(
    run: Run, labels: str | os.PathLike[str], *, grader: str | None = None, store: Location = None
) -> Calibration:
    """Measure a run's grading, or one `grader`, against a file with an `id` and a `label` (pass or
    fail) for a random sample of its answers, and correct the pass rate for its errors."""
    report = report_of(run, store)
    matched, blank = read_labels(Path(labels).absolute(), report)
    found = {it.key: it.passed for it in matched}
    warnings = []
    if blank:
        warnings.append(
            f"Left out for want of a label: {counted(blank, 'row')}. If those were the hard ones, "
            "the sample is not random."
        )
    return calibration(report, found, grader, warnings)


def read_labels(path: File, report: Report) -> tuple[list[Labelled], int]:
    """The file's labels of answered rows, and how many of its records have no label."""
    given = _read_labels(path, repeated=report.plan.selection.repeated)
    if not (found := list(_matched(report, given))):
        raise Refused(
            f"{shown(path)}: no answer of the run is labelled. Write pass or fail under `label`."
        )
    return found, sum(label.passed is None for label in given.values())


def sample_to_label(report: Report, size: int, seed: str) -> dict[int, Row]:
    """Answered rows by position, in random order, so that any first part is a random sample too."""
    answered = ((at, row) for at, row in enumerate(report.rows) if row.error is None)
    rows = heapq.nsmallest(
        size, answered, key=lambda it: rank(f"labels {seed} {it[1].repeat}", it[1].case_id)
    )
    if not rows:
        raise Refused(f"Run {report.run_id} has no answer to label. Name another run.")
    return dict(rows)


def _read_labels(path: File, *, repeated: bool) -> dict[RowKey, _Label]:
    if PurePath(path.name).suffix.lower() not in _ENDINGS:
        raise Refused(f"{shown(path)}: the ending picks the format. Use {', '.join(_ENDINGS)}.")
    labels: dict[RowKey, _Label] = {}
    for place, record in _records(path):
        case_id, repeat, label = (_field(record, name) for name in ("id", "repeat", "label"))
        if not case_id or lookup(record, "label") is MISSING:
            raise Refused(f"{place}: a record needs an `id` and a `label`. Add what is missing.")
        if (word := label.strip().casefold().removesuffix(".0")) and word not in _LABELS:
            raise Refused(f"{place}: the label is {excerpt(label, 40)!r}. Write pass or fail.")
        if (repeat or repeated) and not (repeat.isdecimal() and len(repeat) < 10):
            raise Refused(f"{place}: say which trial was labelled. Give its number as `repeat`.")
        if before := labels.get(key := (case_id, int(repeat or 0))):
            raise Refused(f"{place}: {before.place} labels the same answer. Delete one.")
        labels[key] = _Label(
            place, _LABELS.get(word), _field(record, "input"), _field(record, "output")
        )
    return labels


# In place of those that speak of a suite's `dataset` block, which labels do not have.
_REMEDIES = {
    "no_input_column": "Give the file the columns `id` and `label`.",
    "encoding": "Save it as UTF-8.",
    "unknown_format": "Rename it.",
    "several_sheets": "Keep only the sheet of labels.",
}


def _records(path: File) -> Iterator[tuple[str, Json]]:
    try:
        yield from read_records(path, Dataset(path=path.name, fields=Fields(input="label")))
    except Refused as refusal:
        raise refusal.worded(_REMEDIES) from None


def _field(record: Json, name: str) -> str:
    value = lookup(record, name)
    return "" if value is MISSING or value is None else as_text(value)


def _spellings(text: str) -> tuple[str, ...]:
    """As it is, or as an exported CSV spells it."""
    return text, visible(text), f"'{visible(text)}"


def _matched(report: Report, given: dict[RowKey, _Label]) -> Iterator[Labelled]:
    left, by_input = dict(given), defaultdict[RowKey, list[RowKey]](list)
    for key, it in given.items():
        by_input[it.input, key[1]].append(key)
    for position, row in enumerate(report.rows):
        keys = [(name, row.repeat) for name in _spellings(row.case_id)]
        if (
            row.numbered
        ):  # Its number moves when a case is inserted, so its input has the last word.
            inputs = _spellings(as_text(row.input))
            same = [key for text in inputs for key in by_input.get((text, row.repeat), ())]
            keys = [it for it in keys if it in left and left[it].input in ("", *inputs)] + same
        if found := next((key for key in keys if key in left), None):
            place, passed, _, output = left.pop(found)
            if passed is not None and row.error is None:
                spellings = ("", *_spellings(as_text(row.output)))
                differs = output.split() not in [it.split() for it in spellings]
                yield Labelled((row.case_id, row.repeat), position, passed, place, differs)
    for (case_id, _), label in left.items():
        raise Refused(
            f"{label.place}: run {report.run_id} has no such row of case {excerpt(case_id, 60)!r}. "
            "Check that the labels are of this run."
        )
