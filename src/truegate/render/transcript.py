"""A row as a reader follows it: what was said and done, each finding, and what was expected."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, groupby, islice

from msgspec import Struct, structs

from truegate.core.jsontext import Json, as_text
from truegate.core.records import ModelCall, Row, Score, ToolCall
from truegate.core.scores import ONLY_SCORED, criterion_statuses
from truegate.core.text import counted, excerpt
from truegate.core.trace import played_turns
from truegate.render import facts
from truegate.render.prose import cited_calls, laid_out

# Each passage of a transcript can count on about so many characters.
_LEAST_SHARE = 200
_ROLES = ("user", "assistant", "system", "developer", "tool")


class Passage(Struct, frozen=True):
    """`cut` counts the characters that were left off the end of `text`. Calls have a `number`."""

    kind: str
    title: str
    text: str
    cut: int = 0
    number: int = 0


class Transcript(Struct, frozen=True, kw_only=True):
    name: str
    category: str
    status: str
    gist: str
    about: str
    exchange: list[Passage]
    findings: list[Passage]


def row_name(row: Row, repeated: bool, length: int) -> str:
    return excerpt(row.case_id, length) + (f" #{row.repeat}" if repeated else "")


def transcript_of(row: Row, size: int, *, repeated: bool) -> Transcript:
    """The row in about `size` characters. The longest texts are cut first."""
    most = max(size // _LEAST_SHARE // 2, 4)
    exchange = ends(list(_exchange(row)), most, cited_calls(row.problem)[: most // 2])
    findings = ends(list(_findings(row)), most)
    length = _fair_share([len(it.text) for it in (*exchange, *findings)], size)
    return Transcript(
        name=row_name(row, repeated, 120),
        category=excerpt(row.category, 120),
        status=row.status,
        gist=excerpt(row.problem or as_text(row.output), 200),
        about=excerpt(" · ".join(_about(row)), 400),
        exchange=[shortened(it, length) for it in exchange],
        findings=[shortened(it, length) for it in findings],
    )


def shortened(passage: Passage, length: int) -> Passage:
    text, title = passage.text, excerpt(passage.title, 100)
    return structs.replace(passage, title=title, text=text[:length], cut=len(text[length:]))


def input_of(row: Row) -> list[Passage]:
    return _messages(row.input) or [Passage("user", "Input", laid_out(row.input))]


def _fair_share(lengths: Sequence[int], size: int) -> int:
    """The greatest length at which all the texts together fit in `size`."""
    for index, length in enumerate(sorted(lengths)):
        if length > (share := size // (len(lengths) - index)):
            return share
        size -= length
    return max(lengths, default=0)


def ends(passages: list[Passage], most: int, cited: Sequence[int] = ()) -> list[Passage]:
    """The first and the last of them, and between those the calls that a reason has `cited`."""
    if len(passages) <= most + 1:
        return passages
    middle, kept = range(most // 2, len(passages) + most // 2 - most), list[Passage]()
    for is_kept, part in groupby(
        enumerate(passages), lambda it: it[0] not in middle or it[1].number in cited
    ):
        steps = [it for _, it in part]
        kept += (
            steps if is_kept else [Passage("gap", f"{counted(len(steps), 'step')} left out", "")]
        )
    return kept


def _figures(of: Row | ModelCall) -> Iterator[str]:
    if of.latency_ms:
        yield facts.latency(of.latency_ms)
    if of.usage:
        yield f"{of.usage.input_tokens:,} tokens in, {of.usage.output_tokens:,} out"
    if of.cost_usd:
        yield facts.cost(of.cost_usd)


def _about(row: Row) -> Iterator[str]:
    yield from _figures(row)
    if row.model_calls is not None:
        yield counted(len(row.model_calls), "model call")
    if row.model:
        yield row.model
    if row.terminal_reason:
        yield f"ended: {row.terminal_reason}"
    yield from (f"{key}={value}" for key, value in row.tags.items())


def _messages(value: Json) -> list[Passage]:
    """The value as a conversation, or nothing where that would hide any of it."""
    if not isinstance(value, list) or not all(
        isinstance(it, dict) and it.get("role") in _ROLES for it in value
    ):
        return []
    passages = []
    for message in value:
        rest = {key: item for key, item in message.items() if key != "role"}
        text = laid_out(rest["content"] if list(rest) == ["content"] else rest)
        passages.append(Passage(message["role"], message["role"].capitalize(), text))
    return passages


def _call(call: ToolCall, number: int) -> Passage:
    result = "" if call.result is None else "\n→ " + laid_out(call.result).replace("\n", "\n  ")
    kind, title = ("tool", "Tool call") if call.ok else ("tool fail", "Failed tool call")
    return Passage(
        kind, f"{title} {number}: {call.name}", laid_out(call.arguments) + result, 0, number
    )


def _played(row: Row, calls: Iterator[Passage]) -> Iterator[Passage]:
    """A conversation up to its last reply, with each earlier turn's calls before its reply."""
    messages = _messages(row.details.get("transcript"))
    if messages and (messages[-1].kind, messages[-1].text) == ("assistant", row.output):
        messages.pop()
    turns = played_turns(row)[:-1]
    for message in messages:
        if turns and message.kind == "assistant" and turns[0].output == message.text:
            yield from islice(calls, turns.pop(0).calls)
        yield message


def steps(row: Row) -> Iterator[Passage]:
    """An agent's model calls in order, each with its tool calls, and what the user said between."""
    calls, said = map(_call, row.tool_calls, count(1)), _messages(row.details.get("transcript"))
    numbered, turn = deque(enumerate(row.model_calls or (), 1)), -1

    replies = [row.output, *(it.text for it in said if it.kind == "assistant")]

    def up_to(last: float) -> Iterator[Passage]:
        while numbered and numbered[0][1].turn <= last:
            number, call = numbered.popleft()
            yield _model_call(number, call, replies)
            yield from islice(calls, len(call.tools))

    for at, message in enumerate(said, 1):
        if at < len(said) or message.kind != "assistant":  # The last is shown as the answer.
            yield message
        if message.kind == "user":
            yield from up_to(turn := turn + 1)
    yield from up_to(math.inf)
    yield from calls


def _model_call(number: int, call: ModelCall, replies: Sequence[Json]) -> Passage:
    """Its text is left out where the agent gave just that as a reply."""
    text = "" if call.output in replies else call.output
    about = [call.model, *_figures(call), *["reused"] * call.reused]
    title = f"Model call {number}: {', '.join(about)}"
    return Passage("indeterminate" if call.error else "model", title, call.error or text)


def _exchange(row: Row) -> Iterator[Passage]:
    calls: Iterator[Passage] = map(_call, row.tool_calls, count(1))
    if row.model_calls:
        calls = steps(row)
        said = [next(calls)] if _messages(row.details.get("transcript")) else []
    else:
        said = list(_played(row, calls))
    yield from said or input_of(row)
    yield from calls
    yield from _context(row)
    if row.output is not None:
        yield Passage("assistant", "Answer", laid_out(row.output))
    if row.state is not None:
        yield Passage("details", "Final state", laid_out(row.state))
    if row.status == "skipped":
        yield Passage("gap", "Skipped", row.problem)
    elif row.error is not None:
        kind = "fail" if row.error_kind == "limit" else "indeterminate"
        yield Passage(kind, f"Error ({row.error_kind or 'target'})", row.error)


def _context(row: Row) -> Iterator[Passage]:
    if row.context == []:
        yield Passage("gap", "Nothing was retrieved", "")
    for number, document in enumerate(row.context or (), 1):
        yield Passage("tool", f"Retrieved document {number}", laid_out(document))


def _findings(row: Row) -> Iterator[Passage]:
    for score in sorted(row.scores, key=lambda it: it.status == "pass"):
        yield Passage(score.status, f"{score.grader}: {score.status}", "\n".join(_grounds(score)))
    if row.ungraded and row.status != "skipped":
        yield Passage("gap", f"Not graded by {', '.join(row.ungraded)}", "")
    if row.expected is not None:
        yield Passage("expected", "Expected", laid_out(row.expected))
    shown = ["transcript"] if _messages(row.details.get("transcript")) else []
    shown += ["turns"] if row.model_calls else []
    if details := {key: it for key, it in row.details.items() if key not in shown}:
        yield Passage("details", "Details", laid_out(details))


def _grounds(score: Score) -> Iterator[str]:
    if score.reason or score.value is not None:
        yield score.reason or as_text(score.value)
    said: tuple[Json, ...] = ("", [], {}, [score.reason])
    for key, value in score.details.items():
        lone_vote = key == "votes" and isinstance(value, list) and len(value) == 1
        if key == "criteria" and (statuses := criterion_statuses(score)):
            for name, found in zip(statuses, value.values(), strict=False):
                yield f"{name}: {statuses[name]}. {found.get('rationale', '')}".strip()
        elif key == "unsupported_claims" and isinstance(value, list):
            yield from (f"Unsupported: {as_text(claim)}" for claim in value)
        elif key == "supported_claims" and isinstance(value, dict):
            yield from (f"Supported: {claim} {as_text(quotes)}" for claim, quotes in value.items())
        elif not (
            lone_vote or key == ONLY_SCORED or value is None or value is False or value in said
        ):
            yield f"{key.replace('_', ' ').capitalize()}: {laid_out(value)}"
