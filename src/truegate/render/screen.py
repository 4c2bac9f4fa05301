"""A report on one screen: verdict, reasons, rates, spend, and the first failures."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from rich.console import Console
from rich.text import Text

from truegate.analysis.verdict import PARTIAL
from truegate.core.jsontext import as_text
from truegate.core.records import Row
from truegate.core.report import GraderSummary, Report, Summary
from truegate.core.text import counted, excerpt, visible
from truegate.render import changes, facts, metrics, wording
from truegate.render.comparison import print_comparison
from truegate.render.confusion import print_confusion
from truegate.render.terminal import (
    STATUS_STYLES,
    VERDICT_STYLES,
    Cell,
    print_columns,
    print_facts,
    text,
)
from truegate.render.transcript import ends, row_name, steps

_FIRST_FAILURES = 3
_MOST_RATES = 8
# Where texts are shown at more length, so are more of an agent's steps.
_SHARE_OF_A_STEP = 12


def print_report(out: Console, report: Report, *, whole: bool = False) -> None:
    """With `whole`, every category is listed and the first failures are left to the caller."""
    part = report.verdict == "passed" and PARTIAL in report.labels
    style = "yellow" if part else VERDICT_STYLES[report.verdict]
    badge = Text(f" {report.verdict.upper()}{' IN PART' * part} ", f"bold reverse {style}")
    name = text(wording.run_name(report.plan), "bold")
    out.print(Text.assemble(badge, " ", name, (f"  run {visible(report.run_id)}", "dim")))
    for message in [*(it.message for it in report.reasons), *report.plan.provenance.warnings]:
        out.print(Text.assemble("  - ", text(message)))
    regressed = print_regressions(out, report, 20 if whole else _FIRST_FAILURES)
    gated = bool(report.comparison and report.comparison.blind_spot)
    out.print()
    print_facts(
        out,
        chain(
            changes.cases(report.comparison) if report.comparison and gated else (), _facts(report)
        ),
    )
    summary = report.summary
    print_confusion(out, summary, whole=whole)
    if graders := facts.grader_rates(summary):
        _print_rates(out, "Grader", graders, whole)
    if lines := [*metrics.lines(report)]:
        out.print()
        print_columns(out, metrics.HEADINGS, lines, right=(1,))
    if summary.categories:
        _print_rates(out, "Category", summary.categories, whole)
    if report.comparison and (whole or not gated):
        out.print()
        print_comparison(out, report.comparison, whole=whole)
    if report.comparison and gated and not whole:
        print_facts(out, metrics.changes(report.comparison))
    if report.comparison and gated:
        out.print()
        out.print(text(report.comparison.blind_spot, "dim"))
    # Beside a baseline, the first failures are mostly known ones.
    if not (whole or regressed or (gated and report.verdict != "blocked")):
        print_first_failures(out, report, _FIRST_FAILURES, "First")


def print_regressions(out: Console, report: Report, most: int, lead: str = "") -> bool:
    """With the old and the new answers. False if there are none."""
    if not (found := changes.regressions(report, most)):
        return False
    length = max(min(out.width, 140) - 14, 40)
    out.print()
    for it in found:
        name, problem = text(excerpt(it.row.case_id, 60), "bold"), excerpt(it.row.problem, 300)
        style = "yellow" if it.word == "unconfirmed" else "red"
        out.print(Text.assemble(text(lead), (it.word, style), " ", name, "  ", text(problem)))
        asked = None if report.plan.target["type"] == "policy" else as_text(it.row.input)
        for label, value in {"input ": asked, "before": it.before, "now   ": it.now}.items():
            if value is not None:
                out.print(Text.assemble((f"    {label}  ", "dim"), text(excerpt(value, length))))
    if (count := changes.regression_count(report)) > len(found):
        out.print(text(f"The first {len(found)} of {count:,} cases that regressed.", "dim"))
    return True


def print_first_failures(out: Console, report: Report, most: int, lead: str) -> None:
    missed = report.summary.failed + report.summary.indeterminate
    if missed and (first := list(islice(report._unpassed(), most))):
        out.print()
        out.print(text(f"{lead} {len(first)} of {counted(missed, 'row')} not passed", "dim"))
        print_rows(out, first, report, max(min(out.width, 140) - 14, 40))


def unpassed(report: Report) -> Iterator[Row]:
    return (row for row in report.rows if row.status in ("fail", "indeterminate"))


def _facts(report: Report) -> Iterator[tuple[str, Cell]]:
    summary, plan = report.summary, report.plan
    interval = f"  (95% interval {wording.span(summary.interval)})" if summary.interval else ""
    yield "Accuracy", Text.assemble((wording.rate(summary.accuracy), "bold"), interval)
    if (classifier := summary.classifier) and classifier.negative:
        yield "False positives", wording.proportion(classifier.false_positives)
        yield "Misses", wording.proportion(classifier.misses)
    yield from facts.rows(summary)
    for name, grader in summary.graders.items():
        yield excerpt(name, 20), wording.verdicts(grader.verdicts)
    reported = ", ".join(plan.provenance.reported_models.get("target", ()))
    served = f" (reported as {reported})" if reported not in ("", plan.target.get("model")) else ""
    yield "Target", excerpt(wording.target_name(plan) + served, 200)
    if (latency := summary.latency_ms).p95:
        yield "Latency", f"p50 {wording.duration(latency.p50)}, p95 {wording.duration(latency.p95)}"
    yield "Reruns", f"{len(report.reruns):,}" if report.reruns else ""
    yield "Spend", wording.spending(report.spend)
    yield "Commit", wording.commit(plan.provenance) if report.comparison else ""


def _print_rates(
    out: Console, heading: str, rates: Mapping[str, Summary | GraderSummary], whole: bool
) -> None:
    items = list(rates.items())
    if len(items) > _MOST_RATES:
        items.sort(key=lambda item: item[1].accuracy or 0)
    shown = items if whole else items[:_MOST_RATES]
    rows = [
        (
            excerpt(name, 40) or "(none)",
            wording.passed(it),
            wording.rate(it.accuracy),
            wording.span(it.interval),
            text(f"{it.indeterminate:,} indeterminate" if it.indeterminate else "", "yellow"),
        )
        for name, it in shown
    ]
    out.print()
    print_columns(out, (heading, "Passed", "Rate", "95% interval", ""), rows, right=(1, 2))
    if len(shown) < len(items):
        out.print(text(f"The weakest {len(shown)} of {len(items):,}.", "dim"))


def _print_steps(out: Console, row: Row, length: int) -> None:
    found = list(steps(row))
    found = found[1:] if found[0].kind == "user" else found  # That is the input.
    for step in ends(found, max(length // _SHARE_OF_A_STEP, 10)):
        title, said = (
            excerpt(step.title, 100),
            excerpt(step.text, max(length - len(step.title), 60)),
        )
        style = "red" if step.kind in ("tool fail", "indeterminate") else "dim"
        out.print(Text.assemble("      ", text(title, style), "  " if said else "", text(said)))


def print_rows(out: Console, rows: Iterable[Row], report: Report, length: int) -> None:
    """Each row's problem, input and answer, cut to `length` characters."""
    repeated = report.plan.selection.repeated
    for row in rows:
        name = row_name(row, repeated, 60)
        status = text(row.status, STATUS_STYLES[row.status])
        problem = text(excerpt(row.problem, max(length, 300)))
        out.print(Text.assemble(status, " ", text(name, "bold"), "  " if problem else "", problem))
        shown = {"input ": row.input, "output": row.output, "context": row.context}
        if report.plan.target["type"] == "policy":  # Its input is a hash, which explains nothing.
            shown = {"reason": None if row.error else row.details.get("reason")}
        for label, value in (shown | {"state ": row.state}).items():
            if label == "output" and row.model_calls:
                _print_steps(out, row, length)
            if value is not None:
                out.print(
                    Text.assemble((f"    {label}  ", "dim"), text(excerpt(as_text(value), length)))
                )
