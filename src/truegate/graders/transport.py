"""Whether a reply arrived whole and in time. It says nothing of whether the reply is right."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from truegate.core.interfaces import (
    LocalGrader,
    Name,
)
from truegate.core.jsontext import as_text
from truegate.core.records import Amount, Case, Outcome, Score, ScoreStatus
from truegate.core.replies import NATURAL_ENDS, is_among
from truegate.core.text import excerpt
from truegate.core.trace import Turn, last_turn, played_turns

Finding = tuple[ScoreStatus, str]


class Transport(LocalGrader, tag="transport", frozen=True, kw_only=True):
    """Every turn of a conversation is checked."""

    terminal_reasons: Annotated[tuple[Name, ...], Meta(min_length=1)] = NATURAL_ENDS
    max_first_frame_ms: Amount | None = None
    max_first_token_ms: Amount | None = None
    allow_empty: bool = False
    allow_failed_tools: bool = False

    def grade(self, case: Case, outcome: Outcome) -> Score:
        if not (findings := list(self._findings(outcome))):
            return Score("pass")
        failed = any(status == "fail" for status, _ in findings)
        reason = "; ".join(text for _, text in findings)
        return Score("fail" if failed else "indeterminate", reason=reason)

    def expected_endings(self) -> Sequence[str]:
        return () if self.negate else self.terminal_reasons

    def violation(self, case: Case, outcome: Outcome) -> str | None:
        """A reply that arrived and ended wrongly is what this grader is there to fail."""
        if self.negate or not outcome.cut or not as_text(outcome.output).strip():
            return None
        return "; ".join(text for status, text in self._findings(outcome) if status == "fail")

    def _findings(self, outcome: Outcome) -> Iterator[Finding]:
        turns = played_turns(outcome)
        for number, turn in enumerate(turns or [last_turn(outcome)], 1):
            for status, text in self._check_turn(turn):
                yield status, f"turn {number}: {text}" if turns else text
        failed = dict.fromkeys(call.name for call in outcome.tool_calls if not call.ok)
        if failed and not self.allow_failed_tools:
            yield "fail", f"a tool call failed: {excerpt(', '.join(failed))}"

    def _check_turn(self, turn: Turn) -> Iterator[Finding]:
        if (reason := turn.terminal_reason) is None:
            yield "indeterminate", "the target gave no terminal reason"
        elif not is_among(as_text(reason), self.terminal_reasons):
            yield "fail", f"ended with {excerpt(as_text(reason))!r}, not one of `terminal_reasons`"
        if not self.allow_empty and (turn.output is None or not as_text(turn.output).strip()):
            yield "fail", "the reply has no text"
        for what, took, limit in (
            ("frame", turn.first_frame_ms, self.max_first_frame_ms),
            ("token", turn.first_token_ms, self.max_first_token_ms),
        ):
            if limit is None:
                continue
            if took is None:
                yield "indeterminate", f"no first {what} was timed: the target must stream one"
            elif took > limit:
                yield "fail", f"the first {what} took {took:,.1f} ms, over {limit:,g}"
