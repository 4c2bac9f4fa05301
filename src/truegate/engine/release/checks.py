"""Running a release's checks: commands with a time limit, whose output is kept in part."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from truegate.core.files import find_program
from truegate.core.release import CheckResult
from truegate.core.secrets import Secrets, masked
from truegate.engine.run.seeding import SEED_VARIABLE
from truegate.engine.suite.release_file import Command

MAX_OUTPUT_BYTES = 2**16
# Kept until secrets are redacted and then dropped, since the cut may have fallen inside one.
_MARGIN_BYTES = 2**14
# A daemon that left the process group may hold the pipe open for ever.
_DRAIN_SECONDS = 2


class _Tail(threading.Thread):
    """Reads a pipe to its end, and keeps only the end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self._kept = b""
        self._total = 0

    def run(self) -> None:
        with self._pipe:
            while data := self._pipe.read(MAX_OUTPUT_BYTES):
                self._total += len(data)
                self._kept = (self._kept + data)[-MAX_OUTPUT_BYTES - _MARGIN_BYTES :]

    def text(self, secrets: Secrets) -> tuple[str, bool]:
        """The output, and whether its start is lost."""
        kept = self._kept
        redacted = secrets.redact_error(kept.decode(errors="replace")).encode()
        end = redacted[_MARGIN_BYTES if self._total > len(kept) else 0 :][-MAX_OUTPUT_BYTES:]
        return end.decode(errors="ignore"), len(end) < len(redacted)


def not_run(command: Command, secrets: Secrets, why: str) -> CheckResult:
    return CheckResult(argv=_shown(command, secrets), exit_code=None, output="", error=why)


def _shown(command: Command, secrets: Secrets) -> list[str]:
    return list(secrets.redact(masked(command.argv)))


def run_check(command: Command, folder: Path, secrets: Secrets) -> CheckResult:
    program, *arguments = command.argv
    started = time.monotonic()
    try:
        process = subprocess.Popen(
            [find_program(program, folder) or program, *arguments],
            bufsize=0,
            cwd=folder,
            # A check that failed on the seed would hide a lane that did not.
            env={name: value for name, value in os.environ.items() if name != SEED_VARIABLE},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as failure:
        return not_run(command, secrets, f"it could not be started: {failure.strerror}")
    assert process.stdout
    tail, code, error = _Tail(process.stdout), None, None
    try:
        tail.start()
        code = process.wait(command.timeout)
    except subprocess.TimeoutExpired:
        error = f"it was stopped at its timeout of {command.timeout:g} s"
    finally:
        _end(process)
    tail.join(_DRAIN_SECONDS)
    output, truncated = tail.text(secrets)
    return CheckResult(
        argv=_shown(command, secrets),
        exit_code=code,
        output=output,
        truncated=truncated,
        error=error,
        seconds=round(time.monotonic() - started, 3),
    )


def _end(process: "subprocess.Popen[bytes]") -> None:
    """The command, and all that it started."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
