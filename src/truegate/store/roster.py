"""Which workers are alive: each renews a lease, by the database's clock."""

import sqlalchemy as sa

from truegate.store.database import Database
from truegate.store.schema import workers

# Machines' own clocks may disagree.
NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
ALIVE = sa.select(workers.c.id).where(workers.c.expires > NOW)

_FORGOTTEN_AFTER = 86_400


def beat(database: Database, worker: str, version: str, lease: float) -> None:
    """With a lease of 0, the worker leaves."""
    from sqlalchemy.dialects.postgresql import insert

    renewal = insert(workers).values(id=worker, version=version, expires=NOW + lease)
    with database.at_once() as connection:
        connection.execute(
            renewal.on_conflict_do_update(index_elements=["id"], set_={"expires": NOW + lease})
        )


def listening(database: Database) -> dict[str, str]:
    """The version of each worker that is alive."""
    with database.at_once() as connection:
        return dict(connection.execute(ALIVE.add_columns(workers.c.version)).all())


def forget_the_dead(database: Database) -> None:
    with database.at_once() as connection:
        connection.execute(workers.delete().where(workers.c.expires < NOW - _FORGOTTEN_AFTER))
