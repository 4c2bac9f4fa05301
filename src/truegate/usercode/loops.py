"""The event loops that runs take place on. One is used again, since a semaphore or a client of
the user's belongs to the first loop that it met."""

import asyncio
import atexit
import contextvars
import os
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from truegate.usercode.calling import Threads
from truegate.usercode.exits import no_false_exit

T = TypeVar("T")
LoopFactory = Callable[[], asyncio.AbstractEventLoop]

# What the user's tasks get to clean up in. One that swallows its cancellation is then left.
_LAST_SECONDS = 1

# By process, since a forked child must leave its parent's alone.
_idle: defaultdict[tuple[int, LoopFactory], list[asyncio.Runner]] = defaultdict(list)


def run_on_a_loop(main: Coroutine[Any, Any, T], factory: LoopFactory = asyncio.new_event_loop) -> T:
    idle = _idle[os.getpid(), factory]
    try:
        runner = idle.pop()
    except IndexError:
        runner = asyncio.Runner(loop_factory=factory)
        runner.get_loop().set_default_executor(Threads())
    loop, own = runner.get_loop(), list[Any]()

    async def noted() -> T:
        own.append(asyncio.current_task())
        return await main

    try:
        with no_false_exit():
            return runner.run(noted(), context=contextvars.copy_context())
    finally:
        for tasks, seconds in ((own, None), (asyncio.all_tasks(loop), _LAST_SECONDS)):
            if left := [task for task in tasks if task.cancel()]:
                loop.run_until_complete(asyncio.wait(left, timeout=seconds))
        idle.append(runner)


def _keep_for_ever(task: asyncio.Task[Any]) -> None:
    """Freeing it would throw GeneratorExit into code that may swallow that too, without end."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(task))


@atexit.register
def _close() -> None:
    for (process, _), runners in _idle.items():
        for runner in runners if process == os.getpid() else ():
            for task in asyncio.all_tasks(runner.get_loop()):
                _keep_for_ever(task)
            runner.get_loop().close()
