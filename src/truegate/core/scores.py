"""What a score holds beside its status: a number, and a judge's criteria."""

from collections.abc import Iterable

from truegate.core.records import Row, Score, ScoreStatus

# In the details of a score that has a number, and no threshold to hold it to.
ONLY_SCORED = "only_scored"

# So that no sum of squares can overflow.
_LARGEST = 1e100


def number_of(score: Score) -> float | None:
    """Neither NaN nor a truth value is one."""
    value = score.value
    is_number = type(value) in (int, float) and -_LARGEST < value < _LARGEST
    return value if is_number and score.status != "indeterminate" else None


def numbers_of(row: Row, graders: Iterable[str]) -> dict[str, float | None]:
    numbers = {score.grader: number_of(score) for score in row.scores}
    return {name: numbers.get(name) for name in graders}


def criterion_name(grader: str, criterion: str) -> str:
    return f"{grader}.{criterion}"


def criterion_statuses(score: Score) -> dict[str, ScoreStatus]:
    """By the name under which each has a rate of its own."""
    criteria = score.details.get("criteria") if "votes" in score.details else None
    return {
        criterion_name(score.grader, name): found.get("status", "indeterminate")
        for name, found in (criteria.items() if isinstance(criteria, dict) else ())
        if isinstance(found, dict)
    }
