"""Keeping the user's code from ending the process with an exit code that looks like a verdict."""

import asyncio
import os
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

from truegate.core.errors import TruegateError
from truegate.usercode.watchdog import current_call

# Truegate's own exit codes. Any other is plainly a crash, after which the run can be resumed.
_OUR_CODES = (0, 1, 2, 3)
_PARTING_SECONDS = 10

_real_exit = os._exit
_holders: list[int] = []  # A process id for each run in progress.


def _stand_in(status: int) -> NoReturn:
    """`os._exit`, which raises SystemExit instead. A forked child is left to exit."""
    call = current_call.get()
    held = _OUR_CODES if call else (0,)
    if os.getpid() not in _holders or status % 256 not in held:
        _real_exit(status)
    error = SystemExit(f"os._exit({status}) was called")
    if call:
        call.exits.append(error)
    raise error


def _refuse_exec(event: str, arguments: object) -> None:
    if event == "os.exec" and current_call.get() and os.getpid() in _holders:
        raise RuntimeError("another program would take the place of this run. Use subprocess")


@cache
def _watch_for_exec() -> None:
    sys.addaudithook(_refuse_exec)


def hold_exits() -> None:
    """Stand in for `os._exit`, until `release_exits` or for the life of the process."""
    _watch_for_exec()
    _holders.append(os.getpid())
    os._exit = _stand_in


def release_exits() -> None:
    _holders.pop()
    if not _holders:
        os._exit = _real_exit


def end_in_spite_of_threads(status: int) -> None:
    """Python waits for the user's threads before it exits. One that is stuck gets a few seconds."""
    if _holders:
        ending = threading.Timer(_PARTING_SECONDS, _real_exit, [status])
        ending.daemon = True
        ending.start()


class _TaskFactory:
    """asyncio lets a task's SystemExit end the whole loop. Here it ends only that task."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner or (lambda loop, work, **more: asyncio.Task(work, loop=loop, **more))

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **more: Any) -> Any:
        if not (call := current_call.get()):
            return self._inner(loop, work, **more)
        task = self._inner(loop, _without_exit(work, call.exits), **more)
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it begins.
        return task


async def _without_exit(work: Coroutine[Any, Any, Any], seen: list[SystemExit]) -> Any:
    try:
        return await work
    except SystemExit as error:
        seen.append(error)
        raise RuntimeError("a task tried to end the process") from error


def guard_tasks(loop: asyncio.AbstractEventLoop) -> None:
    if not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))


@contextmanager
def no_false_exit() -> Iterator[None]:
    """Around an event loop, which a callback of the user's can still end."""
    try:
        yield
    except SystemExit as error:
        if isinstance(error.code, int) and error.code % 256 not in _OUR_CODES:
            raise
        raise TruegateError(
            "The suite's own code ended the process, so the run has no verdict. Remove its "
            "`sys.exit`, or continue with: truegate resume"
        ) from error
