"""The one planner. A run, a regrade, a selftest, a lane and a lab's evaluation differ only in their
source of trials. It checks all that can be checked without a secret or the user's code."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar, NamedTuple

from msgspec import UNSET, structs

from truegate.analysis.verdict import PARTIAL, REPLAYED, needs_baseline
from truegate.core.baseline import BaselineFile
from truegate.core.errors import Refused
from truegate.core.metrics import Budget
from truegate.core.plan import Caps, Cell, Gate, Kind, Plan, RoundUse, Selection
from truegate.core.records import Case, Outcome
from truegate.core.report import Report
from truegate.core.reruns import RerunPlan
from truegate.engine.plan import pinning
from truegate.engine.plan.earlier import Priors
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.recording import recording_of
from truegate.engine.plan.reruns import RerunEstimate
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.spend import admission
from truegate.engine.spend.reuse import KeptCalls, Reuser, sources
from truegate.engine.spend.rounds import read_cap_context
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite
from truegate.engine.suite.options import AttemptOptions, VerdictOptions
from truegate.engine.suite.resume_info import ResumeInfo, new_id

_FLAGS = {
    "server_generation": "--server-generation with what `truegate generation` printed when the "
    "server started",
    "round": "--round ID or --round-cap-context FILE",
}


class Drawn(NamedTuple):
    """A case to run, where it stands, and its `answer` if the target is not to be asked."""

    place: str
    case: Case
    repeats: int = 1
    answer: Outcome | None = None


class TrialSource:
    """Where a run's trials come from, and what its plan says of that."""

    kind: ClassVar[Kind]
    # Whether the target is called.
    answering: ClassVar[bool] = True

    def __init__(self, suite: LoadedSuite, cases: SuiteCases, *, judging: bool = True) -> None:
        self.suite = suite
        self.cases = cases
        self.judging = judging
        self.generation: str | None = None
        self.order: Callable[[Case], bytes] | None = None
        # Whether it gives every case, so that a grader may refuse what none of them has.
        self.is_whole = False

    def asked(self, estimator: Estimator) -> Sequence[str]:
        """The other keys of a record that the answers depend on."""
        return estimator.asked()

    def trials(
        self, estimator: Estimator, hashing: Hashing, priors: Priors | None
    ) -> Iterator[Drawn]:
        raise NotImplementedError

    def selection(self, spool: TrialSpool) -> Selection:
        """Once the trials are read."""
        raise NotImplementedError

    def round(self, given: RoundUse | None, paid: bool) -> RoundUse | None:
        return given

    def amended(self, plan: Plan, estimator: Estimator) -> Plan:
        return plan


def add_run(
    group: RunGroup,
    source: TrialSource,
    *,
    name: str | None = None,
    run_id: str | None = None,
    baseline: Report | BaselineFile | None = None,
    cell: Cell | None = None,
) -> None:
    """Check the source's cases against its suite, and add their run to the group."""
    suite, cases = source.suite, source.cases
    estimator = Estimator(suite, judging=source.judging, answering=source.answering)
    days = suite.settings.reuse_days if suite.settings.reuse and not estimator.replay else None
    if days and (store := group.store()):
        reuser = Reuser(
            days, None, group.id, source.round(round_use(group.options), True), source.generation
        )
        kept = KeptCalls(store, [*sources(store, reuser)], bound=group.distributed)
        estimator.kept = group.resources.enter_context(kept)
    hashing = cases.hashing(estimator.read(source.asked(estimator)))
    priors, warnings = None, list[str]()
    try:
        if baseline:
            graders = pinning.describe_graders(suite, estimator)
            priors = Priors(baseline, graders, suite.settings.gate, cases, hashing, group.store)
    except Refused as refusal:
        leave_out_baseline(group, suite, refusal, warnings)
    reruns = RerunEstimate(estimator.estimate) if suite.settings.gate.block_if_worse else None
    spool = TrialSpool(estimator, hashing, priors, source.order, confidential=cases.confidential)
    group.resources.enter_context(closing(spool))
    seen: set[str] = set()  # Where the trials of a case come one by one.
    for place, case, repeats, answer in source.trials(estimator, hashing, priors):
        trial = spool.add(place, case, repeats, new_case=case.id not in seen, answer=answer)
        if reruns:
            reruns.add(repeats, steady=bool(trial.prior and trial.prior.is_steady))
        if cases.fields.repeat or not source.answering:
            seen.add(case.id)
    if not spool.rows:
        raise _no_cases(cases)
    estimator.conclude(whole=source.is_whole)
    estimator.kept = None

    paid = estimator.estimate.calls.total() > 0
    use, selection = source.round(round_use(group.options), paid), source.selection(spool)
    if not group.dry_run and (source.answering or paid):
        generation = source.generation or not source.answering
        _check_required(suite, {"round": use, "server_generation": generation})
    recording = recording_of(suite, estimator, name, distributed=group.distributed)
    labels = {
        REPLAYED: estimator.replay,
        "recorded": source.answering and not suite.settings.target.live,
        "diagnostic": not source.judging or (use and not use.id),
        PARTIAL: selection.is_partial,
    }
    options = group.options
    plan = Plan(
        kind=source.kind,
        suite=suite.settings.name,
        name=options.name if isinstance(options, VerdictOptions) else None,
        dataset=cases.pin(),
        selection=selection,
        target=pinning.describe_target(suite, estimator),
        graders=pinning.describe_graders(suite, estimator),
        gate=_gate(suite.settings.gate, options),
        caps=attempt_caps(suite, estimator, options, use, distributed=group.distributed),
        provenance=pinning.provenance(suite, estimator, source.generation),
        labels=[label for label, applies in labels.items() if applies],
        judging=source.judging,
        matrix=cell,
        joint_account=None if cell else group.id,
        cluster_by=suite.settings.cluster_by,
        reuse_days=days,
        recording=recording or UNSET,
    )
    plan = source.amended(plan, estimator)
    plan.provenance.warnings.extend(warnings)
    if reruns and (allowed := reruns.planned(plan)):
        caps = attempt_caps(suite, estimator, options, use, allowed)
        plan = structs.replace(plan, reruns=allowed, caps=caps)
    try:
        plan = priors.pinned(plan) if priors else plan
    except Refused as refusal:
        leave_out_baseline(group, suite, refusal, plan.provenance.warnings)
    info = ResumeInfo.of(suite, group.subject, cases.input_key)
    report = baseline if isinstance(baseline, Report) else None
    planned = PlannedRun(run_id or new_id(), suite, estimator, plan, info, spool, baseline=report)
    group.add(planned, name)


def _gate(gate: Gate, options: AttemptOptions) -> Gate:
    """A budget on a change keeps its place with no baseline, so that its metric goes into one."""
    if isinstance(options, VerdictOptions) and (options.no_baseline or options.no_judge):
        metrics = {name: Budget(min=it.min, max=it.max) for name, it in gate.metrics.items()}
        return structs.replace(gate, metrics=metrics)
    return gate


def leave_out_baseline(
    group: RunGroup, suite: LoadedSuite, refusal: Refused, warnings: list[str]
) -> None:
    """A lane with no budget that rests on its baseline runs without one that it cannot use."""
    if group.kind != "gate" or needs_baseline(suite.settings.gate):
        raise refusal
    warnings.append(f"Its baseline is left out. {refusal}")


def _no_cases(cases: SuiteCases) -> Refused:
    if not cases.count:
        return Refused(f"{cases.name}: there are no cases.", "Add at least one.")
    problem = f"none of its {cases.count:,} cases is enabled and selected"
    return Refused(f"{cases.name}: {problem}.", "Check --tag.")


def _check_required(suite: LoadedSuite, given: dict[str, object]) -> None:
    required: Collection[str] = suite.settings.require
    if missing := [_FLAGS[name] for name, value in given.items() if name in required and not value]:
        raise suite.origin.refuse(("require",), f"this suite needs {', and '.join(missing)}.")


def check_retries(suite: LoadedSuite) -> None:
    if suite.settings.retries and not suite.settings.target.may_retry:
        message = "a policy's call is sent once, as it is in production. Remove this."
        raise suite.origin.refuse(("retries",), message)


def round_use(options: AttemptOptions) -> RoundUse | None:
    if options.round_cap_context:
        return read_cap_context(Path(options.round_cap_context).absolute())
    return RoundUse(id=options.round, allocation="planned") if options.round else None


def attempt_caps(
    suite: LoadedSuite,
    estimator: Estimator,
    options: AttemptOptions,
    use: RoundUse | None,
    reruns: RerunPlan | None = None,
    *,
    spent: int = 0,
    distributed: bool = False,
) -> Caps:
    settings = suite.settings
    left = None if options.max_calls is None else options.max_calls - spent
    retries = (settings.retries or 0) if settings.target.may_retry else 0
    # A reviewed context authorises an exact number of calls.
    resends = settings.retries is None and not (use and use.context)
    in_flight = settings.concurrency * (admission.LOST_WORKERS if distributed else 1)
    return Caps(
        distributed=distributed,
        bound=admission.bound(estimator.estimate, in_flight, retries, left, reruns, resends),
        resends=resends,
        max_calls=options.max_calls,
        max_cost_usd=options.max_cost,
        round=use,
        concurrency=settings.concurrency,
        retries=retries,
        timeout=settings.timeout,
        requests_per_minute=settings.requests_per_minute,
    )
