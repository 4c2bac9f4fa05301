"""A regrade: a new run whose trials bring an old one's answers. The target is never opened."""

import os
from collections.abc import Iterator, Sequence

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.plan import Plan, Provenance, RoundUse, Selection
from truegate.core.records import Outcome, Row
from truegate.core.report import Report
from truegate.core.secrets import may_be_masked
from truegate.core.text import counted
from truegate.core.trace import was_redacted
from truegate.engine.plan import pinning
from truegate.engine.plan.builder import Drawn, TrialSource, add_run
from truegate.engine.plan.earlier import Priors, hashing_as, ids_now
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import RunGroup
from truegate.engine.plan.resume import relaunched
from truegate.engine.plan.saved import as_it_came
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.report.compare import Run, find_baseline, own_baseline
from truegate.engine.report.load import find_report
from truegate.engine.report.redaction import NOT_SAVED_WHOLE
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite, Source, load_suites
from truegate.engine.suite.options import NewRunOptions


def plan_regrade(
    run: Run, source: Source | None, options: NewRunOptions, *, dry_run: bool = False
) -> RunGroup:
    """The graders, the gate and each case's expectations come from the suite as it is now."""
    with RunGroup(options, dry_run=dry_run).planning() as group:
        store = group.store()
        parent = run if isinstance(run, Report) else find_report(os.fspath(run), store)
        if parent.status == "settled" and not options.ids:
            raise Refused(
                f"Run {parent.run_id} stopped early, and its answers need not settle another "
                "grader's verdict.",
                "Run the suite again, or regrade some cases with --ids.",
            )
        overrides = list(options.overrides())
        if source is None:
            if not (stored := store and store.find(parent.run_id)):
                raise Refused(
                    f"This store does not hold run {parent.run_id}.", "Name its suite: --suite FILE"
                )
            source, overrides = relaunched(stored, None, options, "regrade")
        suite = load_suites(source, overrides)[0]
        suite = structs.replace(suite, workspace=structs.replace(suite.workspace, transcripts=True))
        baseline = find_baseline(options.baseline or own_baseline(suite, options), options.store)
        add_run(group, _SavedAnswers(suite, parent, options, group), baseline=baseline)
    return group


class _SavedAnswers(TrialSource):
    kind = "regrade"
    answering = False

    def __init__(
        self, suite: LoadedSuite, parent: Report, options: NewRunOptions, group: RunGroup
    ) -> None:
        cases = SuiteCases(suite, hidden=parent.plan.target["type"] == "policy")
        super().__init__(suite, cases, judging=not options.no_judge)
        self._parent = parent
        self._ids = options.ids
        self._group = group
        self._changed: set[str] = set()

    def asked(self, estimator: Estimator) -> Sequence[str]:
        return list(self._parent.plan.target.get("reads", ()))

    def trials(
        self, estimator: Estimator, hashing: Hashing, priors: Priors | None
    ) -> Iterator[Drawn]:
        """Each saved row, with its case as it is now."""
        parent, cases, wanted = self._parent, self.cases, self._wanted()
        if not (
            as_before := hashing_as(parent.run_id, parent.plan, cases, hashing, self._group.store)
        ):
            raise Refused(
                f"Run {parent.run_id} hides its inputs, and those of {cases.name} have changed, so "
                "its answers may be to other questions.",
                "Regrade it from its store, or run it again.",
            )
        ids = {
            now: then for then, now in ids_now(parent, cases, as_before).items() if then in wanted
        }
        current = {
            (ids[it.case.id], it.case.repeat): it for it in cases.read() if it.case.id in ids
        }
        for row in (row for row in parent.rows if row.case_id in wanted):
            if not (found := current.get((row.case_id, row.repeat if cases.fields.repeat else 0))):
                raise Refused(
                    f"{cases.name} has no case {row.case_id!r}, or its input has changed.",
                    "Restore it, or leave it out with --ids.",
                )
            now = as_before.row(case := structs.replace(found.case, repeat=row.repeat))
            if name := _other_question(row, now, self.asked(estimator)):
                raise Refused(
                    f"{found.place}: the {name} of case {case.id!r} has changed, so its saved "
                    "answer is to another question.",
                    "Leave it out with --ids, or run it again.",
                )
            if now.case_hash != row.case_hash:
                self._changed.add(case.id)
            yield Drawn(found.place, case, answer=_saved(row))

    def _wanted(self) -> set[str]:
        wanted = saved = {row.case_id for row in self._parent.rows}
        if self._ids and (unknown := (wanted := set(map(str, self._ids))) - saved):
            raise Refused(
                f"Run {self._parent.run_id} has no case {min(unknown)!r}.", "Check --ids."
            )
        return wanted

    def selection(self, spool: TrialSpool) -> Selection:
        """It covers no more than its parent did, and weighs the same cases alike."""
        before = self._parent.plan.selection
        method = f"answers of {self._parent.run_id}{', by id' if self._ids else ''}"
        own = spool.selection(method, before.repeats, None)
        strata = before.strata if own.cases == before.cases else []
        return structs.replace(own, of=before.of or before.cases, by=before.by, strata=strata)

    def round(self, given: RoundUse | None, paid: bool) -> RoundUse | None:
        """Paid judging stays inside the round that bought the answers, unless another is named."""
        inherited = self._parent.plan.caps.round
        if not given and paid and inherited and inherited.id:
            given = RoundUse(id=inherited.id, allocation=None)
        return structs.replace(given, allocation="rejudge") if given and given.id else given

    def amended(self, plan: Plan, estimator: Estimator) -> Plan:
        parent, before = self._parent, self._parent.plan
        # A run that was diagnostic only for want of its judge is made whole by this one.
        mended = not before.judging and not (before.caps.round and not before.caps.round.id)
        kept = [label for label in parent.labels if label != "diagnostic" or not mended]
        differences = [*_differences(before, plan.graders, len(self._changed))]
        return structs.replace(
            plan,
            target=before.target,
            provenance=_provenance(plan.provenance, before.provenance, differences),
            labels=list(dict.fromkeys([*kept, *plan.labels, "regraded"])),
            parent=parent.run_id,
        )


def _other_question(then: Row, now: Row, asked: Sequence[str]) -> str | None:
    """What the target was given that is no longer the same."""
    if not may_be_masked(then.input, now.input):
        return "input"
    before, after = then.source_hashes or {}, now.source_hashes or {}
    return next(
        (repr(it) for it in asked if before.get(it) != after.get(it) and it in before), None
    )


def _saved(row: Row) -> Outcome:
    """The answer, with how it was graded before, so that the new report shows its own flips."""
    scores = {score.grader: score.status for score in row.scores}
    previous = {"status": row.status, "scores": scores}
    outcome = as_it_came(structs.replace(row.outcome, details=row.details | {"previous": previous}))
    if outcome.error is None and was_redacted(row):
        return structs.replace(outcome, error=NOT_SAVED_WHOLE, error_kind="reply")
    return outcome


def _differences(before: Plan, graders: list[dict[str, Json]], changed: int) -> Iterator[str]:
    old = {grader["name"]: grader for grader in before.graders}
    for grader in graders:
        if not (was := old.pop(name := grader["name"], None)):
            yield f"The grader {name!r} is new."
        elif not pinning.is_same_part(was, grader, before):
            keys = [key for key in was if "digest" not in key and grader.get(key) != was[key]]
            yield f"The grader {name!r} differs from before in: {', '.join(keys) or 'its source'}."
    yield from (f"The grader {name!r} is no longer used." for name in old)
    if changed:
        yield f"The expected value or own graders changed in {counted(changed, 'case')}."


def _provenance(now: Provenance, then: Provenance, differences: list[str]) -> Provenance:
    """The answers keep their origin; the files and judges are today's."""
    models = [pin for pin in then.models if pin.used_by == "target"]
    models += [pin for pin in now.models if pin.used_by != "target"]
    return structs.replace(
        now,
        models=models,
        commit=then.commit,
        changes=then.changes,
        generation=then.generation,
        limits=then.limits,
        warnings=differences + pinning.alias_warnings(models),
    )
