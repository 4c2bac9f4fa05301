"""What the runs on sabotaged answers show of a suite's graders and gate."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from truegate.analysis.release import lane_result
from truegate.analysis.saboteurs import ECHO, EMPTY, ERRORS, OTHER
from truegate.core.report import Report

SELFTEST_FORMAT = "truegate-selftest/1"
# The run on the right answers. It shows that the graders can pass anything at all.
EXPECTED = "expected"

Result = Literal["caught", "got through", "inconclusive"]


class Attempt(Struct, frozen=True, kw_only=True):
    """One saboteur's run. `codes` are those of the reasons that blocked it."""

    does: str
    result: Result
    rows: int
    passed: int
    indeterminate: int
    codes: list[str]


class Findings(Struct, frozen=True, kw_only=True):
    """`accept_anything` are cases that passed when empty, echoed and given another's answer."""

    saboteurs: dict[str, Attempt]
    accept_anything: list[str]
    expected_rows: int
    reject_expected: list[str]
    problem: str | None

    @property
    def passed(self) -> bool:
        return all(attempt.result == "caught" for attempt in self.saboteurs.values())


def findings(reports: Mapping[str, Report], does: Mapping[str, str], *, critical: bool) -> Findings:
    """`reports` are by saboteur, beside that of EXPECTED. `does` describes each saboteur."""
    graded = [report for name, report in reports.items() if name != ERRORS]
    # A judge that is down blocks every saboteur, and that proves nothing.
    blind = not any(it.summary.passed + it.summary.failed for it in graded)
    stopped = [it.reasons[0].message for it in reports.values() if it.status == "stopped"]
    control = reports.get(EXPECTED)
    return Findings(
        saboteurs={name: _attempt(reports[name], does[name], critical, blind) for name in does},
        accept_anything=_always_passed([reports[it] for it in (EMPTY, ECHO, OTHER) if it in does]),
        expected_rows=control.summary.rows if control else 0,
        reject_expected=_failed(control) if control else [],
        problem=stopped[0] if stopped else _first_problem(graded[0]) if blind else None,
    )


def _attempt(report: Report, does: str, critical: bool, blind: bool) -> Attempt:
    lane, summary = lane_result(report, "", critical=critical, optional=False), report.summary
    result: Result = "caught"
    if lane.verdict != "blocked":
        result = "got through"
    elif blind or report.status == "stopped":
        result = "inconclusive"
    return Attempt(
        does=does,
        result=result,
        rows=summary.rows,
        passed=summary.passed,
        indeterminate=summary.indeterminate,
        codes=list(dict.fromkeys(it.code for it in lane.reasons if it.code not in report.labels)),
    )


def _always_passed(reports: Sequence[Report]) -> list[str]:
    """The reports have the same rows in the same order."""
    passes: dict[str, bool] = {}
    for rows in zip(*(report.rows for report in reports), strict=True):
        case = rows[0].case_id
        passes[case] = passes.get(case, True) and all(row.status == "pass" for row in rows)
    return [case for case, passed in passes.items() if passed]


def _failed(report: Report) -> list[str]:
    return list(dict.fromkeys(row.case_id for row in report.rows if row.status != "pass"))


def _first_problem(report: Report) -> str:
    return f"The graders decided no row. The first: {report.rows[0].problem}"
