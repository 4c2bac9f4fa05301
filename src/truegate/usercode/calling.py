"""Calling a user's function, sync or async, so that nothing it does can stall or end the run."""

import asyncio
import contextvars
import inspect
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from truegate.core.errors import CallError, ErrorKind
from truegate.core.jsontext import well_formed
from truegate.usercode import exits

T = TypeVar("T")

_LONGEST_MESSAGE = 2**16


class Threads(ThreadPoolExecutor):
    """A thread a call. In a pool, one that never returns would hold its slot, and the process."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except StopIteration as error:  # asyncio would never hand it on, and wait for ever.
                    future.set_exception(RuntimeError(describe_exception(error)))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future


_THREADS = Threads()


async def call(function: Callable[..., Any], *arguments: object) -> Any:
    """What the function returns. Whatever it raises is a CallError, as is an attempt to exit."""
    exits.guard_tasks(asyncio.get_running_loop())
    tried: list[SystemExit] = []
    before = exits.attempts.set(tried)
    try:
        result = await _call(function, arguments)
    except CallError:
        if not tried:
            raise
    finally:
        exits.attempts.reset(before)
    if tried:
        raise _fault(tried[0])
    return result


async def _call(function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        result = await asyncio.get_running_loop().run_in_executor(
            _THREADS, contextvars.copy_context().run, _caught, function, arguments
        )
        if not isinstance(result, CallError):
            return await result if inspect.isawaitable(result) else result
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        result = _fault(error)
    try:
        raise result
    finally:
        del result  # Or the traceback would keep this frame, and the answer in it, in a cycle.


def _caught(function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
    try:
        return function(*arguments)
    except BaseException as error:
        return _fault(error)


def _fault(error: BaseException) -> CallError:
    lost = isinstance(error, ConnectionError)
    kind: ErrorKind = "transport" if lost or isinstance(error, TimeoutError) else "target"
    return CallError(describe_exception(error), kind, retryable=lost)


def describe_exception(error: BaseException) -> str:
    """The type, the message, and the line that raised it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:_LONGEST_MESSAGE]
    ours = Path(__file__).parent
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        path = Path(frame.f_code.co_filename)
        if path.parent != ours and "importlib" not in str(path):
            return well_formed(f"{text} ({path.name}:{line})")
    return well_formed(text)
