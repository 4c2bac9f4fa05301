"""The next attempt at a run and its group: what is left, if all that was pinned still stands."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from msgspec import structs

from truegate.analysis.worse import can_rerun_more
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.plan import Cell, DatasetPin, Plan, RoundUse
from truegate.core.records import Trial
from truegate.core.secrets import may_be_masked
from truegate.engine.plan import pinning
from truegate.engine.plan.builder import attempt_caps, check_retries, round_use
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.report.finalize import UNANSWERED
from truegate.engine.report.load import find_run, refuse_quarantined, stored_report
from truegate.engine.report.redaction import restored
from truegate.engine.spend import admission
from truegate.engine.spend.reuse import KeptCalls
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.loading import LoadedSuite, Override, Source, load_suites
from truegate.engine.suite.options import AttemptOptions, ResumeOptions
from truegate.engine.suite.resume_info import resume_info_of
from truegate.store.groups import StoredGroup, find_group
from truegate.store.locking import holding
from truegate.store.run import StoredRun
from truegate.store.store import Store


def plan_resume(
    reference: str | None,
    source: Source | None,
    options: ResumeOptions,
    *,
    alone: bool = False,
    reopen: Callable[[Json], object] | None = None,
) -> RunGroup:
    """`source` is the suite, where it has moved or was built in Python. Unless the run goes on
    `alone`, so does the matrix or the gate that it is of. Holds each unfinished run's lock.

    `reopen` is given a gate's state before its lanes are planned.
    """
    store = Store.existing(options.store)
    named = find_run(reference, store) if reference else _newest(store, options)
    assert store
    refuse_quarantined(named)
    stored = None if alone else _group_of(store, named)
    if stored:
        _check_whole(store, stored)
        group = RunGroup(options, stored.kind, stored.id, store=store)
        group.members, group.state = stored.members, stored.state
    else:
        group = RunGroup(options, store=store)
        group.members = {named.id: named.id}
    with group.planning(), store.usable():
        if reopen and group.kind == "gate":
            reopen(group.state)
        loaded: dict[str, list[LoadedSuite]] = {}
        for run_id in list(group.members.values()):
            if not has_work(run := find_run(run_id, store), options):
                group.finished += [stored_report(run, store)] if stored else []
                continue
            group.resources.enter_context(holding(store, run_id))
            run = find_run(run_id, store)  # As it stands now that nobody else can change it.
            refuse_quarantined(run)
            own = source if group.kind != "gate" or run_id == named.id else None
            if (key := run_id if group.kind == "gate" else "") not in loaded:
                loaded[key] = load_suites(*relaunched(run, own, options, "resume"))
            suite = _suite_of(run.plan.matrix, loaded[key])
            if options.retries and group.kind != "gate":
                check_retries(suite)
            group.watch_tree(suite, None if run.plan.parent else run.plan.provenance.generation)
            group.add(next_attempt(store, run, suite, SuiteCases(suite).pin(), options))
        if not group.runs and not (stored and stored.is_open):
            again = "--retry-errors redoes its indeterminate rows." * _has_errors(named)
            raise Refused(
                f"Run {named.id} is complete; `truegate show {named.id}` shows it.", again
            )
    return group


def _group_of(store: Store, run: StoredRun) -> StoredGroup | None:
    stored = find_group(store.database, run.plan.group_id) if run.plan.group_id else None
    return stored if stored and stored.kind in ("matrix", "gate") else None


def _check_whole(store: Store, group: StoredGroup) -> None:
    if gone := next(filter(store.find_deleted, group.members.values()), None):
        raise Refused(
            f"Run {gone} of this {group.kind} was deleted, and the others alone give no verdict.",
            f"Run the {group.kind} again.",
        )


def _suite_of(cell: Cell | None, suites: list[LoadedSuite]) -> LoadedSuite:
    """The cell's number goes first, since its values may be masked."""
    ordered = [*suites[cell.number - 1 : cell.number], *suites] if cell else []
    same = (it for it in ordered if cell and may_be_masked(cell.values, it.workspace.variables))
    return next(same, suites[0])


def _has_errors(run: StoredRun) -> bool:
    return bool(run.head and run.head.summary.indeterminate)


def _can_rerun_more(run: StoredRun) -> bool:
    """Whether a cap or errors cut its reruns short."""
    with suppress(Refused):  # A finished run that is damaged.
        if run.status == "complete" and (head := run.head):
            return can_rerun_more(head)
    return False


def has_work(run: StoredRun, options: ResumeOptions) -> bool:
    if run.status == "stopped" and run.head and run.head.reasons[0].code == UNANSWERED:
        return False  # Only the run whose answers it graded can go on.
    return (
        _can_rerun_more(run)
        or run.status in ("running", "stopped")
        or (options.retry_errors and _has_errors(run))
    )


def _newest(store: Store | None, options: ResumeOptions) -> StoredRun:
    for run in store.runs() if store else ():
        refuse_quarantined(run)  # Passing over it would resume some older run by surprise.
        if has_work(run, options) or (store and _is_of_an_open_group(store, run)):
            return run
    raise Refused("No run in this store is unfinished.", "`truegate runs` lists them.")


def _is_of_an_open_group(store: Store, run: StoredRun) -> bool:
    try:
        group = _group_of(store, run)
    except Refused:  # A finished run that is damaged is no reason not to resume another.
        return False
    return bool(group and group.is_open)


def relaunched(
    run: StoredRun, source: Source | None, options: AttemptOptions, verb: str
) -> tuple[Source, list[Override]]:
    """The run's suite, and its overrides followed by the new ones."""
    info = resume_info_of(run)
    if (source := source or info.suite) is None:
        raise Refused(
            f"Run {run.id} was built in Python. Give it its suite there: "
            f"truegate.{verb}({run.id!r}, suite)."
        )
    # Only the target is ever sent them, and a regrade does not call it.
    calls_target = verb == "resume" and not run.plan.parent
    needed = [key for key in info.withheld if calls_target or not key.startswith("target.headers")]
    if missing := [key for key in needed if key not in options.set]:
        flags = " ".join(f"--set {key}=..." for key in missing)
        raise Refused(f"What may be a secret is never stored. Give it again: {flags}")
    return source, [*info.overrides, *options.overrides()]


def next_attempt(
    store: Store, run: StoredRun, suite: LoadedSuite, dataset: DatasetPin, options: ResumeOptions
) -> PlannedRun:
    plan, info = run.plan, resume_info_of(run)
    estimator = Estimator(suite, judging=plan.judging, answering=not plan.parent)
    _check_unchanged(run.id, plan, suite, dataset, estimator)
    redone, originals = 0, dict[int, Trial]()
    cases = cache(lambda: {(it.id, it.repeat): it for _, it in SuiteCases(suite).read()})

    def whole(position: int, trial: Trial) -> Trial:
        if trial.masked:
            found = cases().get((trial.case.id, trial.case.repeat)) or cases()[trial.case.id, 0]
            trial = originals[position] = restored(trial, found)
        return trial

    if reruns := plan.reruns:
        done = sum(final for _, final, _ in run.reruns())
        reruns = structs.replace(reruns, allowance=reruns.allowance - done)
        for position, trial in run.trials():  # Any of them may be rerun.
            estimator.add_own_graders(
                f"case {trial.case.id!r}", whole(position, trial).case.graders
            )
    with KeptCalls.of(store, run, plan) as estimator.kept:
        for item in run.work(with_errors=options.retry_errors):
            trial = whole(item.position, item.trial)
            place = f"case {trial.case.id!r}"
            estimator.add(place, trial.case, 1, trial.answer, item.saved, item.redo)
            redone += item.final
    estimator.kept = None
    pinning.check_destinations(plan, estimator, f"Run {run.id}")
    if attached := store.is_dispatched(run.id):
        _check_only_attaching(run.id, options)
    else:
        capped, before = store.account(admission.capped_account(run.id, plan)), plan.caps
        limits = AttemptOptions(
            max_calls=before.max_calls if options.max_calls is None else options.max_calls,
            max_cost=before.max_cost_usd if options.max_cost is None else options.max_cost,
        )
        use, spent = _round(plan, options), capped["calls"] if capped else 0
        caps = attempt_caps(
            suite, estimator, limits, use, reruns, spent=spent, distributed=before.distributed
        )
        plan = structs.replace(
            plan, caps=caps, legs=plan.legs + 1, redone_rows=plan.redone_rows + redone
        )
    return PlannedRun(run.id, suite, estimator, plan, info, run, attached, originals)


def _check_only_attaching(run_id: str, options: ResumeOptions) -> None:
    plain = ResumeOptions(store=options.store, confirm_paid=options.confirm_paid, set=options.set)
    if options != plain:
        raise Refused(
            f"Run {run_id} is still with its workers, so its caps and settings cannot change. "
            f"Attach with `truegate resume {run_id}`, stop it with Ctrl-C, and resume it again."
        )


def _round(plan: Plan, options: ResumeOptions) -> RoundUse | None:
    """A run stays in its round, but may bring a newly reviewed context for it."""
    before, given = plan.caps.round, round_use(options)
    if not given:
        return before
    if not before or given.id != before.id:
        raise Refused("A run stays in the round that it began in. Name that round, or none.")
    return structs.replace(given, allocation=before.allocation) if given.context else before


def _check_unchanged(
    run_id: str, plan: Plan, suite: LoadedSuite, dataset: DatasetPin, estimator: Estimator
) -> None:
    changed = pinning.changed_parts(plan, suite, estimator)
    if (dataset.digest, dataset.fields) != (plan.dataset.digest, plan.dataset.fields):
        changed.insert(0, "the dataset")
    changed += list(pinning.changed_files(suite, plan.provenance.files))[:5]
    if changed:
        raise Refused(
            f"Run {run_id} cannot be resumed, because its rows would not belong together. Changed "
            f"since it began: {', '.join(changed)}. Undo that, or start a new run."
        )
