"""The base of graders that compare an answer with a reference value, locally."""

from functools import cached_property
from typing import Any, ClassVar

from truegate.core.cells import cell_value
from truegate.core.interfaces import LocalGrader
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome, Score
from truegate.graders.expectation import ExpectingGrader

PASS = Score("pass")


class ReferenceGrader(ExpectingGrader, LocalGrader, frozen=True, kw_only=True, dict=True):
    """A grader whose reference is `value`, or what each case has at `field` or as `expected`."""

    # A list or a truth value means something else to it than the text of one.
    reads_cells: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.value is not None:
            self.reference(self.value)

    def reference(self, value: Json) -> Any:
        """The value made ready for `compare`, or ValueError if it could not tell answers apart."""
        return value

    def compare(self, outcome: Outcome, reference: Any) -> Score:
        raise NotImplementedError

    @cached_property
    def _fixed(self) -> Any:
        return self.reference(self.value)

    def reference_of(self, case: Case) -> Any:
        if self.value is not None:
            return self._fixed
        if (value := self.expectation(case)) is None:
            raise ValueError(
                "the case has no `expected`. Add one, or give the grader a `value` or a `field`."
            )
        if case.tabular and self.reads_cells:
            match cell_value(value):
                case [int() | float()]:  # `[1]` is more often a citation than a list.
                    pass
                case typed:
                    value = typed
        return self.reference(value)

    check = reference_of

    def grade(self, case: Case, outcome: Outcome) -> Score:
        return self.compare(outcome, self.reference_of(case))
