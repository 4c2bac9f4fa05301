"""Labelling a random sample of a run's answers, blind to its scores, and calibrating by that."""

from collections.abc import Mapping

from msgspec import Struct, structs

from truegate.analysis.calibration import calibration, judged
from truegate.core.calibration import Calibration
from truegate.core.errors import Refused
from truegate.core.files import InMemory
from truegate.core.jsontext import Json
from truegate.core.records import Row, ToolCall
from truegate.core.report import Report
from truegate.core.text import counted
from truegate.engine.report.calibrate import read_labels, sample_to_label
from truegate.lab.errors import Conflict
from truegate.lab.labels import Label, Labels
from truegate.lab.runs import Placed, Runs, readable_rows

MAX_SAMPLE = 1000
# That of `truegate calibrate --export`, so that both draw the same sample.
_SEED = "0"


class Answer(Struct, frozen=True, kw_only=True):
    """An answer to label. Nothing in it says how it was graded."""

    position: int
    id: str
    repeat: int
    input: Json
    expected: Json
    output: Json
    tool_calls: list[ToolCall]
    label: Label | None


class Reviews:
    def __init__(self, runs: Runs, labels: Labels) -> None:
        self._runs = runs
        self._labels = labels

    def sample(self, run_id: str, size: int) -> list[Answer]:
        return [_answer(*it) for it in self.blind_rows(run_id, size)]

    def blind_rows(self, run_id: str, size: int) -> list[tuple[int, Row, Label | None]]:
        if not 1 <= size <= MAX_SAMPLE:
            raise Refused(f"size: give a number from 1 to {MAX_SAMPLE:,}.")
        positions = self._runs.derived(_drawn, run_id)[:size]
        opened = self._runs.ended(run_id)
        given = self._labels.of(opened)
        found = readable_rows(opened, positions)
        return [(it.position, blind(it.row), given.get(it.position)) for it in found]

    def labelled(self, run_id: str) -> list[Answer]:
        """In the shape that `truegate calibrate --labels` reads."""
        given = self._labels.of(opened := self._runs.ended(run_id))
        rows = opened.stored.rows_at(list(given))
        return [_answer(at, rows[at], label) for at, label in given.items()]

    def label(self, run_id: str, given: Mapping[int, Label | None]) -> None:
        self._labels.give(self._runs.ended(run_id), given)

    def import_labels(self, run_id: str, file: InMemory) -> int:
        """From a file that `truegate calibrate --labels` reads. Returns how many it held."""
        found, _ = read_labels(file, self._runs.report(run_id))
        if others := [it for it in found if it.another_answer]:
            raise Refused(
                f"{others[0].place}: the `output` is not this run's answer, in "
                f"{counted(len(others), 'record')}. Nothing was imported.",
                "Check that the labels are of this run. To use them anyway, remove that column.",
            )
        self.label(run_id, {it.position: "pass" if it.passed else "fail" for it in found})
        return len(found)

    def disagreements(self, run_id: str, grader: str | None) -> list[Placed]:
        """The labelled answers on which the grading gave the other verdict."""
        given = self._labels.of(opened := self._runs.ended(run_id))
        rows = opened.stored.rows_at(list(given))
        return [
            Placed(at, rows[at])
            for at, label in given.items()
            if judged(rows[at], grader) is (label == "fail")
        ]

    def calibration(self, run_id: str, grader: str | None) -> Calibration:
        if not (answers := self.labelled(run_id)):
            raise Conflict("No answer of this run is labelled yet. Label some first.")
        report, warnings = self._runs.report(run_id), []
        if {it.position for it in answers} != set(
            self._runs.derived(_drawn, run_id)[: len(answers)]
        ):
            warnings.append(
                "Some answers of the sample were passed over. If those were the hard ones, or if "
                "answers were labelled because they had failed, the sample is not random."
            )
        given = {(it.id, it.repeat): it.label == "pass" for it in answers}
        return calibration(report, given, grader or None, warnings)


def _drawn(report: Report) -> list[int]:
    return list(sample_to_label(report, MAX_SAMPLE, _SEED))


def blind(row: Row) -> Row:
    """A regraded row's details hold its earlier scores, so only the conversation is kept."""
    details = {key: row.details[key] for key in ("transcript", "turns") if key in row.details}
    return structs.replace(row, status="ungraded", scores=(), ungraded=(), details=details)


def _answer(position: int, row: Row, label: Label | None) -> Answer:
    return Answer(
        position=position,
        id=row.case_id,
        repeat=row.repeat,
        input=row.input,
        expected=row.expected,
        output=row.output,
        tool_calls=list(row.tool_calls),
        label=label,
    )
