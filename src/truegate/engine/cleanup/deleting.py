"""Deleting runs: one commit hides each batch, and then all that is hidden is erased.

The ledger is never touched. After a kill, the next deletion erases what this one had hidden.
"""

from contextlib import ExitStack, suppress

import sqlalchemy as sa

from truegate.core.clock import timestamp
from truegate.core.errors import TruegateError
from truegate.core.text import command_line
from truegate.engine.cleanup.choosing import Batch, plan_of
from truegate.engine.plan.history import target_digest
from truegate.store import deleted, space
from truegate.store.codec import PLAIN
from truegate.store.database import FAILURES, Locked, Sqlite, describe_failure
from truegate.store.labels import inherited
from truegate.store.run import StoredRun
from truegate.store.schema import groups, labels, runs
from truegate.store.store import Store

# No process can write to SQLite while it is rewritten, and a run gives up after a minute.
MOST_BYTES_BESIDE_A_RUN = 2**29


def command_to_finish(store: Store) -> str:
    """It erases what is hidden, and deletes nothing more, since no run is a century old."""
    return command_line("truegate", "prune", "--older-than", 36500, "--store", store.database.name)


def hide(store: Store, batch: Batch) -> bool:
    """Make the runs unreadable for good. False if one was taken up since it was chosen."""
    database = store.database
    with store.usable(), ExitStack() as locks:
        members = sorted(store.ids(runs.c.id.in_(batch.members), ~deleted.IS_DELETED))
        try:
            for run_id in members:
                locks.enter_context(database.lock(run_id, wait=1))
        except Locked:
            return False
        now = {run.id: run for run in store.runs(runs.c.id.in_(members))}
        going = [run for run in batch.runs if run.id in now]
        if any(now[it.id].status != it.status for it in going):
            return False
        if any(map(store.is_dispatched, members)):
            return False
        shared = {(key, at): passed for key, at, passed in inherited(store, going)}
        with database.writing() as connection:
            database.upsert(connection, labels, [(*it, passed) for it, passed in shared.items()])
            for run in going:
                deleted.mark_deleted(connection, run.key, _remains(run))
            if batch.group and len(going) == len(now):
                connection.execute(groups.delete().where(groups.c.id == batch.group.id))
    return True


def _remains(run: StoredRun) -> deleted.Remains:
    plan = plan_of(run)
    parent = plan.parent if plan else None
    return deleted.Remains(
        deleted_at=timestamp(),
        parent=parent,
        answered=run.status != "quarantined" and not parent,
        target=target_digest(plan.target) if plan else None,
    )


def erase(store: Store) -> None:
    """Take every hidden run out of the store's files, and give the space back."""
    database = store.database
    try:
        _hide_unadmitted(store)
        if not (hidden := store.half_deleted()):
            return
        for run in hidden:
            deleted.remove_files(database, run)
            deleted.remove_rows(database, run)
        _check_no_run_is_held_up(store)
        space.compact(database)
        deleted.mark_erased(database, hidden)
    except FAILURES as error:
        raise TruegateError(
            f"{database.name}: the deleted runs can no longer be read, but their cases may still "
            f"be in the store's files: {describe_failure(error)}. Once that is put right, finish "
            f"with: {command_to_finish(store)}"
        ) from None


def _hide_unadmitted(store: Store) -> None:
    """A process that died before its run was admitted left cases that no command lists."""
    unlisted = runs.c.status == "planned", runs.c.codec == PLAIN.name
    query = sa.select(runs.c.key, runs.c.id).where(*unlisted)
    with store.database.engine.connect() as connection:
        found = connection.execute(query).all()
    for key, run_id in found:
        with (
            suppress(Locked),
            store.database.lock(run_id, 0),
            store.database.writing() as connection,
        ):
            if connection.execute(query.where(runs.c.id == run_id)).first():
                deleted.mark_deleted(connection, key, deleted.Remains(deleted_at=timestamp()))


def _check_no_run_is_held_up(store: Store) -> None:
    database = store.database
    if isinstance(database, Sqlite) and space.size_of(database) > MOST_BYTES_BESIDE_A_RUN:
        unfinished = store.ids(runs.c.status.in_(("planned", "running")), ~deleted.IS_DELETED)
        if live := next(filter(store.is_live, unfinished), None):
            raise OSError(f"run {live} is running, and rewriting so large a store could stop it")
        if store.is_live("lab"):  # The lab holds a lock of that name, as a run does of its id.
            raise OSError("the lab is running, and rewriting so large a store could stall it")
