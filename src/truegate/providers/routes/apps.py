"""The streams of chat apps. An app runs its tools, so a call that gets no result has failed."""

from truegate.core.jsontext import Json
from truegate.providers.fields import arguments_of, usage_of
from truegate.providers.reply import Call, ErrorEvent, Reply, checked_text

_STEP = ("step",)


class PlaygroundReply(Reply):
    terminal_event = "`done`"
    tool_service = "playground"

    def read(self, frame: dict[str, Json], event: str) -> None:
        match frame.get("type", event):
            case "token":
                self.say(frame["text"])
            case "thinking":
                self.think(frame["text"])
            case "tool-start":
                tool = frame["tool"]
                self.begin_call(frame.get("id", tool), tool).give(frame.get("input"))
            case "tool-result":
                tool, ok = frame.get("tool"), frame["ok"] is True
                self.end_call(frame.get("id", tool), frame.get("output"), ok=ok, name=tool)
            case "done":
                self.finish(frame.get("reason") or "done")
            case "error":
                raise ErrorEvent(frame)


class VercelReply(Reply):
    """The AI SDK's UI message stream. An app may merge several, each with a `finish` of its own,
    so it ends only with `[DONE]` or with the response."""

    terminal_event = "`finish`"

    def __init__(self) -> None:
        super().__init__()
        self._texts: dict[Json, list[str]] = {}
        self._step = 0  # Where its parts begin.
        self._unfinished: set[Json] = set()  # What has gone on since the last `finish`.

    def read(self, frame: dict[str, Json], event: str) -> None:
        match frame.get("type"):
            case "text-delta":
                self.say(frame["delta"], self._texts.get(key := frame.get("id")))
                self._unfinished.add(key)
            case "text-start":
                self._texts[frame.get("id")] = self.begin_text()
            case "text-end":
                self._unfinished.discard(frame.get("id"))
            case "start-step":
                self._step = len(self.parts)
                self._unfinished.add(_STEP)
            case "finish-step":
                self._unfinished.discard(_STEP)
            case "reset-step":  # A tool that has run cannot be taken back.
                step = self.parts[self._step :]
                self.take_back([it for it in step if not isinstance(it, Call) or it.ok is None])
                self._texts.clear()
            case "reasoning-delta":
                self.think(frame["delta"])
            case "tool-input-start":
                self.begin_call(frame["toolCallId"], frame["toolName"])
            case "tool-input-delta":
                call = self.calls_by_key[frame["toolCallId"]]
                call.pieces.append(checked_text(frame["inputTextDelta"]))
            case "tool-input-available":
                self._read_input(frame)
            case "tool-input-error":
                self._read_input(frame)
                self.end_call(frame["toolCallId"], frame.get("errorText"), ok=False)
            case "tool-output-available" if not frame.get("preliminary"):
                self.end_call(frame["toolCallId"], frame.get("output"), ok=True)
            case "tool-output-error" | "tool-output-denied":
                self.end_call(frame["toolCallId"], frame.get("errorText", "denied"), ok=False)
            case "finish":
                self._read_ending(checked_text(frame.get("finishReason") or "finish"))
            case "abort":
                raise ErrorEvent(frame.get("reason") or "aborted")
            case "error":
                raise ErrorEvent(frame.get("errorText"))

    def _read_ending(self, reason: str) -> None:
        if reason == "error":
            self.finish(reason)
        self.note_reason(reason)
        self._unfinished.clear()

    def read_done_marker(self) -> None:
        self.close()

    def close(self) -> None:
        if self.reason and not self._unfinished:
            self.finish(self.reason)
            self.client_runs_tools = self.reason == "tool-calls"

    def _read_input(self, frame: dict[str, Json]) -> None:
        call = self.calls_by_key.get(frame["toolCallId"])
        if not call or call.ok is not None:
            call = self.begin_call(frame["toolCallId"], frame["toolName"])
        call.pieces.clear()
        call.give(frame.get("input"))


class AgUiReply(Reply):
    """AG-UI events. The protocol has no mark for a tool that failed, so any result is a success."""

    terminal_event = "`RUN_FINISHED`"

    def __init__(self) -> None:
        super().__init__()
        # A CHUNK event may leave out its id, and then continues the one before.
        self._message_id: Json = None
        self._call_id: Json = None
        self._roles: dict[Json, Json] = {}
        # The last snapshot's messages after the user's, unless text has been streamed since.
        self._snapshot: list[Json] = []

    def read(self, frame: dict[str, Json], event: str) -> None:
        match frame.get("type", event):
            case "TEXT_MESSAGE_CONTENT":
                self._read_text(frame, frame["delta"])
            case "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CHUNK":
                self._read_text(frame, frame.get("delta") or "")
            case "REASONING_MESSAGE_CONTENT" | "REASONING_MESSAGE_CHUNK":
                self.think(frame.get("delta") or "")
            case "TOOL_CALL_START":
                self.begin_call(frame["toolCallId"], frame["toolCallName"])
            case "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK":
                self._call_of(frame).pieces.append(checked_text(frame.get("delta") or ""))
            case "TOOL_CALL_RESULT":
                self.end_call(frame["toolCallId"], frame.get("content"), ok=True)
            case "MESSAGES_SNAPSHOT":
                messages = frame["messages"]
                asked = [at for at, it in enumerate(messages, 1) if it["role"] == "user"]
                self._snapshot = messages[max(asked, default=0) :]
            case "RUN_FINISHED":
                self._read_snapshot()
                self._count(frame.get("usage"))
                self._read_ending(frame.get("outcome") or "success")
            case "RUN_ERROR":
                self._count(frame.get("usage"))
                raise ErrorEvent(frame)

    def _read_text(self, frame: dict[str, Json], text: Json) -> None:
        key = self._message_id = frame.get("messageId") or self._message_id
        if role := frame.get("role"):
            self._roles[key] = role
        if frame.get("subagentRunId"):
            self.think(text)
        elif self._roles.get(key, "assistant") == "assistant":
            self.say(text)
            self._snapshot = [] if text else self._snapshot

    def _read_snapshot(self) -> None:
        """What it adds to the events. A client shows its answer in place of a streamed one."""
        streamed, said = self.outcome().output, ""
        for message in self._snapshot:
            if message["role"] == "tool":
                call = self.calls_by_key.get(message["toolCallId"])
                if call and call.ok is None:
                    failed = bool(message.get("error"))
                    self.end_call(message["toolCallId"], message.get("content"), ok=not failed)
            elif message["role"] == "assistant" and not message.get("subagentRunId"):
                said = message.get("content") or said
                if not streamed:
                    self.say(message.get("content") or "")
                for asked in message.get("toolCalls") or ():
                    if asked["id"] not in self.calls_by_key:
                        call = self.begin_call(asked["id"], asked["function"]["name"])
                        call.give(arguments_of(asked["function"].get("arguments")))
        if streamed and said and not self.outcome().output.endswith(checked_text(said)):
            self.end_narration()
            self.say(said)

    def _call_of(self, frame: dict[str, Json]) -> Call:
        key = self._call_id = frame.get("toolCallId") or self._call_id
        return self.calls_by_key.get(key) or self.begin_call(key, frame["toolCallName"])

    def _read_ending(self, ending: Json) -> None:
        ending = {"type": ending} if isinstance(ending, str) else ending
        if ending["type"] == "cancelled":
            raise ErrorEvent("the run was cancelled")
        for key in ending.get("pendingToolCallIds") or ():
            if (call := self.calls_by_key.get(key)) and call.ok is None:
                call.ok = True
        self.finish("RUN_FINISHED" if ending["type"] == "success" else ending["type"])

    def _count(self, by_model: Json) -> None:
        if isinstance(by_model, list):
            self.usage = usage_of(
                sum(it.get("inputTokens") or 0 for it in by_model),
                sum(it.get("outputTokens") or 0 for it in by_model),
            )
