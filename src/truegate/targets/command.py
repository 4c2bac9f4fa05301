"""A program that reads the input on stdin and prints the answer. No shell is involved."""

import asyncio
import os
from collections.abc import Awaitable
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from truegate.core.errors import CallError
from truegate.core.files import find_program
from truegate.core.interfaces import (
    Answer,
    Context,
    Name,
    Requirements,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import as_text
from truegate.core.paths import check_paths
from truegate.core.records import Outcome
from truegate.core.text import excerpt
from truegate.targets.picking import picked
from truegate.targets.proxied import Proxied
from truegate.usercode.reaper import Reaper, kill_group
from truegate.usercode.sources import module_files, with_local_imports, with_own_imports

# Only these arguments are pinned as source: another file may be one that the program writes.
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php", ".jar", ".ps1", ".r"}
_STDERR_BYTES = 2**14


class Command(Proxied, tag="command", frozen=True, kw_only=True):
    argv: Annotated[list[str], Meta(min_length=1)]
    output: Name | None = None
    context: Name | None = None
    paid: bool | None = None

    def __post_init__(self) -> None:
        check_paths(output=self.output, context=self.context)

    def plan(self, workspace: Workspace) -> Requirements:
        folder = workspace.code_root
        program = self._program(folder)
        paths = [folder / argument for argument in self.argv[1:]]
        scripts = [it for it in paths if it.suffix.lower() in _SCRIPTS and os.path.isfile(it)]  # noqa: PTH113 (an argument may be too long for a name)
        files = [program] if program.is_relative_to(folder) else []
        for script in scripts:
            files += with_local_imports([script], script.parent)
        for flag, module in pairwise(self.argv):
            if flag == "-m":
                files += with_local_imports(module_files(f"{module}.__main__", folder), folder)
        sources = [it for it in files if it.suffix == ".py"]
        further = [it for it in with_own_imports(sources, folder) if it not in files]
        needs = Requirements(
            charges=self.charges, files=files, further_files=further, user_code=True
        )
        return self.with_proxy(needs)

    def _program(self, folder: Path) -> Path:
        name = self.argv[0]
        if found := find_program(name, folder):
            return Path(found)
        raise ValueError(
            f"cannot run {name!r}: no such program, or it is not executable. Give the program and "
            "each argument as an item of `argv`; write ./name for one in the suite's folder."
        )

    def open(self, context: Context) -> Answer:
        argv = [str(self._program(context.workspace.code_root)), *self.argv[1:]]
        charge, reaper = self.charge(), Reaper()
        context.stack.callback(reaper.close)

        def answer(
            trial: TrialContext, environment: dict[str, str] | None = None
        ) -> Awaitable[Outcome]:
            data = as_text(trial.case.input).encode()
            return trial.run(lambda: self._run(argv, data, environment, reaper, context), charge)

        if not self.proxy:
            return answer
        from truegate.proxy.server import ProxyServer, new_token

        proxy = ProxyServer(self.proxy, self, context)

        def served(trial: TrialContext) -> Awaitable[Outcome]:
            token = new_token()
            return proxy.serve(trial, token, lambda: answer(trial, proxy.environment(token)))

        return served

    async def _run(
        self,
        argv: list[str],
        data: bytes,
        environment: dict[str, str] | None,
        reaper: Reaper,
        context: Context,
    ) -> Outcome:
        reaper.start()
        try:
            transport, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Child(self.max_reply_bytes),
                *argv,
                cwd=context.workspace.code_root,
                env=environment,
                start_new_session=True,  # Ctrl-C must let it finish, and a timeout must end it all.
            )
        except (OSError, ValueError) as error:
            raise CallError(f"cannot start {self.argv[0]}: {error}") from None
        reaper.watch(pid := transport.get_pid())
        try:
            stdin = transport.get_pipe_transport(0)
            assert isinstance(stdin, asyncio.WriteTransport)
            stdin.write(data)
            stdin.write_eof()
            await child.finished.wait()
        finally:
            if not child.closed:
                kill_group(pid)
            reaper.forget(pid)
            transport.close()
            await child.exited.wait()
        if len(child.stdout) > self.max_reply_bytes:
            raise CallError.too_large(self.max_reply_bytes)
        if code := transport.get_returncode():
            said = context.secrets.redact(child.stderr.decode(errors="replace")).strip()
            raise CallError(f"exit code {code}: {excerpt(said[-300:], 300)}".removesuffix(": "))
        try:
            text = child.stdout.decode()
        except UnicodeDecodeError:
            raise CallError("the program's output is not UTF-8 text", "reply") from None
        printed = Outcome(text.removesuffix("\n").removesuffix("\r"), reports_calls=False)
        return picked(printed, self.output, self.context)


class _Child(asyncio.SubprocessProtocol):
    """Keeps the output up to a limit, and the end of stderr."""

    def __init__(self, limit: int) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.closed = False
        self.finished = asyncio.Event()
        self.exited = asyncio.Event()
        self._limit = limit

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_STDERR_BYTES:]
        elif not self.finished.is_set():
            self.stdout += data
            if len(self.stdout) > self._limit:
                self.finished.set()

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self.finished.set()
