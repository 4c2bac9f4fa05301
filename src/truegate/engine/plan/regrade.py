"""Planning a regrade: a new run over an old one's saved answers. The target is never opened."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing

from msgspec import structs

from truegate.analysis.verdict import PARTIAL
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.plan import Plan, Provenance, RoundUse, Selection
from truegate.core.records import Outcome, Row
from truegate.core.report import Report
from truegate.core.secrets import may_be_masked
from truegate.core.text import counted
from truegate.engine.plan import pinning
from truegate.engine.plan.dataset import attempt_caps, check_required, labels, round_use
from truegate.engine.plan.earlier import Priors, hashing_as, ids_now
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.resume import relaunched
from truegate.engine.plan.saved import as_it_came
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.report.compare import Run, find_baseline
from truegate.engine.report.load import find_report
from truegate.engine.report.redaction import NOT_SAVED_WHOLE
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite, Source, load_suites
from truegate.engine.suite.options import NewRunOptions
from truegate.engine.suite.resume_info import ResumeInfo, new_id, resume_info_of
from truegate.store.store import Store


def plan_regrade(
    run: Run, source: Source | None, options: NewRunOptions, *, dry_run: bool = False
) -> RunGroup:
    """The graders, the gate and each case's expectations come from the suite as it is now."""
    store = Store.existing(options.store)
    parent = run if isinstance(run, Report) else find_report(os.fspath(run), store)
    if parent.status == "settled" and not options.ids:
        raise Refused(
            f"Run {parent.run_id} stopped early, and its answers need not settle another grader's "
            "verdict. Run the suite again, or regrade some cases with --ids."
        )
    overrides = list(options.overrides())
    if source is None:
        if not (stored := store and store.find(parent.run_id)):
            raise Refused(
                f"This store does not hold run {parent.run_id}. Name its suite: --suite FILE"
            )
        source, overrides = relaunched(stored, resume_info_of(stored), None, options, "regrade")
    suite = load_suites(source, overrides)[0]
    suite = structs.replace(suite, workspace=structs.replace(suite.workspace, transcripts=True))
    group = RunGroup(options=options)
    baseline = find_baseline(options.baseline, options.store)
    with group.planning(store):
        estimator = Estimator(suite, judging=not options.no_judge, answering=False)
        cases = SuiteCases(suite, hidden=parent.plan.target["type"] == "policy")
        hashing = cases.hashing(estimator.read(parent.plan.target.get("reads", ())))
        priors = Priors(baseline, cases, hashing, store) if baseline else None
        trials = group.resources.enter_context(closing(TrialSpool(estimator, hashing, priors)))
        if not (as_before := hashing_as(parent.run_id, parent.plan, cases, hashing, store)):
            raise Refused(
                f"Run {parent.run_id} hides its inputs, and those of {cases.name} have changed, so "
                "its answers may be to other questions. Regrade it from its store, or run it again."
            )
        changed = _add_answers(parent, cases, as_before, options, trials)
        paid = estimator.estimate.calls.total() > 0
        use = _round(parent, options, paid)
        if paid and not dry_run:
            check_required(suite, {"round": use})
        graders, before = pinning.describe_graders(suite, estimator), parent.plan
        method = f"answers of {parent.run_id}{', by id' if options.ids else ''}"
        selection = _selection(trials.selection(method, before.selection.repeats, None), before)
        plan = Plan(
            suite=suite.settings.name,
            dataset=cases.pin(),
            selection=selection,
            target=before.target,
            graders=graders,
            gate=suite.settings.gate,
            caps=attempt_caps(suite, estimator, options.max_calls, options.max_cost, use),
            provenance=_provenance(
                suite, estimator, before, [*_differences(before, graders, changed)]
            ),
            labels=_labels(parent, use, estimator.judging, selection),
            judging=estimator.judging,
            parent=parent.run_id,
            cluster_by=suite.settings.cluster_by,
        )
        plan = priors.pinned(plan) if priors else plan
        launch = ResumeInfo.of(suite, overrides).keeping(cases.input_key)
        group.runs.append(
            PlannedRun(
                run_id=new_id(),
                suite=suite,
                estimator=estimator,
                plan=plan,
                launch=launch,
                work=trials,
            )
        )
    return group


def _selection(selection: Selection, parent: Plan) -> Selection:
    """It covers no more than its parent did, and weighs the same cases alike."""
    before = parent.selection
    strata = before.strata if selection.cases == before.cases else []
    return structs.replace(selection, of=before.of or before.cases, by=before.by, strata=strata)


def _add_answers(
    parent: Report, cases: SuiteCases, hashing: Hashing, options: NewRunOptions, trials: TrialSpool
) -> int:
    """Pair each saved row with its case. Returns how many cases now expect something else."""
    wanted = saved = {row.case_id for row in parent.rows}
    if options.ids and (unknown := (wanted := set(map(str, options.ids))) - saved):
        raise Refused(f"Run {parent.run_id} has no case {min(unknown)!r}. Check --ids.")
    ids = {now: then for then, now in ids_now(parent, cases, hashing).items() if then in wanted}
    current = {(ids[it.case.id], it.case.repeat): it for it in cases.read() if it.case.id in ids}
    seen, changed = set(), set()
    for row in (row for row in parent.rows if row.case_id in wanted):
        if not (found := current.get((row.case_id, row.repeat if cases.fields.repeat else 0))):
            raise Refused(
                f"{cases.name} has no case {row.case_id!r}, or its input has changed. Restore it, "
                "or leave it out with --ids."
            )
        place, case = found.place, structs.replace(found.case, repeat=row.repeat)
        now = hashing.row(case)
        if name := _other_question(row, now, parent.plan.target.get("reads", ())):
            raise Refused(
                f"{place}: the {name} of case {case.id!r} has changed, so its saved answer is to "
                "another question. Leave it out with --ids, or run it again."
            )
        trials.add(place, case, 1, new_case=case.id not in seen, answer=_saved(row))
        seen.add(case.id)
        if now.case_hash != row.case_hash:
            changed.add(case.id)
    return len(changed)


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
    if outcome.error is None and row.details.get("redacted"):
        return structs.replace(outcome, error=NOT_SAVED_WHOLE, error_kind="reply")
    return outcome


def _round(parent: Report, options: NewRunOptions, paid: bool) -> RoundUse | None:
    """Paid judging stays inside the round that bought the answers, unless another is named."""
    use, inherited = round_use(options), parent.plan.caps.round
    if not use and paid and inherited and inherited.id:
        use = RoundUse(id=inherited.id, allocation=None)
    return structs.replace(use, allocation="rejudge") if use and use.id else use


def _labels(parent: Report, use: RoundUse | None, judging: bool, selection: Selection) -> list[str]:
    # A run that was diagnostic only for want of its judge is made whole by this one.
    plan = parent.plan
    mended = not plan.judging and not (plan.caps.round and not plan.caps.round.id)
    kept = [label for label in parent.labels if label != "diagnostic" or not mended]
    own = labels(recorded=False, use=use, judging=judging) + [PARTIAL] * selection.is_partial
    return list(dict.fromkeys([*kept, *own, "regraded"]))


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


def _provenance(
    suite: LoadedSuite, estimator: Estimator, before: Plan, differences: list[str]
) -> Provenance:
    """The answers keep their origin; the files and judges are today's."""
    now, then = pinning.provenance(suite, estimator, None), before.provenance
    models = [pin for pin in then.models if pin.used_by == "target"]
    models += [pin for pin in now.models if pin.used_by != "target"]
    return structs.replace(
        now,
        models=models,
        commit=then.commit,
        generation=then.generation,
        limits=then.limits,
        warnings=differences + pinning.alias_warnings(models),
    )
