"""The answer is the expected label. The summary builds a confusion matrix from these scores."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from truegate.core import jsontext
from truegate.core.errors import suggest
from truegate.core.interfaces import Charge, Requirements, Workspace
from truegate.core.jsontext import Json, as_text
from truegate.core.labels import INDETERMINATE, MAX_LABEL_LENGTH, MAX_LABELS, LabelValue, label_of
from truegate.core.paths import lookup
from truegate.core.records import Case, Outcome, Score
from truegate.core.text import excerpt
from truegate.graders.reference import ReferenceGrader


class Label(ReferenceGrader, tag="label", frozen=True, kw_only=True, dict=True):
    """`negative` is the benign label. Here `field` is where the label stands in a JSON answer."""

    negative: LabelValue | None = None
    labels: tuple[LabelValue, ...] = ()

    def __post_init__(self) -> None:
        if len(self._listed) > MAX_LABELS:
            raise ValueError(f"`labels` takes at most {MAX_LABELS}. Use `equals` for more.")
        if self.negative is not None:
            self.reference(self.negative)
        if self.value is not None:
            self.reference(self.value)

    def expectation(self, case: Case) -> Json:
        return case.expected if self.value is None else self.value

    def record_paths(self) -> Sequence[str]:
        return ()

    @cached_property
    def _listed(self) -> set[str]:
        return {_checked(label).casefold() for label in self.labels}

    def reference(self, value: Json) -> str:
        label = _checked(value)
        if self.labels and label.casefold() not in self._listed:
            choices = suggest(label, map(_checked, self.labels))
            raise ValueError(f"{label!r} is not one of `labels`. {choices}")
        return label

    def plan(self, workspace: Workspace) -> Requirements:
        check = super().plan(workspace).charges
        seen: set[str] = set()

        def count(case: Case) -> Sequence[Charge]:
            check(case)
            seen.add(_checked(case.expected).casefold())
            if len(seen) > MAX_LABELS:
                raise ValueError(
                    f"the cases expect more than {MAX_LABELS} different labels. Use `equals`."
                )
            return ()

        return Requirements(charges=count) if self.value is None else Requirements()

    def compare(self, outcome: Outcome, reference: str) -> Score:
        answer = outcome.output
        if self.field:
            with suppress(ValueError):
                answer = jsontext.decode(answer, strict=True) if isinstance(answer, str) else answer
            answer = lookup(answer, self.field)
        label = label_of(answer)
        if label and label.casefold() == reference.casefold():
            return Score("pass", label)
        found = repr(label) if label else "no label"
        return Score("fail", label, f"expected {reference!r}, got {found}")


def _checked(value: Json) -> str:
    if (label := label_of(value)) is None:
        raise ValueError(
            f"{excerpt(as_text(value), 60)!r} is not a label. Give a number, true, false, or text "
            f"of at most {MAX_LABEL_LENGTH} characters other than {INDETERMINATE!r}."
        )
    return label
