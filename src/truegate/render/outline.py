"""What every format shows. A run, a matrix and a release are a verdict, reasons and named runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

from truegate.analysis.verdict import PARTIAL
from truegate.core.comparison import Comparison
from truegate.core.release import CheckResult, GateReport, LaneResult, Release
from truegate.core.report import MATRIX_FORMAT, Reason, Report, Summary, Verdict
from truegate.core.text import counted
from truegate.core.variants import Variants
from truegate.render.wording import cell_name

WORST_FIRST: tuple[Verdict, ...] = ("blocked", "advisory", "passed")

_DISCLOSURES = {
    "recorded": "Simulated: recorded answers say nothing of the code as it is now.",
    "replayed": "Replayed: the model calls were answered from a file, so this is not live.",
    "reused": "Reused: some model calls were made by earlier runs, so this is not live.",
    "diagnostic": "A diagnostic run is not evidence.",
    "seeded": "Seeded: answers were corrupted on purpose, to prove that the gate can fail.",
}


class Section(Struct, frozen=True, kw_only=True):
    """A run, a cell of a matrix or a lane. A lane that could not run has no report."""

    name: str
    verdict: Verdict
    reasons: Sequence[Reason]
    labels: Sequence[str]
    report: Report | None
    summary: Summary | None
    critical: bool = False
    optional: bool = False

    @property
    def blocks(self) -> bool:
        return self.verdict == "blocked" and not self.optional

    @property
    def has_errors(self) -> bool:
        return not self.summary or bool(self.summary.indeterminate)

    @property
    def badge(self) -> str:
        return badge(self.verdict, self.has_errors, self.labels)

    @property
    def marks(self) -> list[str]:
        roles = ["critical"] * self.critical + ["optional"] * self.optional
        return [*roles, *marks(self.labels)]

    @property
    def notes(self) -> list[str]:
        warnings = self.report.plan.provenance.warnings if self.report else []
        allowed = [] if self.verdict == "blocked" else _allowed([self])
        return [*_notes(self.reasons, self.labels), *allowed, *_stopping(self.summary), *warnings]

    @property
    def comparison(self) -> Comparison | None:
        return self.report.comparison if self.report else None


class Outline(Struct, frozen=True, kw_only=True):
    """A comparison has a finding in place of a verdict, and no sections."""

    kind: Literal["run", "matrix", "release", "comparison", "variants"]
    format: str
    title: str
    created_at: str
    verdict: str
    reasons: Sequence[Reason]
    labels: Sequence[str]
    sections: Sequence[Section] = ()
    checks: Mapping[str, CheckResult] = field(default_factory=dict)
    gate: GateReport | None = None
    comparison: Comparison | None = None
    variants: Variants | None = None

    @property
    def blocked(self) -> bool:
        return self.verdict in ("blocked", "worse")

    @property
    def badge(self) -> str:
        if self.comparison:
            return finding_badge(self.comparison)
        return badge(self.verdict, any(it.has_errors for it in self.sections), self.labels)

    @property
    def marks(self) -> list[str]:
        return marks(self.labels)

    @property
    def notes(self) -> list[str]:
        """All that a reader must know beside the verdict."""
        if self.kind == "run":
            return self.sections[0].notes
        notes = _notes(self.reasons, self.labels)
        if self.comparison:
            errors = _errors(self.comparison)
            notes += [f"Counted as wrong: {counted(errors, 'indeterminate row')}."] * bool(errors)
        return notes if self.blocked else [*notes, *_allowed(self.sections)]


def badge(verdict: str, has_errors: bool, labels: Sequence[str] = ()) -> str:
    """Only a bare `passed` or `better` is drawn green: never one with errors, or of some cases."""
    if has_errors and verdict in ("passed", "better"):
        return f"{verdict}_with_errors"
    return "passed_in_part" if verdict == "passed" and PARTIAL in labels else verdict


def _errors(comparison: Comparison) -> int:
    return comparison.first.indeterminate + comparison.second.indeterminate


def finding_badge(comparison: Comparison) -> str:
    if (
        comparison.finding == "better"
        and comparison.strictness
        and comparison.strictness.misses_more
    ):
        return "better_but_misses_more"
    return badge(comparison.finding, bool(_errors(comparison)))


def _allowed(sections: Sequence[Section]) -> list[str]:
    """What a verdict that does not block would otherwise hide."""
    summaries = [it.summary for it in sections if it.summary]
    counts = {
        "failed row": sum(it.failed for it in summaries),
        "indeterminate row": sum(it.indeterminate for it in summaries),
        "blocked optional lane": sum(it.verdict == "blocked" for it in sections),
    }
    found = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    return [f"Not everything passed. The gate let through {found}."] if found else []


def _stopping(summary: Summary | None) -> Iterator[str]:
    divided = summary and (summary.categories or summary.classifier or len(summary.graders) > 1)
    if summary and summary.skipped and divided:
        yield "The intervals of categories, graders and labels do not allow for stopping early."


def marks(labels: Iterable[str]) -> list[str]:
    return ["recorded (simulated)" if label == "recorded" else label for label in labels]


def _notes(reasons: Sequence[Reason], labels: Sequence[str]) -> list[str]:
    explained = {reason.code for reason in reasons}
    unsaid = [text for it, text in _DISCLOSURES.items() if it in labels and it not in explained]
    return [*(reason.message for reason in reasons), *unsaid]


def _union(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(label for labels in lists for label in labels))


def _run(report: Report) -> Section:
    cell = report.plan.matrix
    return Section(
        name=cell_name(cell) if cell else report.plan.suite,
        verdict=report.verdict,
        reasons=report.reasons,
        labels=report.labels,
        report=report,
        summary=report.summary,
    )


def of_report(report: Report) -> Outline:
    section = _run(report)
    return Outline(
        kind="run",
        format=report.format,
        title=report.plan.suite + (f" ({section.name})" if report.plan.matrix else ""),
        created_at=report.created_at,
        verdict=report.verdict,
        reasons=report.reasons,
        labels=report.labels,
        sections=[section],
    )


def of_matrix(reports: Sequence[Report]) -> Outline:
    sections = [_run(report) for report in reports]
    reasons = [
        Reason(reason.code, f"{section.name}: {reason.message}")
        for section in sections
        for reason in section.reasons
        if reason.code not in _DISCLOSURES
    ]
    return Outline(
        kind="matrix",
        format=MATRIX_FORMAT,
        title=reports[0].plan.suite,
        created_at=reports[0].created_at,
        verdict=min((it.verdict for it in reports), key=WORST_FIRST.index),
        reasons=reasons,
        labels=_union(it.labels for it in reports),
        sections=sections,
    )


def _lane(name: str, lane: LaneResult, report: Report | None) -> Section:
    return Section(
        name=name,
        verdict=lane.verdict,
        reasons=lane.reasons,
        labels=_union([["recorded"] * lane.simulated, report.labels if report else []]),
        report=report,
        summary=lane.summary,
        critical=lane.critical,
        optional=lane.optional,
    )


def of_release(release: Release) -> Outline:
    gate = release.gate
    sections = [_lane(name, lane, release.reports.get(name)) for name, lane in gate.lanes.items()]
    return Outline(
        kind="release",
        format=gate.format,
        title=gate.release,
        created_at=gate.created_at,
        verdict=gate.verdict,
        reasons=gate.reasons,
        labels=_union([gate.labels, *(it.labels for it in sections)]),
        sections=sections,
        checks=gate.checks,
        gate=gate,
    )


def of_comparison(comparison: Comparison | Variants) -> Outline:
    if isinstance(comparison, Variants):
        return Outline(
            kind="variants",
            format=comparison.format,
            title=comparison.suite,
            created_at=comparison.created_at,
            verdict="compared",
            reasons=[Reason("compared", comparison.sentence)],
            labels=_union(it.labels for it in comparison.variants),
            variants=comparison,
        )
    first, second = comparison.first, comparison.second
    return Outline(
        kind="comparison",
        format=comparison.format,
        title=" to ".join(dict.fromkeys([first.suite, second.suite])),
        created_at=second.created_at,
        verdict=comparison.finding,
        reasons=[Reason(comparison.finding, comparison.sentence)],
        labels=_union([first.labels, second.labels]),
        comparison=comparison,
    )
