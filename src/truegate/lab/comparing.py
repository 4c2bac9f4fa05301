"""Any two runs side by side, case by case, with the cases that changed first."""

from collections import Counter
from fractions import Fraction
from functools import partial
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from truegate.analysis.case_pairs import paired_cases
from truegate.analysis.graders_in_common import left_out, status_without
from truegate.analysis.pairing import compare_reports, is_blind
from truegate.analysis.strictness import Treatment, is_less_strict, treatment
from truegate.core.comparison import Comparison
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import encode_sorted
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.lab.errors import Conflict
from truegate.lab.row_search import NO_CATEGORY, RowFilter, RowSearch
from truegate.lab.runs import Runs, readable_rows
from truegate.lab.values import Page, check_page

# In the order in which they are listed.
Change = Literal["regressed", "improved", "edited", "changed", "unpaired", "same"]
_ORDER: tuple[Change, ...] = get_args(Change)


class PairFilter(Struct, frozen=True):
    change: Change | Literal["less_strict"] | None = None
    search: str = ""
    category: str = ""


class Trials(Struct, frozen=True):
    """How a case did in one run, and the `position` of the row that shows it."""

    passed: int
    rows: int
    position: int


class Pair(Struct, frozen=True):
    """One case, with a row of each run: a trial that shows the change, if there are several.

    `edited`: the case itself differs. `changed`: its answers do, but not how often it passes.
    """

    change: Change
    first: Row | None
    second: Row | None
    less_strict: bool
    trials: tuple[Trials | None, Trials | None]


class SideBySide(Struct, frozen=True):
    """Where a comparison would mislead, there is none, and `problem` says why."""

    comparison: Comparison | None
    problem: str | None
    changes: dict[str, int]
    less_strict: int
    categories: list[str]
    pairs: Page[Pair]


class _Trial(Struct, gc=False):
    position: int
    case_id: str
    category: str
    case: int
    sources: dict[str, str] | None
    status: str
    answer: int
    treatment: Treatment | None


class _Case(NamedTuple):
    change: Change
    less_strict: bool
    sides: tuple[list[_Trial], list[_Trial]]

    @property
    def latest(self) -> _Trial:
        return (self.sides[1] or self.sides[0])[0]

    def trials(self, side: int) -> Trials | None:
        if not (own := self.sides[side]):
            return None
        passes = self.change == ("regressed", "improved")[side]
        shown = next((it for it in own if (it.status == "pass") == passes), own[0])
        return Trials(_passed(own), len(own), shown.position)


class _Compared(NamedTuple):
    comparison: Comparison | None
    problem: str | None
    cases: list[_Case]
    changes: dict[str, int]
    less_strict: int
    categories: list[str]


class Comparisons:
    def __init__(self, runs: Runs, rows: RowSearch) -> None:
        self._runs = runs
        self._rows = rows

    def comparison(self, first: str, second: str) -> Comparison:
        self._check_finished(first, second)
        reports = self._runs.report(first), self._runs.report(second)
        try:
            return compare_reports(*reports)
        except Refused as refusal:
            raise Conflict(str(refusal)) from None

    def side_by_side(
        self, run_ids: tuple[str, str], wanted: PairFilter, offset: int, limit: int
    ) -> SideBySide:
        check_page(offset, limit)
        self._check_finished(*run_ids)
        found = self._runs.derived(_compared, *run_ids)
        cases = self._filtered(found.cases, run_ids, wanted)
        shown = [(it, it.trials(0), it.trials(1)) for it in cases[offset : offset + limit]]
        left = self._read(run_ids[0], [it for _, it, _ in shown])
        right = self._read(run_ids[1], [it for _, _, it in shown])
        pairs = [
            Pair(it.change, left.get(one), right.get(other), it.less_strict, (one, other))
            for it, one, other in shown
        ]
        counts = found.changes, found.less_strict, found.categories
        page = Page.of(pairs, offset, len(cases))
        return SideBySide(found.comparison, found.problem, *counts, page)

    def _check_finished(self, *run_ids: str) -> None:
        for run_id in run_ids:
            if (opened := self._runs.ended(run_id)).stored.status == "stopped":
                how = (
                    "Resume its evaluation." if opened.dataset else f"Run: truegate resume {run_id}"
                )
                raise Conflict(f"Run {run_id} is unfinished, so it cannot be compared.", how)

    def _filtered(
        self, cases: list[_Case], run_ids: tuple[str, str], wanted: PairFilter
    ) -> list[_Case]:
        if wanted.change == "less_strict":
            cases = [it for it in cases if it.less_strict]
        elif wanted.change:
            cases = [it for it in cases if it.change == wanted.change]
        if wanted.category:
            cases = [it for it in cases if (it.latest.category or NO_CATEGORY) == wanted.category]
        if not (needle := wanted.search.strip().casefold()):
            return cases
        search = RowFilter(search=needle)
        hits = [set(self._rows.matching(self._runs.ended(it), search)) for it in run_ids]
        cases = [
            case
            for case in cases
            if any(it.position in hits[side] for side in (0, 1) for it in case.sides[side])
        ]
        return sorted(cases, key=lambda it: it.latest.case_id.casefold() != needle)

    def _read(self, run_id: str, shown: list[Trials | None]) -> dict[Trials | None, Row]:
        found = readable_rows(self._runs.ended(run_id), [it.position for it in shown if it])
        rows = {it.position: it.row for it in found}
        return {it: rows[it.position] for it in shown if it}


def _compared(first: Report, second: Report) -> _Compared:
    try:
        comparison, problem = compare_reports(first, second), None
    except Refused as refusal:
        comparison, problem = None, str(refusal)
    blind = is_blind(first.plan, second.plan)
    # As in the comparison, only the graders in common say whether a row passes.
    dropped = left_out(comparison.dropped_graders if comparison else (), first.plan.graders)
    new = left_out(comparison.new_graders if comparison else (), second.plan.graders)
    gists = partial(_trial, first, dropped, blind), partial(_trial, second, new, blind)
    cases = [
        _Case(_change(*it), is_less_strict(*([t.treatment for t in own] for own in it)), it)
        for it in paired_cases(first, second, gists, blind=blind)
    ]
    cases.sort(key=_rank)
    counts = Counter(it.change for it in cases)
    return _Compared(
        comparison,
        problem,
        cases,
        {change: counts[change] for change in _ORDER},
        sum(it.less_strict for it in cases),
        sorted({it.latest.category or NO_CATEGORY for it in cases}),
    )


def _rank(case: _Case) -> float:
    """A case that fails more mildly than it did is as urgent as all but a regression."""
    return 0.5 if case.less_strict and case.change == "changed" else _ORDER.index(case.change)


def _trial(report: Report, ignored: frozenset[str], blind: bool, at: int, row: Row) -> _Trial:
    return _Trial(
        at,
        row.case_id,
        row.category,
        hash(digest_value(row.expected) if blind else row.case_hash),
        row.source_hashes or None,
        status_without(row, ignored),
        hash(encode_sorted([row.output, row.tool_calls])),
        treatment(report, row),
    )


def _passed(trials: list[_Trial]) -> int:
    return sum(it.status == "pass" for it in trials)


def _change(first: list[_Trial], second: list[_Trial]) -> Change:
    if not (first and second):
        return "unpaired"
    before, now = first[0].sources or {}, second[0].sources or {}
    if {it.case for it in second} - {it.case for it in first} or any(
        before[path] != now[path] for path in before.keys() & now.keys()
    ):
        return "edited"
    if any(it.status in ("skipped", "ungraded") for it in (*first, *second)):
        return "unpaired"
    if gain := Fraction(_passed(second), len(second)) - Fraction(_passed(first), len(first)):
        return "improved" if gain > 0 else "regressed"
    then, later = ({(it.status, it.answer) for it in own} for own in (first, second))
    return "same" if then == later else "changed"
