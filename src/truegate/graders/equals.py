"""The answer is the reference: the same text, or the same JSON data."""

from contextlib import suppress
from typing import Literal

from truegate.core import jsontext
from truegate.core.cells import cell_value
from truegate.core.errors import CannotTell
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Score
from truegate.core.spelling import Spelt
from truegate.core.text import excerpt
from truegate.graders.reference import PASS
from truegate.graders.searching import CaseAware
from truegate.matching.folding import comparable, respelt


def same_json(left: Json, right: Json) -> bool:
    """Equality in which 1 is 1.0 but is not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_json(left[k], right[k]) for k in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_json, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


class Equals(CaseAware, tag="equals", frozen=True, kw_only=True):
    """Text is compared without the white space around it; anything else as JSON.

    With `match: any`, the reference is a list of answers that would each do.
    """

    reads_cells = True

    match: Literal["any", None] = None

    def reference(self, value: Json) -> Json:
        if self.match and value == []:
            raise ValueError("no answer is one of an empty list. Give it an item.")
        return value

    def compare(self, outcome: Outcome, reference: Json) -> Score:
        output, choices = outcome.output, [reference]
        if isinstance(reference, list) and (self.match or not isinstance(_parsed(output), list)):
            if not (self.match or self.negate):
                raise CannotTell(
                    "a list is expected, and the answer is no list. If any one of its items will "
                    "do, add `match: any`"
                )
            choices = reference
        if any(self._same(output, choice) for choice in choices):
            return Score("pass", reason=f"is {excerpt(as_text(output))!r}") if self.negate else PASS
        return Score("fail", reason=f"expected {excerpt(as_text(reference))!r}")

    def _same(self, output: Json, reference: Json) -> bool:
        if isinstance(output, str) and isinstance(reference, str | Spelt):
            return self._text(output).strip() == self._text(as_text(reference)).strip()
        return same_json(self._data(_parsed(output)), self._data(_parsed(reference)))

    def _text(self, text: str) -> str:
        text = " ".join(respelt(text).split()) if self.negate else text
        return comparable(text, ignore_case=self.folds_case)

    def _data(self, value: Json) -> Json:
        if isinstance(value, dict):
            return {key: self._data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._data(item) for item in value]
        return self._text(value) if isinstance(value, str) else value


def _parsed(value: Json) -> Json:
    if isinstance(value, str):
        with suppress(ValueError):
            return jsontext.decode(value, strict=True)
    return cell_value(value)
