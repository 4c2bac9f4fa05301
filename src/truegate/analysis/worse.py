"""`block_if_worse`: the reasons to block a change that is worse than its baseline."""

from collections.abc import Iterator, Sequence

from truegate.analysis.findings import finding, p_in_words, points, signed_span
from truegate.core.comparison import Comparison, Regression
from truegate.core.report import Head, Reason
from truegate.core.text import counted, excerpt, some_of

# The one reason that more reruns could take away.
NOT_RERUN = "not_rerun"
REGRESSED = ("confirmed_regression", "worse_overall", NOT_RERUN, "max_regressions", "max_drop")


def named(ids: Sequence[str], count: int | None = None) -> str:
    return some_of([excerpt(name, 40) for name in ids[:5]], count or len(ids))


def _each(regressions: Sequence[Regression]) -> str:
    told = [f"{excerpt(it.case_id, 40)} ({it.note})" for it in regressions[:3]]
    return some_of(told, len(regressions))


def worse(comparison: Comparison) -> Iterator[Reason]:
    """Those that hold whatever any further rerun would show."""
    found, gated = comparison.regressions, comparison.gated
    if confirmed := [it for it in found if it.finding == "confirmed"]:
        cases = counted(len(confirmed), "case")
        yield Reason("confirmed_regression", f"{cases} regressed: {_each(confirmed)}.")
    if finding(gated.difference, gated.p_value) == "worse":
        yield Reason(
            "worse_overall",
            f"The pass rate fell by {points(gated.difference)} (95% interval "
            f"{signed_span(gated.interval)}; p-value {p_in_words(gated.p_value)}).",
        )
    if erred := [it.case_id for it in found if it.erred]:
        yield Reason(
            "regression_in_error",
            f"{counted(len(erred), 'case')} that always passed could not be answered or graded, "
            f"which no rerun excuses: {named(erred)}.",
        )
    if gated.retired:
        missing = comparison.only_in_first
        yield Reason(
            "retired_cases",
            f"The suite no longer has {counted(missing.count, 'case')} of the baseline: "
            f"{named(missing.ids, missing.count)}. Restore them, or accept this run.",
        )


def awaits_reruns(head: Head) -> bool:
    """Whether more reruns could change the verdict."""
    if any(reason.code == NOT_RERUN for reason in head.reasons):
        return True
    found = head.comparison.regressions if head.comparison else []
    return head.verdict != "blocked" and any(it.is_open for it in found)


def can_rerun_more(head: Head) -> bool:
    """Whether only a cap or errors kept reruns from settling the verdict."""
    room = bool(head.plan.reruns and len(head.reruns) < head.plan.reruns.allowance)
    return room and any(reason.code == NOT_RERUN for reason in head.reasons)


def not_rerun(comparison: Comparison, why: str) -> Iterator[Reason]:
    """A case that could not be rerun counts as regressed."""
    if left := [it for it in comparison.regressions if it.finding == "unconfirmed"]:
        cases = counted(len(left), "case")
        yield Reason(NOT_RERUN, f"{cases} regressed, and {why}: {_each(left)}.")
