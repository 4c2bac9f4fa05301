"""Planning the next attempt of a run: what is left, if all that it was pinned to still stands."""

from functools import cache

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.plan import Cell, DatasetPin, Plan, RoundUse
from truegate.core.records import Trial
from truegate.core.secrets import may_be_masked
from truegate.engine.plan import pinning
from truegate.engine.plan.dataset import attempt_caps, check_retries, round_use, watched_tree
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.report.load import find_run, refuse_quarantined
from truegate.engine.report.redaction import restored
from truegate.engine.spend import admission
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.loading import LoadedSuite, Override, Source, load_suites
from truegate.engine.suite.options import AttemptOptions, ResumeOptions
from truegate.engine.suite.resume_info import ResumeInfo, resume_info_of
from truegate.store.locking import holding
from truegate.store.run import StoredRun
from truegate.store.store import Store


def plan_resume(
    reference: str | None, source: Source | None, options: ResumeOptions, *, siblings: bool = True
) -> RunGroup:
    """`source` is the suite, where it has moved or was built in Python. With `siblings`, the other
    unfinished cells of the run's matrix go on too. Holds each run's lock."""
    store = Store.existing(options.store)
    named = find_run(reference, store) if reference else _newest(store, options)
    assert store
    refuse_quarantined(named)
    runs = _cells(store, named) if siblings else [named]
    if not (runs := [run for run in runs if has_work(run, options)]):
        again = " --retry-errors redoes its indeterminate rows." if _has_errors(named) else ""
        raise Refused(f"Run {named.id} is complete; `truegate show {named.id}` shows it.{again}")
    suites = load_suites(*relaunched(named, resume_info_of(named), source, options, "resume"))
    asserted = None if named.plan.parent else named.plan.provenance.generation
    tree = watched_tree(suites[0], asserted, options.store)
    group = RunGroup(options=options, tree=tree, retry_errors=options.retry_errors)
    with group.planning(store), store.usable():
        for run_id in [run.id for run in runs]:
            group.resources.enter_context(holding(store, run_id))
            run = find_run(run_id, store)  # As it stands now that nobody else can change it.
            refuse_quarantined(run)
            suite = _suite_of(run.plan.matrix, suites)
            if options.retries:
                check_retries(suite)
            group.runs.append(next_attempt(store, run, suite, SuiteCases(suite).pin(), options))
    return group


def _suite_of(cell: Cell | None, suites: list[LoadedSuite]) -> LoadedSuite:
    """The cell's number goes first, since its values may be masked."""
    ordered = [*suites[cell.number - 1 : cell.number], *suites] if cell else []
    same = (it for it in ordered if cell and may_be_masked(cell.values, it.workspace.variables))
    return next(same, suites[0])


def _has_errors(run: StoredRun) -> bool:
    return bool(run.head and run.head.summary.indeterminate)


def has_work(run: StoredRun, options: ResumeOptions) -> bool:
    return run.status in ("running", "stopped") or (options.retry_errors and _has_errors(run))


def _newest(store: Store | None, options: ResumeOptions) -> StoredRun:
    for run in store.runs() if store else ():
        refuse_quarantined(run)  # Passing over it would resume some older run by surprise.
        if has_work(run, options):
            return run
    raise Refused("No run in this store is unfinished. `truegate runs` lists them.")


def _cells(store: Store, run: StoredRun) -> list[StoredRun]:
    if not (cell := run.plan.matrix):
        return [run]
    return [it for it in store.runs() if it.plan.matrix and it.plan.matrix.id == cell.id][::-1]


def relaunched(
    run: StoredRun, launch: ResumeInfo, source: Source | None, options: AttemptOptions, verb: str
) -> tuple[Source, list[Override]]:
    """The run's suite, and its overrides followed by the new ones."""
    if (source := source or launch.suite) is None:
        raise Refused(
            f"Run {run.id} was built in Python. Give it its suite there: "
            f"truegate.{verb}({run.id!r}, suite)."
        )
    # Only the target is ever sent them, and a regrade does not call it.
    calls_target = verb == "resume" and not run.plan.parent
    needed = [
        key for key in launch.withheld if calls_target or not key.startswith("target.headers")
    ]
    if missing := [key for key in needed if key not in options.set]:
        flags = " ".join(f"--set {key}=..." for key in missing)
        raise Refused(f"What may be a secret is never stored. Give it again: {flags}")
    return source, [*launch.overrides, *options.overrides()]


def next_attempt(
    store: Store, run: StoredRun, suite: LoadedSuite, dataset: DatasetPin, options: ResumeOptions
) -> PlannedRun:
    plan, launch = run.plan, resume_info_of(run)
    estimator = Estimator(suite, judging=plan.judging, answering=not plan.parent)
    _check_unchanged(run.id, plan, suite, dataset, estimator)
    redone, originals = 0, dict[int, Trial]()
    cases = cache(lambda: {(it.id, it.repeat): it for _, it in SuiteCases(suite).read()})
    for item in run.work(with_errors=options.retry_errors):
        if (trial := item.trial).masked:
            found = cases().get((trial.case.id, trial.case.repeat)) or cases()[trial.case.id, 0]
            trial = originals[item.position] = restored(trial, found)
        estimator.add(f"case {trial.case.id!r}", trial.case, 1, trial.answer, item.saved, item.redo)
        redone += item.final
    if store.is_dispatched(run.id):
        _check_only_attaching(run.id, options)
        return PlannedRun(
            run_id=run.id,
            suite=suite,
            estimator=estimator,
            plan=plan,
            launch=launch,
            work=run,
            attached=True,
        )
    capped = store.account(admission.capped_account(run.id, plan))
    caps = attempt_caps(
        suite,
        estimator,
        plan.caps.max_calls if options.max_calls is None else options.max_calls,
        plan.caps.max_cost_usd if options.max_cost is None else options.max_cost,
        _round(plan, options),
        spent=capped["calls"] if capped else 0,
        distributed=plan.caps.distributed,
    )
    plan = structs.replace(
        plan, caps=caps, legs=plan.legs + 1, redone_rows=plan.redone_rows + redone
    )
    return PlannedRun(
        run_id=run.id,
        suite=suite,
        estimator=estimator,
        plan=plan,
        launch=launch,
        work=run,
        originals=originals,
    )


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
