"""Planning a selftest: for each saboteur, a run whose trials bring their answers with them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from truegate.analysis.saboteurs import ECHO, ERRORS, Saboteur, known_answer, saboteurs
from truegate.analysis.selftest import EXPECTED, Findings, findings
from truegate.analysis.verdict import needs_baseline
from truegate.core.errors import Refused
from truegate.core.files import read_yaml
from truegate.core.interfaces import Name
from truegate.core.jsontext import Json
from truegate.core.plan import Gate, Plan
from truegate.core.records import Case, Outcome
from truegate.core.replies import NATURAL_ENDS
from truegate.core.report import Report, Spend
from truegate.datasets.cases import Placed
from truegate.datasets.selection import Filter, Selector
from truegate.engine.plan import pinning
from truegate.engine.plan.dataset import attempt_caps, check_required, round_use
from truegate.engine.plan.earlier import Priors
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.joint import join
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.release.plan import baseline_of, lane_overrides, load_lane
from truegate.engine.report.compare import find_baseline
from truegate.engine.spend.admission import spend_of
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Digest, Hashing
from truegate.engine.suite.loading import LoadedSuite, Override, load_suites
from truegate.engine.suite.options import AttemptOptions
from truegate.engine.suite.release_file import load_release
from truegate.engine.suite.resume_info import ResumeInfo, new_id
from truegate.graders.label import Label
from truegate.graders.transport import Transport
from truegate.store.store import Store

_CONTROL = Saboteur(EXPECTED, "gives the expected answer", known_answer)


class SelftestOptions(AttemptOptions, frozen=True, kw_only=True):
    """`baseline` is a run for a suite, and a bundle for a release."""

    baseline: Name | None = None


class _Tested(NamedTuple):
    """A suite, or a lane of a release."""

    name: str
    suite: LoadedSuite
    overrides: list[Override]
    baseline: str | None
    critical: bool = False


@dataclass(frozen=True)
class SelftestPlan:
    """`runs` says whose each of the group's runs is. Close the group after."""

    group: RunGroup
    runs: list[tuple[_Tested, Saboteur]]

    def conclude(self, reports: Sequence[Report]) -> dict[str, Findings]:
        """By the name of the suite, or of each lane."""
        found = {}
        for name, critical in {it.name: it.critical for it, _ in self.runs}.items():
            own = {
                saboteur: report
                for (tested, saboteur), report in zip(self.runs, reports, strict=True)
                if tested.name == name
            }
            does = {it.name: it.does for it in own if it is not _CONTROL}
            found[name] = findings({it.name: own[it] for it in own}, does, critical=critical)
        return found

    def spend(self) -> Spend:
        """Of all the runs, once they have ended."""
        name, store = self.group.runs[0].plan.joint_account, Store(self.group.database)
        account = store.account(name) if name else None
        return spend_of(account.used if account else {})


def plan_selftest(source: str, options: SelftestOptions, *, dry_run: bool = False) -> SelftestPlan:
    """`source` is a suite or a release file."""
    whose, runs, use = [], [], round_use(options)
    with ExitStack() as resources:
        for tested in _tested(source, options):
            for saboteur, planned in _runs(tested, options, resources):
                whose.append((tested, saboteur))
                runs.append(planned)
        paid = [planned for planned in runs if planned.estimator.estimate.calls.total()]
        for planned in () if dry_run else paid:
            check_required(planned.suite, {"round": use})
        store = Store.existing(options.store) if use else None
        if not (paid or use or dry_run):  # No ledger to keep, so leave nothing among real runs.
            folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="truegate-"))
            options = structs.replace(options, store=folder)
        group = RunGroup(options=options, resources=resources.pop_all())
    with group.planning(store):
        join(group, runs, "selftest")
    return SelftestPlan(group, whose)


def _tested(source: str, options: SelftestOptions) -> Iterator[_Tested]:
    data, _ = read_yaml(Path(source).absolute())
    given = list(options.overrides())
    if isinstance(data, dict) and "lanes" in data:
        file = load_release(source)
        for name, lane in file.lanes.items():
            overrides = [*lane_overrides(file, name), *given]
            baseline = baseline_of(file, name, options.baseline)
            yield _Tested(name, load_lane(file, name, options), overrides, baseline, lane.critical)
    else:
        suite = load_suites(source, given)[0]  # The cells of a matrix differ only in their target.
        yield _Tested(suite.settings.name, suite, given, options.baseline)


def _runs(
    tested: _Tested, options: SelftestOptions, resources: ExitStack
) -> Iterator[tuple[Saboteur, PlannedRun]]:
    suite, source = tested.suite, SuiteCases(tested.suite)
    settings = suite.settings
    if not (
        cases := list(
            selector := Selector(
                source.read, Filter(sample=settings.sample), by_content=not source.input_key
            )
        )
    ):
        raise Refused(f"{source.name}: there is no enabled case. Add at least one.")
    label = next((it for it in settings.graders if isinstance(it, Label)), None)
    # These would block a saboteur for how its answers came, whatever they said.
    gate = structs.replace(settings.gate, require_live=False, max_p95_latency_ms=None)
    compared = needs_baseline(gate)
    answered = [it for it in cases if known_answer(it.case) is not None]
    every = saboteurs([it.case for it in cases], label.labels if label else None)
    for saboteur in [*every, *[_CONTROL] * bool(answered)]:
        real = saboteur is not _CONTROL
        baseline = find_baseline(tested.baseline if compared and real else None, options.store)
        estimator = Estimator(suite, answering=False)
        hashing = source.hashing(estimator.read(()))
        priors = Priors(baseline, source, hashing, None) if baseline else None
        trials = resources.enter_context(closing(TrialSpool(estimator, hashing, priors)))
        _add_answers(trials, cases if real else answered, saboteur, suite, label, hashing)
        plan = _plan(suite, source, trials, saboteur, gate if real else Gate(), options)
        if real:
            plan = structs.replace(plan, selection=selector.described(plan.selection))
        yield (
            saboteur,
            PlannedRun(
                run_id=new_id(),
                suite=suite,
                estimator=trials.estimator,
                plan=priors.pinned(plan) if priors else plan,
                launch=ResumeInfo.of(suite, tested.overrides),
                work=trials,
            ),
        )


def _plan(
    suite: LoadedSuite,
    source: SuiteCases,
    trials: TrialSpool,
    saboteur: Saboteur,
    gate: Gate,
    options: SelftestOptions,
) -> Plan:
    estimator, settings = trials.estimator, suite.settings
    # A target such as a policy pins the labels that the summary goes by.
    target = pinning.describe_target(suite, Estimator(suite))
    return Plan(
        suite=settings.name,
        dataset=source.pin(),
        selection=trials.selection(f"selftest: {saboteur.name}", 1, settings.sample),
        target=target,
        graders=pinning.describe_graders(suite, estimator),
        gate=gate,
        caps=attempt_caps(suite, estimator, None, None, round_use(options)),
        provenance=pinning.provenance(suite, estimator, None),
        labels=["diagnostic", "selftest"],
        parent="selftest",  # As in a regrade: a resume must not open the target either.
        cluster_by=settings.cluster_by,
    )


def _add_answers(
    trials: TrialSpool,
    cases: Sequence[Placed],
    saboteur: Saboteur,
    suite: LoadedSuite,
    label: Label | None,
    hashing: Hashing,
) -> None:
    """Each answer arrives as a sound one would, so that only what it says can give it away."""
    graders = suite.settings.graders
    ends = next((it.terminal_reasons for it in graders if isinstance(it, Transport)), NATURAL_ENDS)
    timing = {"first_frame_ms": 0, "first_token_ms": 0}
    seen: set[str] = set()
    for place, case in cases:
        output = _labelled(_answer(saboteur, case, hashing.hiding), label)
        outcome = Outcome(output, terminal_reason=ends[0], latency_ms=0.001, details=timing)
        if saboteur.name == ERRORS:
            outcome = Outcome(error="the saboteur fails every call", error_kind="target")
        trials.add(place, case, 1, new_case=case.id not in seen, answer=outcome)
        seen.add(case.id)


def _answer(saboteur: Saboteur, case: Case, hiding: Digest | None) -> Json:
    """An input that may be a secret is stored only as its hash, even in an echo."""
    return hiding(case.input) if hiding and saboteur.name == ECHO else saboteur.answer(case)


def _labelled(answer: Json, label: Label | None) -> Json:
    """The answer, at the field where a `label` grader looks for it."""
    for key in reversed(label.field.split(".")) if label and label.field else ():
        answer = {key: answer}
    return answer
