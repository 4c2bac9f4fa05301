"""Planning a regrade: a new run over an old one's saved answers. The target is never opened."""

import os
from collections.abc import Iterator
from contextlib import closing

from msgspec import structs

from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.plan import Plan, Provenance, RoundUse
from truegate.core.records import Outcome, Row
from truegate.core.report import Report
from truegate.core.text import counted
from truegate.engine import pinning
from truegate.engine.cases import SuiteCases
from truegate.engine.comparing import Run, find_baseline, pinned
from truegate.engine.job import Invocation, Job, Launch, new_id
from truegate.engine.options import NewRunOptions
from truegate.engine.planning import check_required, labels, leg_caps, round_use
from truegate.engine.redaction import is_gradable
from truegate.engine.reports import find_report
from truegate.engine.resuming import launch_of, relaunched
from truegate.engine.suite import Loaded, Source, load_suites
from truegate.engine.survey import Survey, Trials, case_hash
from truegate.store.store import Store


def plan_regrade(
    run: Run, source: Source | None, options: NewRunOptions, *, dry_run: bool = False
) -> Invocation:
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
        source, overrides = relaunched(stored, launch_of(stored), None, options, "regrade")
    suite = load_suites(source, overrides)[0]
    invocation = Invocation(options=options)
    baseline = find_baseline(options.baseline, options.store)
    with invocation.planning(store):
        survey, cases = Survey(suite, answering=False), SuiteCases(suite)
        trials = invocation.resources.enter_context(closing(Trials(survey, baseline)))
        changed = _add_answers(parent, cases, options, trials)
        paid = survey.demand.calls.total() > 0
        use = _round(parent, options, paid)
        if paid and not dry_run:
            check_required(suite, {"round": use})
        graders, before = pinning.describe_graders(suite, survey), parent.plan
        method = f"answers of {parent.run_id}{', by id' if options.ids else ''}"
        plan = Plan(
            suite=suite.settings.name,
            dataset=cases.pin(),
            selection=trials.selection(method, before.selection.repeats, None),
            target=before.target,
            graders=graders,
            gate=suite.settings.gate,
            caps=leg_caps(suite, survey, options.max_calls, options.max_cost, use),
            provenance=_provenance(
                suite, survey, before, [*_differences(before, graders, changed)]
            ),
            labels=_labels(parent, use),
            parent=parent.run_id,
            cluster_by=suite.settings.cluster_by,
        )
        plan = pinned(plan, baseline)
        launch = Launch.of(suite, overrides)
        invocation.jobs.append(
            Job(run_id=new_id(), suite=suite, survey=survey, plan=plan, launch=launch, work=trials)
        )
    return invocation


def _add_answers(parent: Report, cases: SuiteCases, options: NewRunOptions, trials: Trials) -> int:
    """Pair each saved row with its case. Returns how many cases now expect something else."""
    wanted = saved = {row.case_id for row in parent.rows}
    if options.ids and (unknown := (wanted := set(map(str, options.ids))) - saved):
        raise Refused(f"Run {parent.run_id} has no case {min(unknown)!r}. Check --ids.")
    current = {(it.case.id, it.case.repeat): it for it in cases.read() if it.case.id in wanted}
    seen, changed = set(), set()
    for row in (row for row in parent.rows if row.case_id in wanted):
        if not (found := current.get((row.case_id, row.repeat if cases.fields.repeat else 0))):
            raise Refused(f"{cases.name} has no case {row.case_id!r}. Restore it, or use --ids.")
        place, case = found.place, structs.replace(found.case, repeat=row.repeat)
        hidden = row.input != case.input
        if hidden and row.input != digest_value(case.input):
            raise Refused(
                f"{place}: the input of case {case.id!r} has changed, so its saved answer is to "
                "another question. Leave it out with --ids, or run it again."
            )
        trials.add(place, case, 1, new_case=case.id not in seen, answer=_saved(row), hidden=hidden)
        seen.add(case.id)
        if case_hash(case) != row.case_hash:
            changed.add(case.id)
    return len(changed)


def _saved(row: Row) -> Outcome:
    """The answer, with how it was graded before, so that the new report shows its own flips."""
    scores = {score.grader: score.status for score in row.scores}
    previous = {"status": row.status, "scores": scores}
    outcome = structs.replace(row.outcome, details=row.details | {"previous": previous})
    if row.error is None and not is_gradable(row):
        error = "the answer held a secret, so it was not saved whole. Run the case again"
        return structs.replace(outcome, error=error, error_kind="reply")
    return outcome


def _round(parent: Report, options: NewRunOptions, paid: bool) -> RoundUse | None:
    """Paid judging stays inside the round that bought the answers, unless another is named."""
    use, inherited = round_use(options), parent.plan.caps.round
    if not use and paid and inherited and inherited.id:
        use = RoundUse(id=inherited.id, allocation=None)
    return structs.replace(use, allocation="rejudge") if use and use.id else use


def _labels(parent: Report, use: RoundUse | None) -> list[str]:
    # A run that was diagnostic only for want of its judge is made whole by this one.
    plan = parent.plan
    mended = not plan.judging and not (plan.caps.round and not plan.caps.round.id)
    kept = [label for label in parent.labels if label != "diagnostic" or not mended]
    return list(dict.fromkeys([*kept, *labels(recorded=False, use=use), "regraded"]))


def _differences(before: Plan, graders: list[dict[str, Json]], changed: int) -> Iterator[str]:
    old = {grader["name"]: grader for grader in before.graders}
    for grader in graders:
        if not (was := old.pop(name := grader["name"], None)):
            yield f"The grader {name!r} is new."
        elif was["digest"] != grader["digest"]:
            keys = [key for key in grader if key != "digest" and grader[key] != was.get(key)]
            yield f"The grader {name!r} differs from before in: {', '.join(keys) or 'its source'}."
    yield from (f"The grader {name!r} is no longer used." for name in old)
    if changed:
        yield f"The expected value or own graders changed in {counted(changed, 'case')}."


def _provenance(suite: Loaded, survey: Survey, before: Plan, differences: list[str]) -> Provenance:
    """The answers keep their origin; the files and judges are today's."""
    now, then = pinning.provenance(suite, survey, None), before.provenance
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
