"""A target's own code, run in Truegate's process."""

import asyncio
from concurrent.futures import Executor

from truegate.core.interfaces import TrialContext
from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.usercode.calling import OneThread, call
from truegate.usercode.entry import Entry, Verb


class InProcess:
    """For one trial. A session's calls share a thread, as a database connection may require."""

    def __init__(self, entry: Entry, trial: TrialContext, *, alone: bool) -> None:
        self._entry = entry
        self._trial = trial
        self._alone = alone
        self._thread: Executor | None = None

    async def ask(self, verb: Verb, argument: Json = None) -> Outcome:
        function, arguments = self._entry.call_for(verb, argument)
        if verb == "begin":
            self._thread = OneThread()
        try:
            returned = await call(
                function, arguments, self._trial, alone=self._alone, on=self._thread
            )
        except asyncio.CancelledError:  # Its thread may never be free again.
            self.close()
            raise
        return self._entry.outcome_of(verb, returned)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()
            self._thread = None
