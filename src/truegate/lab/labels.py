"""Labels. They belong to answers, so a run shares them with its regrades."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

import sqlalchemy as sa

from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.lab.errors import NotFound
from truegate.lab.runs import Opened, Runs
from truegate.lab.values import MAX_NUMBER
from truegate.store.browsing import BrowsedRun
from truegate.store.database import Database
from truegate.store.schema import labels, runs

Label = Literal["pass", "fail"]

_AT_ONCE = 2000


class Labels:
    """Each is stored with the run on which it was last given."""

    def __init__(self, database: Database, known: Runs) -> None:
        self._database = database
        self._runs = known
        self._origins: dict[str, str] = {}

    def of(self, opened: Opened) -> dict[int, Label]:
        """By position."""
        found: dict[int, Label] = {}
        for relative in self._relatives(opened):
            given = self._stored(relative)
            carried = self._carried(relative, opened.stored, list(given))
            found |= {own: given[theirs] for theirs, own in carried.items()}
        return dict(sorted((found | self._stored(opened.stored)).items()))

    def give(self, opened: Opened, given: Mapping[int, Label | None]) -> None:
        """All or none. None takes a label back."""
        run = opened.stored
        rows = rows_at(run, [at for at in given if 0 <= at <= MAX_NUMBER])
        for at in given:
            if at not in rows or rows[at].error is not None:
                raise NotFound(f"Run {run.id} has no answer at position {at}.")
        gone = [(run.key, at) for at, label in given.items() if not label]
        for relative in self._relatives(opened):
            carried = self._carried(relative, run, list(self._stored(relative)))
            gone += [(relative.key, theirs) for theirs, own in carried.items() if own in given]
        kept = [(run.key, at, label == "pass") for at, label in given.items() if label]
        with self._database.writing() as connection:
            for key, at in gone:
                connection.execute(
                    labels.delete().where(labels.c.run == key, labels.c.position == at)
                )
            self._database.upsert(connection, labels, kept)

    def _stored(self, run: BrowsedRun) -> dict[int, Label]:
        query = sa.select(labels.c.position, labels.c.passed).where(labels.c.run == run.key)
        with self._database.engine.connect() as connection:
            return {at: "pass" if passed else "fail" for at, passed in connection.execute(query)}

    def _relatives(self, opened: Opened) -> Iterator[BrowsedRun]:
        """The other labelled runs of the same answers, oldest first. An evaluation has none."""
        if opened.dataset:
            return
        labelled = runs.c.key.in_(sa.select(labels.c.run)), runs.c.dataset_id.is_(None)
        query = sa.select(runs.c.id).where(*labelled, runs.c.id != opened.stored.id)
        with self._database.engine.connect() as connection:
            others = connection.scalars(query.order_by(runs.c.key)).all()
        for other in others:
            if self._origin(other) == self._origin(opened.stored.id):
                yield self._runs.open(other).stored

    def _origin(self, run_id: str) -> str:
        """The run that first gave its answers, as far back as the store can tell."""
        if run_id not in self._origins:
            parent = None
            with suppress(Refused):
                parent = self._runs.open(run_id).stored.plan.parent
            self._origins[run_id] = self._origin(parent) if parent else run_id
        return self._origins[run_id]

    def _carried(self, source: BrowsedRun, run: BrowsedRun, positions: list[int]) -> dict[int, int]:
        """Where the run has the source's answers. Most are at the same position."""
        wanted = {at: _answer(row) for at, row in rows_at(source, positions).items()}
        same = rows_at(run, positions)
        found = {at: at for at, row in same.items() if _answer(row) == wanted.get(at)}
        if len(found) < len(wanted) and run.status != "running":
            places = self._runs.derived(_places, run.id)
            found = {at: places[it] for at, it in wanted.items() if it in places} | found
        return found


def rows_at(run: BrowsedRun, positions: list[int]) -> dict[int, Row]:
    """However many: a statement takes only so many values."""
    parts = (positions[at : at + _AT_ONCE] for at in range(0, len(positions), _AT_ONCE))
    return {at: row for part in parts for at, row in run.rows_at(part).items()}


def _answer(row: Row) -> str:
    """A case without an id is known by its input, since its number moves."""
    case = row.input if row.numbered else row.case_id
    return digest_value([case, row.repeat, row.output, row.tool_calls, row.error])


def _places(report: Report) -> dict[str, int]:
    return {_answer(row): at for at, row in enumerate(report.rows)}
