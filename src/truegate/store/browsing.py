"""A run as a reader pages through it, without reading all of its rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import sqlalchemy as sa

from truegate.core.records import Trial
from truegate.store.run import StoredRun, decode_trial
from truegate.store.schema import rows, trials

# Reruns have negative positions, which reading in pages passes over by itself.
_PLANNED = rows.c.position >= 0


class BrowsedRun(StoredRun):
    """A `status` of None stands for any. A run in progress shows only its final rows."""

    def counts(self) -> Counter[str]:
        query = sa.select(rows.c.status, sa.func.count()).where(_PLANNED, *self._shown(None))
        with self._database.engine.connect() as connection:
            return Counter(dict(connection.execute(query.group_by(rows.c.status)).all()))

    def positions(self, status: str | None, offset: int, limit: int) -> list[int]:
        query = sa.select(rows.c.position).where(_PLANNED, *self._shown(status))
        with self._database.engine.connect() as connection:
            return list(
                connection.scalars(query.order_by(rows.c.position).offset(offset).limit(limit))
            )

    def trials_at(self, positions: Sequence[int]) -> dict[int, Trial]:
        return {at: decode_trial(payload) for at, payload in self._at(trials, positions)}

    def encoded(self) -> Iterator[tuple[int, bytes]]:
        query = sa.select(rows.c.position, rows.c.payload).where(*self._shown(None))
        for at, row in self._paged(query, rows.c.position):
            yield at, self._codec.unseal(row)

    def encoded_with_trials(
        self, status: str | None
    ) -> Iterator[tuple[int, bytes, Callable[[], Trial]]]:
        """A trial is read only if it is asked for."""
        same = (rows.c.run == trials.c.run) & (rows.c.position == trials.c.position)
        query = sa.select(rows.c.position, rows.c.payload, trials.c.payload).join(trials, same)
        for at, row, trial in self._paged(query.where(*self._shown(status)), rows.c.position):
            yield at, self._codec.unseal(row), partial(self._trial, trial)

    def _trial(self, stored: bytes) -> Trial:
        return decode_trial(self._codec.unseal(stored))

    def _shown(self, status: str | None) -> Iterator[sa.ColumnElement[bool]]:
        yield rows.c.run == self.key
        if self.status == "running":
            yield rows.c.final
        if status:
            yield rows.c.status == status
