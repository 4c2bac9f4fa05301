"""Running a suite from Python: an async core with one sync door."""

import asyncio
import contextvars
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any, TypeVar

from truegate import keywords
from truegate.core.errors import Refused
from truegate.core.report import Report
from truegate.engine.plan.dataset import plan_run
from truegate.engine.plan.group import RunGroup
from truegate.engine.plan.regrade import plan_regrade
from truegate.engine.plan.resume import plan_resume
from truegate.engine.report.compare import Run
from truegate.engine.run.execute import execute
from truegate.engine.suite.loading import Source
from truegate.engine.suite.options import NewRunOptions, ResumeOptions, RunOptions, read_options
from truegate.queue.backends import backends_for
from truegate.usercode.loops import run_on_a_loop

T = TypeVar("T")


async def _executed(plan: Callable[[], RunGroup], *, matrix: bool = False) -> list[Report]:
    with closing(await asyncio.to_thread(plan)) as group:
        if len(group.runs) > 1 and not matrix:
            raise Refused("This suite has a `matrix`, so it is several runs. Call run_matrix.")
        return await execute(group, backends_for=backends_for(group))


@keywords.taking(keywords.run)
async def run_async(suite: Source, **options: Any) -> Report:
    """Run a suite file or a Suite. `options` are the flags of `truegate run`; see docs/python.md.

    A blocked or stopped run returns its report. Raises Refused if nothing could be run.
    """
    return (await _executed(partial(plan_run, suite, read_options(RunOptions, options))))[0]


@keywords.taking(keywords.run)
async def run_matrix_async(suite: Source, **options: Any) -> list[Report]:
    """Run each cell of a suite's `matrix`, under one consent and one cap."""
    return await _executed(partial(plan_run, suite, read_options(RunOptions, options)), matrix=True)


@keywords.taking(keywords.resume)
async def resume_async(
    run: Run | None = None, suite: Source | None = None, **options: Any
) -> Report:
    """Continue a run, by default the newest unfinished one. One built in Python needs its suite."""
    given, named = read_options(ResumeOptions, options), None if run is None else _reference(run)
    return (await _executed(partial(plan_resume, named, suite, given, alone=True)))[0]


@keywords.taking(keywords.regrade)
async def regrade_async(run: Run, suite: Source | None = None, **options: Any) -> Report:
    """Grade the saved answers of a run again, as a new run."""
    given = read_options(NewRunOptions, options)
    return (await _executed(partial(plan_regrade, run, suite, given)))[0]


def _reference(run: Run) -> str:
    return run.run_id if isinstance(run, Report) else os.fspath(run)


@keywords.taking(keywords.run)
def run(suite: Source, **options: Any) -> Report:
    """`run_async`, blocking. It also works where a loop is already running, as in a notebook."""
    return blocking(lambda: run_async(suite, **options))


@keywords.taking(keywords.run)
def run_matrix(suite: Source, **options: Any) -> list[Report]:
    """`run_matrix_async`, blocking."""
    return blocking(lambda: run_matrix_async(suite, **options))


@keywords.taking(keywords.resume)
def resume(run: Run | None = None, suite: Source | None = None, **options: Any) -> Report:
    """`resume_async`, blocking."""
    return blocking(lambda: resume_async(run, suite, **options))


@keywords.taking(keywords.regrade)
def regrade(run: Run, suite: Source | None = None, **options: Any) -> Report:
    """`regrade_async`, blocking."""
    return blocking(lambda: regrade_async(run, suite, **options))


def blocking(start: Callable[[], Awaitable[T]]) -> T:
    running: Future[asyncio.Task[Any] | None] = Future()

    async def main() -> T:
        running.set_result(asyncio.current_task())
        return await start()

    def to_the_end() -> T:
        return run_on_a_loop(main())

    if not _loop_is_running():
        return to_the_end()
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(contextvars.copy_context().run, to_the_end)
        try:
            return result.result()
        except KeyboardInterrupt:
            # A notebook's stop button must stop the spending, not only the waiting.
            if task := running.result():
                with suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(task.cancel)
            raise


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
