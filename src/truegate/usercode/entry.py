"""A target's own code, a function or a session, and what Truegate asks of it in one trial."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

import msgspec
from msgspec import structs

from truegate.core import jsontext
from truegate.core.cells import documents
from truegate.core.errors import CallError
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome

# A function is asked for an `answer`. A session is asked for the rest, in their order.
Verb = Literal["answer", "begin", "send", "state", "close"]


class Runner(Protocol):
    """Where the code runs: in this process, or in one of a pool."""

    async def ask(self, verb: Verb, argument: Json = None) -> Outcome:
        """Raises CallError."""


class Entry:
    """What to call for each verb, and what its result means. It holds one session at a time."""

    def __init__(self, function: Callable[..., Any], reference: str) -> None:
        self._function = function
        self._reference = reference
        self._session: Any = None

    def call_for(self, verb: Verb, argument: Json) -> tuple[Callable[..., Any], list[Any]]:
        if verb == "answer":
            return self._function, [argument]
        if verb == "begin":
            return self._function, [msgspec.convert(argument, Case)]
        if verb == "send":
            return self._session.send, [argument]
        return getattr(self._session, verb, lambda: None), []

    def outcome_of(self, verb: Verb, returned: Any) -> Outcome:
        """Raises CallError."""
        if verb == "begin":
            if not callable(getattr(returned, "send", None)):
                kind = type(returned).__name__
                raise CallError(f"{self._reference} gave a {kind}, which has no `send(text)`.")
            self._session = returned
        if verb in ("begin", "close"):
            return Outcome()
        try:
            if verb == "state":
                return Outcome(state=jsontext.plain(returned))
            if not isinstance(returned, Outcome):
                return Outcome(jsontext.plain(returned), reports_calls=False)
            fields = jsontext.plain(structs.asdict(returned))
            return msgspec.convert(fields | {"context": documents(fields["context"])}, Outcome)
        except (ValueError, msgspec.ValidationError) as error:
            raise CallError(f"{self._reference} returned what cannot be saved: {error}") from None
