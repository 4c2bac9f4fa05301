"""An attempt that workers carry out: its shards, who holds each, and the flag that stops them all.

These tables are the truth about a distributed run. The queue only tells workers where to look.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct
from sqlalchemy.dialects import postgresql

from truegate.core import jsontext
from truegate.core.errors import Drift, Stop
from truegate.store.database import IDLE_SECONDS, Database
from truegate.store.roster import ALIVE, NOW
from truegate.store.schema import dispatches, paces, refusals, runs, shards

# If its process freezes in this transaction, the server ends it and frees what it has locked.
LET_GO = f"set_config('idle_in_transaction_session_timeout', '{IDLE_SECONDS}s', true)"

_HELD = shards.c.owner.is_not(None) & shards.c.owner.in_(ALIVE)
_UNSTOPPED = dispatches.c.flag.is_(None)


class Flag(Struct, frozen=True):
    """Why every worker must stop, and how long calls in flight may take. `drift` is of a Drift."""

    code: str
    message: str
    grace: float | None = None
    drift: tuple[str, str, str | None] | None = None

    @classmethod
    def of(cls, stop: Stop, grace: float | None) -> "Flag":
        drift = (stop.phase, stop.expected, stop.observed) if isinstance(stop, Drift) else None
        return cls(stop.code, jsontext.well_formed(str(stop)), grace, drift)

    def stop(self) -> Stop:
        return Drift(self.message, *self.drift) if self.drift else Stop(self.code, self.message)


def read_flag(stored: bytes | None) -> Flag | None:
    return None if stored is None else msgspec.json.decode(stored, type=Flag)


class Ticket(NamedTuple):
    """A shard that is still to do. Each `attempt` goes through the queue under its own name."""

    dispatch: str
    number: int
    attempt: int


class Claim(NamedTuple):
    """One execution of a shard. It may write only while its epoch is the shard's."""

    dispatch: str
    number: int
    epoch: int
    span: range
    statuses: Counter[str]

    @property
    def holder(self) -> str:
        """Its name in the ledger, for the calls that it has in flight."""
        return f"{self.dispatch}/{self.number}"


class Progress(NamedTuple):
    flag: Flag | None
    statuses: Counter[str]
    shards_left: int
    shards_held: int
    origins: list[str]
    refusals: dict[str, str]
    is_paced: bool  # By the workers that are alive.


class Dispatch:
    """Every method may be tried again after a lost connection."""

    def __init__(self, database: Database, dispatch_id: str) -> None:
        self.id = dispatch_id
        self._database = database
        self._itself = dispatches.c.id == dispatch_id
        self._shards = shards.c.dispatch == dispatch_id

    def open(
        self,
        connection: sa.Connection,
        run: int,
        version: str,
        brief: bytes,
        spans: Sequence[range],
    ) -> None:
        own = {"id": self.id, "run": run, "version": version, "brief": brief}
        connection.execute(dispatches.insert().values(own))
        fresh = (False, 0, 0, 0, None, "{}")
        parts = [(self.id, at, span.start, span.stop, *fresh) for at, span in enumerate(spans)]
        self._database.upsert(connection, shards, parts)

    def close(self) -> None:
        """From now on no worker can write to the run or draw on its accounts."""
        with self._database.at_once() as connection:
            connection.execute(dispatches.delete().where(self._itself))

    def brief(self) -> tuple[str, bytes] | None:
        """The run's id and what a worker must know of its suite; or None if nothing is to do."""
        query = sa.select(runs.c.id, dispatches.c.brief).join(runs).where(self._itself, _UNSTOPPED)
        with self._database.at_once() as connection:
            found = connection.execute(query).first()
        return (found.id, found.brief) if found else None

    def claim(self, connection: sa.Connection, number: int, worker: str) -> Claim | None:
        """Take a new epoch, which fences whoever held the shard. None if it is done or held."""
        free = ~shards.c.done, ~_HELD | (shards.c.owner == worker)
        wanted = sa.exists().where(self._itself, _UNSTOPPED)
        take = shards.update().where(self._shards, shards.c.number == number, wanted, *free)
        take = take.values(epoch=shards.c.epoch + 1, commits=0, owner=worker)
        if not (
            found := connection.execute(take.returning(shards, sa.literal_column(LET_GO))).first()
        ):
            return None
        statuses = Counter(msgspec.json.decode(found.statuses))
        return Claim(self.id, number, found.epoch, range(found.start, found.stop), statuses)

    def release(self, claim: Claim, *, done: bool) -> None:
        mine = self._shards, shards.c.number == claim.number, shards.c.epoch == claim.epoch
        with self._database.at_once() as connection:
            connection.execute(shards.update().where(*mine).values(owner=None, done=done))

    def raise_flag(self, flag: Flag) -> None:
        """The first reason stands, unless the source has changed."""
        raising = dispatches.update().where(self._itself, sa.true() if flag.drift else _UNSTOPPED)
        with self._database.at_once() as connection:
            connection.execute(raising.values(flag=jsontext.encode(flag)))

    def agree_origins(self, origins: Iterable[str]) -> list[str] | None:
        """The servers that the first worker's environment named. Later ones must name the same."""
        first = sa.func.coalesce(dispatches.c.origins, jsontext.encode(sorted(origins)).decode())
        agree = dispatches.update().where(self._itself).values(origins=first)
        with self._database.at_once() as connection:
            agreed = connection.scalar(agree.returning(dispatches.c.origins))
        return msgspec.json.decode(agreed, type=list[str]) if agreed else None

    def take_turn(self, name: str, interval: float) -> float:
        """Book the next start that a rate limit allows. Returns the seconds until then."""
        book = postgresql.insert(paces).values(dispatch=self.id, name=name, next=NOW + interval)
        book = book.on_conflict_do_update(
            index_elements=paces.primary_key,
            set_={"next": sa.func.greatest(paces.c.next, NOW) + interval},
        )
        with self._database.at_once() as connection:
            return connection.scalar(book.returning(paces.c.next - interval - NOW)) or 0.0

    def refuse(self, worker: str, message: str) -> None:
        with self._database.at_once() as connection:
            self._database.upsert(connection, refusals, [(self.id, worker, message)])

    def progress(self) -> Progress | None:
        """None once it is closed."""
        refused = sa.select(refusals.c.worker, refusals.c.message).where(
            refusals.c.dispatch == self.id, refusals.c.worker.in_(ALIVE)
        )
        with self._database.at_once() as connection:
            # Shards first: a worker raises the flag before it lets go of its shard.
            query = sa.select(shards.c.done, shards.c.statuses, _HELD.label("held"))
            parts = connection.execute(query.where(self._shards)).all()
            own = sa.select(dispatches.c.flag, dispatches.c.origins).where(self._itself)
            if not (found := connection.execute(own).first()):
                return None
            reasons = dict(connection.execute(refused).all())
            booked = sa.exists().where(paces.c.dispatch == self.id, paces.c.next > NOW)
            is_paced = bool(connection.scalar(sa.select(booked)))
        return Progress(
            flag=read_flag(found.flag),
            statuses=sum((Counter(msgspec.json.decode(it.statuses)) for it in parts), Counter()),
            shards_left=sum(not it.done for it in parts),
            shards_held=sum(it.held for it in parts),
            origins=msgspec.json.decode(found.origins or "[]"),
            refusals=reasons,
            is_paced=is_paced,
        )


def tickets(database: Database, version: str) -> list[Ticket]:
    """The shards that wait for a worker of this version of Truegate."""
    query = sa.select(shards.c.dispatch, shards.c.number, shards.c.attempt).join(dispatches)
    query = query.where(~shards.c.done, ~_HELD, _UNSTOPPED, dispatches.c.version == version)
    with database.at_once() as connection:
        found = connection.execute(query.order_by(dispatches.c.run, shards.c.number))
        return [Ticket(*record) for record in found]


def renew(database: Database, ticket: Ticket) -> Ticket | None:
    """The shard's next attempt, unless it needs none or another process has renewed it."""
    same = [shards.c[name] == value for name, value in ticket._asdict().items()]
    update = shards.update().where(*same, ~shards.c.done, ~_HELD)
    with database.at_once() as connection:
        renewed = connection.execute(update.values(attempt=ticket.attempt + 1)).rowcount
    return ticket._replace(attempt=ticket.attempt + 1) if renewed else None


def is_held(database: Database, holder: str) -> bool:
    dispatch_id, _, number = holder.rpartition("/")
    shard = shards.c.dispatch == dispatch_id, shards.c.number == int(number)
    with database.at_once() as connection:
        return bool(connection.scalar(sa.select(_HELD).where(*shard)))
