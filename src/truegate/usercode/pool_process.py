"""One process of a pool. It loads the user's code, and then does as each line on its input says."""

import asyncio
import atexit
import inspect
import os
import sys
from pathlib import Path
from typing import Any

from truegate.core import jsontext
from truegate.core.errors import CallError
from truegate.core.interfaces import Workspace
from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.usercode.calling import failure_of
from truegate.usercode.entry import Entry, Verb
from truegate.usercode.importing import import_function, with_options
from truegate.usercode.reaper import kill_descendants


def main() -> None:
    atexit.register(kill_descendants, os.getpid())  # First, so that it runs last.
    # The user's code may print and read as it likes.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    entry = None
    for line in orders:
        verb, argument = jsontext.decode(line)
        try:
            if entry:
                outcome = _do(entry, verb, argument, loop)
            else:
                entry, outcome = _load(**argument), Outcome()
            reply: list[Any] = [outcome, None]
        except CallError as error:
            reply = [Outcome(), [str(error), error.kind, error.retryable]]
        for stream in (sys.stdout, sys.stderr):
            if not getattr(stream, "closed", True):
                stream.flush()
        replies.write(jsontext.encode(reply) + b"\n")
        replies.flush()


def _load(reference: str, options: dict[str, Json], folder: str, root: str) -> Entry:
    try:
        function = import_function(reference, Workspace(Path(folder), root=root))
        return Entry(with_options(function, options), reference)
    except ValueError as error:
        raise CallError(str(error)) from None


def _do(entry: Entry, verb: Verb, argument: Json, loop: asyncio.AbstractEventLoop) -> Outcome:
    function, arguments = entry.call_for(verb, argument)
    try:
        returned = function(*arguments)
        if inspect.isawaitable(returned):
            returned = loop.run_until_complete(returned)
    except BaseException as error:
        raise failure_of(error) from None
    return entry.outcome_of(verb, returned)
