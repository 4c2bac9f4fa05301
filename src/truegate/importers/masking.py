"""An imported record without what a policy's rules find in it."""

from pathlib import Path

from truegate.core.cells import is_conversation
from truegate.core.errors import Refused
from truegate.core.files import shown
from truegate.core.jsontext import MAX_DEPTH, Json, leaves
from truegate.policy.inputs import Input, Limits
from truegate.policy.masking import masked_input
from truegate.policy.policy import load_policy
from truegate.policy.rules import Scanner

# A policy's own limits are for what it decides on. Whatever fits in a record must be masked.
_LIMITS = Limits(max_bytes=64 * 2**20, max_depth=MAX_DEPTH)
# Values that hold none of the user's text, and that a rule for long numbers would spoil.
_NAMES = frozenset({"id", "trace_id"})
_FIGURES = frozenset({"usage", "latency_ms", "score", "ok"})


class Mask:
    """The rules of a policy file. Its detectors are never called."""

    def __init__(self, path: Path) -> None:
        rules = [it for it in load_policy(path).rules if it.enabled and it.scope != "tool_name"]
        if not rules:
            raise Refused(
                f"{shown(path)}: no enabled rule looks at text, so nothing would be masked.",
                "Add a rule. An import does not call a policy's detectors.",
            )
        self._scanner = Scanner(rules, "policy")

    def record(self, record: dict[str, Json]) -> dict[str, Json]:
        """It keeps its shape, so that it can still be graded and run. Raises Unreadable."""
        return {key: self._field(key, value) for key, value in record.items()}

    def value(self, value: Json) -> Json:
        matches = self._scanner.scan(Input(value, _LIMITS))
        return masked_input(value, self._scanner.rules_of(matches), keep_words=False)

    def _field(self, key: str, value: Json) -> Json:
        key = key.removeprefix("observed_")
        if key in _NAMES or _is_figure(key, value):
            return value
        if isinstance(value, list) and (key in ("tool_calls", "context") or is_conversation(value)):
            return [self._item(item) for item in value]
        return self.value(value)

    def _item(self, item: Json) -> Json:
        """A message, a call or a document, whose keys are its format's."""
        if not isinstance(item, dict):
            return self.value(item)
        return {key: self._part(key, part) for key, part in item.items()}

    def _part(self, key: str, part: Json) -> Json:
        if key in ("role", "type") or _is_figure(key, part):
            return part
        if key == "tool_calls":
            return self._field(key, part)
        return self._item(part) if key == "function" else self.value(part)


def _is_figure(key: str, value: Json) -> bool:
    return key in _FIGURES and not any(isinstance(leaf, str) for leaf in leaves(value))
