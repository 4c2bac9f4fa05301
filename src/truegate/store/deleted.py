"""Deleted runs: what is left of one, and the steps that lead there.

A deleted run keeps its row in `runs`, emptied. So no later run is given its key, and its place in
the order of runs is still known. Its status is `planned`, which no reader lists, and its `codec`
says how far the deletion has come.
"""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.files import PARTIAL
from truegate.store.database import Database
from truegate.store.schema import metadata, runs

# Its cases may still be in the store's files; and they are not.
DELETING, DELETED = "deleting", "deleted"
IS_DELETED = runs.c.codec.in_((DELETING, DELETED))

_POSITIONS_A_TRANSACTION = 2000


class Remains(Struct, frozen=True, kw_only=True):
    """What later runs must still know of a deleted one. It holds nothing of a case, not a hash.

    It may have `answered` cases on the `target` with that digest, or with None, on any.
    """

    deleted_at: str
    parent: str | None = None
    answered: bool = False
    target: str | None = None


class DeletedRun(Struct, frozen=True):
    key: int
    id: str
    is_erased: bool
    remains: Remains


def deleted_runs(database: Database, *conditions: sa.ColumnElement[bool]) -> list[DeletedRun]:
    """Newest first."""
    query = sa.select(runs.c.key, runs.c.id, runs.c.codec, runs.c.plan)
    query = query.where(IS_DELETED, *conditions).order_by(runs.c.key.desc())
    with database.engine.connect() as connection:
        return [
            DeletedRun(key, run_id, codec == DELETED, msgspec.json.decode(plan, type=Remains))
            for key, run_id, codec, plan in connection.execute(query)
        ]


def mark_deleted(connection: sa.Connection, key: int, remains: Remains) -> None:
    """From this commit on, the run cannot be read or written. A quarantine keeps its ban."""
    emptied = {
        "status": "planned",
        "codec": DELETING,
        "cap_context": sa.case((runs.c.status == "quarantined", runs.c.cap_context)),
        "launch": b"",
        "plan": jsontext.encode(remains),
        "head": None,
        "digest": None,
        "epoch": runs.c.epoch + 1,
    }
    connection.execute(runs.update().where(runs.c.key == key, ~IS_DELETED).values(emptied))


def tables_of_runs() -> list[sa.Table]:
    """Those whose rows belong to a run, which their column `run` names."""
    return [
        table
        for table in metadata.sorted_tables
        if any(key.references(runs) for key in table.foreign_keys)
    ]


def remove_rows(database: Database, run: DeletedRun) -> None:
    """In parts, so that other processes can reserve their calls in between.

    From the end, so that a reader who is part way through finds no gap, only an early end.
    """
    with database.engine.connect() as connection:
        for table in tables_of_runs():
            own, order = table.c.run == run.key, table.c.get("position", table.c.run)
            part = (
                sa.select(order).where(own).order_by(order.desc()).limit(_POSITIONS_A_TRANSACTION)
            )
            removed = True
            while removed:
                with database.transaction(connection):
                    delete = table.delete().where(own, order.in_(part.correlate(None)))
                    removed = bool(connection.execute(delete).rowcount)


def remove_files(database: Database, run: DeletedRun) -> None:
    """Its lock, its note and its quarantine, even one that a kill left half written."""
    quarantines = database.folder / "quarantine"
    files = [database.folder / "locks" / f"{run.id}.{ending}" for ending in ("lock", "stuck")]
    files.append(quarantines / f"{run.id}.json")
    for path in quarantines.glob(f".*{PARTIAL}"):
        with suppress(FileNotFoundError), path.open("rb") as stream:
            if f'"run_id": "{run.id}"'.encode() in stream.read(256):
                files.append(path)
    for path in files:
        path.unlink(missing_ok=True)


def mark_erased(database: Database, erased: Sequence[DeletedRun]) -> None:
    with database.writing() as connection:
        for run in erased:
            connection.execute(runs.update().where(runs.c.key == run.key).values(codec=DELETED))
