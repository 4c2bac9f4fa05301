"""The refusals that the lab tells apart. Any other Refused is a request that is not valid.

Refused                 400
├── ConsentRequired     402
├── BadFile             400, with each problem by line
├── NotFound            404
├── Conflict            409
├── TooLarge            413
└── QueueFull           429
"""

import traceback

from truegate.core.errors import ConsentRequired, Refused, TruegateError
from truegate.lab.values import log


class BadFile(Refused):
    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class NotFound(Refused):
    """It never existed, or it was deleted, or it has expired."""


class Conflict(Refused):
    """It is in the wrong state for this."""


class TooLarge(Refused):
    """It is over a limit."""


class QueueFull(Refused):
    """The queue is at its depth limit."""


def consent_required(problem: str) -> ConsentRequired:
    return ConsentRequired(problem, "To agree, set `confirm_paid`.", code="consent")


def not_as_agreed(problem: str) -> Conflict:
    return Conflict(problem, "Ask for the terms again, and send their `agreed`.", code="terms")


def status_of(error: TruegateError) -> int:
    kinds = {
        ConsentRequired: 402,
        NotFound: 404,
        Conflict: 409,
        TooLarge: 413,
        QueueFull: 429,
        Refused: 400,
    }
    return next((status for kind, status in kinds.items() if isinstance(error, kind)), 503)


def log_failure(what: str, error: BaseException) -> None:
    """Its kind and its place. Its message might quote an input."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s:\n%s", what, type(error).__name__, frames)
