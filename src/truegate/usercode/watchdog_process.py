"""The watchdog's own process. It starts with nothing imported but the standard library."""

import json
import os
import select
import signal
import sqlite3
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

assert sys.platform != "win32"

_LOOK_SECONDS = 0.25
# How long stuck code is interrupted before the process is ended.
_PATIENCE_SECONDS = 5


class _Watch:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.parent = os.getppid()
        self.calls: dict[int, tuple[int, float, str]] = {}
        self.blocking: int | None = None
        self.silence = 0.0
        self.asked_to_stop = False

    def hear(self, kind: str, *about: Any) -> None:
        if kind == "blocks":
            self.blocking = about[0]
            return
        if kind == "begin":
            self.calls[about[0]] = about[1:]
        elif kind == "end":
            self.calls.pop(about[0], None)
        if kind == "beat" or len(self.calls) < 2:  # One call at a time may give the loop no turn.
            self.silence, self.blocking = 0, None

    def look(self) -> None:
        if not self.calls:
            return
        timeouts = [0] if self.asked_to_stop else [timeout for _, timeout, _ in self.calls.values()]
        grace = _PATIENCE_SECONDS * self.asked_to_stop
        if self.settings["ends"] and self.silence > max(timeouts) + grace + _PATIENCE_SECONDS:
            self.end_the_run()
        elif self.settings["interrupts"] and self.silence > min(timeouts) + grace + _LOOK_SECONDS:
            os.kill(self.parent, signal.SIGURG)

    def end_the_run(self) -> None:
        _, _, case_id = self.calls.get(self.blocking or 0) or self.busiest()
        if not self.asked_to_stop:
            with suppress(OSError):
                (note := Path(self.settings["note"])).parent.mkdir(parents=True, exist_ok=True)
                note.write_text(case_id, "utf-8")
        said = (
            f"The suite's own code is stuck in case {case_id!a} and cannot be interrupted, so the "
            f"run was ended. Its finished rows are saved. Resume: truegate resume "
            f"{self.settings['run_id']}\n"
        )
        with suppress(OSError):
            os.write(2, said.encode())
        os.kill(self.parent, signal.SIGKILL)
        sys.exit()

    def busiest(self) -> tuple[int, float, str]:
        """The call whose thread is the one that runs."""
        sys.path += self.settings["path"]
        import psutil

        def times() -> dict[int, float]:
            return {it.id: it.user_time for it in psutil.Process(self.parent).threads()}

        before = times()
        time.sleep(_LOOK_SECONDS)
        after = times()
        return max(self.calls.values(), key=lambda it: after.get(it[0], 0) - before.get(it[0], 0))


def main(settings: dict[str, Any], signals: int) -> None:
    watch, unread = _Watch(settings), b""
    if settings["hold"]:
        held = sqlite3.connect(f"{settings['hold']}?mode=rw", uri=True, timeout=60)
        held.execute("SELECT count(*) FROM sqlite_master").fetchall()
    os.write(1, b".")
    while os.getppid() == watch.parent:
        began = time.monotonic()
        ready = select.select([0, signals], [], [], _LOOK_SECONDS)[0]
        # Neither a machine's sleep nor a Ctrl-Z is the code's doing.
        watch.silence += min(time.monotonic() - began, 2 * _LOOK_SECONDS)
        if signals in ready and {signal.SIGINT, signal.SIGTERM} & set(os.read(signals, 64)):
            watch.asked_to_stop, watch.silence = True, 0
        if 0 in ready:
            *lines, unread = (unread + (data := os.read(0, 2**16))).split(b"\n")
            if not data or b'["quit"]' in lines:
                return
            for line in lines:
                watch.hear(*json.loads(line))
        elif _is_suspended(watch.parent):
            watch.silence = 0
        else:
            watch.look()


def _is_suspended(process: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b") ")[2][:1] in b"Tt"
    return False


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), int(sys.argv[2]))
