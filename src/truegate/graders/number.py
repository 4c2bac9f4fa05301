"""The number that the answer gives, against the one that the reference gives."""

import re
from fractions import Fraction

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Amount, Outcome, Score
from truegate.core.spelling import unspelt
from truegate.core.text import excerpt
from truegate.graders.answer import final_text
from truegate.graders.reference import ReferenceGrader
from truegate.matching.numbers import Figure, last_figure

# References that would be read as another number than was meant, and what to say of each.
_UNCLEAR = {
    r"-?\d[\d.]*,(\d{1,2}|\d{4,})\W*": "has a decimal comma. Write it with a point.",
    r"\W?\(\W?[\d,.]+%?\)": "may be negative, as in accounts. Write it with a minus, or bare.",
    r"#[A-Z/0]+[!?]?|Err:\d+": "is a spreadsheet's error. Mend the cell.",
}


class Number(ReferenceGrader, tag="number", frozen=True, kw_only=True):
    """Within `tolerance` of the reference, or within that share of it for `relative_tolerance`."""

    tolerance: Amount = 0
    relative_tolerance: Amount = 0

    def reference(self, value: Json) -> Figure:
        text = as_text(unspelt(value))
        if isinstance(value, list | dict) and len(value) > 1:
            raise ValueError(f"{excerpt(text)} holds several values. Pick one with `field`.")
        for pattern, problem in _UNCLEAR.items():
            if re.fullmatch(pattern, text.strip()):
                raise ValueError(f"{excerpt(text)!r} {problem}")
        if (figure := last_figure(text)) is None:
            raise ValueError(f"{excerpt(text)!r} holds no number to compare with. Give one.")
        return figure

    def compare(self, outcome: Outcome, reference: Figure) -> Score:
        wanted = excerpt(reference.text, 40)
        if (found := last_figure(final_text(outcome.output, self, numbers=True))) is None:
            return Score("fail", reason=f"no number in the answer; expected {wanted}")
        value = float(found.value) if found.value is not None and abs(found.value) < 1e300 else None
        if self._is_near(found, reference):
            return Score("pass", value)
        return Score("fail", value, f"found {excerpt(found.text, 40)}, expected {wanted}")

    def _is_near(self, found: Figure, reference: Figure) -> bool:
        if found.value is None or reference.value is None:
            return found.is_same(reference)
        relative = Fraction(str(self.relative_tolerance)) * abs(reference.value)
        return abs(found.value - reference.value) <= max(Fraction(str(self.tolerance)), relative)
