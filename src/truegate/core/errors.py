"""Every exception that Truegate raises on purpose.

TruegateError           what a user sees: where, what, and what to do
├── Refused             exit 2: nothing was spent
│   └── ConsentRequired
├── Quarantined         exit 1: the source changed under a run
└── StoreLost           exit 1: the store took no more writes, so spending stopped
Stop                    internal: unwinds the loop; the run can be resumed
└── Drift               internal: becomes Quarantined
CallError                   internal: one call failed; its row is indeterminate
CannotTell              internal: a grader has no ground to pass or fail an answer
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

# A trial that passes a `limit` of its own fails. Any other error leaves it indeterminate.
ErrorKind = Literal["transport", "reply", "target", "not_run", "limit"]
# A `request` is one that the API will not take as it stands.
Rejection = Literal["rate_limit", "overloaded", "quota", "request"]


class TruegateError(Exception):
    """The base of every error that a caller should handle."""

    exit_code = 1


class Refused(TruegateError):
    """The request is invalid or not allowed. Nothing was spent.

    `remedy` is worded for the command. Another door tells refusals apart by their `code`, and may
    put a remedy of its own after the `problem`.
    """

    exit_code = 2

    def __init__(self, problem: str, remedy: str = "", *, code: str = "invalid") -> None:
        super().__init__(f"{problem} {remedy}" if remedy else problem)
        self.problem = problem
        self.remedy = remedy
        self.code = code

    def worded(self, remedies: Mapping[str, str]) -> "Refused":
        """With the remedy that these give for its code, if they give one."""
        remedy = remedies.get(self.code, self.remedy)
        return Refused(self.problem, remedy, code=self.code)


def note(problem: Refused, problems: list[Refused] | None) -> None:
    """Raise it, unless the caller collects `problems` so as to read on."""
    if problems is None:
        raise problem from None
    problems.append(problem)


class ConsentRequired(Refused):
    """The run makes paid calls, and nobody has agreed to them."""


class Quarantined(TruegateError):
    """The source changed while the run was in progress, so it has no report."""


class StoreLost(TruegateError):
    """The store failed. No call is sent that the ledger has not recorded."""


class Stop(Exception):
    """Ends a run early. `code` becomes the code of a reason in its report."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Drift(Stop):
    """The source is not what the plan pinned, or could not be checked (`observed` is None)."""

    def __init__(self, message: str, phase: str, expected: str, observed: str | None) -> None:
        super().__init__("check_failed" if observed is None else "source_changed", message)
        self.phase = phase
        self.expected = expected
        self.observed = observed


class CallError(Exception):
    """One attempt at a call failed. A `rejection` is why a model's API turned it away."""

    def __init__(
        self,
        message: str,
        kind: ErrorKind = "target",
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
        rejection: Rejection | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: ErrorKind = kind
        self.retryable = retryable
        self.retry_after = retry_after
        self.status = status
        self.rejection = rejection
        self.body = b""  # The start of the reply that had the `status`.
        self.details: dict[str, Any] = {}  # For the outcome that the meter makes of it.

    @classmethod
    def too_large(cls, limit: int) -> "CallError":
        return cls(f"the reply is over {limit:,} bytes. Raise `max_reply_bytes` for it.", "reply")


class CannotTell(Exception):
    """An answer cannot be graded as it is. The message is the reason of an indeterminate score."""


def suggest(word: str, choices: Iterable[str], most: int = 24) -> str:
    """A sentence that names the nearest choice, or lists them."""
    from difflib import get_close_matches

    names = list(choices)
    if near := get_close_matches(word, names, n=1):
        return f"Did you mean {near[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:most])}{', ...' if len(names) > most else '.'}"


def missing_extra(need: str, extra: str) -> Refused:
    return Refused(f"{need} needs the '{extra}' extra. Install Truegate as `truegate[{extra}]`.")
