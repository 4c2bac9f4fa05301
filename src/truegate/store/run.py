"""One run in the store: its trials, its rows and its report."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.core.records import Row, Trial
from truegate.core.report import Head, Report, Rows, decode_row
from truegate.core.spelling import decode_spelt, has_spellings
from truegate.store.calls import StoredCalls
from truegate.store.codec import Codec
from truegate.store.database import Database
from truegate.store.deleted import IS_DELETED
from truegate.store.schema import rows, runs, trials

# `running` is also what a killed run is left as. Its lock tells the two apart. A `planned` run is
# never listed: it is not yet admitted, or it is deleted.
Status = Literal["planned", "running", "complete", "stopped", "settled", "quarantined"]

T = TypeVar("T")

_REOPENED = "reopened"
# Reruns are kept apart from the rows, at the positions -1, -2 and so on.
_PLANNED = rows.c.position >= 0
_ERRORS = _PLANNED & rows.c.final & (rows.c.status == "indeterminate")
_PAGE_BYTES = 2**20
_PAGE_ROWS = 512
_POSITIONS_A_STATEMENT = 2000
_decode_trial = msgspec.json.Decoder(Trial).decode


def decode_trial(encoded: bytes) -> Trial:
    if has_spellings(encoded):
        return msgspec.convert(decode_spelt(encoded), Trial)
    return _decode_trial(encoded)


class Work(Struct, gc=False):
    """A trial with something left to do, the row that it has so far, and that row's `call`."""

    position: int
    trial: Trial
    saved: Row | None
    redo: bool
    final: bool
    call: bytes | None = None


class Saved(Struct, frozen=True, gc=False):
    position: int
    final: bool
    status: str
    payload: bytes
    call: bytes | None = None


class StoredRun:
    """`status` and the report are as they stood when this was read."""

    def __init__(self, database: Database, codec: Codec, record: sa.Row[Any]) -> None:
        self.key: int = record.key
        self.id: str = record.id
        self.created_at: str = record.created_at
        self.status: Status = record.status
        self._database = database
        self._codec = codec
        self._record = record
        self._epoch: int = record.epoch
        self.calls = StoredCalls(database, codec, self.key)

    @cached_property
    def plan(self) -> Plan:
        return self._decoded(self._record.plan, Plan)

    def _decoded(self, payload: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self._codec.unseal(payload), type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Refused(
                f"Run {self.id} is damaged in the store: {error}.", "Run it again."
            ) from None

    @property
    def launch(self) -> bytes:
        return self._codec.unseal(self._record.launch)

    @property
    def head(self) -> Head | None:
        return None if self._record.head is None else self._decoded(self._record.head, Head)

    def report(self) -> Report | None:
        if self._record.head is None:
            return None
        return self._report(self._codec.unseal(self._record.head), self._record.digest)

    def _report(self, head: bytes, digest: str) -> Report:
        def check() -> None:
            query = sa.select(runs.c.digest, IS_DELETED).where(runs.c.key == self.key)
            with self._database.engine.connect() as connection:
                current, is_deleted = connection.execute(query).first() or (None, True)
            if is_deleted:
                raise Refused(f"Run {self.id} was deleted since this report was loaded.")
            if current != digest:
                raise Refused(f"Run {self.id} was resumed since this report. Load it again.")

        def check_after() -> Iterator[bytes]:
            check()
            yield from ()

        def read() -> Iterator[bytes]:
            check()
            # Again at the end, or a deletion meanwhile would pass for a shorter run.
            return chain(self.encoded_rows(), check_after())

        return Report._of(head, Rows(read, self.plan.selection.rows), digest)

    def encoded_rows(self) -> Iterator[bytes]:
        query = sa.select(rows.c.position, rows.c.payload).where(rows.c.run == self.key)
        return (self._codec.unseal(payload) for _, payload in self._paged(query, rows.c.position))

    def final_rows(self) -> Iterator[tuple[int, Row]]:
        query = sa.select(rows.c.position, rows.c.payload).where(
            rows.c.run == self.key, rows.c.final
        )
        for position, payload in self._paged(query, rows.c.position):
            yield position, decode_row(self._codec.unseal(payload))

    def rows_at(self, positions: Sequence[int]) -> dict[int, Row]:
        return {at: decode_row(payload) for at, payload in self._at(rows, positions)}

    def _at(self, table: sa.Table, positions: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """In parts, since a statement takes only so many values."""
        query = sa.select(table.c.position, table.c.payload).where(table.c.run == self.key)
        with self._database.engine.connect() as connection:
            for start in range(0, len(positions), _POSITIONS_A_STATEMENT):
                part = table.c.position.in_(positions[start : start + _POSITIONS_A_STATEMENT])
                for at, stored in connection.execute(query.where(part)).all():
                    yield at, self._codec.unseal(stored)

    def trials(self) -> Iterator[tuple[int, Trial]]:
        query = sa.select(trials.c.position, trials.c.payload).where(trials.c.run == self.key)
        for position, payload in self._paged(query, trials.c.position):
            yield position, decode_trial(self._codec.unseal(payload))

    def reruns(self, span: range | None = None) -> list[tuple[int, bool, Row]]:
        """In the order that they began: the position of each, whether it is final, and its row."""
        query = sa.select(rows.c.position, rows.c.final, rows.c.payload)
        query = query.where(rows.c.run == self.key, ~_PLANNED, _within(rows, span))
        with self._database.reading(), self._database.engine.connect() as connection:
            found = connection.execute(query.order_by(rows.c.position.desc())).all()
        return [(at, final, decode_row(self._codec.unseal(row))) for at, final, row in found]

    def count_final(self, span: range | None = None) -> int:
        query = sa.select(sa.func.count()).where(rows.c.run == self.key, _PLANNED, rows.c.final)
        with self._database.engine.connect() as connection:
            return connection.scalar(query.where(_within(rows, span))) or 0

    def spans_left(self, connection: sa.Connection, size: int) -> list[range]:
        """Its positions in parts of `size`, less the parts whose rows are all final."""
        part = (rows.c.position // size).label("part")
        query = sa.select(part, sa.func.count()).where(rows.c.run == self.key, rows.c.final)
        final, total = (
            dict(connection.execute(query.group_by(part)).all()),
            self.plan.selection.rows,
        )
        spans = (range(start, min(start + size, total)) for start in range(0, total, size))
        return [span for span in spans if final.get(span.start // size, 0) < len(span)]

    def work(
        self, *, with_errors: bool = False, reopened_first: bool = False, span: range | None = None
    ) -> Iterator[Work]:
        """The planned trials less those whose row is final, read as they are taken.

        Reopened rows come last, so that cases which always fail cannot hold up the rest.
        `with_errors` adds the rows that `reopen_errors` would reopen.
        """
        same = (rows.c.run == trials.c.run) & (rows.c.position == trials.c.position)
        query = (
            sa.select(
                trials.c.position, trials.c.payload, rows.c.payload, rows.c.final, rows.c.call
            )
            .outerjoin(rows, same)
            .where(trials.c.run == self.key, _within(trials, span))
        )
        fresh = rows.c.final.is_not(True) & rows.c.status.is_distinct_from(_REOPENED)
        reopened = rows.c.status == _REOPENED
        unseal = self._codec.unseal
        passes = (False, fresh), (True, reopened | _ERRORS if with_errors else reopened)
        for redo, left in reversed(passes) if reopened_first else passes:
            for position, trial, row, final, call in self._paged(
                query.where(left), trials.c.position
            ):
                saved = row and decode_row(unseal(row))
                yield Work(position, decode_trial(unseal(trial)), saved, redo, bool(final), call)

    def reopen_errors(self, connection: sa.Connection) -> None:
        """Until they are redone, the run is unfinished. Their calls are made afresh."""
        self.calls.forget(
            connection, sa.select(rows.c.position).where(rows.c.run == self.key, _ERRORS)
        )
        errors = rows.update().where(rows.c.run == self.key, _ERRORS)
        connection.execute(errors.values(final=False, status=_REOPENED))

    def _paged(self, query: Any, position: sa.Column[int]) -> Iterator[Any]:
        """Short reads, so that none holds back the log. Each page is sized by the one before."""
        query = query.where(position > sa.bindparam("after")).order_by(position)
        query = query.limit(sa.bindparam("size", type_=sa.Integer))
        after, size = -1, 16
        with self._database.engine.connect() as connection:
            while True:
                # The driver's own tuples: wrapping each would cost as much as reading it.
                values = {"after": after, "size": size}
                with self._database.reading(), connection.execute(query, values) as result:
                    page = result.cursor.fetchall()
                connection.rollback()
                if not page:
                    return
                yield from page
                after = page[-1][0]
                payloads = chain(*islice(zip(*page, strict=True), 1, 3))
                held = sum(map(len, filter(None, payloads)))
                size = max(1, min(_PAGE_ROWS, 2 * size, _PAGE_BYTES * len(page) // held))

    def save(self, connection: sa.Connection, saved: Sequence[Saved]) -> None:
        """Of two rows for one position, the later stands."""
        seal, key = self._codec.seal, self.key
        latest = {
            it.position: (key, it.position, it.final, it.status, seal(it.payload), it.call)
            for it in saved
        }
        self._database.upsert(connection, rows, list(latest.values()))

    def restart(self, connection: sa.Connection, plan: Plan) -> None:
        """Begin an attempt. The last attempt's report no longer describes the rows."""
        self.take_over(connection)
        self.plan = plan
        sealed, use = self._codec.seal(jsontext.encode(plan)), plan.caps.round
        self.mark(connection, "running", plan=sealed, cap_context=use and use.context_digest)

    def take_over(self, connection: sa.Connection) -> None:
        """From this commit on, whoever else holds the run can write nothing more."""
        update = runs.update().where(runs.c.key == self.key, ~IS_DELETED)
        update = update.values(epoch=runs.c.epoch + 1)
        self._epoch = connection.execute(update.returning(runs.c.epoch)).scalar_one()

    def check_fence(self, connection: sa.Connection) -> None:
        """First in each transaction that writes rows. Nobody can take over before it ends."""
        database = self._database
        query = f"SELECT epoch FROM runs WHERE key = {database.mark}{database.for_update}"
        if [epoch for (epoch,) in database.execute(connection, query, [self.key])] != [self._epoch]:
            raise OSError("this process lost the run's lock, and another has taken the run over")

    def mark(self, connection: sa.Connection, status: Status, **columns: object) -> None:
        values = {"status": status, "head": None, "digest": None} | columns
        connection.execute(runs.update().where(runs.c.key == self.key, ~IS_DELETED).values(values))
        self.status = status

    def finish(self, status: Status, head: bytes, digest: str) -> Report:
        with self._database.writing() as connection:
            self.check_fence(connection)
            self.mark(connection, status, head=self._codec.seal(head), digest=digest)
        return self._report(head, digest)


def _within(table: sa.Table, span: range | None) -> sa.ColumnElement[bool]:
    return table.c.position.between(span.start, span.stop - 1) if span else sa.true()
