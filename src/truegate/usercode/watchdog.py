"""The run's side of the watchdog, a small process that outlasts whatever the user's code does.

Code that blocks the event loop, or keeps Python's global lock, stops every timer in this process.
The watchdog then interrupts it, and failing that ends the command and names the case. It also keeps
a SQLite store open, since a process loses its locks on a file when any of its code closes it.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from truegate.core.errors import Stop

_BEAT_SECONDS = 0.25
_LONGEST_ID = 300  # So that a message is one atomic write.


class Overdue(BaseException):
    """Raised inside the user's code when its time is up. `except Exception` does not catch it."""


class Call(NamedTuple):
    """A call of the user's function. `exits` are its attempts so far to end the process."""

    case_id: str
    timeout: float
    began: float
    exits: list[SystemExit]


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)
_current: ContextVar["Watchdog | None"] = ContextVar("watchdog", default=None)


class Command:
    """Set by the command, whose process is its own: only that is ever ended."""

    is_own_process = False
    stop: Stop | None = None


class Watchdog:
    """`note` is the file in which it names the case over which it ended the process."""

    def __init__(self, run_id: str, note: Path, hold: Path | None) -> None:
        self._stack = stack = ExitStack()
        self._signals, wakeup = os.pipe()
        stack.callback(os.close, self._signals)
        stack.callback(os.close, wakeup)
        on_main = threading.current_thread() is threading.main_thread()
        settings = {"run_id": run_id, "note": str(note), "hold": hold and hold.as_uri()}
        more = {"interrupts": on_main, "ends": on_main and Command.is_own_process, "path": sys.path}
        script = Path(__file__).with_name("watchdog_process.py")
        self._process = stack.enter_context(
            subprocess.Popen(
                [
                    sys.executable,
                    "-I",
                    "-S",
                    script,
                    json.dumps(settings | more),
                    str(self._signals),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                pass_fds=[self._signals],
                start_new_session=True,
            )
        )
        assert self._process.stdin and self._process.stdout
        self._pipe = self._process.stdin
        self._process.stdout.read(1)  # It holds the store.
        stack.callback(self.tell, "quit")
        if sys.platform != "win32":  # Windows has no watchdog.
            for descriptor in (self._pipe.fileno(), wakeup):
                os.set_blocking(descriptor, False)
            if on_main:
                before = signal.signal(signal.SIGURG, _interrupt)
                stack.callback(signal.signal, signal.SIGURG, before)
        if more["ends"]:  # Python writes each signal there at once, even while it is stuck.
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wakeup))
        stack.callback(_current.reset, _current.set(self))
        self._beat()

    def tell(self, *message: object) -> None:
        with suppress(OSError, ValueError):  # An abandoned call may end after the run has.
            self._pipe.write(json.dumps(message).encode() + b"\n")

    def close(self) -> None:
        self._timer.cancel()
        self._stack.close()

    def _beat(self) -> None:
        self.tell("beat")
        self._timer: asyncio.Handle = asyncio.get_running_loop().call_later(
            _BEAT_SECONDS, self._beat
        )


@contextmanager
def watched(call: Call) -> Iterator[None]:
    """Around a call, on the thread that runs it."""
    if watchdog := _current.get():
        watchdog.tell("begin", id(call), threading.get_native_id(), call.timeout, _named(call))
    try:
        yield
    finally:
        if watchdog:
            watchdog.tell("end", id(call))


def can_interrupt() -> bool:
    return bool(_current.get()) and threading.current_thread() is threading.main_thread()


def _named(call: Call) -> str:
    return call.case_id[:_LONGEST_ID]


def _interrupt(number: int, frame: object) -> None:
    """Runs on the main thread, inside whichever call keeps it."""
    if call := current_call.get():
        if watchdog := _current.get():
            watchdog.tell("blocks", id(call))
        if Command.stop or time.monotonic() - call.began > call.timeout:
            raise Overdue


def take_note(note: Path) -> str | None:
    """The case that the last attempt was stuck in, if the watchdog ended it."""
    with suppress(OSError):
        case_id = note.read_text("utf-8")
        note.unlink()
        return case_id
    return None
