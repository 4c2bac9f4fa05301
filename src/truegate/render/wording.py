"""Figures in words, the same in every format."""

from truegate.core.jsontext import as_text
from truegate.core.money import show_usd
from truegate.core.plan import Cell, Plan, Provenance
from truegate.core.report import GraderSummary, Interval, Proportion, Spend, Summary
from truegate.core.text import counted, excerpt, percent


def rate(share: float | None) -> str:
    return "n/a" if share is None else percent(share)


def passed(rated: Summary | GraderSummary) -> str:
    """Out of the rows that count: those that stopping early skipped do not."""
    return f"{rated.passed:,}/{rated.counted if isinstance(rated, Summary) else rated.rows:,}"


def span(interval: Interval | None) -> str:
    return "" if interval is None else f"{percent(interval[0])} to {percent(interval[1])}"


def proportion(part: Proportion) -> str:
    if not part.of:
        return "n/a (no such case)"
    return f"{rate(part.rate)}  ({part.count:,} of {part.of:,}; 95% interval {span(part.interval)})"


def row_counts(summary: Summary) -> str:
    counts = [f"{summary.passed:,} passed", f"{summary.failed:,} failed"]
    counts.append(f"{summary.indeterminate:,} indeterminate")
    counts += [f"{summary.ungraded:,} ungraded"] if summary.ungraded else []
    counts += [f"{summary.skipped:,} skipped"] if summary.skipped else []
    return ", ".join(counts)


def duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    places = 0 if milliseconds >= 10 else 2 if 0 < milliseconds < 0.1 else 1
    return f"{milliseconds:.{places}f} ms"


def spending(spend: Spend) -> str:
    calls = spend.calls_in_words() if spend.answer_calls + spend.judge_calls else "no paid calls"
    if not spend.metered:
        calls = "the target is not metered: say whether it is `paid`"
        calls += f"; {counted(spend.judge_calls, 'judge call')}" * bool(spend.judge_calls)
    parts = [f"{calls} ({spend.retries:,} of them retries)" if spend.retries else calls]
    if spend.reused_calls:
        parts.append(f"{counted(spend.reused_calls, 'call')} reused")
    if spend.input_tokens or spend.output_tokens:
        parts.append(f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out")
    known = {"reported": spend.reported_cost_usd, "estimated": spend.estimated_cost_usd}
    costs = " + ".join(f"{show_usd(usd)} {kind}" for kind, usd in known.items() if usd is not None)
    if spend.calls_without_cost:
        unknown = f"cost unknown for {counted(spend.calls_without_cost, 'call')}"
        costs = f"{costs}, incomplete: {unknown}" if costs else unknown
    return "; ".join([*parts, costs] if costs else parts)


def cost(spend: Spend) -> str:
    """What is known of it is said, even while some calls have no price."""
    if spend.cost_usd is not None:
        return show_usd(spend.cost_usd)
    known = (spend.reported_cost_usd or 0) + (spend.estimated_cost_usd or 0)
    return f"at least {show_usd(known)}" if known else "unknown"


def target_name(plan: Plan) -> str:
    target = plan.target
    details = (target.get(key) for key in ("model", "function", "session", "url", "field", "path"))
    detail = next(filter(None, details), " ".join(target.get("argv", ())))
    return f"{target['type']} {'' if detail == target['type'] else detail}".strip()


def cell_name(cell: Cell) -> str:
    return ", ".join(f"{name}={excerpt(as_text(value), 40)}" for name, value in cell.values.items())


def flaky(summary: Summary) -> str:
    named = ", ".join(excerpt(name, 30) for name in summary.flaky_cases[:5])
    more = ", ..." if summary.flaky > 5 else ""
    return f"{counted(summary.flaky, 'case')} passed only some trials: {named}{more}"


def verdicts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items())


def run_name(plan: Plan) -> str:
    return f"{plan.suite}: {plan.name}" if plan.name else plan.suite


def commit(pins: Provenance) -> str:
    """With the start of the digest of the uncommitted changes, so that two edits look different."""
    changes = f" + changes {pins.changes.removeprefix('sha256:')[:6]}" if pins.changes else ""
    return (pins.commit or "")[:8] + changes
