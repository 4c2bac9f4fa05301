"""Labels. They belong to answers, so a run shares them with its regrades."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Literal

from truegate.core.report import Report
from truegate.lab.errors import NotFound
from truegate.lab.runs import Opened, Runs
from truegate.lab.values import MAX_NUMBER
from truegate.store.labels import IS_LABELLED, labels_given_on, places_of, same_answers
from truegate.store.run import StoredRun
from truegate.store.schema import labels, runs
from truegate.store.store import Store

Label = Literal["pass", "fail"]


class Labels:
    """Each is stored with the run on which it was last given."""

    def __init__(self, store: Store, known: Runs) -> None:
        self._store = store
        self._database = store.database
        self._runs = known
        self._origin = cache(store.origin_of)

    def of(self, opened: Opened) -> dict[int, Label]:
        """By position."""
        found: dict[int, bool] = {}
        for relative in self._relatives(opened):
            given = labels_given_on(self._database, relative)
            carried = self._carried(relative, opened.stored, list(given))
            found |= {own: given[theirs] for theirs, own in carried.items()}
        found |= labels_given_on(self._database, opened.stored)
        return {at: "pass" if found[at] else "fail" for at in sorted(found)}

    def give(self, opened: Opened, given: Mapping[int, Label | None]) -> None:
        """All or none. None takes a label back."""
        run = opened.stored
        rows = run.rows_at([at for at in given if 0 <= at <= MAX_NUMBER])
        for at in given:
            if at not in rows or rows[at].error is not None:
                raise NotFound(f"Run {run.id} has no answer at position {at}.")
        gone = [(run.key, at) for at, label in given.items() if not label]
        for relative in self._relatives(opened):
            carried = self._carried(relative, run, list(labels_given_on(self._database, relative)))
            gone += [(relative.key, theirs) for theirs, own in carried.items() if own in given]
        kept = [(run.key, at, label == "pass") for at, label in given.items() if label]
        with self._database.writing() as connection:
            for key, at in gone:
                connection.execute(
                    labels.delete().where(labels.c.run == key, labels.c.position == at)
                )
            self._database.upsert(connection, labels, kept)

    def _relatives(self, opened: Opened) -> Iterator[StoredRun]:
        """The other labelled runs of the same answers, oldest first. An evaluation has none."""
        if opened.dataset:
            return
        for other in reversed(list(self._store.runs(IS_LABELLED, runs.c.id != opened.stored.id))):
            if self._origin(other.id) == self._origin(opened.stored.id):
                yield other

    def _carried(self, source: StoredRun, run: StoredRun, positions: list[int]) -> dict[int, int]:
        def places() -> dict[str, int]:
            return {} if run.status == "running" else self._runs.derived(_places, run.id)

        return same_answers(source, positions, run, places)


def _places(report: Report) -> dict[str, int]:
    return places_of(enumerate(report.rows))
