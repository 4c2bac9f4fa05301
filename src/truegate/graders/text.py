"""Words that an answer must and must not have, patterns, and bounds on its length."""

from functools import cached_property
from typing import Literal

from msgspec import structs

from truegate.core.cells import structured
from truegate.core.errors import CannotTell
from truegate.core.interfaces import LocalGrader, Positive
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome, Score
from truegate.graders.answer import all_said, final_text, prose
from truegate.graders.expectation import ExpectingGrader, read_as
from truegate.graders.text_checks import (
    Checker,
    Phrase,
    Required,
    TextChecks,
    Threshold,
    with_spellings,
)


class Text(ExpectingGrader, LocalGrader, tag="text", frozen=True, kw_only=True, dict=True):
    """Checks written here hold for every case, and `field` or `value` adds to them.

    With none of these, the checks are the case's `expected`.
    """

    required: Required = ()
    forbidden: tuple[Phrase, ...] = ()
    patterns: tuple[str, ...] = ()
    forbidden_patterns: tuple[str, ...] = ()
    min_words: Positive | None = None
    max_words: Positive | None = None
    min_chars: Positive | None = None
    max_chars: Positive | None = None
    min_required: Threshold = 1.0
    ignore_case: bool = True
    turns: Literal["all", "last"] = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._fixed

    def check(self, case: Case) -> Checker:
        return self._fixed or self._checker(self.expectation(case))

    def grade(self, case: Case, outcome: Outcome) -> Score:
        checker, said = self.check(case), self._said(case, outcome)
        if not checker.requires_text:
            return checker.score(prose(outcome.output), said)
        if self.negate:  # What it requires is then forbidden, in any reply.
            scores = [checker.score(text, said) for text in said]
            return next((it for it in scores if it.status == "pass"), scores[0])
        try:
            return checker.score(final_text(outcome.output, self), said)
        except CannotTell:
            if reason := checker.violation(said):
                return Score("fail", reason=reason)
            raise

    def violation(self, case: Case, outcome: Outcome) -> str | None:
        return None if self.negate else self.check(case).violation(self._said(case, outcome))

    def _said(self, case: Case, outcome: Outcome) -> list[str]:
        return all_said(case, outcome, self, last_only=self.turns == "last")

    def _own(self) -> TextChecks:
        return TextChecks(**{name: getattr(self, name) for name in TextChecks.__struct_fields__})

    @cached_property
    def _fixed(self) -> Checker | None:
        """The checker, if it is the same for every case."""
        if self.value is not None:
            return self._checker(self.value)
        own = self._own()
        no_checks = TextChecks(min_required=self.min_required, ignore_case=self.ignore_case)
        return None if self.field or own == no_checks else Checker(own)

    def _checker(self, expectation: Json) -> Checker:
        if expectation is None:
            raise ValueError(
                "the case has no `expected`. Add one, or give the grader `required` or `forbidden`."
            )
        given = structured(expectation)
        if not isinstance(given, dict):
            given = {"required": given if isinstance(given, list) else [prose(given)]}
        added, own = read_as(with_spellings(given), TextChecks, "the text checks"), self._own()
        changes = {}
        for name in given:
            value = getattr(added, name)
            changes[name] = getattr(own, name) + value if isinstance(value, tuple) else value
        return Checker(structs.replace(own, **changes))
