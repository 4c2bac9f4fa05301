"""Spans kept on disk until all are read, since those of one trace may be anywhere in an export."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import msgspec

from truegate.core.errors import Refused
from truegate.core.jsontext import encode, well_formed
from truegate.importers.otel.spans import Span

MAX_TRACE_BYTES = 128 * 2**20

_decode = msgspec.json.Decoder(Span).decode
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE spans (
        trace TEXT, key TEXT, start INTEGER, size INTEGER, place TEXT, span BLOB,
        UNIQUE (trace, key)
    );
"""


class Trace(NamedTuple):
    """A trace, and the place of its earliest span. Over MAX_TRACE_BYTES, it has no `spans`."""

    id: str
    place: str
    spans: list[Span]


class SpanSpool:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_SCHEMA)

    def add(self, place: str, span: Span) -> None:
        """A span that is in two overlapping exports is kept once. A log record has no id."""
        encoded = encode(span)
        key = None if span.is_log else span.id
        row = (span.trace, key, span.start, len(encoded), well_formed(place), encoded)
        self._database.execute("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?, ?)", row)

    def traces(self) -> Iterator[Trace]:
        """Oldest first, whatever the order of the export."""
        every = "SELECT trace, min(start), place, sum(size) FROM spans GROUP BY trace ORDER BY 2, 1"
        one = "SELECT span FROM spans WHERE trace = ? ORDER BY rowid"
        for trace, _, place, size in self._database.execute(every):
            rows = self._database.execute(one, [trace]) if size <= MAX_TRACE_BYTES else []
            yield Trace(trace, place, [_decode(span) for (span,) in rows])


@contextmanager
def span_spool() -> Iterator[SpanSpool]:
    """SQLite deletes a database without a name even after a kill, so no unmasked text stays."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield SpanSpool(database)
    except sqlite3.OperationalError as error:
        raise Refused(
            f"The spans could not be kept in a temporary file: {error}.",
            "Set TMPDIR to a folder with as much room as the export.",
        ) from None
