"""Starting and stopping DBOS, of which a process has one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer

from truegate.store.database import IDLE_SECONDS, Database, Sqlite

APPLICATION = "truegate"
# Work is recovered only under the version that queued it. Left out, it is a hash of the source.
VERSION = "1"


@contextmanager
def launched(database: Database, executor: str, queues: Sequence[str]) -> Iterator[None]:
    """Serve `queues`, and take up what `executor` left unfinished. Register the queues inside.

    Enter it outside any event loop: DBOS would run its workflows on that loop. Workflows are given
    ids only, since their arguments, results and exceptions are stored readably.
    """
    config: DBOSConfig = {
        "name": APPLICATION,
        "system_database_url": address(database),
        "application_version": VERSION,
        "executor_id": executor,
        "serializer": DBOSPortableJSONSerializer(),
        "sys_db_idle_transaction_timeout_sec": IDLE_SECONDS,
        "log_level": "WARNING",
    }
    DBOS(config=config)
    try:
        DBOS.listen_queues(list(queues))
        DBOS.launch()
        yield
    finally:
        DBOS.destroy(workflow_completion_timeout_sec=2)  # To record those that have just ended.


def address(database: Database) -> str:
    """A schema of its own on PostgreSQL. On SQLite a file, so that polling holds up no run."""
    url = database.engine.url
    if isinstance(database, Sqlite):
        file = database.folder / "queue.db"
        file.touch(mode=0o600)
        url = sa.URL.create("sqlite", database=str(file))
    return url.render_as_string(hide_password=False)
