"""The log of decisions. A thread writes it in batches, so no decision waits for it."""

import threading
import time
from itertools import chain, islice

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core.clock import timestamp
from truegate.core.text import excerpt
from truegate.lab.errors import NotFound
from truegate.lab.values import Page, check_page, is_id, log
from truegate.policy.deciding import Decision
from truegate.policy.scoring import Action
from truegate.store.database import FAILURES, Database, describe_failure
from truegate.store.schema import decisions

KEPT_DAYS = 30
MOST_WAITING = 100_000

_PAUSE_SECONDS = 0.25
_RETRY_SECONDS = 1
_LATE_SECONDS = 2
_CLOSING_SECONDS = 10
_ROWS_A_STATEMENT = 100
_ROWS_A_COMMIT = 1000

_Record = tuple[str, str, str, str, str]


class Shadow(Struct, frozen=True):
    revision: int
    action: Action
    indeterminate: bool


class Event(Decision, frozen=True, kw_only=True):
    """A decision of the gateway. `input_hash` is keyed. `webhook` says how its delivery stands."""

    id: str
    created_at: str
    revision: int
    application: str
    input_hash: str
    shadows: tuple[Shadow, ...] = ()
    webhook: str | None = None


_decode = msgspec.json.Decoder(Event).decode


class DecisionLog:
    """`lost` counts the decisions that found the backlog full since the lab started."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, _Record] = {}
        self._changed = threading.Condition()
        self._writing_since: float | None = None
        self._wanted = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._keep_up, name="truegate-log", daemon=True)
        self.lost = 0

    @property
    def backlog(self) -> int:
        """How many decisions wait for a store that is not taking them."""
        since = self._writing_since
        return len(self._waiting) if since and time.monotonic() - since > _LATE_SECONDS else 0

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._wanted.set()
        self._thread.join(_CLOSING_SECONDS)
        if self._waiting:
            log.error("The store did not take the last %d decisions.", len(self._waiting))

    def add(self, event: Event, *, new: bool) -> None:
        """A later state of an event replaces the earlier one."""
        state = msgspec.json.encode(event).decode()
        with self._changed:
            if len(self._waiting) < MOST_WAITING or event.id in self._waiting:
                record = event.id, event.created_at, event.policy, event.action, state
                self._waiting[event.id] = record
            else:
                self.lost += new

    def get(self, decision_id: str) -> Event:
        if record := self._waiting.get(decision_id):
            return _decode(record[-1])
        query = sa.select(decisions.c.state).where(decisions.c.id == decision_id)
        with self._database.engine.connect() as connection:
            if state := is_id(decision_id) and connection.scalar(query):
                return _decode(state)
        raise NotFound(
            f"There is no decision {excerpt(decision_id, 70)!r} of the last {KEPT_DAYS} days."
        )

    def page(self, offset: int, limit: int, *, undelivered: bool = False) -> Page[Event]:
        """Newest first. It gives the log a moment to catch up."""
        check_page(offset, limit)
        self._wanted.set()
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, _PAUSE_SECONDS)
        query = sa.select(decisions.c.state).order_by(decisions.c.key.desc())
        if undelivered:
            ends = (decisions.c.state.contains(f'"webhook":"{it}') for it in ("dropped", "failed"))
            query = query.where(sa.or_(*ends))
        with self._database.engine.connect() as connection:
            states = connection.scalars(query.offset(offset).limit(limit + 1))
            return Page.cut(list(map(_decode, states)), offset, limit)

    def forget_old(self) -> None:
        with self._database.writing() as connection:
            old = decisions.c.created_at < timestamp(-KEPT_DAYS)
            connection.execute(decisions.delete().where(old))

    def _keep_up(self) -> None:
        while self._waiting or not self._closed:
            if len(self._waiting) < _ROWS_A_COMMIT:
                self._wanted.wait(_PAUSE_SECONDS)
                self._wanted.clear()
            with self._changed:
                batch = list(islice(self._waiting.values(), _ROWS_A_COMMIT))
            if not batch:
                continue
            self._writing_since = self._writing_since or time.monotonic()
            try:
                self._write(batch)
            except FAILURES as error:
                log.error("The log of decisions is held back: %s", describe_failure(error))
                time.sleep(_RETRY_SECONDS)
                continue
            self._writing_since = None
            with self._changed:
                for record in batch:
                    if self._waiting[record[0]] is record:
                        del self._waiting[record[0]]
                self._changed.notify_all()

    def _write(self, batch: list[_Record]) -> None:
        database = self._database
        marks = f"({','.join([database.mark] * 5)})"
        with database.writing() as connection:
            for start in range(0, len(batch), _ROWS_A_STATEMENT):
                part = batch[start : start + _ROWS_A_STATEMENT]
                database.execute(
                    connection,
                    "INSERT INTO decisions (id, created_at, policy, action, state) VALUES "
                    f"{','.join([marks] * len(part))} "
                    "ON CONFLICT (id) DO UPDATE SET state = excluded.state",
                    tuple(chain(*part)),
                )
