"""The budgets in `gate.metrics`: what can be refused before a run, and what blocks after it."""

from collections.abc import Iterator

from truegate.analysis.findings import p_in_words
from truegate.analysis.metrics import Metrics
from truegate.core.comparison import Comparison
from truegate.core.errors import suggest
from truegate.core.metrics import USAGE_METRICS, Budget, Metric, MetricChange
from truegate.core.money import show_usd
from truegate.core.plan import Gate, Plan
from truegate.core.report import Reason, Summary
from truegate.core.settings import Origin
from truegate.core.text import counted

SCORE_BUDGET, USAGE_BUDGET = "score_budget", "usage_budget"
# Reasons that block nothing.
WITHIN_NOISE, NOT_COMPARED = "metric_within_noise", "metric_not_compared"

# A mean that is on its limit must not miss it by rounding.
_ROUNDING = 1e-9


def figure(name: str, value: float) -> str:
    """A metric's value, in its unit."""
    if name == "cost_usd":
        return "-" * (value < 0) + show_usd(abs(value))
    digits = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{digits} ms" if name == "latency_ms" else digits


def signed_figure(name: str, value: float) -> str:
    return "+" * (value > 0) + figure(name, value + 0.0)


def check_budgets(written: Gate, plan: Plan, origin: Origin) -> None:
    """Refuse a budget that could not be measured. `written` is the gate as its suite has it."""
    graders = [it["name"] for it in plan.graders]
    known = [it.name for it in Metrics.of(plan).all]
    for name, budget in written.metrics.items():
        problem = None
        if name not in plan.gate.metrics:
            continue
        if name in USAGE_METRICS and name in graders:
            problem = "a grader has this name too. Rename the grader."
        elif name not in known:
            choices = suggest(name, dict.fromkeys([*graders, *known]))
            problem = f"neither a grader of the suite nor a row's usage has this name. {choices}"
        elif not (budget.is_absolute or budget.is_relative):
            problem = "it sets no limit. Give it `min`, `max`, `max_drop` or `max_rise`."
        elif budget.min is not None and budget.max is not None and budget.min > budget.max:
            problem = "`min` is over `max`. Swap them."
        elif plan.gate.metrics[name].is_relative:
            problem = _without_a_baseline(name, plan)
        if problem:
            raise origin.refuse(("gate", "metrics", name), problem)


def _without_a_baseline(name: str, plan: Plan) -> str | None:
    if not plan.baseline:
        return (
            "this budget compares the run with an earlier one. Add --baseline RUN, give the suite "
            "a `baseline` file, or make the first run with --no-baseline."
        )
    if name not in plan.baseline.metrics:
        return (
            "the baseline has no value of this, or had it from another grader. Run with "
            "--no-baseline, and make that run the baseline."
        )
    return None


def broken_budgets(gate: Gate, summary: Summary, comparison: Comparison | None) -> Iterator[Reason]:
    """Rows that were skipped, or that no judge saw, leave a budget unmeasured."""
    for name, budget in () if summary.skipped else gate.metrics.items():
        code = USAGE_BUDGET if name in USAGE_METRICS else SCORE_BUDGET
        if (grader := summary.graders.get(name)) and grader.accuracy is None:
            continue
        if budget.is_absolute:
            yield from (Reason(code, it) for it in _limits(name, budget, summary.metrics.get(name)))
        if budget.is_relative:
            yield from (Reason(code, it) for it in _changes(name, budget, comparison))


def _limits(name: str, budget: Budget, metric: Metric | None) -> Iterator[str]:
    if not metric or metric.mean is None:
        lacking = f"{counted(metric.missing, 'row')} had" if metric else "every row had"
        yield f"The gate has a budget on {name}, and its mean is unknown: {lacking} no value."
        return
    slack, found = (
        _ROUNDING * abs(metric.mean),
        f"The mean of {name} is {figure(name, metric.mean)}",
    )
    found += f", with 0 for {counted(metric.missing, 'row')} that had no value" * bool(
        metric.missing
    )
    if budget.min is not None and metric.mean + slack < budget.min:
        yield f"{found}; the gate needs {figure(name, budget.min)}."
    if budget.max is not None and metric.mean - slack > budget.max:
        yield f"{found}; the gate allows {figure(name, budget.max)}."


def _changes(name: str, budget: Budget, comparison: Comparison | None) -> Iterator[str]:
    if not (comparison and (change := comparison.metrics.get(name))):
        yield f"No case has a value of {name} both here and in the baseline."
        return
    change = change.gated or change
    if change.missing:
        cases = counted(change.missing, "case")
        yield f"{cases} had a value of {name} in the baseline, and none here."
    if name not in USAGE_METRICS and (lost := comparison.only_in_first.count):
        yield (
            f"The suite no longer has {counted(lost, 'case')} of the baseline, which could hide a "
            f"change in {name}. Restore them, or accept this run."
        )
    if change.finding != "cannot_tell" and (past := _past_its_limit(name, budget, change)):
        yield f"{past}."


def _past_its_limit(name: str, budget: Budget, change: MetricChange) -> str | None:
    size, rose = abs(change.difference), change.difference > 0
    if (most := budget.max_rise if rose else budget.max_drop) is None:
        return None
    is_share = name in USAGE_METRICS
    if size <= (most * change.first if is_share else most) + _ROUNDING * abs(change.first):
        return None
    by = f" ({change.difference / change.first:+.0%})" if is_share and change.first else ""
    return (
        f"The mean of {name} {'rose' if rose else 'fell'} from {figure(name, change.first)} to "
        f"{figure(name, change.second)}{by} on {counted(change.cases, 'case')} (p-value "
        f"{p_in_words(change.p_value)}); the gate allows "
        f"{f'{most:.0%}' if is_share else figure(name, most)}"
    )


def budget_notes(gate: Gate, comparison: Comparison | None) -> Iterator[Reason]:
    """What the budgets let through, that a reader should still know."""
    for name, budget in gate.metrics.items():
        if not (budget.is_absolute or budget.is_relative):
            yield Reason(NOT_COMPARED, f"The budget on {name} needs a baseline, so it is left out.")
        if comparison and (change := comparison.metrics.get(name)):
            change = change.gated or change
            if change.finding == "cannot_tell" and (past := _past_its_limit(name, budget, change)):
                yield Reason(WITHIN_NOISE, f"{past}. So few cases cannot tell that from noise.")
