"""The store: every run, and the ledger that they share."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import msgspec
import sqlalchemy as sa

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.store import schema
from truegate.store.codec import PLAIN, Codec
from truegate.store.database import FAILURES, Database, Locked, describe_failure, locate
from truegate.store.deleted import DELETING, IS_DELETED, DeletedRun, deleted_runs
from truegate.store.ledger import Account
from truegate.store.run import StoredRun

Location = str | os.PathLike[str] | None

_BYTES_A_TRANSACTION = 2**21
_decode_account = msgspec.json.Decoder(Account).decode


class Store:
    """Holds no connection between calls, so it needs no closing."""

    def __init__(
        self, database: Database, codec: Codec = PLAIN, dataset_id: str | None = None
    ) -> None:
        self.database = database
        self._dataset_id = dataset_id
        self._codec = codec
        with self.usable():
            database.prepare()

    @classmethod
    def open(cls, location: Location) -> "Store":
        return cls(locate(location))

    @classmethod
    def existing(cls, location: Location) -> "Store | None":
        """The store if it is there. None is made."""
        database = locate(location)
        return cls(database) if database.exists() else None

    @contextmanager
    def usable(self) -> Iterator[None]:
        """Turn a failure of the database into a refusal. For use while nothing has been spent."""
        try:
            yield
        except (*FAILURES, Locked) as error:
            raise Refused(
                f"{self.database.name}: cannot use the store: {describe_failure(error)}. "
                "Check it, or name another with --store."
            ) from None

    def add_run(
        self, run_id: str, created_at: str, launch: bytes, plan: Plan, trials: Iterable[bytes]
    ) -> StoredRun:
        """Store a run and its trials. It stays unlisted until it is admitted."""
        seal = self._codec.seal
        with self.database.writing() as connection:
            insert = schema.runs.insert().values(
                id=run_id,
                created_at=created_at,
                status="planned",
                codec=self._codec.name,
                dataset_id=self._dataset_id,
                launch=seal(launch),
                plan=seal(jsontext.encode(plan)),
            )
            record = connection.execute(insert.returning(schema.runs)).one()
        run = StoredRun(self.database, self._codec, record)
        with self.database.engine.connect() as connection:
            # In parts, so that other processes can reserve their calls in between.
            for part in _parts((run.key, at, seal(trial)) for at, trial in enumerate(trials)):
                with self.database.transaction(connection):
                    self.database.upsert(connection, schema.trials, part)
        return run

    def discard(self, run_id: str) -> None:
        """Remove what a process left that died before the run was admitted."""
        runs = schema.runs
        unadmitted = runs.c.id == run_id, runs.c.status == "planned", ~IS_DELETED
        with self.database.writing() as connection:
            connection.execute(runs.delete().where(*unadmitted))

    def runs(self, *conditions: sa.ColumnElement[bool]) -> Iterator[StoredRun]:
        """Newest first."""
        runs = schema.runs
        query = sa.select(runs).where(
            runs.c.status != "planned", runs.c.codec == self._codec.name, *conditions
        )
        older = query
        while True:
            with self.usable(), self.database.engine.connect() as connection:
                records = connection.execute(older.order_by(runs.c.key.desc()).limit(50)).all()
            yield from (StoredRun(self.database, self._codec, record) for record in records)
            if len(records) < 50:
                return
            older = query.where(runs.c.key < records[-1].key)

    def find(self, reference: str) -> StoredRun | None:
        """By its id, by a start or end that only it has, or as `last`."""
        if reference == "last":
            return next(self.runs(), None)
        found = list(islice(self.runs(self.matching(reference)), 2))
        if len(found) > 1:
            raise Refused(f"Several runs match {reference!r}. Give the whole id.")
        return found[0] if found else None

    @staticmethod
    def matching(reference: str) -> sa.ColumnElement[bool]:
        """The runs whose id starts or ends so."""
        if not (reference.isascii() and reference.replace("-", "").isalnum()):
            return sa.false()
        return schema.runs.c.id.startswith(reference) | schema.runs.c.id.endswith(reference)

    def ids(self, *conditions: sa.ColumnElement[bool]) -> list[str]:
        """Of any runs, even those that `runs` does not list."""
        with self.usable(), self.database.engine.connect() as connection:
            return list(connection.scalars(sa.select(schema.runs.c.id).where(*conditions)))

    def ids_in_the_lab(self, condition: sa.ColumnElement[bool]) -> list[str]:
        return self.ids(schema.runs.c.dataset_id.is_not(None), condition)

    def deleted(self, *conditions: sa.ColumnElement[bool]) -> list[DeletedRun]:
        """Newest first."""
        with self.usable():
            return deleted_runs(self.database, *conditions)

    def find_deleted(self, reference: str) -> DeletedRun | None:
        found = self.deleted(self.matching(reference))
        return found[0] if len(found) == 1 else None

    def half_deleted(self) -> list[DeletedRun]:
        """The deleted runs whose cases may still be in the store's files."""
        return self.deleted(schema.runs.c.codec == DELETING)

    def origin_of(self, run_id: str) -> str:
        """The run that first gave this one's answers, followed back through deleted runs too."""
        parent = None
        with suppress(Refused):  # The trail ends at a damaged run.
            if run := next(self.runs(schema.runs.c.id == run_id), None):
                parent = run.plan.parent
            elif deleted := self.deleted(schema.runs.c.id == run_id):
                parent = deleted[0].remains.parent
        return self.origin_of(parent) if parent else run_id

    def quarantine_under(self, cap_context: str) -> StoredRun | DeletedRun | None:
        """Of the deleted runs, only a quarantined one still has its cap context."""
        runs = schema.runs.c
        kept = next(self.runs(runs.cap_context == cap_context, runs.status == "quarantined"), None)
        return kept or next(iter(self.deleted(runs.cap_context == cap_context)), None)

    def accounts(self, prefix: str) -> list[Account]:
        """A snapshot, in order of id."""
        accounts = schema.accounts.c
        query = sa.select(accounts.state).where(accounts.id.startswith(prefix, autoescape=True))
        with self.usable(), self.database.engine.connect() as connection:
            return list(map(_decode_account, connection.scalars(query.order_by(accounts.id))))

    def account(self, account_id: str) -> Account | None:
        return next((it for it in self.accounts(account_id) if it.id == account_id), None)

    @contextmanager
    def ledger(self, connection: sa.Connection, *ids: str) -> Iterator[dict[str, Account]]:
        """The accounts that exist, locked for this write transaction. Changes to them are saved."""
        mark = self.database.mark
        query = (
            f"SELECT state FROM accounts WHERE id IN ({','.join([mark] * len(ids))}) ORDER BY id"
        )
        found = self.database.execute(connection, query + self.database.for_update, ids)
        accounts = {it.id: it for it in [_decode_account(state) for (state,) in found]}
        yield accounts
        states = [(it.id, jsontext.encode(it).decode()) for it in accounts.values()]
        self.database.upsert(connection, schema.accounts, states)

    @contextmanager
    def opening(self, *ids: str) -> Iterator[tuple[sa.Connection, dict[str, Account]]]:
        """A transaction in which accounts may also be made. A row that is not there has no lock."""
        with (
            self.database.lock("accounts", 60),
            self.database.writing() as connection,
            self.ledger(connection, *ids) as accounts,
        ):
            yield connection, accounts

    def is_live(self, run_id: str) -> bool:
        """Whether some process is working on the run now, or workers may."""
        try:
            with self.database.lock(run_id, 0):
                return self.is_dispatched(run_id)
        except Locked:
            return True

    def is_dispatched(self, run_id: str) -> bool:
        query = sa.select(schema.dispatches.c.id).join(schema.runs)
        with self.database.engine.connect() as connection:
            return connection.scalar(query.where(schema.runs.c.id == run_id)) is not None

    def may_settle(self, holder: str) -> bool:
        """Whether a run, or a shard of one, can still give back what its calls hold."""
        if "/" not in holder:
            return self.is_live(holder)
        from truegate.store.dispatch import is_held

        return is_held(self.database, holder)


def _parts(values: Iterable[tuple[int, int, bytes]]) -> Iterator[list[tuple[int, int, bytes]]]:
    part, size = [], 0
    for value in values:
        part.append(value)
        size += len(value[2]) + 200
        if size > _BYTES_A_TRANSACTION:
            yield part
            part, size = [], 0
    yield part
