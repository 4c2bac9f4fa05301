"""What still stands of a row that an earlier attempt saved."""

from collections.abc import Iterable

from msgspec import structs

from truegate.core.interfaces import Grader
from truegate.core.records import Outcome, Row, Score
from truegate.engine.report.redaction import is_gradable
from truegate.store.run import Work


def is_kept(saved: Row, graders: Iterable[tuple[Grader, *tuple[object, ...]]]) -> bool:
    """Whether a saved answer stands. Another one could only hide a failure that was seen."""
    return is_gradable(saved) or saved.error_kind == "limit" or has_failed(graders, saved.scores)


def has_failed(
    graders: Iterable[tuple[Grader, *tuple[object, ...]]], scores: Iterable[Score]
) -> bool:
    failed = {score.grader for score in scores if score.status == "fail"}
    return any(grader.name in failed and not grader.report_only for grader, *_ in graders)


def kept_scores(saved: Row) -> dict[str, Score]:
    """The scores of a saved row that need not be bought again, by grader."""
    return {score.grader: score for score in saved.scores if score.status != "indeterminate"}


def failed(item: Work, error: str) -> Work:
    """The trial with an error for its answer, so that it ends without any of the user's code."""
    before = item.saved.outcome if item.saved else item.trial.answer or Outcome()
    answer = structs.replace(before, error=error, error_kind="target")
    return structs.replace(item, trial=structs.replace(item.trial, answer=answer), saved=None)


def as_it_came(outcome: Outcome) -> Outcome:
    """A saved outcome without the error that it got for being cut, for other settings to read."""
    return (
        structs.replace(outcome, error=None, error_kind=None, cut=False) if outcome.cut else outcome
    )
