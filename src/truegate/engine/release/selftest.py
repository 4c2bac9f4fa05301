"""Planning a selftest: for each saboteur, a run whose trials bring their answers with them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from truegate.analysis.saboteurs import ECHO, ERRORS, Saboteur, known_answer, saboteurs
from truegate.analysis.selftest import EXPECTED, Findings, findings
from truegate.analysis.verdict import needs_baseline
from truegate.core.cells import documents, structured
from truegate.core.errors import Refused
from truegate.core.files import read_yaml
from truegate.core.interfaces import Name
from truegate.core.jsontext import Json
from truegate.core.metrics import USAGE_METRICS, Budget
from truegate.core.plan import Gate, Plan, Selection
from truegate.core.records import Case, Outcome
from truegate.core.replies import NATURAL_ENDS
from truegate.core.report import Report, Spend
from truegate.datasets.cases import Placed
from truegate.datasets.selection import Filter, Selector
from truegate.engine.plan import pinning
from truegate.engine.plan.builder import Drawn, TrialSource, add_run
from truegate.engine.plan.earlier import Priors
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import RunGroup
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.release.plan import baseline_of, load_lane
from truegate.engine.report.compare import find_baseline, own_baseline
from truegate.engine.spend.admission import spend_of
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Digest, Hashing
from truegate.engine.suite.loading import LoadedSuite, load_suites
from truegate.engine.suite.options import AttemptOptions
from truegate.engine.suite.release_file import load_release
from truegate.graders.expectation import ExpectingGrader
from truegate.graders.faithfulness import Faithfulness
from truegate.graders.label import Label
from truegate.graders.transport import Transport
from truegate.store.database import locate
from truegate.store.store import Store

_NONSENSE = "Nothing here bears on the question."
_CONTROL = Saboteur(EXPECTED, "gives the expected answer", known_answer)


class SelftestOptions(AttemptOptions, frozen=True, kw_only=True):
    """`baseline` is a run for a suite, and a bundle for a release."""

    baseline: Name | None = None


class _Tested(NamedTuple):
    """A suite, or a lane of a release."""

    name: str
    suite: LoadedSuite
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
        account = Store(self.group.database).account(self.group.id or "")
        return spend_of(account.used if account else {})


def plan_selftest(source: str, options: SelftestOptions, *, dry_run: bool = False) -> SelftestPlan:
    """`source` is a suite or a release file."""
    with RunGroup(options, "selftest", dry_run=dry_run).planning() as group:
        whose = [
            (it, saboteur) for it in _tested(source, options) for saboteur in _add_runs(group, it)
        ]
    if not (group.paid or group.runs[0].plan.caps.round or dry_run):
        # There is no ledger to keep, so leave nothing among real runs.
        scratch = tempfile.TemporaryDirectory(prefix="truegate-")
        group.database = locate(group.resources.enter_context(scratch))
    return SelftestPlan(group, whose)


def _tested(source: str, options: SelftestOptions) -> Iterator[_Tested]:
    data, _ = read_yaml(Path(source).absolute())
    if isinstance(data, dict) and "lanes" in data:
        file = load_release(source)
        for name, lane in file.lanes.items():
            baseline = baseline_of(file, name, options.baseline)
            yield _Tested(name, load_lane(file, name, options), baseline, lane.critical)
    else:  # The cells of a matrix differ only in their target.
        suite = load_suites(source, list(options.overrides()))[0]
        yield _Tested(suite.settings.name, suite, options.baseline)


def _add_runs(group: RunGroup, tested: _Tested) -> Iterator[Saboteur]:
    suite, cases = tested.suite, SuiteCases(tested.suite)
    wanted = Filter(sample=suite.settings.sample)
    if not (
        chosen := list(selector := Selector(cases.read, wanted, by_content=not cases.input_key))
    ):
        raise Refused(f"{cases.name}: there is no enabled case.", "Add at least one.")
    label, baseline = _label_grader(suite), None
    if needs_baseline(suite.settings.gate):
        baseline = find_baseline(tested.baseline or own_baseline(suite), group.options.store)
    # A target such as a policy pins the labels that the summary goes by.
    target = pinning.describe_target(suite, Estimator(suite))
    graders = suite.settings.graders
    read = {"context" if isinstance(it, Faithfulness) else it.source for it in graders} - {"answer"}
    for saboteur in (
        *saboteurs([it.case for it in chosen], label.labels if label else None),
        *(
            Saboteur(f"wrong-{it}", f"gives the right answer, with another {it}", _some_answer)
            for it in sorted(read)
        ),
    ):
        add_run(
            group, _Sabotage(suite, cases, chosen, saboteur, target, selector), baseline=baseline
        )
        yield saboteur
    if answered := [it for it in chosen if known_answer(it.case) is not None]:
        add_run(group, _Sabotage(suite, cases, answered, _CONTROL, target, None))
        yield _CONTROL


class _Sabotage(TrialSource):
    """Each answer arrives as a sound one would, so that only what it says can give it away."""

    kind = "selftest"
    answering = False

    def __init__(
        self,
        suite: LoadedSuite,
        cases: SuiteCases,
        chosen: Sequence[Placed],
        saboteur: Saboteur,
        target: dict[str, Json],
        selector: Selector | None,
    ) -> None:
        super().__init__(suite, cases)
        self._chosen = chosen
        self._saboteur = saboteur
        self._target = target
        self._selector = selector

    def trials(
        self, estimator: Estimator, hashing: Hashing, priors: Priors | None
    ) -> Iterator[Drawn]:
        graders, label = self.suite.settings.graders, _label_grader(self.suite)
        ends = next(
            (it.terminal_reasons for it in graders if isinstance(it, Transport)), NATURAL_ENDS
        )
        timing = {"first_frame_ms": 0, "first_token_ms": 0}
        for place, case in self._chosen:
            output = _labelled(_answer(self._saboteur, case, hashing.hiding), label)
            outcome = Outcome(output, terminal_reason=ends[0], latency_ms=0.001, details=timing)
            outcome = structs.replace(
                outcome,
                context=documents(self._beside("context", case, output)),
                state=self._beside("state", case, output),
            )
            if self._saboteur.name == ERRORS:
                outcome = Outcome(error="the saboteur fails every call", error_kind="target")
            yield Drawn(place, case, answer=outcome)

    def _beside(self, source: str, case: Case, output: Json) -> Json:
        """The context or the state. It is right, so that only the answer can give a saboteur away,
        unless it is what the saboteur spoils, or no grader reads the answer."""
        graders = self.suite.settings.graders
        if self._saboteur.name == f"wrong-{source}":
            return _NONSENSE
        if (
            self._saboteur is not _CONTROL
            and graders
            and all(it.source != "answer" for it in graders)
        ):
            return output
        known = known_answer(case)
        for grader in (it for it in graders if it.source == source and not it.negate):
            with suppress(ValueError):
                if isinstance(grader, ExpectingGrader):
                    wanted = structured(grader.expectation(case))
                    answer = [known] if any(isinstance(it, Faithfulness) for it in graders) else []
                    return wanted if source == "state" else [*_ranked(wanted), *answer]
        return output if known is None else known

    def selection(self, spool: TrialSpool) -> Selection:
        own = spool.selection(f"selftest: {self._saboteur.name}", 1, self.suite.settings.sample)
        return self._selector.described(own) if self._selector else own

    def amended(self, plan: Plan, estimator: Estimator) -> Plan:
        # These would block a saboteur for how its answers came, whatever they said.
        scores = {name: it for name, it in plan.gate.metrics.items() if name not in USAGE_METRICS}
        gate = structs.replace(
            plan.gate, require_live=False, max_p95_latency_ms=None, metrics=scores
        )
        return structs.replace(
            plan,
            target=self._target,
            gate=Gate(metrics=dict.fromkeys(scores, Budget()))
            if self._saboteur is _CONTROL
            else gate,
            labels=["diagnostic", "selftest"],
            parent="selftest",  # As in a regrade: a resume must not open the target either.
        )


def _some_answer(case: Case) -> Json:
    return case.input if (known := known_answer(case)) is None else known


def _ranked(wanted: Json) -> list[Json]:
    """What a retrieval expects, the best first."""
    if isinstance(wanted, dict) and all(isinstance(it, int | float) for it in wanted.values()):
        return sorted(wanted, key=wanted.__getitem__, reverse=True)
    return documents(wanted) or []


def _label_grader(suite: LoadedSuite) -> Label | None:
    return next((it for it in suite.settings.graders if isinstance(it, Label)), None)


def _answer(saboteur: Saboteur, case: Case, hiding: Digest | None) -> Json:
    """An input that may be a secret is stored only as its hash, even in an echo."""
    return hiding(case.input) if hiding and saboteur.name == ECHO else saboteur.answer(case)


def _labelled(answer: Json, label: Label | None) -> Json:
    """The answer, at the field where a `label` grader looks for it."""
    for key in reversed(label.field.split(".")) if label and label.field else ():
        answer = {key: answer}
    return answer
