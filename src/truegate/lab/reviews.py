"""Labelling a random sample of a run's answers, blind to its scores, and calibrating by that."""

from typing import Literal

import sqlalchemy as sa
from msgspec import Struct, structs

from truegate.analysis.calibration import calibration
from truegate.core.calibration import Calibration
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.records import Row, ToolCall
from truegate.core.report import Report
from truegate.engine.report.calibrate import sample_to_label
from truegate.lab.errors import Conflict, NotFound
from truegate.lab.runs import Opened, Runs, readable_rows
from truegate.lab.values import MAX_NUMBER
from truegate.store.database import Database
from truegate.store.schema import labels

Label = Literal["pass", "fail"]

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
    def __init__(self, database: Database, runs: Runs) -> None:
        self._database = database
        self._runs = runs

    def sample(self, run_id: str, size: int) -> list[Answer]:
        return [_answer(*it) for it in self.blind_rows(run_id, size)]

    def blind_rows(self, run_id: str, size: int) -> list[tuple[int, Row, Label | None]]:
        if not 1 <= size <= MAX_SAMPLE:
            raise Refused(f"size: give a number from 1 to {MAX_SAMPLE:,}.")
        positions = self._runs.derived(_drawn, run_id)[:size]
        opened = self._runs.ended(run_id)
        given = self._labels(opened)
        found = readable_rows(opened, positions)
        return [(it.position, _blind(it.row), given.get(it.position)) for it in found]

    def labelled(self, run_id: str) -> list[Answer]:
        """In the shape that `truegate calibrate --labels` reads."""
        given = self._labels(opened := self._runs.ended(run_id))
        rows = opened.stored.rows_at(list(given))
        return [_answer(at, rows[at], label) for at, label in given.items()]

    def label(self, run_id: str, position: int, label: Label | None) -> None:
        run = self._runs.ended(run_id).stored
        row = run.rows_at([position]).get(position) if 0 <= position <= MAX_NUMBER else None
        if not row or row.error is not None:
            raise NotFound(f"Run {run.id} has no answer at position {position}.")
        with self._database.writing() as connection:
            own = labels.c.run == run.key, labels.c.position == position
            if label:
                self._database.upsert(connection, labels, [(run.key, position, label == "pass")])
            else:
                connection.execute(labels.delete().where(*own))

    def calibration(self, run_id: str, grader: str | None) -> Calibration:
        if not (answers := self.labelled(run_id)):
            raise Conflict("No answer of this run is labelled yet. Label some first.")
        report, warnings = self._runs.report(run_id), []
        if {it.position for it in answers} != set(
            self._runs.derived(_drawn, run_id)[: len(answers)]
        ):
            warnings.append(
                "Some answers of the sample were passed over. If those were the hard ones, the "
                "sample is not random."
            )
        given = {(it.id, it.repeat): it.label == "pass" for it in answers}
        return calibration(report, given, grader or None, warnings)

    def _labels(self, opened: Opened) -> dict[int, Label]:
        query = sa.select(labels.c.position, labels.c.passed).where(
            labels.c.run == opened.stored.key
        )
        with self._database.engine.connect() as connection:
            found = connection.execute(query.order_by(labels.c.position))
            return {position: "pass" if passed else "fail" for position, passed in found}


def _drawn(report: Report) -> list[int]:
    return list(sample_to_label(report, MAX_SAMPLE, _SEED))


def _blind(row: Row) -> Row:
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
