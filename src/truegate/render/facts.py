"""Labelled facts about a run, a release and a comparison, the same in Markdown and HTML."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import msgspec

from truegate.analysis.findings import edited, p_in_words, signed, signed_span
from truegate.core.comparison import CategoryChange, Comparison, Shift
from truegate.core.jsontext import as_text
from truegate.core.money import show_usd
from truegate.core.release import CheckResult, GateReport
from truegate.core.report import GraderSummary, Report, Summary
from truegate.core.text import counted, excerpt
from truegate.render import metrics, wording
from truegate.render.outline import marks
from truegate.render.strictness import strictness_facts

Facts = Iterator[tuple[str, str]]
_Rated = TypeVar("_Rated", bound=Summary | GraderSummary)


def cost(usd: float | None) -> str:
    return "unknown" if usd is None else show_usd(usd)


def latency(milliseconds: float | None) -> str:
    return wording.duration(milliseconds) if milliseconds else "n/a"


def ending(check: CheckResult) -> str:
    return (check.error or "no exit code") if check.exit_code is None else f"exit {check.exit_code}"


def weakest(rates: Mapping[str, _Rated], most: int) -> list[tuple[str, _Rated]]:
    """Those with no rate, such as a category that was skipped whole, come last."""
    return sorted(rates.items(), key=lambda it: (it[1].accuracy is None, it[1].accuracy))[:most]


def grader_rates(summary: Summary) -> dict[str, GraderSummary]:
    """Those worth a table. A score that no row failed is shown by its mean alone."""
    rates = {
        name: it for name, it in summary.graders.items() if it.mean is None or it.passed < it.rows
    }
    return rates if len(summary.graders) > 1 else {}


def most_fallen(comparison: Comparison, most: int) -> list[tuple[str, CategoryChange]]:
    changes = comparison.categories.items()
    return sorted(changes, key=lambda it: (it[1].finding != "worse", it[1].difference))[:most]


def verdict_groups(summary: Summary, judge: str) -> list[tuple[str, dict[str, int]]]:
    """A judge's verdicts over all rows, then by category, then by tag.

    `none` counts the rows that it could not judge. The summary has no such count for a tag.
    """
    whole = summary.graders[judge]
    parts = [(name or "(none)", it.graders.get(judge)) for name, it in summary.categories.items()]
    groups = [
        (name, it.verdicts | {"none": it.indeterminate})
        for name, it in [("All", whole), *parts]
        if it and it.verdicts
    ]
    return [*groups, *whole.verdicts_by_tag.items()]


def interval_name(report: Report) -> str:
    if report.settlement:
        return "95% interval, valid under stopping,"
    by = report.plan.cluster_by
    return f"95% interval, clustered by {excerpt(by, 40)}," if by else "95% interval"


def rows(summary: Summary) -> Facts:
    cases = f" ({counted(summary.cases, 'case')})" if summary.cases != summary.rows else ""
    yield "Rows", f"{summary.rows:,}{cases}: {wording.row_counts(summary)}"
    if (k := len(summary.pass_hat_k)) > 1:
        yield f"pass^{k}", f"{wording.rate(summary.pass_hat_k[str(k)])} pass all {k} trials"
    if (k := len(summary.pass_at_k)) > 1:
        yield f"pass@{k}", f"{wording.rate(summary.pass_at_k[str(k)])} pass at least one of {k}"
    if summary.flaky:
        yield "Flaky", wording.flaky(summary)


def results(report: Report) -> Facts:
    summary = report.summary
    interval = f" ({interval_name(report)} {wording.span(summary.interval)})"
    yield "Accuracy", wording.rate(summary.accuracy) + interval * bool(summary.interval)
    if (classifier := summary.classifier) and classifier.negative:
        yield "False positives", wording.proportion(classifier.false_positives)
        yield "Misses", wording.proportion(classifier.misses)
    yield from rows(summary)
    if (times := summary.latency_ms).p95:
        yield "Latency", f"p50 {latency(times.p50)}, p95 {latency(times.p95)}"
    yield "Spend", wording.spending(report.spend)
    yield "Target", wording.target_name(report.plan)
    yield "Run", f"{report.run_id}, {report.status}"


def provenance(report: Report) -> Facts:
    plan, pins = report.plan, report.plan.provenance
    budgets = [
        f"{name} {as_text(msgspec.to_builtins(value))}"
        for name, value in msgspec.structs.asdict(plan.gate).items()
        if value is not None and value is not False and value not in ((), {})
        if name != "confirm" or plan.gate.block_if_worse
    ]
    chosen = f"{plan.selection.cases:,} of {counted(plan.dataset.cases, 'case')}"
    found = {
        "Run": f"{report.run_id}, {report.status}",
        "Target": wording.target_name(plan),
        "Spend": wording.spending(report.spend),
        "Round": plan.caps.round and plan.caps.round.id,
        "Gate": ", ".join(budgets) or "Every row must pass",
        "Selection": f"{chosen} ({plan.selection.method})",
        "Dataset": f"{plan.dataset.path or 'inline'} {plan.dataset.digest}",
        "Models": "; ".join(
            f"{it.used_by}: {it.model} ({it.source})" for it in pins.models if it.model
        ),
        "Reported models": "; ".join(
            f"{by}: {', '.join(it)}" for by, it in pins.reported_models.items()
        ),
        "Baseline": plan.baseline
        and f"{plan.baseline.path or plan.baseline.run_id} {plan.baseline.digest}",
        "Regrade of": plan.parent,
        "Name": plan.name,
        "Commit": pins.commit,
        "Uncommitted changes": pins.changes,
        "Generation": pins.generation,
        "Suite digest": pins.suite_digest,
        "Report digest": report.digest,
        "Truegate": f"{pins.truegate}, rules {pins.rules} {pins.truegate_digest or ''}",
        "Limits": " ".join(pins.limits),
    }
    return ((label, excerpt(value, 1000)) for label, value in found.items() if value)


def release(gate: GateReport) -> Facts:
    if gate.commit:
        yield "Commit", gate.commit + ", with uncommitted changes" * bool(gate.dirty)
    if gate.runner:
        yield "Runner", gate.runner
    yield "Live answers", "required" if gate.require_live else "not required"
    yield "Platform", ", ".join(f"{name} {value}" for name, value in gate.platform.items())
    for path, digest in gate.artifacts.items():
        yield "Artifact", f"{path} {digest or 'matched no file'}"


def comparison(found: Comparison) -> Facts:
    for label, side in (("First", found.first), ("Second", found.second)):
        errors = [f"{side.indeterminate:,} indeterminate"] * bool(side.indeterminate)
        about = ", ".join([side.title, *marks(side.labels), *errors])
        yield label, f"{wording.rate(side.rate)}: {about}"
    spread = f"95% interval {signed_span(found.interval)}"
    yield "Difference", f"{signed(found.difference)} points ({spread})"
    yield "p-value", p_in_words(found.p_value)
    yield "Paired", f"{found.cases:,}: {found.improved:,} improved, {found.regressed:,} regressed"
    for label, part in (
        ("Only in the first", found.only_in_first),
        ("Only in the second", found.only_in_second),
        ("Changed", found.changed),
    ):
        if part.count:
            names = excerpt(", ".join(part.ids[:20]), 200)
            yield label, f"{counted(part.count, 'case')}, not paired, such as {names}"
    if found.edits:
        yield "Edits", edited(found, 10)
    yield from strictness_facts(found.strictness, 20)
    if found.skipped:
        yield "Skipped", f"{counted(found.skipped, 'case')}, by stopping early"
    yield from metrics.changes(found)
    if found.first.path:  # A baseline file has none of these.
        return
    yield from _shift("Cost a row", found.cost_usd_per_row, cost)
    yield from _shift("p50 latency", found.latency_p50_ms, latency)
    yield from _shift("p95 latency", found.latency_p95_ms, latency)


def _shift(label: str, shift: Shift, show: Callable[[float | None], str]) -> Facts:
    if shift.first or shift.second:
        yield label, f"{show(shift.first)} to {show(shift.second)}"
