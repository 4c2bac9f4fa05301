"""Applying graders to an answer, whole or in part."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from truegate.core.errors import CannotTell, Stop
from truegate.core.interfaces import Context, Grade, Grader, TrialContext
from truegate.core.records import Case, Outcome, RowStatus, Score
from truegate.engine.plan.saved import has_failed
from truegate.engine.suite.graders import is_left_out
from truegate.graders.answer import graded_part
from truegate.usercode.calling import describe_exception


class Check(NamedTuple):
    """A grader, open. One that is not local has a `grade`, unless it is left out."""

    grader: Grader
    grade: Grade | None = None
    is_local: bool = False

    @classmethod
    def open(cls, grader: Grader, context: Context, judging: bool) -> "Check":
        if grader.is_local:
            return cls(grader, is_local=True)
        return cls(grader, None if is_left_out(grader, judging) else grader.open(context))

    def score_locally(self, case: Case, outcome: Outcome) -> Score:
        try:
            return self._finished(self.grader.grade(case, self._graded_part(outcome)))  # type: ignore[attr-defined]
        except Exception as error:
            return self._undecided(error)

    async def score(self, trial: TrialContext, outcome: Outcome) -> Score:
        assert self.grade
        try:
            return self._finished(await self.grade(trial, self._graded_part(outcome)))
        except Stop:
            raise
        except Exception as error:
            return self._undecided(error)

    def _undecided(self, error: Exception) -> Score:
        reason = str(error) if isinstance(error, CannotTell) else describe_exception(error)
        return Score("indeterminate", reason=reason, grader=self.grader.name)

    def _finished(self, score: Score) -> Score:
        status, reason = score.status, score.reason
        if self.grader.negate and status == "pass":
            status, reason = "fail", reason or "passed, and the grader is negated"
        elif self.grader.negate and status == "fail":
            status = "pass"
        return Score(status, score.value, reason, score.details, self.grader.name)

    def violation(self, case: Case, outcome: Outcome) -> Score | None:
        """A failure that shows in what there is of a reply that is not whole."""
        if self.grader.source != "answer" and getattr(outcome, self.grader.source) is None:
            return None
        with suppress(CannotTell):  # JSON that was cut has no parts, and is read as it is.
            outcome = self._graded_part(outcome)
        with suppress(CannotTell):
            if reason := self.grader.violation(case, outcome):
                return Score("fail", reason=reason, grader=self.grader.name)
        return None

    def _graded_part(self, outcome: Outcome) -> Outcome:
        grader = self.grader
        is_whole = not (grader.output or grader.fenced) and grader.source == "answer"
        return outcome if is_whole else graded_part(outcome, grader)


def breaks_a_ban(
    case: Case, outcome: Outcome, checks: Sequence[Check], known: Collection[str]
) -> bool:
    """Whether a deciding check, but for the `known`, saw a text or a tool call that it forbids."""
    bans = (it for it in checks if it.is_local and not it.grader.report_only)
    bans = (it for it in bans if it.grader.name not in known)
    return any(check.violation(case, outcome) for check in bans)


def scores_of_a_part(
    case: Case, outcome: Outcome, checks: Sequence[Check], scores: dict[str, Score]
) -> tuple[RowStatus, dict[str, Score]]:
    """For an answer that is not whole: it fails if a failure was seen, and can never pass."""
    if outcome.error is not None and (outcome.output or outcome.tool_calls or outcome.details):
        seen = (check.violation(case, outcome) for check in checks if check.is_local)
        scores = {score.grader: score for score in seen if score} | scores
    if outcome.error_kind != "limit" and not has_failed(checks, scores.values()):
        return "indeterminate", scores
    reason = "the whole answer is not there to grade"
    unseen = {it.name: Score("indeterminate", reason=reason, grader=it.name) for it, *_ in checks}
    return "fail", unseen | scores
