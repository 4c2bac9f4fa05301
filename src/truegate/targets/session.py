"""A conversation with a session: the case's messages, a simulated user's, and the final state."""

from collections.abc import Awaitable, Callable

from msgspec import structs

from truegate.core import jsontext
from truegate.core.cells import is_conversation
from truegate.core.interfaces import TrialContext
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome
from truegate.core.text import counted
from truegate.providers.conversation import MAX_TURNS, Conversation
from truegate.targets.simulated_user import Speak
from truegate.usercode.entry import Verb

# One timed call of the session. A failure comes back as an outcome with an error.
Ask = Callable[[Verb, Json], Awaitable[Outcome]]


def scripted(case: Case) -> list[Json]:
    """The messages that a case gives. Raises ValueError."""
    given = case.input
    if is_conversation(given):
        if any(message["role"] != "user" for message in given):
            raise ValueError("a session keeps its own history. Give only the user's messages.")
        given = [message.get("content") for message in given]
    elif not (isinstance(given, list) and given and all(isinstance(it, str) for it in given)):
        given = [given]
    if len(given) > MAX_TURNS:
        raise ValueError(f"{len(given):,} turns are over the limit of {MAX_TURNS}. Split the case.")
    return list(given)


async def converse(trial: TrialContext, ask: Ask, user: Speak | None, max_turns: int) -> Outcome:
    begun = await ask("begin", jsontext.plain(structs.replace(trial.case, graders=())))
    if begun.error is not None:
        return structs.replace(begun, error=f"the session did not begin: {begun.error}")
    try:
        outcome = await _talk(trial, ask, user, max_turns)
        if outcome.error is None or outcome.error_kind == "limit":
            outcome = _after(outcome, "state", await ask("state", None))
    except Exception:
        await ask("close", None)
        raise
    return _after(outcome, "close", await ask("close", None))


async def _talk(trial: TrialContext, ask: Ask, user: Speak | None, max_turns: int) -> Outcome:
    played, messages, ending = Conversation(), scripted(trial.case), Outcome()
    while len(played.replies) < len(messages):
        trial.turn = len(played.replies)
        played.asking([{"role": "user", "content": (message := messages[trial.turn])}])
        if not played.add(await ask("send", jsontext.plain(message))):
            return played.outcome(len(messages))
        if user and len(played.replies) == len(messages):
            ending = await user(played.history)
            if ending.output and len(messages) < max_turns:
                messages.append(ending.output)
            elif ending.output:
                limit = f"the user was not done after {counted(max_turns, 'turn')} (`max_turns`)"
                ending = Outcome(error=limit, error_kind="limit")
    outcome = played.outcome(len(messages))
    return structs.replace(outcome, error=ending.error, error_kind=ending.error_kind)


def _after(outcome: Outcome, verb: Verb, result: Outcome) -> Outcome:
    if result.error is not None and outcome.error is None:
        return structs.replace(outcome, error=f"{verb}(): {result.error}", error_kind="target")
    return outcome if result.state is None else structs.replace(outcome, state=result.state)
