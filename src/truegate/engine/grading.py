"""The graders of a case: the suite's and its own, each under a name that is unique in its row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

from msgspec import structs

from truegate.core.errors import CannotTell, Stop
from truegate.core.parts import Context, Grade, Grader
from truegate.core.records import Case, Outcome, Row, RowStatus, Score
from truegate.core.settings import Origin, convert
from truegate.core.spelling import decode_spelt, encode_spelt
from truegate.engine.redaction import is_gradable
from truegate.engine.suite import Loaded, expand_grader
from truegate.graders import AnyGrader
from truegate.graders.answer import part_of_answer
from truegate.usercode.calling import describe_exception

T = TypeVar("T")


def suite_graders(suite: Loaded) -> list[Grader]:
    try:
        return _named(suite.settings.graders, set())
    except ValueError as error:
        raise suite.origin.refuse(("graders",), str(error)) from None


def _named(graders: Sequence[Grader], taken: set[str]) -> list[Grader]:
    for name in (grader.name for grader in graders if grader.name):
        if name in taken:
            raise ValueError(f"two graders are named {name!r}. Rename one.")
        taken.add(name)
    named = []
    for grader in graders:
        if not grader.name:
            name, number = grader.default_name(), 1
            while name in taken:
                number += 1
                name = f"{grader.default_name()}-{number}"
            taken.add(name)
            grader = structs.replace(grader, name=name)
        named.append(grader)
    return named


class Panel(Generic[T]):
    """Each case's graders, as `prepare` makes them ready. Equal lists share the work."""

    def __init__(self, suite: Loaded, prepare: Callable[[Grader], T]) -> None:
        graders = suite_graders(suite)
        self._names = {grader.name for grader in graders}
        self._prepare = prepare
        self._with_own = lru_cache(maxsize=1024)(self._prepare_own)
        self.common = []
        for index, grader in enumerate(graders):
            try:
                self.common.append(prepare(grader))
            except ValueError as error:
                raise suite.origin.refuse(("graders", index), str(error)) from None

    def of(self, own: Sequence[object]) -> list[T]:
        """For a case whose `graders` are `own`. Raises Refused, without a place, or ValueError."""
        return self._with_own(encode_spelt(own)) if own else self.common

    def _prepare_own(self, encoded: bytes) -> list[T]:
        data = [expand_grader(grader) for grader in decode_spelt(encoded)]
        graders: list[Grader] = convert(data, list[AnyGrader], Origin(""), ("graders",))
        return self.common + [self._prepare(it) for it in _named(graders, set(self._names))]


def is_left_out(grader: Grader, judging: bool) -> bool:
    """`--no-judge` leaves out whatever asks a model or is paid."""
    return not judging and (grader.is_judge or getattr(grader, "paid", False))


class Check(NamedTuple):
    """A grader, open; or with no `grade`, left out."""

    grader: Grader
    grade: Grade | None

    @classmethod
    def open(cls, grader: Grader, context: Context, judging: bool) -> "Check":
        return cls(grader, None if is_left_out(grader, judging) else grader.open(context))

    async def score(self, case: Case, outcome: Outcome) -> Score:
        assert self.grade
        try:
            score = await self.grade(case, self._graded_part(outcome))
        except Stop:
            raise
        except CannotTell as doubt:
            score = Score("indeterminate", reason=str(doubt))
        except Exception as error:
            score = Score("indeterminate", reason=describe_exception(error))
        status, reason = score.status, score.reason
        if self.grader.negate and status == "pass":
            status, reason = "fail", reason or "passed, and the grader is negated"
        elif self.grader.negate and status == "fail":
            status = "pass"
        return Score(status, score.value, reason, score.details, self.grader.name)

    def violation(self, case: Case, outcome: Outcome) -> Score | None:
        """A failure that shows in what there is of a reply that is not whole."""
        with suppress(CannotTell):  # JSON that was cut has no parts, and is read as it is.
            outcome = self._graded_part(outcome)
        with suppress(CannotTell):
            if reason := self.grader.violation(case, outcome):
                return Score("fail", reason=reason, grader=self.grader.name)
        return None

    def _graded_part(self, outcome: Outcome) -> Outcome:
        if not (path := self.grader.output):
            return outcome
        return structs.replace(outcome, output=part_of_answer(outcome.output, path))


def row_status(checks: Sequence[Check], scores: Mapping[str, Score]) -> RowStatus:
    deciding = {scores[it.name].status for it, grade in checks if grade and not it.report_only}
    if "indeterminate" in deciding:
        return "indeterminate"
    return "fail" if "fail" in deciding else "pass" if deciding else "ungraded"


def scores_of_a_part(
    case: Case, outcome: Outcome, checks: Sequence[Check], scores: dict[str, Score]
) -> tuple[RowStatus, dict[str, Score]]:
    """For an answer that is not whole: it fails if a failure was seen, and can never pass."""
    if outcome.error is not None and (outcome.output or outcome.tool_calls or outcome.details):
        seen = (check.violation(case, outcome) for check in checks if check.grade)
        scores = {score.grader: score for score in seen if score} | scores
    if not _has_failed(checks, scores.values()):
        return "indeterminate", scores
    reason = "the whole answer is not there to grade"
    unseen = {it.name: Score("indeterminate", reason=reason, grader=it.name) for it, _ in checks}
    return "fail", unseen | scores


def is_kept(saved: Row, graders: Iterable[tuple[Grader, object]]) -> bool:
    """Whether a saved answer stands. Another one could only hide a failure that was seen."""
    return is_gradable(saved) or _has_failed(graders, saved.scores)


def _has_failed(graders: Iterable[tuple[Grader, object]], scores: Iterable[Score]) -> bool:
    failed = {score.grader for score in scores if score.status == "fail"}
    return any(grader.name in failed and not grader.report_only for grader, _ in graders)
