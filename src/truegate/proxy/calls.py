"""The model calls of one trial: counted against its limit, and then put on its outcome."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from truegate.core.errors import ErrorKind, Stop
from truegate.core.interfaces import TrialContext
from truegate.core.jsontext import Json, encode
from truegate.core.records import ModelCall, Outcome, ToolCall
from truegate.core.replies import is_finished
from truegate.core.text import counted, excerpt
from truegate.core.trace import mappings, played_turns
from truegate.providers.conversation import total_cost, total_usage
from truegate.proxy.clock import CallClock
from truegate.proxy.relay import SHARE, STATUS
from truegate.proxy.requests import Asked
from truegate.proxy.tool_results import ToolResults

# An agent that has been refused gets so long to end by itself, which spares its process.
_PARTING_SECONDS = 2
_LONGEST_TEXT = 4000
_BAD_REQUESTS = (400, 404, 413, 422)


@dataclass
class Step:
    """One call. It has no `reply` until it ends, by when so many calls had `begun`.

    `conversation` tells a retry or a fallback from another request. With `added_limit`, it is the
    proxy that cut a reply, and not the agent.
    """

    model: str
    turn: int
    conversation: int
    added_limit: bool
    begun: int = 0
    status: int | None = None
    reply: Outcome | None = None
    tools: list[ToolCall] = field(default_factory=list)


class TrialCalls:
    """`problem` is why the row cannot be graded, whatever the agent made of being refused."""

    def __init__(self, trial: TrialContext, most: int, cutoff: asyncio.Timeout) -> None:
        self.trial = trial
        self.stop: Stop | None = None
        self.problem: tuple[str, ErrorKind] | None = None
        self.in_flight: set[asyncio.Task[object]] = set()
        self._most = most
        self._cutoff: asyncio.Timeout | None = cutoff
        self._steps: list[Step] = []
        self._results = ToolResults()
        self._offered_tools = False
        self.clock = CallClock()
        # What the calls that were not sent now took when they were.
        self._spared_ms = 0.0

    def refuse(self, message: str, kind: ErrorKind = "target") -> None:
        self.problem = self.problem or (message, kind)
        self._cut_off()

    def halt(self, stop: Stop) -> None:
        self.stop = self.stop or stop
        self._cut_off()

    def _cut_off(self) -> None:
        if cutoff := self._cutoff:
            cutoff.reschedule(asyncio.get_running_loop().time() + _PARTING_SECONDS)
        self.close()

    def close(self) -> None:
        self._cutoff = None

    def begin(self, asked: Asked) -> Step | None:
        """None if the trial may make no more calls."""
        self._results.read(asked.body)
        if len(self._steps) >= self._most:
            limit = f"it asked for more than its {counted(self._most, 'model call')} (`max_calls`)"
            self.refuse(limit, "limit")
        if self.stop or self.problem:
            return None
        self._offered_tools |= bool(asked.body.get("tools") or asked.body.get("functions"))
        said = encode([asked.body.get(key) for key in ("messages", "input", "contents")])
        self._steps.append(
            step := Step(asked.model.model, self.trial.turn, hash(said), asked.added_limit)
        )
        return step

    def end(self, step: Step, reply: Outcome, *, was_sent: bool) -> None:
        step.reply, step.tools = structs.replace(reply, details={}), list(reply.tool_calls)
        step.begun, step.status = len(self._steps), reply.details.get(STATUS)
        self._spared_ms += 0 if was_sent else reply.details.get(SHARE, reply.latency_ms)
        self._results.expect(step.tools)

    def added_to(self, outcome: Outcome) -> Outcome:
        steps = [(step, step.reply) for step in self._steps if step.reply]
        replies = [reply for _, reply in steps]
        answered = [reply for reply in replies if reply.error is None]
        seen = [call for step, _ in steps for call in step.tools]
        latency = outcome.latency_ms - self.clock.held() * 1000 + self._spared_ms
        outcome = structs.replace(
            outcome,
            details=self._with_tools_by_turn(outcome),
            model_calls=[_model_call(step, reply) for step, reply in steps],
            tool_calls=_with_own(seen, outcome.tool_calls),
            # An agent that offers its model no tools may still pick some from its text.
            reports_calls=self._offered_tools or not steps or outcome.reports_calls,
            usage=total_usage(answered),
            cost_usd=total_cost(replies),
            latency_ms=round(max(latency, 0), 3),
            model=outcome.model or next((it.model for it in reversed(answered)), None),
            reused=any(reply.reused for reply in replies),
            reused_from=replies[-1].reused_from if replies else None,
        )
        return self._ended(outcome, steps)

    def _with_tools_by_turn(self, outcome: Outcome) -> dict[str, Json]:
        if not played_turns(outcome):
            return outcome.details
        turns = [dict(turn) for turn in mappings(outcome.details["turns"])]
        for number, turn in enumerate(turns):
            seen = [call.name for it in self._steps if it.turn == number for call in it.tools]
            turn["tools"] = seen or turn.get("tools", [])
        return outcome.details | {"turns": turns}

    def _ended(self, outcome: Outcome, steps: Sequence[tuple[Step, Outcome]]) -> Outcome:
        """An apology for a failed call, or a reply that was cut, is not the agent's answer."""
        failed = (
            (f"a model call failed: {reply.error}", reply.error_kind or "transport")
            for step, reply in steps
            if reply.error is not None and not self._is_made_good(step)
        )
        if problem := self.problem or next(failed, None):
            outcome = structs.replace(outcome, error=problem[0], error_kind=problem[1])
            # What was used by a trial that broke off must not lower a mean.
            is_whole = problem[1] == "limit"
            return outcome if is_whole else structs.replace(outcome, usage=None, cost_usd=None)
        for step, reply in steps:
            went_on = any(it.turn == step.turn for it in self._steps[step.begun :])
            if not is_finished(reply.terminal_reason) and (step.added_limit or not went_on):
                return structs.replace(outcome, terminal_reason=reply.terminal_reason)
        return outcome

    def _is_made_good(self, failed: Step) -> bool:
        """By a later try at the same conversation; or if the request was at fault, by any call."""
        return any(
            failed.status in _BAD_REQUESTS or it.conversation == failed.conversation
            for it in self._steps[failed.begun :]
            if it.reply and it.reply.error is None
        )


def _model_call(step: Step, reply: Outcome) -> ModelCall:
    text = reply.output if isinstance(reply.output, str) else ""
    return ModelCall(
        model=reply.model or step.model,
        usage=reply.usage,
        cost_usd=reply.cost_usd,
        latency_ms=reply.latency_ms,
        output=text if len(text) <= _LONGEST_TEXT else excerpt(text, _LONGEST_TEXT),
        tools=[call.name for call in step.tools],
        terminal_reason=reply.terminal_reason,
        error=reply.error,
        reused=reply.reused,
        turn=step.turn,
    )


def _with_own(seen: Sequence[ToolCall], own: Sequence[ToolCall]) -> list[ToolCall]:
    """A call that the agent reports too is listed once, as the agent has it."""
    calls, left = [], list(own)
    for call in seen:
        same = (it for it in left if (it.name, it.arguments) == (call.name, call.arguments))
        if reported := next(same, None):
            left.remove(reported)
        calls.append(
            reported if reported and (reported.result is not None or not reported.ok) else call
        )
    return calls + left
