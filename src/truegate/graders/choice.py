"""A multiple-choice answer, read as models write it. Two candidates, or none, never pass."""

import re
from functools import cached_property
from typing import Annotated

from msgspec import Meta

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Score
from truegate.core.text import excerpt
from truegate.graders.answer import final_text
from truegate.graders.reference import ReferenceGrader
from truegate.matching.choices import bare_choice, chosen


class Choice(ReferenceGrader, tag="choice", frozen=True, kw_only=True, dict=True):
    """`choices` has the label of each, in one character."""

    choices: Annotated[str, Meta(min_length=2, max_length=36)] = "ABCDEFGHIJ"

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Za-z0-9]+", self.choices):
            raise ValueError("write `choices` as one letter or digit each, such as ABCD or '1234'.")
        super().__post_init__()

    @cached_property
    def _labels(self) -> str:
        return self.choices.upper()

    def reference(self, value: Json) -> str:
        if not (label := bare_choice(as_text(value), self._labels)):
            raise ValueError(
                f"{excerpt(as_text(value), 60)!r} is not one of the choices {self._labels}. Expect "
                "the label of the right one, or give the grader other `choices`."
            )
        return label

    def compare(self, outcome: Outcome, reference: str) -> Score:
        found = chosen(final_text(outcome.output, self), self._labels)
        if self.negate and (len(found) != 1 or found == [reference]):
            return Score("pass", reason=f"chooses {' or '.join(found) or 'nothing'}")
        if found == [reference]:
            return Score("pass", reference)
        if len(found) == 1:
            return Score("fail", found[0], f"chose {found[0]}, expected {reference}")
        named = f"names {' and '.join(found)} as the answer" if found else "names no choice"
        return Score("fail", reason=f"{named}; expected {reference}")
