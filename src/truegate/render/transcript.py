"""A row as a reader follows it: what was said and done, each finding, and what was expected."""

from collections.abc import Iterator, Sequence
from itertools import count, groupby, islice

from msgspec import Struct, structs

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Row, Score, ToolCall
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
    exchange = _ends(list(_exchange(row)), most, cited_calls(row.problem)[: most // 2])
    findings = _ends(list(_findings(row)), most)
    length = _fair_share([len(it.text) for it in (*exchange, *findings)], size)

    def cut(passage: Passage) -> Passage:
        text, title = passage.text, excerpt(passage.title, 100)
        return structs.replace(passage, title=title, text=text[:length], cut=len(text[length:]))

    return Transcript(
        name=row_name(row, repeated, 120),
        category=excerpt(row.category, 120),
        status=row.status,
        gist=excerpt(row.problem or as_text(row.output), 200),
        about=excerpt(" · ".join(_about(row)), 400),
        exchange=list(map(cut, exchange)),
        findings=list(map(cut, findings)),
    )


def _fair_share(lengths: Sequence[int], size: int) -> int:
    """The greatest length at which all the texts together fit in `size`."""
    for index, length in enumerate(sorted(lengths)):
        if length > (share := size // (len(lengths) - index)):
            return share
        size -= length
    return max(lengths, default=0)


def _ends(passages: list[Passage], most: int, cited: Sequence[int] = ()) -> list[Passage]:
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


def _about(row: Row) -> Iterator[str]:
    if row.latency_ms:
        yield facts.latency(row.latency_ms)
    if row.usage:
        yield f"{row.usage.input_tokens:,} tokens in, {row.usage.output_tokens:,} out"
    if row.cost_usd:
        yield facts.cost(row.cost_usd)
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


def _exchange(row: Row) -> Iterator[Passage]:
    calls = map(_call, row.tool_calls, count(1))
    said = list(_played(row, calls)) or _messages(row.input)
    yield from said or [Passage("user", "Input", laid_out(row.input))]
    yield from calls
    if row.output is not None:
        yield Passage("assistant", "Answer", laid_out(row.output))
    if row.status == "skipped":
        yield Passage("gap", "Skipped", row.problem)
    elif row.error is not None:
        yield Passage("indeterminate", f"Error ({row.error_kind or 'target'})", row.error)


def _findings(row: Row) -> Iterator[Passage]:
    for score in sorted(row.scores, key=lambda it: it.status == "pass"):
        yield Passage(score.status, f"{score.grader}: {score.status}", "\n".join(_grounds(score)))
    if row.ungraded and row.status != "skipped":
        yield Passage("gap", f"Not graded by {', '.join(row.ungraded)}", "")
    if row.expected is not None:
        yield Passage("expected", "Expected", laid_out(row.expected))
    shown = "transcript" if _messages(row.details.get("transcript")) else None
    if details := {key: it for key, it in row.details.items() if key != shown}:
        yield Passage("details", "Details", laid_out(details))


def _grounds(score: Score) -> Iterator[str]:
    if score.reason or score.value is not None:
        yield score.reason or as_text(score.value)
    said: tuple[Json, ...] = ("", [], {}, [score.reason])
    for key, value in score.details.items():
        lone_vote = key == "votes" and isinstance(value, list) and len(value) == 1
        if not (lone_vote or value is None or value is False or value in said):
            yield f"{key.replace('_', ' ').capitalize()}: {laid_out(value)}"
