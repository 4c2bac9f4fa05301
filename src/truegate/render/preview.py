"""A plan before it runs: what is selected, where it goes, and the most that it can spend."""

from collections.abc import Iterator

from rich.console import Console

from truegate.analysis.verdict import need_every_row
from truegate.core.money import show_usd
from truegate.core.plan import Plan
from truegate.core.text import counted, excerpt, some_of
from truegate.engine.plan.group import RunGroup
from truegate.engine.spend.admission import total_bound
from truegate.render import wording
from truegate.render.terminal import print_facts
from truegate.render.wording import cell_name


def print_plan(out: Console, group: RunGroup) -> None:
    plans = [planned.plan for planned in group.runs]
    facts = [*_selection(plans[0], group.rows), *_parts(plans)]
    if plans[0].matrix:
        facts += _matrix(group)
    print_facts(out, [*facts, *reusing(group), *_spending(plans)])


def reusing(group: RunGroup) -> Iterator[tuple[str, str]]:
    if any(planned.plan.reuse_days for planned in group.runs):
        estimates = [planned.estimator.estimate for planned in group.runs]
        expected = counted(sum(it.reused for it in estimates), "call")
        unsure = sum(it.unsure for it in estimates)
        more = f", and up to {unsure:,} more where a new answer is the same as before" * bool(
            unsure
        )
        if any(planned.plan.target.get("proxy") for planned in group.runs):
            yield "Reuse", "the agent's calls that are unchanged, which shows only as it runs"
        else:
            yield "Reuse", f"expects to reuse {expected}{more}"


def print_spending(out: Console, facts: list[tuple[str, str]], plans: list[Plan]) -> None:
    """The facts, and then where runs under one consent go, and the most that they can spend."""
    places = ", ".join(sorted({to for it in plans for to in it.provenance.destinations}))
    spending = _spending(plans) if plans else ()
    print_facts(out, [*facts, ("Sends to", places), *spending])


def _matrix(group: RunGroup) -> Iterator[tuple[str, str]]:
    turns = 0
    for planned in group.runs:
        estimate, cell = planned.estimator.estimate, planned.plan.matrix
        assert cell
        turns += (own := estimate.requests or estimate.calls["answer"] or estimate.rows)
        yield f"Cell {cell.number}", f"{cell_name(cell)}: {counted(own, 'turn')}"
    yield "Turns", f"{turns:,} planned. These are turns, not provider calls: one may make several"


def _selection(plan: Plan, rows_left: int) -> Iterator[tuple[str, str]]:
    selection = plan.selection
    yield "Suite", plan.suite
    seed = "" if selection.seed is None else f", seed {selection.seed}"
    rows = f", {counted(selection.rows, 'row')}" if selection.rows != selection.cases else ""
    total = "" if "repeat" in plan.dataset.fields else f" of {plan.dataset.cases:,}"
    yield "Cases", f"{selection.cases:,}{total} ({selection.method}{seed}){rows}"
    if pin := plan.baseline:
        about, missing = ", ".join([counted(pin.cases, "case"), *pin.labels]), pin.missing.count
        lacking = f"; the gate counts as failed the {missing:,} not in this run" * bool(missing)
        yield "Baseline", f"{pin.path or f'run {pin.run_id}'} ({about}){lacking}"
    if rule := plan.stop_early:
        how = f"at an error rate of {rule.error_rate * 100:g}%, seed {rule.seed}"
        whole = ", ".join(need_every_row(plan))
        yield "Stops early", how + f"; only to block, since {whole} takes every row" * bool(whole)
    if plan.legs > 1:
        yield "Left", counted(rows_left, "row")
        return
    if set(selection.categories) != {""}:
        counts = [
            f"{excerpt(name, 40) or '(none)'} {n:,}" for name, n in selection.categories.items()
        ]
        yield "Categories", some_of(counts[:12], len(counts))
    yield "Ids", some_of([excerpt(name, 60) for name in selection.first_ids], selection.cases)


def _parts(plans: list[Plan]) -> Iterator[tuple[str, str]]:
    plan = plans[0]
    targets = dict.fromkeys(wording.target_name(it) for it in plans)
    yield "Target", "not called: the answers are saved" if plan.parent else ", ".join(targets)
    graders = ", ".join(grader["name"] for grader in plan.graders) or "each case's own"
    yield "Graders", graders if plan.judging else f"{graders} (judges left out)"
    yield "Sends to", ", ".join(sorted({to for it in plans for to in it.provenance.destinations}))
    if pin := plan.recording:
        yield "Replays" if pin.replays else "Records in", pin.path
    if plan.caps.distributed:
        yield "Runs on", f"workers, each with up to {plan.caps.concurrency:,} cases in flight"
    for warning in dict.fromkeys(warning for it in plans for warning in it.provenance.warnings):
        yield "Warning", warning


def _spending(plans: list[Plan]) -> Iterator[tuple[str, str]]:
    bound, caps = total_bound(plans), plans[0].caps
    if not (metered := all(plan.is_metered for plan in plans)):
        yield "Not metered", "any calls that the target makes. Say whether it is `paid`"
    if not bound.answer_calls + bound.judge_calls + bound.rerun_calls:
        yield "Paid calls", "none" * metered
        return
    terms = {
        "answer": bound.answer_calls,
        "judge": bound.judge_calls,
        "rerun": bound.rerun_calls,
        "retry": bound.retries,
        "crash allowance": bound.crash_allowance,
        "for requests that are turned away unbilled": bound.resends,
    }
    capped = ", cut to the cap" if bound.calls < sum(terms.values()) else ""
    total = " + ".join(f"{count:,} {name}" for name, count in terms.items() if count)
    yield "Paid calls", f"at most {bound.calls:,} ({total}{capped})"
    if bound.cost_usd is None and any(
        it.target.get("proxy") or it.target.get("user") for it in plans
    ):
        yield "Cost", "not known until each request is made. --max-cost caps it"
    elif bound.cost_usd is None:
        yield "Cost", "unknown: a price or an output limit is not known"
    else:
        yield "Cost", f"at most {show_usd(bound.cost_usd)} (every call at its worst case)"
    limits = [] if caps.max_calls is None else [counted(caps.max_calls, "call")]
    limits += [] if caps.max_cost_usd is None else [show_usd(caps.max_cost_usd)]
    if caps.round and caps.round.id:
        limits.append(f"round {caps.round.id} ({caps.round.allocation})")
    yield "Caps", ", ".join(limits)
