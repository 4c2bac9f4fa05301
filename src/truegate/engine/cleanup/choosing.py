"""Which runs `delete` and `prune` take, and which they must leave. Nothing here writes."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from truegate.core.clock import timestamp
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.engine.report.load import find_run
from truegate.store.deleted import IS_DELETED
from truegate.store.groups import StoredGroup, find_group
from truegate.store.run import StoredRun
from truegate.store.schema import runs
from truegate.store.store import Store

_REUSED_FROM = re.compile(rb'"reused_from":"([\w-]+)"')


class Batch(NamedTuple):
    """Runs that are deleted in one commit: a run by itself, or those chosen of one group."""

    runs: list[StoredRun]
    group: StoredGroup | None

    @property
    def members(self) -> list[str]:
        """The runs that nobody may be working on meanwhile."""
        own = {run.id for run in self.runs}
        return sorted(own.union(self.group.members.values() if self.group else ()))


class Choice(NamedTuple):
    """The `batches` go. The rest are old enough for `prune`, and stay."""

    batches: list[Batch]
    in_progress: Sequence[StoredRun] = ()
    unfinished: Sequence[StoredRun] = ()
    of_the_lab: int = 0

    @property
    def runs(self) -> list[StoredRun]:
        return [run for batch in self.batches for run in batch.runs]


def plan_of(run: StoredRun) -> Plan | None:
    """None if it is damaged, which is no reason to keep a run."""
    with suppress(Refused):
        return run.plan
    return None


def choose_named(store: Store, references: Sequence[str]) -> Choice:
    """Refused unless every one of them may be deleted."""
    named = {run.id: run for it in references if (run := _named(store, it))}
    batches = _batches(store, named.values())
    for batch in batches:
        if live := _live_member(store, batch):
            raise _in_progress(store, batch, live)
        if others := [it.id for it in _with_work(store, batch) if it.id not in named]:
            assert batch.group
            raise Refused(
                f"Run {batch.runs[0].id} is of an unfinished {batch.group.kind}, which could not "
                "be resumed without it.",
                f"Finish it with `truegate resume {others[0]}`, or delete these too: "
                + " ".join(others),
            )
    return Choice(batches)


def choose_older(store: Store, days: float, *, unfinished: bool) -> Choice:
    """The runs that began so long ago. Those that can be resumed go only with `unfinished`."""
    is_old = runs.c.created_at <= timestamp(-days)
    batches, in_progress, resumable = [], list[StoredRun](), list[StoredRun]()
    for batch in _batches(store, store.runs(is_old)):
        if _live_member(store, batch):
            in_progress += batch.runs
        elif not unfinished and _with_work(store, batch):
            resumable += batch.runs
        else:
            batches.append(batch)
    return Choice(batches, in_progress, resumable, len(store.ids_in_the_lab(is_old)))


def runs_with_copies(store: Store, going: Sequence[StoredRun]) -> list[str]:
    """The other runs that are known to hold some of these runs' cases or answers."""
    ids = {run.id for run in going}
    datasets = {plan.dataset.digest for run in going if (plan := plan_of(run))}

    def has_copies(run: StoredRun, plan: Plan) -> bool:
        if plan.dataset.digest in datasets or plan.parent in ids:
            return True
        if plan.baseline and plan.baseline.run_id in ids:
            return True
        rows = run.encoded_rows() if plan.reuse_days else ()
        return any(it.decode() in ids for row in rows for it in _REUSED_FROM.findall(row))

    others = (run for run in (store.runs() if ids else ()) if run.id not in ids)
    return [run.id for run in others if (plan := plan_of(run)) and has_copies(run, plan)]


def _named(store: Store, reference: str) -> StoredRun | None:
    """None for a run whose deletion was cut short, since any deletion finishes that."""
    try:
        return find_run(reference, store)
    except Refused:
        if (deleted := store.find_deleted(reference)) and not deleted.is_erased:
            return None
        if found := store.ids_in_the_lab(store.matching(reference)):
            raise Refused(
                f"Run {found[0]} is of an evaluation in the lab, and goes with its dataset.",
                "Delete that version of the dataset in the lab, or let it expire.",
            ) from None
        raise


def _batches(store: Store, chosen: Iterable[StoredRun]) -> list[Batch]:
    batches: dict[str, Batch] = {}
    for run in chosen:
        group_id = plan.group_id if (plan := plan_of(run)) else None
        if (name := group_id or run.id) not in batches:
            batches[name] = Batch([], find_group(store.database, group_id) if group_id else None)
        batches[name].runs.append(run)
    return list(batches.values())


def _live_member(store: Store, batch: Batch) -> str | None:
    return next(filter(store.is_live, store.ids(runs.c.id.in_(batch.members), ~IS_DELETED)), None)


def _with_work(store: Store, batch: Batch) -> list[StoredRun]:
    """The runs that a resume would take up. A gate that still lacks its checks needs them all."""
    group = batch.group if batch.group and batch.group.kind in ("matrix", "gate") else None
    members = store.runs(runs.c.id.in_(batch.members)) if group else batch.runs
    is_open = bool(group and group.is_open)
    return [run for run in members if is_open or run.status in ("running", "stopped")]


def _in_progress(store: Store, batch: Batch, live: str) -> Refused:
    what = f"Run {live}"
    if batch.group and all(run.id != live for run in batch.runs):
        what = f"Run {batch.runs[0].id} is of a {batch.group.kind} whose run {live}"
    if store.is_dispatched(live):
        return Refused(
            f"{what} is still running on its workers, so nothing was deleted.",
            f"Attach with `truegate resume {live}`, and wait for it or stop it with Ctrl-C.",
        )
    return Refused(
        f"{what} is running in another process, so nothing was deleted.",
        "Wait for it, or stop it.",
    )
