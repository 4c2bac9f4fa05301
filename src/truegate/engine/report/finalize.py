"""From a run's rows to its report, in one pass."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from msgspec import structs

from truegate.analysis.graders_in_common import left_out, status_without
from truegate.analysis.regressions import Regressions
from truegate.analysis.report_builder import RERUNS_CAPPED, ReportBuilder
from truegate.analysis.verdict import REPLAYED, REUSED
from truegate.analysis.worse import awaits_reruns
from truegate.core import jsontext
from truegate.core.digests import ReportDigest
from truegate.core.jsontext import as_text
from truegate.core.money import show_usd
from truegate.core.plan import Plan
from truegate.core.records import Outcome, Row, RowStatus
from truegate.core.report import REPORT_FORMAT, Head, Reason, Report, Spend, decode_row
from truegate.core.reruns import Rerun
from truegate.core.rules import RULES
from truegate.core.text import counted, excerpt
from truegate.engine.report.old_answers import old_answers
from truegate.engine.spend.admission import spend_of
from truegate.store.run import Saved, Status, StoredRun
from truegate.store.store import Store

_NOT_RUN = Outcome(error="not run: the run stopped first", error_kind="not_run")
_SKIPPED = Outcome(error="not run: the verdict was already settled", error_kind="not_run")
_MOST_MODELS = 20
_RERUN_CHARACTERS = 500

# Why a regrade of an unfinished run is unfinished too.
UNANSWERED = "unanswered"

# Even with every row saved, a killed run has not passed the checks that come before a report.
KILLED = Reason("interrupted", "The process ended before the run did.")


def finalize(
    store: Store, run: StoredRun, why: Reason | None, spend: Spend, baseline: Report | None = None
) -> tuple[Status, bytes, str]:
    """The status, the encoded head and the digest. `why` says what stopped the run, if anything."""
    head, digest, _ = _decided(store, run, why, spend)
    if why and head.status == "complete" and awaits_reruns(head):
        if why.code == "cap":  # The allowance shrinks to fit, so the run is whole.
            note = Reason(RERUNS_CAPPED, why.message)
            head, digest, _ = _decided(store, run, None, spend, notes=[note])
        else:
            stopped = Reason(why.code, f"Stopped before the last rerun. {why.message}")
            head, digest, _ = _decided(store, run, None, spend, stopped)
    if head.comparison:
        answers = old_answers(store, run, head, baseline)
        head = structs.replace(
            head, comparison=structs.replace(head.comparison, old_answers=answers)
        )
    encoded_head = jsontext.encode(head)
    return head.status, encoded_head, digest.finish(encoded_head)


def regressions_to_rerun(store: Store, run: StoredRun) -> Regressions | None:
    """Of a run whose rows are all final, unless its verdict is certain without more reruns."""
    head, _, regressions = _decided(store, run, None, spend_of({}))
    return regressions if awaits_reruns(head) else None


def rerun_of(row: Row, plan: Plan) -> Rerun:
    new = left_out(plan.baseline.new_graders if plan.baseline else (), plan.graders)
    answer = excerpt(as_text(row.output), _RERUN_CHARACTERS) if row.output is not None else ""
    problem = excerpt(row.problem, _RERUN_CHARACTERS)
    return Rerun(row.case_id, status_without(row, new), answer, problem, row.forbidden)


def _decided(
    store: Store,
    run: StoredRun,
    why: Reason | None,
    spend: Spend,
    stopped: Reason | None = None,
    notes: Sequence[Reason] = (),
) -> tuple[Head, ReportDigest, Regressions | None]:
    plan = run.plan
    left = plan.selection.rows - run.count_final()
    if settled := bool(left and plan.stop_early and not why):
        _fill_missing(store, run, _SKIPPED, "skipped")
    elif left or why is KILLED:
        why = why or KILLED
        stopped = Reason(why.code, f"Stopped with {counted(left, 'row')} to go. {why.message}")
        _fill_missing(store, run, _NOT_RUN, "indeterminate")
    builder, digest = ReportBuilder(plan, settled=settled), ReportDigest()
    models: defaultdict[str, set[str]] = defaultdict(set)
    priced = not plan.is_metered  # Such a target may still report each of its costs.
    unanswered = 0
    for encoded in run.encoded_rows():
        row = decode_row(encoded)
        builder.add(row)
        digest.add(encoded)
        _note_models(row, models)
        unanswered += row.error_kind == "not_run" and row.status != "skipped"
        priced = priced and (row.cost_usd is not None or row.error_kind == "not_run")
    if not (plan.is_metered or priced):
        spend = structs.replace(spend, cost_usd=None, metered=False)
    if unanswered and plan.parent and not stopped:
        missing = f"{counted(unanswered, 'row')} of run {plan.parent} never ran"
        stopped = Reason(UNANSWERED, f"Unfinished: {missing}, so there is no answer to grade.")
    reasons = list(notes)
    if plan.redone_rows:
        redone = counted(plan.redone_rows, "indeterminate row")
        reasons.append(Reason("retried_errors", f"`resume --retry-errors` took up {redone} again."))
    if spend.reused_calls:
        taken = counted(spend.reused_calls, "model call")
        reasons.append(Reason(REUSED, f"It reused {taken} of earlier runs, so it is not live."))
    if (pin := plan.recording) and pin.replays:
        message = f"Its model calls were replayed from {pin.path}, so it is not live."
        reasons.append(Reason(REPLAYED, message))
    if (began := plan.provenance.rules) != RULES:
        message = (
            f"The run began under version {began} of the rules, and the rows that were graded then "
            f"keep their scores. To grade them all by today's: truegate regrade {run.id}"
        )
        reasons.append(Reason("earlier_rules", message))
    reasons += _overrun(plan, spend)
    reported = {part: sorted(names)[:_MOST_MODELS] for part, names in models.items()}
    provenance = structs.replace(plan.provenance, reported_models={"target": []} | reported)
    earned = {"retried-errors": plan.redone_rows, REUSED: spend.reused_calls}
    head = Head(
        format=REPORT_FORMAT,
        rules=RULES,
        run_id=run.id,
        created_at=run.created_at,
        status="stopped" if stopped else "settled" if settled else "complete",
        verdict="blocked",
        reasons=reasons,
        labels=[
            *plan.labels,
            *(it for it, holds in earned.items() if holds and it not in plan.labels),
        ],
        plan=structs.replace(plan, provenance=provenance),
        summary=builder.summary(),
        spend=spend,
        reruns=[rerun_of(row, plan) for _, final, row in run.reruns() if final]
        if plan.reruns
        else [],
    )
    return builder.decided(head, stopped), digest, builder.regressions


def _overrun(plan: Plan, spend: Spend) -> list[Reason]:
    known = (spend.reported_cost_usd or 0) + (spend.estimated_cost_usd or 0)
    if (cap := plan.caps.max_cost_usd) is None or round(known, 12) <= cap:
        return []
    message = (
        f"The run cost {show_usd(known)}, over its cap of {show_usd(cap)}: calls cost more than "
        "their worst case, or were not marked `paid`. Check `max_call_cost` and `paid`."
    )
    return [Reason("cap_exceeded", message)]


def _note_models(row: Row, models: defaultdict[str, set[str]]) -> None:
    if row.model:
        models["target"].add(row.model)
    if row.model_calls:
        models["target"].update(call.model for call in row.model_calls)
    for score in row.scores:
        if isinstance(model := score.details.get("model"), str):
            models[score.grader].add(model)


def _fill_missing(store: Store, run: StoredRun, outcome: Outcome, status: RowStatus) -> None:
    """Give each trial that never ran a row. Unless it is skipped, it stays in the denominator."""
    common = [grader["name"] for grader in run.plan.graders]
    rows = (
        (it.position, it.trial.row(outcome, status, (), (*common, *it.trial.grader_names)))
        for it in run.work()
        if it.saved is None or "skipped" in (status, it.saved.status)
    )
    while part := [
        Saved(at, False, it.status, jsontext.encode(it)) for at, it in islice(rows, 500)
    ]:
        with store.database.writing() as connection:
            run.check_fence(connection)
            run.save(connection, part)
