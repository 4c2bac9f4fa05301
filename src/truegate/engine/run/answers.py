"""An answer as graders get it: with its reasoning apart, and only if it is known to be whole."""

from collections.abc import Sequence

from msgspec import structs

from truegate.core.interfaces import Target
from truegate.core.records import Outcome
from truegate.core.replies import is_finished, without_reasoning
from truegate.core.text import excerpt
from truegate.core.trace import played_turns
from truegate.engine.run.grading import Check


def read_answer(outcome: Outcome, target: Target, checks: Sequence[Check]) -> Outcome:
    """The outcome, with an error if it is no finished answer. Reading it again changes nothing."""
    text = outcome.output
    is_plain = type(text) is str and "<" not in text and "[" not in text
    if is_plain and outcome.terminal_reason == "stop" and not outcome.details:
        return outcome  # Most answers, far sooner.
    outcome = without_reasoning(outcome)
    if outcome.error is not None or not (problem := _unfinished(outcome, target, checks)):
        return outcome
    return structs.replace(outcome, error=problem, error_kind="reply", cut=True)


def _unfinished(outcome: Outcome, target: Target, checks: Sequence[Check]) -> str | None:
    reason, output = outcome.terminal_reason, outcome.output
    # It would pass any negated check, so no setting accepts it.
    if isinstance(output, str) and not output.strip() and not outcome.tool_calls:
        if reason == "refusal" or not is_finished(reason, target.finished_reasons):
            ending = f"ended with {excerpt(reason or '')!r}"
            return f"the reply is empty, and {ending}. Check `max_tokens` and any filter"
        if outcome.details.get("reasoning"):
            return "the reply has reasoning, and no answer after it. Check `max_tokens`"
    endings = [*(turn.terminal_reason for turn in played_turns(outcome)), reason]
    for end in () if target.accept_cut else endings:
        if not is_finished(end, target.finished_reasons) and not is_finished(
            end, [it for check in checks for it in check.grader.expected_endings()]
        ):
            return (
                f"the reply ended with {excerpt(end or '')!r}, so it may not be whole. Raise "
                "`max_tokens`; or give the target `accept_cut: true` to grade it as it is, or "
                "`finished_reasons` if that is a normal end"
            )
    return None
