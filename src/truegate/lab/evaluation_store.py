"""The evaluations that the lab has accepted, as the store keeps them."""

import threading
from collections.abc import Collection
from typing import Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct, structs

from truegate.core import jsontext
from truegate.core.plan import Gate
from truegate.core.text import excerpt
from truegate.lab.errors import NotFound, QueueFull
from truegate.lab.values import Page, is_id
from truegate.policy.rules import Rule
from truegate.store.database import Database
from truegate.store.schema import evaluations

Status = Literal["queued", "running", "cancelled", "failed", "complete"]
ACTIVE: tuple[Status, ...] = ("queued", "running")


class Subject(Struct, frozen=True, kw_only=True):
    """A revision under evaluation. `hash` also covers the server's settings for its provider."""

    id: str
    revision: int
    hash: str
    model: str | None
    destination: str | None
    run_id: str


class EvaluationRecord(Struct, frozen=True, kw_only=True):
    """A snapshot of all that decides an evaluation's result. It quotes no case.

    Each trip through the queue is an `attempt`. `consented_calls` caps all the attempts together.
    """

    id: str
    status: Status = "queued"
    reason: str | None = None
    created_at: str
    dataset_id: str
    dataset: str
    dataset_version: int
    total: int
    application: str
    rules: tuple[Rule, ...]
    policies: list[Subject]
    gate: Gate
    consented_calls: int = 0
    retry_errors: bool = False
    attempt: int = msgspec.field(default=1, name="leg")

    @property
    def account(self) -> str:
        return f"evaluation:{self.id}"


class EvaluationStore:
    """One lab has a store to itself, so a lock in this process orders every change."""

    def __init__(self, database: Database, depth: int) -> None:
        self.depth = depth
        self._database = database
        self._changing = threading.Lock()

    def get(self, evaluation_id: str) -> EvaluationRecord:
        if not (found := is_id(evaluation_id) and self._where(evaluations.c.id == evaluation_id)):
            raise NotFound(f"There is no evaluation {excerpt(evaluation_id, 70)!r}.")
        return found[0]

    def active(self) -> list[EvaluationRecord]:
        """Oldest first."""
        return self._where(evaluations.c.status.in_(ACTIVE))[::-1]

    def of_run(self, run_id: str) -> EvaluationRecord | None:
        naming = evaluations.c.state.contains(f'"run_id":"{run_id}"', autoescape=True)
        return next(iter(self._where(naming, limit=1)), None)

    def page(self, offset: int, limit: int) -> Page[EvaluationRecord]:
        with self._database.engine.connect() as connection:
            total = connection.scalar(sa.select(sa.func.count()).select_from(evaluations)) or 0
        return Page.of(self._where(offset=offset, limit=limit), offset, total)

    def add(self, entry: EvaluationRecord) -> None:
        with self._changing:
            self.check_room()
            with self._database.writing() as connection:
                connection.execute(evaluations.insert().values(id=entry.id, **_columns(entry)))

    def change(
        self, seen: EvaluationRecord, expected: Collection[Status], **changes: Any
    ) -> EvaluationRecord | None:
        """None if its status is not `expected`, or it is in another attempt than `seen`."""
        with self._changing:
            before = self.get(seen.id)
            if before.status not in expected or before.attempt != seen.attempt:
                return None
            entry = structs.replace(before, **changes)
            if entry.status in ACTIVE and before.status not in ACTIVE:
                self.check_room()
            with self._database.writing() as connection:
                update = evaluations.update().where(evaluations.c.id == entry.id)
                connection.execute(update.values(_columns(entry)))
        return entry

    def check_room(self) -> None:
        if len(self.active()) >= self.depth:
            raise QueueFull(
                f"The queue is at its limit of {self.depth}. Wait for an evaluation, or cancel one."
            )

    def _where(
        self, *conditions: sa.ColumnElement[bool], offset: int = 0, limit: int | None = None
    ) -> list[EvaluationRecord]:
        query = sa.select(evaluations.c.state).where(*conditions).order_by(evaluations.c.key.desc())
        with self._database.engine.connect() as connection:
            states = connection.scalars(query.offset(offset).limit(limit))
            return [msgspec.json.decode(state, type=EvaluationRecord) for state in states]


def _columns(entry: EvaluationRecord) -> dict[str, str]:
    return {"status": entry.status, "state": jsontext.encode(entry).decode()}
