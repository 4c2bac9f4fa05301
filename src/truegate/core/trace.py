"""A typed reading of what the engine keeps in an outcome's `details`, under keys that users see.

A user's own function may put anything there, so what has another shape is taken to be absent.
"""

from typing import NamedTuple

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Row


class Turn(NamedTuple):
    """One reply of a conversation. `calls` counts its tool calls."""

    output: Json
    terminal_reason: str | None
    narration: Json
    first_frame_ms: float | None
    first_token_ms: float | None
    calls: int

    @classmethod
    def of(cls, kept: dict[str, Json]) -> "Turn":
        reason, tools = kept["terminal_reason"], kept.get("tools")
        times = (kept.get(f"first_{what}_ms") for what in ("frame", "token"))
        frame, token = (it if isinstance(it, int | float) else None for it in times)
        calls = len(tools) if isinstance(tools, list) else 0
        return cls(
            kept["output"], reason and as_text(reason), kept.get("narration"), frame, token, calls
        )


def played_turns(outcome: Outcome | Row) -> list[Turn]:
    """Each turn of a conversation that was played. A single request has none."""
    turns = mappings(outcome.details.get("turns"))
    is_ours = all({"output", "terminal_reason"} <= turn.keys() for turn in turns)
    return list(map(Turn.of, turns)) if is_ours else []


def last_turn(outcome: Outcome) -> Turn:
    ending = {"output": outcome.output, "terminal_reason": outcome.terminal_reason}
    return Turn.of(outcome.details | ending)


def transcript(outcome: Outcome | Row) -> list[dict[str, Json]]:
    return [it for it in mappings(outcome.details.get("transcript")) if "role" in it]


def previous_status(row: Row) -> str:
    """How a regraded row did before. One that the regrade never reached is as it is."""
    match row.details.get("previous"):
        case {"status": str(status)}:
            return status
    return row.status


def was_redacted(row: Row) -> bool:
    """Whether the answer held a secret, so that it was saved with a mask."""
    return row.details.get("redacted") is True


def mappings(value: Json) -> list[dict[str, Json]]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []
