"""Keeping the user's code from ending the process with an exit code that looks like a verdict."""

import asyncio
import os
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from truegate.core.errors import TruegateError

# Truegate's own exit codes. Any other is plainly a crash, after which the run can be resumed.
_OUR_CODES = (0, 1, 2, 3)

# Inside a call of the user's function: its attempts to exit so far.
attempts: ContextVar[list[SystemExit] | None] = ContextVar("attempts", default=None)

_real_exit = os._exit
_holders: list[int] = []  # A process id for each run in progress.


def _stand_in(status: int) -> NoReturn:
    """`os._exit`, which raises SystemExit instead. A forked child is left to exit."""
    seen = attempts.get()
    held = _OUR_CODES if seen is not None else (0,)
    if os.getpid() not in _holders or status % 256 not in held:
        _real_exit(status)
    error = SystemExit(f"os._exit({status}) was called")
    if seen is not None:
        seen.append(error)
    raise error


def hold_exits() -> None:
    """Stand in for `os._exit`, until `release_exits` or for the life of the process."""
    _holders.append(os.getpid())
    os._exit = _stand_in


def release_exits() -> None:
    _holders.pop()
    if not _holders:
        os._exit = _real_exit


class _TaskFactory:
    """asyncio lets a task's SystemExit end the whole loop. Here it ends only that task."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner or (lambda loop, work, **more: asyncio.Task(work, loop=loop, **more))

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **more: Any) -> Any:
        if (seen := attempts.get()) is None:
            return self._inner(loop, work, **more)
        task = self._inner(loop, _without_exit(work, seen), **more)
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
