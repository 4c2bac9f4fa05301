"""What the command may do because the process is its own, and a library call may not."""

import asyncio
import gc
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from truegate.core.cancelling import GRACE_SECONDS
from truegate.core.errors import Stop
from truegate.usercode.exits import hold_exits
from truegate.usercode.loops import LoopFactory, run_on_a_loop
from truegate.usercode.watchdog import Command

T = TypeVar("T")


def run_to_end(main: Coroutine[Any, Any, T], *, user_code: bool) -> T:
    """Run on uvloop, unless `user_code` runs too: some libraries patch the stock loop."""
    factory: LoopFactory = asyncio.new_event_loop
    Command.is_own_process = True
    if user_code:
        hold_exits()  # To the last, since it may have left a thread or an `atexit` function.
    if not user_code and sys.platform != "win32":
        import uvloop

        factory = uvloop.new_event_loop
    # Each call in flight holds hundreds of objects, which the default threshold scans again and
    # again: an eighth of the CPU of a fast run, with next to nothing to collect.
    thresholds = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        return run_on_a_loop(main, factory)
    finally:
        Command.is_own_process, Command.stop = False, None
        gc.set_threshold(*thresholds)


def interrupted(signal_name: str) -> Stop:
    return Stop("interrupted", f"It was interrupted by {signal_name}.")


@contextmanager
def stopping_on_signals(
    stop: Callable[[str, float], None], has_started: Callable[[], bool] = lambda: True
) -> Iterator[list[int]]:
    """The first signal waits a moment for calls in flight, the second does not, the third kills.

    `stop` is given the signal's name and that time. The list that is yielded fills with signals.
    """
    loop, received = asyncio.get_running_loop(), list[int]()

    def announce(name: str, grace: float) -> None:
        stop(name, grace)  # First, since nobody may be reading any more.
        if grace:
            print(f"Stopping; calls in flight have {grace:g} s to finish.", file=sys.stderr)

    def handle(number: int, frame: object) -> None:
        if not has_started():
            raise SystemExit(128 + number)
        received.append(number)
        Command.stop = interrupted(signal.Signals(number).name)
        if len(received) > 1:
            signal.signal(number, signal.SIG_DFL)
        grace = GRACE_SECONDS if len(received) == 1 else 0
        loop.call_soon_threadsafe(announce, signal.Signals(number).name, grace)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
