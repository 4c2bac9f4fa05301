"""The calls that a run has finished, by their keys. A plain answer's call is its row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core.records import Outcome, Row
from truegate.core.report import decode_row
from truegate.store.codec import Codec
from truegate.store.database import Database
from truegate.store.schema import calls, rows

# Before the key of a call that is kept with its request, only to be written to a recording.
RECORDED = b"recorded: "

_ITS_ROW = (rows.c.run == calls.c.run) & (rows.c.position == calls.c.position)
_decode_outcome = msgspec.json.Decoder(Outcome).decode


class KeptCall(Struct, frozen=True, gc=False):
    position: int
    key: bytes
    payload: bytes


class Place(NamedTuple):
    position: int
    key: bytes
    is_row: bool


class StoredCalls:
    def __init__(self, database: Database, codec: Codec, run: int) -> None:
        self._database = database
        self._codec = codec
        self._run = run

    def save(self, connection: sa.Connection, kept: Sequence[KeptCall]) -> None:
        seal, run = self._codec.seal, self._run
        latest = {
            (it.position, it.key): (run, it.position, it.key, seal(it.payload)) for it in kept
        }
        self._database.upsert(connection, calls, list(latest.values()))

    def forget(self, connection: sa.Connection, positions: sa.Select[int]) -> None:
        own = calls.delete().where(calls.c.run == self._run)
        connection.execute(own.where(calls.c.position.in_(positions)))

    def unfinished(self) -> dict[bytes, Outcome]:
        """Those of the trials that have no final row."""
        query = sa.select(calls.c.key, calls.c.payload).outerjoin(rows, _ITS_ROW)
        query = query.where(calls.c.run == self._run, rows.c.final.is_not(True))
        with self._database.reading(), self._database.engine.connect() as connection:
            found = connection.execute(query).all()
        kept = (it for it in found if not it.key.startswith(RECORDED))
        return {key: _decode_outcome(self._codec.unseal(payload)) for key, payload in kept}

    def recorded(self) -> Iterator[tuple[bytes, bytes]]:
        query = sa.select(calls.c.key, calls.c.payload).where(calls.c.run == self._run)
        query = query.where(calls.c.key.between(RECORDED, RECORDED + b"\xff"))
        with self._database.reading(), self._database.engine.connect() as connection:
            found = connection.execute(query.order_by(calls.c.position)).all()
        return ((key, self._codec.unseal(payload)) for key, payload in found)

    def places(self, before: int) -> Iterator[Place]:
        """Those of the planned trials `before` a position."""
        answers = sa.select(rows.c.position, rows.c.call).where(
            rows.c.run == self._run,
            rows.c.position.between(0, before - 1),
            rows.c.call.is_not(None),
        )
        others = sa.select(calls.c.position, calls.c.key)
        others = others.where(calls.c.run == self._run, calls.c.position.between(0, before - 1))
        for query in (answers, others):
            with self._database.reading(), self._database.engine.connect() as connection:
                found = connection.execute(query).all()
            places = (Place(position, key, query is answers) for position, key in found)
            yield from (place for place in places if not place.key.startswith(RECORDED))

    def read(self, connection: sa.Connection, place: Place) -> Row | Outcome | None:
        """None if it is there no more."""
        table, column = ("rows", "call") if place.is_row else ("calls", "key")
        mark = self._database.mark
        where = f'run = {mark} AND position = {mark} AND "{column}" = {mark}'
        query = f'SELECT payload FROM "{table}" WHERE {where}'
        with self._database.reading():
            found = [*self._database.execute(connection, query, (self._run, *place[:2]))]
        decode = decode_row if place.is_row else _decode_outcome
        return decode(self._codec.unseal(found[0][0])) if found else None
