"""Seeded failure: outcomes spoiled on purpose, and whether the graders and the gate noticed."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from truegate.analysis.metric_budgets import SCORE_BUDGET, USAGE_BUDGET
from truegate.core.records import Outcome
from truegate.core.report import Reason, Summary, Verdict
from truegate.core.text import counted

SEEDED = "seeded"
NOT_CAUGHT = "seed_not_caught"
# Neither 0, which would be a pass, nor 1, which a script takes as proof that the gate can fail.
_NOT_CAUGHT_EXIT = 3

# No digit and no common word, so that it is nobody's right answer by chance.
_WRONG_ANSWER = "xqzv wkjq zzvx"
# These would block a run whatever its answers were.
_NOT_ABOUT_ANSWERS = {"require_live", "max_p95_latency_ms", USAGE_BUDGET}


def corrupt(outcome: Outcome) -> Outcome:
    """A wrong answer in place of the real one. It is no error, so the graders have to read it."""
    if outcome.error is not None:
        return outcome
    details = outcome.details | {"seeded_over": outcome.output}
    return structs.replace(
        outcome,
        output=_WRONG_ANSWER,
        tool_calls=(),
        context=None if outcome.context is None else [_WRONG_ANSWER[::-1]],
        state=None if outcome.state is None else _WRONG_ANSWER,
        details=details,
    )


def seeded_reason(blocking: Sequence[Reason], summary: Summary) -> Reason:
    """What became of the corrupted answers of a run that `blocking` would block. It blocks too."""
    rows = counted(summary.rows, "row")
    if not summary.indeterminate and any(it.code == SCORE_BUDGET for it in blocking):
        caught = "The seeded failure was caught by a budget on a score."
        return Reason(SEEDED, f"{caught} This is not evidence.")
    if not summary.failed and summary.indeterminate:
        why = f"no grader failed an answer, and {summary.indeterminate:,} of {rows} ended in errors"
    elif not summary.failed or all(it.code in _NOT_ABOUT_ANSWERS for it in blocking):
        why = f"the graders failed {summary.failed:,} of {rows}, and the gate allows that"
    else:
        failed = f"the graders failed {summary.failed:,} of {rows}"
        return Reason(SEEDED, f"The seeded failure was caught: {failed}. This is not evidence.")
    return Reason(NOT_CAUGHT, f"THE SEEDED FAILURE WAS NOT CAUGHT: {why}.")


def exit_code(verdict: Verdict, reasons: Iterable[Reason]) -> int:
    return _NOT_CAUGHT_EXIT if slipped_through(reasons) else int(verdict == "blocked")


def slipped_through(reasons: Iterable[Reason]) -> bool:
    return any(reason.code == NOT_CAUGHT for reason in reasons)
