"""A reply put together from events. Each dialect is a subclass that says what its frames mean."""

import json
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec

from truegate.core.jsontext import MISSING, Json, as_text, plain, well_formed
from truegate.core.records import Outcome, ToolCall, Usage
from truegate.core.replies import is_finished
from truegate.providers.fields import arguments_of, text_or_none

DONE = "[DONE]"
# What a frame of the wrong shape makes a dialect raise.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)

_strict = msgspec.json.Decoder().decode


class ErrorEvent(Exception):
    """The stream itself says that the answer failed."""

    def __init__(self, error: Json) -> None:
        message = error.get("message") if isinstance(error, dict) else None
        super().__init__(as_text(message or error or "no message"))
        self.error = error


class Unmatched(LookupError):
    """The reply is empty, and this frame, which no rule picked, may have held it."""


def raise_if_error(frame: Json) -> None:
    """A gateway or a catch-all handler reports a failure in its own shape, not the dialect's."""
    if type(frame) is not dict:
        return
    if "error" in (frame.get("type"), frame.get("object")) or (
        frame.get("error") and "type" not in frame
    ):
        raise ErrorEvent(frame.get("error") or frame)


def decode_frame(data: str) -> Json:
    """Half an emoji is kept: a JavaScript server may send the other half in the next frame."""
    try:
        return _strict(data)
    except msgspec.DecodeError:
        return json.loads(data)


def checked_text(value: Json) -> str:
    if type(value) is not str:
        raise TypeError("not text")
    return value


@dataclass(eq=False)
class Call:
    """A tool call in progress. Its arguments come whole, or as `pieces`: of JSON, or `is_text`."""

    name: str
    arguments: Json = MISSING
    pieces: list[str] = field(default_factory=list)
    result: Json = None
    ok: bool | None = None
    is_text: bool = False

    def give(self, arguments: Json) -> None:
        self.arguments = {} if arguments is None else plain(arguments)

    def record(self, ok_unanswered: bool) -> ToolCall:
        text = well_formed("".join(self.pieces))
        arguments = self.arguments
        if text or arguments is MISSING:
            arguments = text if self.is_text else arguments_of(text)
        ok = ok_unanswered if self.ok is None else self.ok
        return ToolCall(well_formed(self.name), arguments, self.result, ok)


# Some text, in the pieces that it came in; a tool call; or None, which also ends narration.
Part = list[str] | Call | None


class Reply:
    # For the message about a stream that lacks it.
    terminal_event: ClassVar[str]
    # The service that all of its tools are of, if their names do not say.
    tool_service: ClassVar[str] = ""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.spoke = False
        self.reasoning: list[str] = []
        self.context: list[Json] | None = None
        self.reason: str | None = None
        self.usage: Usage | None = None
        self.cost_usd: float | None = None
        self.model: Json = None
        self.ended = False
        # Whether calls are the client's to run, so that one without a result has not failed.
        self.client_runs_tools = False
        self.reports_calls = True
        self.calls_by_key: dict[Json, Call] = {}
        self._waiting: defaultdict[Json, deque[Call]] = defaultdict(deque)
        self._text: list[str] | None = None

    def take(self, event: str, data: str) -> None:
        """Read one event. Raises ErrorEvent, or one of MISSHAPEN."""
        try:
            frame = decode_frame(data)
        except ValueError:
            frame = data
        if event == "error":
            raise ErrorEvent(frame.get("error", frame) if type(frame) is dict else frame)
        if type(frame) is dict:
            self.read(frame, event)
            if event == "message":  # A named event may be a tool's result, with the tool's error.
                raise_if_error(frame)
        elif data.strip() == DONE:
            self.read_done_marker()
        elif event == "message" and data.strip():  # Named or empty, it only keeps the line open.
            raise ValueError("not a JSON object")

    def read(self, frame: dict[str, Json], event: str) -> None:
        """Frames of a type that the dialect does not know are left alone."""
        raise NotImplementedError

    def read_done_marker(self) -> None:
        """Many servers send `[DONE]` however the answer went, so by default it ends nothing."""

    def close(self) -> None:
        """The server has ended the response in good order."""

    def begin_text(self) -> list[str]:
        self.parts.append(text := list[str]())
        self._text = text
        return text

    def say(self, text: Json, part: list[str] | None = None) -> None:
        """Add to a part, or else to the last one."""
        if type(text) is not str:
            raise TypeError("not text")
        if text:
            self.spoke = True
            (part if part is not None else self._text or self.begin_text()).append(text)

    def end_narration(self) -> None:
        self.parts.append(None)
        self._text = None

    def take_back(self, parts: list[Part]) -> None:
        gone = set(map(id, parts))
        self.parts, self._text = [it for it in self.parts if id(it) not in gone], None
        for key in [key for key, call in self.calls_by_key.items() if id(call) in gone]:
            del self.calls_by_key[key], self._waiting[key]

    def think(self, text: Json) -> None:
        self.reasoning.append(checked_text(text))

    def begin_call(self, key: Json, name: Json) -> Call:
        call = self.calls_by_key[key] = Call(checked_text(name))
        self.parts.append(call)
        self._waiting[key].append(call)
        self._text = None
        return call

    def end_call(self, key: Json, result: Json, *, ok: bool, name: Json = None) -> None:
        """Calls that share a key are answered in order. A result with no call is still kept."""
        if key not in self.calls_by_key:
            self.begin_call(key, name or "")
        waiting = self._waiting[key]
        call = waiting.popleft() if waiting else self.calls_by_key[key]
        call.result, call.ok = plain(result), ok

    def note_reason(self, reason: Json) -> None:
        """Why it has stopped, or None if it has gone on. Nothing mends a reply that was cut."""
        if is_finished(self.reason):
            self.reason = None if reason is None else checked_text(reason)

    def finish(self, reason: Json) -> None:
        self.reason = checked_text(reason)
        if reason == "error":
            raise ErrorEvent("the terminal reason is `error`")
        self.ended = True

    def outcome(self) -> Outcome:
        """What has come so far. The output is the text after the last tool call, or else all."""
        texts, calls, narrated = list[str](), list[Call](), 0
        for part in self.parts:
            if isinstance(part, list):
                texts += part
            else:
                narrated = len(texts)
                calls += [part] if part else []
        narration, output = "".join(texts[:narrated]), "".join(texts[narrated:])
        if not output.strip():
            narration, output = "", narration + output
        aside = {"reasoning": "".join(self.reasoning), "narration": narration}
        return Outcome(
            well_formed(output),
            tool_calls=[it.record(self.client_runs_tools and self.ended) for it in calls],
            terminal_reason=plain(self.reason or None),
            usage=self.usage,
            cost_usd=self.cost_usd,
            model=plain(text_or_none(self.model)),
            details={key: well_formed(text) for key, text in aside.items() if text},
            context=plain(self.context),
            reports_calls=self.reports_calls,
            tool_service=self.tool_service,
        )
