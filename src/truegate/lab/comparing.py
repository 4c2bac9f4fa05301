"""Any two runs side by side, with the cases that changed first."""

from typing import Literal

from msgspec import Struct

from truegate.analysis.identity import CaseIndex
from truegate.analysis.pairing import compare_reports, is_blind
from truegate.core.comparison import Comparison
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.lab.errors import Conflict
from truegate.lab.runs import Runs, readable_rows
from truegate.lab.values import Page, check_page

Change = Literal["regressed", "improved", "edited", "changed", "unpaired", "same"]
_Positions = dict[Change, list[tuple[int | None, int | None]]]
_ORDER: tuple[Change, ...] = ("regressed", "improved", "edited", "changed", "unpaired", "same")


class Pair(Struct, frozen=True):
    """`edited`: the case itself differs. `changed`: its answer does, but not whether it passes."""

    change: Change
    first: Row | None
    second: Row | None


class SideBySide(Struct, frozen=True):
    """Where a comparison would mislead, there is none, and `problem` says why."""

    comparison: Comparison | None
    problem: str | None
    changes: dict[str, int]
    pairs: Page[Pair]


class Comparisons:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def comparison(self, first: str, second: str) -> Comparison:
        reports = self._runs.report(first), self._runs.report(second)
        try:
            return compare_reports(*reports)
        except Refused as refusal:
            raise Conflict(str(refusal)) from None

    def side_by_side(self, first: str, second: str, offset: int, limit: int) -> SideBySide:
        check_page(offset, limit)
        comparison, problem, found = self._runs.derived(_compared, first, second)
        ordered = [(change, *positions) for change in _ORDER for positions in found[change]]
        shown = ordered[offset : offset + limit]
        left = self._rows(first, [at for _, at, _ in shown])
        right = self._rows(second, [at for _, _, at in shown])
        pairs = [Pair(change, left.get(one), right.get(other)) for change, one, other in shown]
        changes: dict[str, int] = {change: len(found[change]) for change in _ORDER}
        return SideBySide(comparison, problem, changes, Page.of(pairs, offset, len(ordered)))

    def _rows(self, run_id: str, positions: list[int | None]) -> dict[int | None, Row]:
        found = readable_rows(self._runs.ended(run_id), [at for at in positions if at is not None])
        return {it.position: it.row for it in found}


def _compared(first: Report, second: Report) -> tuple[Comparison | None, str | None, _Positions]:
    try:
        comparison, problem = compare_reports(first, second), None
    except Refused as refusal:
        comparison, problem = None, str(refusal)
    return comparison, problem, _paired(first, second)


def _paired(first: Report, second: Report) -> _Positions:
    found: _Positions = {change: [] for change in _ORDER}
    blind = is_blind(first.plan, second.plan)
    before = {
        (row.case_id, row.repeat): (at, _gist(row, blind)) for at, row in enumerate(first.rows)
    }
    index, ids = CaseIndex.of(first.rows)
    for at, row in enumerate(second.rows):
        place = index.by_id(row.case_id) if blind else index.find(row)
        if place is not None and (earlier := before.pop((ids[place], row.repeat), None)):
            found[_change(earlier[1], _gist(row, blind))].append((earlier[0], at))
        else:
            found["unpaired"].append((None, at))
    found["unpaired"] += [(at, None) for at, _ in before.values()]
    return found


def _gist(row: Row, blind: bool) -> tuple[int, str, int]:
    case = digest_value(row.expected) if blind else row.case_hash
    return hash(case), row.status, hash(digest_value([row.output, row.tool_calls]))


def _change(first: tuple[int, str, int], second: tuple[int, str, int]) -> Change:
    if first[0] != second[0]:
        return "edited"
    if {first[1], second[1]} & {"skipped", "ungraded"} and first[1] != second[1]:
        return "unpaired"
    if (first[1] == "pass") != (second[1] == "pass"):
        return "improved" if second[1] == "pass" else "regressed"
    return "same" if first == second else "changed"
