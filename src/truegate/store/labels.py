"""Reviewers' labels in the store, and how to find the same answers in another run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.records import Row
from truegate.store.database import Database
from truegate.store.run import StoredRun
from truegate.store.schema import labels, runs
from truegate.store.store import Store

IS_LABELLED = runs.c.key.in_(sa.select(labels.c.run))


def labels_given_on(database: Database, run: StoredRun) -> dict[int, bool]:
    """Whether each labelled answer passed, by position."""
    query = sa.select(labels.c.position, labels.c.passed).where(labels.c.run == run.key)
    with database.engine.connect() as connection:
        return dict(connection.execute(query).all())


def places_of(rows: Iterable[tuple[int, Row]]) -> dict[str, int]:
    """The position of each answer."""
    return {_answer(row): at for at, row in rows}


def same_answers(
    source: StoredRun,
    positions: Sequence[int],
    run: StoredRun,
    places: Callable[[], Mapping[str, int]],
) -> dict[int, int]:
    """Where the run has the source's answers. Its `places` are read only if some have moved."""
    wanted = {at: _answer(row) for at, row in source.rows_at(positions).items()}
    found = {at: at for at, row in run.rows_at(positions).items() if _answer(row) == wanted.get(at)}
    if len(found) < len(wanted):
        known = places()
        found = {at: known[it] for at, it in wanted.items() if it in known} | found
    return found


def inherited(store: Store, going: Sequence[StoredRun]) -> Iterator[tuple[int, int, bool]]:
    """The records by which the runs that stay keep the labels that they share with these."""
    leaves = runs.c.key.in_([run.key for run in going])
    for source in store.runs(leaves, IS_LABELLED):
        given, origin = labels_given_on(store.database, source), store.origin_of(source.id)
        for heir in store.runs(~leaves):
            if store.origin_of(heir.id) == origin:
                own = labels_given_on(store.database, heir)
                places = partial(places_of, heir.final_rows())
                with suppress(Refused):  # Damaged rows are no reason to keep a run.
                    for theirs, at in same_answers(source, list(given), heir, places).items():
                        yield heir.key, at, own.get(at, given[theirs])


def _answer(row: Row) -> str:
    """A case without an id is known by its input, since its number moves."""
    case = row.input if row.numbered else row.case_id
    return digest_value([case, row.repeat, row.output, row.tool_calls, row.error])
