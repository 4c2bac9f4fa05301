"""Where graders find what a case expects. The judge and the trajectory graders can share it."""

from collections.abc import Sequence
from typing import Any

from truegate.core.cells import structured, value_at
from truegate.core.errors import Refused, suggest
from truegate.core.interfaces import Grader, Name
from truegate.core.jsontext import MISSING, Json
from truegate.core.records import Case
from truegate.core.settings import Origin, convert
from truegate.core.spelling import unspelt

SHARED_KEYS = ("answer", "key_facts", "keyFacts", "avoid", "notes", "tools", "tool_plan")


class ExpectingGrader(Grader, frozen=True, kw_only=True):
    """The expectation is `value`, or what the case's record has at `field`, or its `expected`."""

    value: Json = None
    field: Name | None = None

    def __post_init__(self) -> None:
        if self.value is not None and self.field:
            raise ValueError("`value` and `field` both say what is expected. Keep one.")

    def expectation(self, case: Case) -> Json:
        if self.value is not None:
            return self.value
        if not self.field:
            return case.expected
        if (found := value_at(case, self.field)) is MISSING:
            blank = self.field in case.source
            remedy = "Fill it in." if blank else suggest(self.field, case.source)
            raise ValueError(f"the case has no {self.field!r}. {remedy}")
        return found

    def record_paths(self) -> Sequence[str]:
        return [self.field] if self.field else []


def check_shared_keys(value: dict[str, Json]) -> None:
    """A misspelt key would drop a check in silence."""
    for key in value:
        if key not in SHARED_KEYS:
            raise ValueError(f"the golden has the unknown key {key!r}. {suggest(key, SHARED_KEYS)}")


def part_of(value: Json, key: str) -> Json:
    """A trajectory grader's part of a shared mapping, or None. Any other value is all its own."""
    value = structured(value)
    if not isinstance(value, dict) or value.keys().isdisjoint(SHARED_KEYS):
        return value
    check_shared_keys(value)
    return value.get(key)


def read_as(value: Json, kind: Any, what: str) -> Any:
    """`value` as a settings record, or ValueError."""
    try:
        return convert(unspelt(value), kind, Origin(f"in {what}"))
    except Refused as refusal:
        raise ValueError(str(refusal)) from None
