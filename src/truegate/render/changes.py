"""What changed since a run's baseline, the same in the terminal, the Markdown and the HTML."""

from collections.abc import Iterator
from typing import NamedTuple

from truegate.analysis.findings import edited, signed, signed_span
from truegate.analysis.metric_budgets import SCORE_BUDGET, USAGE_BUDGET
from truegate.analysis.verdict import NOT_EVIDENCE, PARTIAL
from truegate.analysis.worse import REGRESSED, named
from truegate.core.comparison import Comparison, regressed_ids
from truegate.core.jsontext import as_text
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.core.text import command_line, counted, percent
from truegate.render.transcript import Passage, ends, input_of, shortened

_MOST_MESSAGES, _CHARACTERS = 6, 2000
# The reasons to block that a new baseline takes away.
_ACCEPTABLE = {
    SCORE_BUDGET,
    USAGE_BUDGET,
    *REGRESSED,
    "retired_cases",
    "not_in_baseline",
    "new_grader",
}


class Regressed(NamedTuple):
    """A row of a case that regressed. `before` is the baseline's answer, if it was at hand."""

    row: Row
    word: str
    note: str
    before: str | None

    @property
    def now(self) -> str | None:
        return None if self.row.output is None else as_text(self.row.output)


def regressions(report: Report, most: int) -> list[Regressed]:
    """The first of them, the confirmed before the others."""
    if not (found := report.comparison):
        return []
    told = {it.case_id: (it.finding, it.note) for it in found.regressions}
    return [
        Regressed(
            row, *told.get(row.case_id, ("regressed", "")), found.old_answers.get(row.case_id)
        )
        for row in report._regressed(most)
    ]


def exchange(report: Report, regressed: Regressed) -> list[Passage]:
    """What was asked, and the answers before and now. A policy's input is never shown."""
    row = regressed.row
    asked = [] if report.plan.target["type"] == "policy" else ends(input_of(row), _MOST_MESSAGES)
    answers = {"Before": regressed.before, "Now": regressed.now}
    said = [Passage("assistant", title, it) for title, it in answers.items() if it is not None]
    return [shortened(it, _CHARACTERS) for it in (*asked, *said)]


def regression_count(report: Report) -> int:
    found = report.comparison
    return (
        len(regressed_ids(found)) if found and found.blind_spot else found.regressed if found else 0
    )


def cases(found: Comparison) -> Iterator[tuple[str, str]]:
    """The other cases that a reviewer should know of, and then the change overall."""
    mended = [it.case_id for it in found.improved_cases]
    for label, ids, count in (
        ("Flaky", found.flaky, len(found.flaky)),
        ("Mended", mended, found.improved),
        ("New", found.only_in_second.ids, found.only_in_second.count),
        ("Changed", found.changed.ids, found.changed.count),
        ("Retired", found.only_in_first.ids, found.only_in_first.count),
    ):
        if count:
            how = " (failed, then passed again)" * (label == "Flaky")
            yield label, f"{count:,}: {named(ids, count)}{how}"
    if found.edits:
        yield "Edits", edited(found)
    rates = f"{percent(found.first.rate)} in {found.first.title}, {percent(found.second.rate)} now"
    change = f"{signed(found.difference)} points, 95% interval {signed_span(found.interval)}"
    yield "Overall", f"{rates} ({change}; {counted(found.cases, 'paired case')})"


def accept_command(report: Report, store: str | None = None, own: str | None = None) -> str | None:
    """The command that makes this run the baseline, if that is the way on.

    `own` is the file that its suite names, whether or not the run was held to it.
    """
    codes = {reason.code for reason in report.reasons}
    if report.status != "complete" or {PARTIAL, *NOT_EVIDENCE, "critical"} & {
        *report.labels,
        *codes,
    }:
        return None
    if not (path := _to_update(report, own)):
        return None
    words = ["baseline", report.run_id, "--output", path]
    return command_line("truegate", *words, *(["--store", store] if store else []))


def _to_update(report: Report, own: str | None) -> str | None:
    found, pin = report.comparison, report.plan.baseline
    if not (found and pin):
        return own
    if pin.left_out:
        return None
    if _ACCEPTABLE & {reason.code for reason in report.reasons}:
        return pin.path or own or "baseline.jsonl"
    moved = found.only_in_second.count or found.only_in_first.count or found.changed.count
    return (pin.path or own) if moved or found.new_graders or found.dropped_graders else None
