"""Comparing several runs with the first, allowing for the number of comparisons."""

from collections.abc import Sequence
from fractions import Fraction

from truegate.analysis.baseline import RunBaseline, with_row
from truegate.analysis.findings import finding, other_graders, other_rules
from truegate.analysis.pairing import compare_reports, is_blind
from truegate.core.baseline import CaseCounts
from truegate.core.comparison import MOST_LISTED, Comparison
from truegate.core.errors import Refused
from truegate.core.jsontext import as_text
from truegate.core.report import Report
from truegate.core.text import counted, excerpt
from truegate.core.variants import Change, GridRow, Result, Variant, Variants
from truegate.stats.paired import holm

MOST_VARIANTS = 100


def compare_variants(reports: Sequence[Report]) -> Variants:
    if not 1 < len(reports) <= MOST_VARIANTS:
        raise Refused(f"A comparison takes 2 to {MOST_VARIANTS} runs, not {len(reports):,}.")
    first, *others = reports
    pairs = [compare_reports(first, other) for other in others]
    changes = list(map(_change, pairs, holm([it.p_value for it in pairs])))
    variants = list(map(_variant, reports, _names(reports), [None, *changes]))
    ids = list(dict.fromkeys(row.case_id for row in first.rows))
    columns = [_column(first, report, len(ids)) for report in reports]
    rows = list(zip(*columns, strict=True))
    differ = [len({it and Fraction(it.passed, it.rows) for it in row}) > 1 for row in rows]
    listed = sorted(range(len(ids)), key=lambda at: not differ[at])[:MOST_LISTED]
    notes = {note: None for it in pairs for note in (other_graders(it), other_rules(it)) if note}
    return Variants(
        suite=first.plan.suite,
        created_at=reports[-1].created_at,
        variants=variants,
        cases=len(ids),
        differing=sum(differ),
        grid=[GridRow(ids[at], list(map(_result, rows[at]))) for at in listed],
        sentence=" ".join([_sentence(variants), *notes]),
    )


def _names(reports: Sequence[Report]) -> list[str]:
    """The name that each was given, its values in a matrix, or else the end of its id."""
    names = []
    for report in reports:
        cell = report.plan.matrix
        values = ", ".join(map(as_text, cell.values.values())) if cell else None
        names.append(excerpt(values or report.plan.name or report.run_id[-6:], 40))
    return [
        f"{name} ({report.run_id[-6:]})" if names.count(name) > 1 else name
        for name, report in zip(names, reports, strict=True)
    ]


def _change(found: Comparison, adjusted: float) -> Change:
    return Change(
        cases=found.cases,
        difference=found.difference,
        interval=found.interval,
        improved=found.improved,
        regressed=found.regressed,
        p_value=found.p_value,
        holm_p_value=adjusted,
        finding=finding(found.difference, adjusted),
    )


def _variant(report: Report, name: str, change: Change | None) -> Variant:
    summary = report.summary
    return Variant(
        name=name,
        run_id=report.run_id,
        labels=report.labels,
        accuracy=summary.accuracy,
        interval=summary.interval,
        indeterminate=summary.indeterminate,
        cost_usd=report.spend.cost_usd,
        latency_p50_ms=summary.latency_ms.p50 or None,
        latency_p95_ms=summary.latency_ms.p95 or None,
        change=change,
    )


def _column(first: Report, report: Report, cases: int) -> list[CaseCounts | None]:
    """How each case of the first run did in this one."""
    plan = report.plan
    blind = is_blind(first.plan, plan)
    baseline = RunBaseline(first, plan.graders, plan.gate, plan.provenance.rules, blind=blind)
    column: list[CaseCounts | None] = [None] * cases
    for row in report.rows:
        prior, place = baseline.prior(row), baseline.place_of(row)
        if prior and place is not None and not (prior.changed or row.status == "skipped"):
            column[place] = with_row(column[place] or CaseCounts(0, 0), row.status)
    return column


def _result(counts: CaseCounts | None) -> Result | None:
    return Result(counts.passed, counts.rows, counts.indeterminate) if counts else None


def _sentence(variants: Sequence[Variant]) -> str:
    first, *others = variants
    found = [
        f"{kind} than {first.name}: {'; '.join(names)}"
        for kind in ("better", "worse")
        if (names := [it.name for it in others if it.change and it.change.finding == kind])
    ]
    told = ", and ".join(found) or f"no variant can be told from {first.name}"
    return f"Allowing for {counted(len(others), 'comparison')}, {told}."
