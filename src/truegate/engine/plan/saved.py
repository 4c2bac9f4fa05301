"""What still stands of a row that an earlier attempt saved."""

from collections.abc import Iterable

from msgspec import structs

from truegate.core.interfaces import Grader
from truegate.core.records import Outcome, Row, Score
from truegate.core.replies import CUT
from truegate.engine.report.redaction import is_gradable


def is_kept(saved: Row, graders: Iterable[tuple[Grader, object]]) -> bool:
    """Whether a saved answer stands. Another one could only hide a failure that was seen."""
    return is_gradable(saved) or has_failed(graders, saved.scores)


def has_failed(graders: Iterable[tuple[Grader, object]], scores: Iterable[Score]) -> bool:
    failed = {score.grader for score in scores if score.status == "fail"}
    return any(grader.name in failed and not grader.report_only for grader, _ in graders)


def kept_scores(saved: Row) -> dict[str, Score]:
    """The scores of a saved row that need not be bought again, by grader."""
    return {score.grader: score for score in saved.scores if score.status != "indeterminate"}


def as_it_came(outcome: Outcome) -> Outcome:
    """A saved outcome without the error that it got for being cut, for other settings to read."""
    if outcome.details.get(CUT) is not True:
        return outcome
    details = {key: value for key, value in outcome.details.items() if key != CUT}
    return structs.replace(outcome, error=None, error_kind=None, details=details)
