"""The datasets' wrapped keys, stored so that a destroyed one is gone from the database's files."""

import sqlalchemy as sa

from truegate.store.database import Database, Sqlite
from truegate.store.encryption import Cipher, MasterKey
from truegate.store.schema import dataset_keys

# SQLite moves small records between pages and may leave copies behind. What lies past the first
# page of a record never moves, and `secure_delete` overwrites it.
_PADDING = 4096


class Keyring:
    def __init__(self, database: Database, master: MasterKey) -> None:
        self.master = master
        self._database = database
        # At first, since the last process may have died between destroying and scrubbing.
        self._unscrubbed = True

    def add(self, connection: sa.Connection, dataset_id: str) -> Cipher:
        wrapped = self.master.new_key(dataset_id)
        values = {"dataset": dataset_id, "wrapped": bytes(_PADDING) + wrapped}
        connection.execute(dataset_keys.insert().values(values))
        return self.master.cipher(dataset_id, wrapped)

    def cipher(self, connection: sa.Connection, dataset_id: str) -> Cipher | None:
        """None once the key is destroyed. Raises Undecryptable under another master key."""
        query = sa.select(dataset_keys.c.wrapped).where(dataset_keys.c.dataset == dataset_id)
        stored = connection.scalar(query)
        return self.master.cipher(dataset_id, stored[_PADDING:]) if stored else None

    def destroy(self, connection: sa.Connection, dataset_id: str) -> None:
        """Call `scrub` once this is committed."""
        if isinstance(self._database, Sqlite):
            connection.exec_driver_sql("PRAGMA secure_delete=ON").close()
        connection.execute(dataset_keys.delete().where(dataset_keys.c.dataset == dataset_id))
        self._unscrubbed = True

    def scrub(self) -> None:
        """Remove the old copies of destroyed keys. If a reader is in the way, call again."""
        if not self._unscrubbed:
            return
        with self._database.at_once() as connection:
            if isinstance(self._database, Sqlite):
                connection.exec_driver_sql("PRAGMA busy_timeout=5000").close()
                busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                self._unscrubbed = bool(busy)
            else:
                # Where it cannot have the table at once, as during a dump, it leaves the old file.
                file = sa.select(sa.func.pg_relation_filenode(dataset_keys.name))
                before = connection.scalar(file)
                connection.exec_driver_sql(f"VACUUM (FULL, SKIP_LOCKED) {dataset_keys.name}")
                self._unscrubbed = connection.scalar(file) == before
