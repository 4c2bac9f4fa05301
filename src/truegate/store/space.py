"""The space that a store takes on disk, and rewriting it without what was deleted."""

import time
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from truegate.store import schema
from truegate.store.database import FILES, Database, Sqlite
from truegate.store.deleted import tables_of_runs

# How long a reader that still sees the deleted rows is waited for.
_PATIENCE_SECONDS = 5
_IN_THE_WAY = "another process has a transaction open"
# Whether every transaction that could see what was deleted before `:since` has ended.
_OUT_OF_SIGHT = sa.text(
    "SELECT txid_snapshot_xmin(txid_current_snapshot()) > :since AND NOT EXISTS ("
    "SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() "
    "AND age(backend_xmin) >= age(CAST(CAST(:since % 4294967296 AS text) AS xid)))"
)


def size_of(database: Database) -> int:
    """In bytes: the store's files, and on PostgreSQL its tables with their indexes."""
    size = 0
    for name in FILES:
        for path in (database.folder / name, *database.folder.glob(f"{name}/*")):
            is_own = isinstance(database, Sqlite) or name == "quarantine"
            with suppress(FileNotFoundError):
                size += path.stat().st_size if is_own and path.is_file() else 0
    if not isinstance(database, Sqlite):
        sizes = map(sa.func.pg_total_relation_size, schema.metadata.tables)
        with database.engine.connect() as connection:
            size += sum(connection.execute(sa.select(*sizes)).one())
    return size


def compact(database: Database) -> None:
    """Write anew all that held a deleted row. Raises OSError if an old copy may be left."""
    with database.at_once() as connection:
        if isinstance(database, Sqlite):
            _compact_file(database, connection)
        else:
            _compact_tables(connection)


def _compact_file(database: Sqlite, connection: sa.Connection) -> None:
    """Only VACUUM clears the copies that SQLite leaves as it moves rows between pages."""

    def empty_the_log() -> bool:
        with database.turn():
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    with database.turn():
        connection.exec_driver_sql("VACUUM").close()
    connection.exec_driver_sql("PRAGMA busy_timeout=250").close()  # Writers wait meanwhile.
    _wait_until(empty_the_log)


def _compact_tables(connection: sa.Connection) -> None:
    """A rewrite keeps the dead rows that an older transaction can see, so wait for those first."""
    since = connection.scalar(sa.select(sa.func.txid_current()))
    _wait_until(lambda: bool(connection.scalar(_OUT_OF_SIGHT, {"since": since})))
    connection.exec_driver_sql(f"SET lock_timeout = '{_PATIENCE_SECONDS}s'")
    for table in (schema.runs, schema.groups, schema.refusals, *tables_of_runs()):
        file = sa.select(sa.func.pg_relation_filenode(table.name))
        before = connection.scalar(file)
        connection.exec_driver_sql(f'VACUUM (FULL, ANALYZE) "{table.name}"')
        if connection.scalar(file) == before:  # It only warns.
            raise OSError(f"only its owner may rewrite the table {table.name}")


def _wait_until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise OSError(_IN_THE_WAY)
        time.sleep(0.05)
