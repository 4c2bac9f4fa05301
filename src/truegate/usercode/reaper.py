"""Child processes that never outlive the run, even if it is killed.

Each child leads a process group. A small process is told of each, and ends those that are left when
its pipe closes, which the system does however this process ends.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

_SCRIPT = """
import sys
left = set()
for line in sys.stdin:
    (left.add if int(line) > 0 else left.discard)(abs(int(line)))
if left:
    sys.path[:] = sys.argv[1:]
    from truegate.usercode.reaper import kill_group
    for pid in left:
        kill_group(pid)
"""


def kill_descendants(pid: int) -> None:
    """Those too that have left its process group, as browsers and MCP servers do."""
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def kill_group(pid: int) -> None:
    """End a child, and all that it started."""
    kill_descendants(pid)
    with suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def _where_we_are() -> list[str]:
    return [str(Path(__file__).parents[2]), *map(str, sys.path)]


class Reaper:
    """Its process starts with the first child."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self._process = self._process or subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SCRIPT, *_where_we_are()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, pid: int) -> None:
        self.start()
        self._tell(pid)

    def forget(self, pid: int) -> None:
        self._tell(-pid)

    def _tell(self, number: int) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.write(b"%d\n" % number)

    def close(self) -> None:
        if (process := self._process) and process.stdin:
            self._process = None
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):  # A fork of the user's may hold its pipe.
                process.wait(1)
