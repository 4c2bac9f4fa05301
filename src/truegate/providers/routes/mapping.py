"""A dialect that a suite spells out: which frames mean what, and where their values are."""

from typing import ClassVar

from msgspec import field

from truegate.core.cells import documents
from truegate.core.interfaces import Name
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.paths import check_path, lookup
from truegate.core.settings import Settings
from truegate.providers.fields import arguments_of, usage_of
from truegate.providers.reply import (
    ErrorEvent,
    Reply,
    Unmatched,
    decode_frame,
    raise_if_error,
)

# An event's name, its data, and the data as JSON if it is that.
Seen = tuple[str, str, Json]

_SELECTORS = ("event", "data", "when")


class Rule(Settings, frozen=True, kw_only=True):
    """Picks frames by event type, exact data, or values at dotted paths. With none of those, it
    picks the frames that have a value at its `main` path."""

    main: ClassVar[str]

    event: Name | None = None
    data: Name | None = None
    when: dict[str, Json] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.event or self.data or self.when or getattr(self, self.main)):
            raise ValueError(
                f"this would match every frame. Add `event`, `data`, `when` or `{self.main}`."
            )
        named = (getattr(self, it) for it in self.__struct_fields__ if it not in _SELECTORS)
        for path in (*self.when, *filter(None, named)):
            check_path(path, path)

    def picks(self, event: str, data: str, frame: Json) -> bool:
        if not (self.event or self.data or self.when):
            value = _at(frame, getattr(self, self.main))
            return value is not False and value not in (None, "", {}, [])
        return (
            self.event in (None, event)
            and self.data in (None, data)
            and all(lookup(frame, path) == value for path, value in self.when.items())
        )


class TextRule(Rule, frozen=True, kw_only=True):
    """Without `value`, the frame's data is the text as it stands."""

    main = "value"
    value: Name | None = None


class CallRule(Rule, frozen=True, kw_only=True):
    main = "name"
    name: Name
    id: Name | None = None
    arguments: Name | None = None


class ResultRule(Rule, frozen=True, kw_only=True):
    """A call succeeded if the value at `ok` is true and there is none at `error`."""

    main = "result"
    result: Name
    id: Name | None = None
    ok: Name | None = None
    error: Name | None = None


class UsageRule(Rule, frozen=True, kw_only=True):
    main = "input_tokens"
    input_tokens: Name
    output_tokens: Name


class DoneRule(Rule, frozen=True, kw_only=True):
    main = "reason"
    reason: Name | None = None


class ErrorRule(Rule, frozen=True, kw_only=True):
    main = "message"
    message: Name | None = None


class FrameMap(Settings, frozen=True, kw_only=True):
    text: TextRule
    done: DoneRule
    error: ErrorRule | None = None
    reasoning: TextRule | None = None
    tool_call: CallRule | None = None
    tool_result: ResultRule | None = None
    usage: UsageRule | None = None
    context: TextRule | None = None


class MappedReply(Reply):
    terminal_event = "what `dialect.done` describes"

    def __init__(self, rules: FrameMap) -> None:
        super().__init__()
        self.client_runs_tools = rules.tool_result is None
        self.reports_calls = bool(rules.tool_call or rules.tool_result)
        self._rules = rules
        self._passed_over = ""

    def take(self, event: str, data: str) -> None:
        rules = self._rules
        try:
            frame = decode_frame(data)
        except ValueError:
            if rules.text.value and data.startswith("{"):  # Broken JSON, and maybe lost text.
                raise
            frame = data
        seen = (event, data, frame)
        if rules.error and rules.error.picks(*seen):
            raise ErrorEvent(_at(frame, rules.error.message) or frame)
        if event == "error":
            raise ErrorEvent(frame)
        last = rules.done.picks(*seen)
        spoke, used = self._read_text(seen, last=last), self._read_tools(seen)
        if (rule := rules.context) and rule.picks(*seen):
            found = documents(_required(frame, rule.value) if rule.value else frame)
            self.context, used = [*(self.context or ()), *(found or ())], True
        if not used:  # A tool's error is not the stream's.
            raise_if_error(frame)
        if (usage := rules.usage) and usage.picks(*seen):
            self.usage = usage_of(_at(frame, usage.input_tokens), _at(frame, usage.output_tokens))
        elif not (last or spoke or used):
            self._passed_over = data
        if last:
            self._end(frame)

    def _read_text(self, seen: Seen, *, last: bool) -> bool:
        _, data, frame = seen
        picked = False
        for rule, add in ((self._rules.reasoning, self.think), (self._rules.text, self.say)):
            if rule and rule.picks(*seen):
                picked = True
                if rule.value:
                    add(_required(frame, rule.value) or "")
                elif not last:
                    add(data)
        return picked

    def _read_tools(self, seen: Seen) -> bool:
        rules, frame, picked = self._rules, seen[2], False
        if (call := rules.tool_call) and call.picks(*seen):
            picked = True
            begun = self.begin_call(_at(frame, call.id), _required(frame, call.name))
            begun.give(arguments_of(_at(frame, call.arguments)))
        if (result := rules.tool_result) and result.picks(*seen):
            picked = True
            error = _at(frame, result.error)
            ok = not error and (not result.ok or _required(frame, result.ok) is True)
            self.end_call(_at(frame, result.id), error or _at(frame, result.result), ok=ok)
        return picked

    def _end(self, frame: Json) -> None:
        if self._passed_over and not self.parts:
            raise Unmatched(self._passed_over)
        path = self._rules.done.reason
        reason = _required(frame, path) if path else None
        # `done: true` says that it ended, and not why.
        self.finish("done" if reason is None or reason is True else as_text(reason))


def _at(frame: Json, path: str | None) -> Json:
    value = lookup(frame, path) if path else None
    return None if value is MISSING else value


def _required(frame: Json, path: str) -> Json:
    """A mistyped path must not read as an empty answer."""
    if (value := lookup(frame, path)) is MISSING:
        raise KeyError(path)
    return value
