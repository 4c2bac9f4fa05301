"""Conversations, played turn by turn where the case leaves the assistant's replies open."""

from collections.abc import Awaitable, Callable, Iterator, Sequence

from msgspec import structs

from truegate.core.jsontext import Json
from truegate.core.money import dollars, picodollars
from truegate.core.records import Outcome, Usage
from truegate.providers.templates import messages_of

Messages = list[Json]
MAX_TURNS = 100


def turns_of(value: Json) -> list[Messages]:
    """The scripted messages that each request adds. A list of texts is so many user messages.

    A request ends at a user message that another follows with no reply scripted between them.
    """
    if isinstance(value, list) and value and all(isinstance(text, str) for text in value):
        value = [{"role": "user", "content": text} for text in value]
    turns: list[Messages] = [[]]
    unanswered = None  # Where the user's last message ends in the last turn.
    for message in messages_of(value):
        if message["role"] == "user":
            if unanswered:
                turns[-1:] = turns[-1][:unanswered], turns[-1][unanswered:]
            unanswered = len(turns[-1]) + 1
        elif message["role"] not in ("system", "developer"):
            unanswered = None
        turns[-1].append(message)
    if len(turns) > MAX_TURNS:
        raise ValueError(f"{len(turns):,} turns are over the limit of {MAX_TURNS}. Split the case.")
    return turns


def rehearse(turns: Sequence[Messages]) -> Iterator[Messages]:
    """Each request's messages as a plan can know them: with the replies left empty."""
    history: Messages = []
    for turn in turns:
        yield [*history, *turn]
        history += [*turn, {"role": "assistant", "content": ""}]


async def play(turns: Sequence[Messages], ask: Callable[[Messages], Awaitable[Outcome]]) -> Outcome:
    """Ask each turn with the replies so far, up to the first error. The last one is the output."""
    if len(turns) == 1:
        return await ask(turns[0])
    played = Conversation()
    for turn in turns:
        if not played.add(await ask(played.asking(turn))):
            break
    return played.outcome(len(turns))


def replay(turns: Sequence[Messages], ask: Callable[[Messages], Outcome | None]) -> Outcome | None:
    """What `play` would give, if the reply to every turn is already known."""
    played = Conversation()
    for turn in turns:
        if not (reply := ask(played.asking(turn))):
            return None
        played.add(reply)
    return reply if len(turns) == 1 else played.outcome(len(turns))


class Conversation:
    """The messages and the replies so far."""

    def __init__(self) -> None:
        self.history: Messages = []
        self.replies: list[Outcome] = []

    def asking(self, turn: Messages) -> Messages:
        self.history += turn
        return list(self.history)

    def add(self, reply: Outcome) -> bool:
        """False if it cannot go on."""
        self.replies.append(reply)
        if reply.output:  # Model APIs reject an empty message.
            self.history.append({"role": "assistant", "content": reply.output})
        return reply.error is None

    def outcome(self, turns: int) -> Outcome:
        return _joined(self.replies, self.history, turns)


def _joined(outcomes: Sequence[Outcome], history: Messages, turns: int) -> Outcome:
    last = outcomes[-1]
    return structs.replace(
        last,
        tool_calls=[call for it in outcomes for call in it.tool_calls],
        usage=total_usage(outcomes),
        cost_usd=total_cost(outcomes),
        latency_ms=round(sum(it.latency_ms for it in outcomes), 3),
        error=last.error and f"turn {len(outcomes)} of {turns}: {last.error}",
        reused=any(it.reused for it in outcomes),
        reports_calls=all(it.reports_calls for it in outcomes),
        tool_service=max(it.tool_service for it in outcomes),
        details=last.details | {"transcript": history, "turns": [_summary(it) for it in outcomes]},
    )


def total_usage(outcomes: Sequence[Outcome]) -> Usage | None:
    known = [it.usage for it in outcomes if it.usage]
    total = Usage(sum(it.input_tokens for it in known), sum(it.output_tokens for it in known))
    return total if len(known) == len(outcomes) else None


def total_cost(outcomes: Sequence[Outcome]) -> float | None:
    known = [picodollars(it.cost_usd) for it in outcomes if it.cost_usd is not None]
    return dollars(sum(known)) if len(known) == len(outcomes) else None


def _summary(outcome: Outcome) -> dict[str, Json]:
    return outcome.details | {
        "output": outcome.output,
        "terminal_reason": outcome.terminal_reason,
        "latency_ms": outcome.latency_ms,
        "tools": [call.name for call in outcome.tool_calls],
    }
