"""Progress on stderr: a bar on a terminal, a plain line now and then in a log."""

import asyncio
import sys

from truegate.engine.run.execute import Watch

_BAR_SECONDS = 0.1
_LINE_SECONDS = 10


def _tallied(watch: Watch) -> str:
    words = {"pass": "passed", "fail": "failed", "indeterminate": "indeterminate"}
    tally = ", ".join(f"{watch.statuses[status]:,} {word}" for status, word in words.items())
    return f"{tally}; waiting for a rate limit" if watch.is_waiting() else tally


async def show_progress(run_ids: list[str], total: int, watch: Watch) -> None:
    """Until it is cancelled. The run's id comes first, so that a killed job's log has it."""
    await watch.started.wait()
    statuses = watch.statuses
    if not sys.stderr.isatty():
        others = f" and {len(run_ids) - 1:,} more" * (len(run_ids) > 1)
        print(f"Run {run_ids[0]}{others}: {total:,} to go", file=sys.stderr, flush=True)
        while True:
            await asyncio.sleep(_LINE_SECONDS)
            print(f"{statuses.total():,}/{total:,}: {_tallied(watch)}", file=sys.stderr, flush=True)

    from rich import progress

    from truegate.render.terminal import console

    columns = (
        progress.BarColumn(24),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeRemainingColumn(compact=True),
    )
    bar = progress.Progress(
        *columns, console=console(stderr=True), transient=True, auto_refresh=False
    )
    with bar:
        task = bar.add_task("", total=total)
        while True:
            bar.update(task, completed=statuses.total(), description=_tallied(watch), refresh=True)
            await asyncio.sleep(_BAR_SECONDS)
