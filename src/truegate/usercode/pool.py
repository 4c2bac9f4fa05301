"""A pool of processes, each of which runs the user's code for one trial at a time."""

import asyncio
import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress

import msgspec

from truegate.core import jsontext
from truegate.core.errors import CallError, ErrorKind
from truegate.core.interfaces import Workspace
from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.usercode.calling import OneThread
from truegate.usercode.entry import Verb
from truegate.usercode.reaper import Reaper, kill_group

LOADING_SECONDS = 300
# For the user's code to flush its logs and traces.
_PARTING_SECONDS = 2
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from truegate.usercode.pool_process import main; main()"
)
_Reply = tuple[Outcome, tuple[str, ErrorKind, bool] | None]


class Process:
    """`token` names its address at the proxy. It is `loading` until `load` has been awaited."""

    def __init__(
        self, order: Json, token: str, environment: Mapping[str, str] | None, reaper: Reaper
    ) -> None:
        self.token = token
        self._reaper = reaper
        self._thread = OneThread()
        self._child = subprocess.Popen(
            [sys.executable, "-c", _START, json.dumps(list(map(str, sys.path)))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C must let it finish, and a timeout must end it all.
        )
        reaper.watch(self._child.pid)
        self._is_ended = False
        self.loading: Future[Outcome] | None = self._thread.submit(self._exchange, "load", order)

    @property
    def is_alive(self) -> bool:
        return not self._is_ended and self._child.poll() is None

    def _exchange(self, verb: str, argument: Json) -> Outcome:
        orders, replies, line = self._child.stdin, self._child.stdout, b""
        assert orders and replies
        with suppress(OSError, ValueError):
            orders.write(jsontext.encode([verb, argument]) + b"\n")
            orders.flush()
            line = replies.readline()
        if not line.endswith(b"\n"):
            raise CallError(f"its process {_ending(self._child.wait())}")
        outcome, fault = msgspec.json.decode(line, type=_Reply)
        if fault:
            raise CallError(fault[0], fault[1], retryable=fault[2])
        return outcome

    async def load(self) -> Outcome:
        """An outcome with an error, if the code could not be loaded."""
        loading, self.loading = self.loading, None
        assert loading
        try:
            return await asyncio.wait_for(self._awaited(loading), LOADING_SECONDS)
        except TimeoutError:
            return Outcome(error=f"the code did not load in {LOADING_SECONDS} s")
        except CallError as error:
            return Outcome(error=str(error))

    async def ask(self, verb: Verb, argument: Json = None) -> Outcome:
        if self._is_ended:
            raise CallError("its process has ended")
        return await self._awaited(self._thread.submit(self._exchange, verb, argument))

    async def _awaited(self, reply: Future[Outcome]) -> Outcome:
        try:
            return await asyncio.wrap_future(reply)
        except asyncio.CancelledError:
            self.kill()
            raise

    def dismiss(self) -> None:
        """Let it end by itself."""
        if self._child.stdin and not self._is_ended:
            self._thread.submit(self._child.stdin.close)

    def kill(self) -> None:
        if self._is_ended:
            return
        self._is_ended = True
        kill_group(self._child.pid)
        self._child.wait()
        self._reaper.forget(self._child.pid)
        for pipe in filter(None, (self._child.stdin, self._child.stdout)):
            self._thread.submit(pipe.close)
        self._thread.shutdown()


def _ending(code: int) -> str:
    with suppress(ValueError):
        return f"was ended by {signal.Signals(-code).name}"
    return f"ended with exit code {code}"


class Pool:
    """It grows to as many processes as there are trials in flight.

    `address` gives a new process its token and its environment.
    """

    def __init__(
        self,
        reference: str,
        options: Mapping[str, Json],
        workspace: Workspace,
        address: Callable[[], tuple[str, Mapping[str, str] | None]],
    ) -> None:
        _check_importable(reference, workspace)
        place = {"folder": str(workspace.folder), "root": workspace.root}
        self._order = {"reference": reference, "options": options, **place}
        self._address = address
        self._reaper = Reaper()
        self._idle: list[Process] = []
        self._all: set[Process] = set()

    def check(self, is_blocked: Callable[[], bool]) -> None:
        """Load the code in a first process. Raises ValueError, unless it `is_blocked` first."""
        self.give_back(process := self.take())
        loading, until = process.loading, time.monotonic() + LOADING_SECONDS
        assert loading
        while not wait([loading], 0.02).done:
            if is_blocked():
                return
            if time.monotonic() > until:
                raise ValueError(f"the code did not load in {LOADING_SECONDS} s.")
        if error := loading.exception():
            raise ValueError(str(error))

    def take(self) -> Process:
        while self._idle:
            if (process := self._idle.pop()).is_alive or process.loading:
                return process
            self.discard(process)
        self._all.add(process := Process(self._order, *self._address(), self._reaper))
        return process

    def give_back(self, process: Process) -> None:
        self._idle.append(process)

    def discard(self, process: Process) -> None:
        process.kill()
        self._all.discard(process)

    def clear(self) -> None:
        for process in list(self._all):
            self.discard(process)
        self._idle.clear()
        self._reaper.close()

    async def close(self) -> None:
        try:
            for process in self._all:
                process.dismiss()
            until = time.monotonic() + _PARTING_SECONDS
            while (
                any(it.is_alive and not it.loading for it in self._all) and time.monotonic() < until
            ):
                await asyncio.sleep(0.01)
        finally:
            self.clear()


def _check_importable(reference: str, workspace: Workspace) -> None:
    module, _, name = reference.partition(":")
    given = workspace.functions.get(reference)
    if given and (
        module == "__main__" or getattr(sys.modules.get(module), name, None) is not given
    ):
        raise ValueError(
            "another process must import this function. Put it at the top of a module of its own, "
            "and name it as module:name."
        )
