"""Whether a reply arrived whole and in time. It says nothing of whether the reply is right."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from truegate.core.interfaces import Context, Grade, Grader, Name, Requirements, Workspace
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Amount, Case, Outcome, Score, ScoreStatus
from truegate.core.replies import CUT, NATURAL_ENDS, is_among
from truegate.core.text import excerpt

Finding = tuple[ScoreStatus, str]


class Transport(Grader, tag="transport", frozen=True, kw_only=True):
    """Every turn of a conversation is checked."""

    instant = True

    terminal_reasons: Annotated[tuple[Name, ...], Meta(min_length=1)] = NATURAL_ENDS
    max_first_frame_ms: Amount | None = None
    max_first_token_ms: Amount | None = None
    allow_empty: bool = False
    allow_failed_tools: bool = False

    def plan(self, workspace: Workspace) -> Requirements:
        return Requirements()

    def open(self, context: Context) -> Grade:
        async def grade(case: Case, outcome: Outcome) -> Score:
            findings = list(self._findings(outcome))
            if not findings:
                return Score("pass")
            failed = any(status == "fail" for status, _ in findings)
            reason = "; ".join(text for _, text in findings)
            return Score("fail" if failed else "indeterminate", reason=reason)

        return grade

    def expected_endings(self) -> Sequence[str]:
        return () if self.negate else self.terminal_reasons

    def violation(self, case: Case, outcome: Outcome) -> str | None:
        """A reply that arrived and ended wrongly is what this grader is there to fail."""
        if self.negate or not outcome.details.get(CUT) or not as_text(outcome.output).strip():
            return None
        return "; ".join(text for status, text in self._findings(outcome) if status == "fail")

    def _findings(self, outcome: Outcome) -> Iterator[Finding]:
        turns = outcome.details.get("turns")
        if isinstance(turns, list) and turns and all(map(_is_played, turns)):
            for number, turn in enumerate(turns, 1):
                for status, text in self._check_turn(turn):
                    yield status, f"turn {number}: {text}"
        else:
            ending = {"output": outcome.output, "terminal_reason": outcome.terminal_reason}
            yield from self._check_turn(outcome.details | ending)
        failed = dict.fromkeys(call.name for call in outcome.tool_calls if not call.ok)
        if failed and not self.allow_failed_tools:
            yield "fail", f"a tool call failed: {excerpt(', '.join(failed))}"

    def _check_turn(self, turn: dict[str, Json]) -> Iterator[Finding]:
        if (reason := turn["terminal_reason"]) is None:
            yield "indeterminate", "the target gave no terminal reason"
        elif not is_among(as_text(reason), self.terminal_reasons):
            yield "fail", f"ended with {excerpt(as_text(reason))!r}, not one of `terminal_reasons`"
        if not self.allow_empty and (turn["output"] is None or not as_text(turn["output"]).strip()):
            yield "fail", "the reply has no text"
        for what, limit in (("frame", self.max_first_frame_ms), ("token", self.max_first_token_ms)):
            if limit is None:
                continue
            if not isinstance(took := turn.get(f"first_{what}_ms"), int | float):
                yield "indeterminate", f"no first {what} was timed: the target must stream one"
            elif took > limit:
                yield "fail", f"the first {what} took {took:,.1f} ms, over {limit:,g}"


def _is_played(turn: Json) -> bool:
    """A user's own target may keep something else under `turns`."""
    return isinstance(turn, dict) and {"output", "terminal_reason"} <= turn.keys()
