"""Calling a user's function, sync or async, so that nothing it does can stall or end the run."""

import asyncio
import contextvars
import inspect
import threading
import time
import traceback
import types
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import Context
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from truegate.core.errors import CallError, ErrorKind
from truegate.core.interfaces import TrialContext
from truegate.core.jsontext import well_formed
from truegate.usercode import exits
from truegate.usercode.watchdog import Call, Command, Overdue, can_interrupt, current_call, watched

T = TypeVar("T")

_LONGEST_MESSAGE = 2**16


class Threads(ThreadPoolExecutor):
    """A thread a call. In a pool, one that never returns would hold its slot, and the process."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        work = partial(_fulfil, future, partial(fn, *args, **kwargs))
        threading.Thread(target=work, daemon=True).start()
        return future


class OneThread(Executor):
    """One thread for a series of calls. Nothing waits for it to end."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while work := self._work.get():
            work()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        self._work.put(partial(_fulfil, future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._work.put(None)


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except StopIteration as error:  # asyncio would never hand it on, and wait for ever.
            future.set_exception(RuntimeError(describe_exception(error)))
        except BaseException as error:
            future.set_exception(error)


_THREADS = Threads()


async def call(
    function: Callable[..., Any],
    arguments: Sequence[object],
    trial: TrialContext,
    *,
    alone: bool,
    on: Executor | None = None,
) -> Any:
    """What the function returns. Whatever it raises is a CallError, as is an attempt to exit.

    A sync function that is `alone` runs on the main thread, as code that is not thread-safe needs.
    Any other runs `on` this executor, or else on a new thread.
    """
    exits.guard_tasks(asyncio.get_running_loop())
    own = Call(trial.case.id, trial.meter.timeout, time.monotonic(), [])
    context = contextvars.copy_context()
    context.run(current_call.set, own)
    if inspect.iscoroutinefunction(function):
        result = await _awaited(partial(function, *arguments), own, context)
    else:
        result = await _called(partial(function, *arguments), own, context, alone, on)
        if inspect.isawaitable(awaitable := result):
            result = await _awaited(lambda: awaitable, own, context)
    if own.exits:
        result = _Raised(own.exits[0])
    if not isinstance(result, _Raised):
        return result
    if isinstance(result.error, KeyboardInterrupt):
        raise result.error
    if isinstance(result.error, Overdue):
        raise Command.stop or CallError(f"timed out after {own.timeout:g} s", "transport")
    raise failure_of(result.error)


class _Raised(NamedTuple):
    error: BaseException


async def _called(
    work: Callable[[], Any], own: Call, context: Context, alone: bool, on: Executor | None
) -> Any:
    def caught() -> Any:
        try:
            with watched(own):
                result = work()
            return (
                result
                if time.monotonic() - own.began <= own.timeout or not here
                else _Raised(Overdue())
            )
        except BaseException as error:
            return _Raised(error)

    def outside_the_loop() -> None:
        asyncio.events._set_running_loop(None)  # So that it can run a loop of its own.
        try:
            result = context.run(caught)
        finally:
            asyncio.events._set_running_loop(loop)
        if not done.cancelled():
            done.set_result(result)

    loop = asyncio.get_running_loop()
    if not (here := alone and can_interrupt()):
        return await loop.run_in_executor(on or _THREADS, context.run, caught)
    done = loop.create_future()
    loop.call_soon(outside_the_loop)
    return await done


async def _awaited(start: Callable[[], Awaitable[Any]], own: Call, context: Context) -> Any:
    """In a task of its own, which is left behind if it swallows its cancellation."""

    async def caught() -> Any:
        try:
            with watched(own):
                return await _blocking_at_most(own.timeout, start().__await__())
        except GeneratorExit:
            raise
        except BaseException as error:
            return _Raised(error)

    task = asyncio.create_task(caught(), context=context)
    try:
        return await asyncio.shield(task)
    finally:
        task.cancel()


@types.coroutine
def _blocking_at_most(seconds: float, steps: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
    """The meter excuses every call for the time that the loop is kept. This charges who kept it."""
    step: Callable[[], Any] = partial(steps.send, None)
    while seconds >= 0:
        began = time.monotonic()
        try:
            awaited = step()
        except StopIteration as end:
            if time.monotonic() - began > seconds:
                break
            return end.value  # type: ignore[no-any-return]
        seconds -= time.monotonic() - began
        try:
            step = partial(steps.send, (yield awaited))
        except BaseException as error:
            step = partial(steps.throw, error)
    raise Overdue


def failure_of(error: BaseException) -> CallError:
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
