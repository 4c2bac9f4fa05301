"""The `truegate` command. Each module here imports the engine only when its command runs."""

import io
import sys
from contextlib import suppress
from typing import Any

import click

from truegate import __version__
from truegate.cli import (
    baseline,
    calibrate,
    cleanup,
    compare,
    flags,
    gate,
    generation,
    importing,
    init,
    keygen,
    lab,
    regrade,
    resume,
    rounds,
    run,
    runs,
    schema,
    selftest,
    show,
    sweep,
    verify,
    worker,
)
from truegate.core.errors import TruegateError
from truegate.core.text import for_a_log

_BY_JOB: dict[str, list[click.Command]] = {
    "Start": [init.command, importing.command, schema.command],
    "Run": [run.command, resume.command, regrade.command],
    "Read results": [runs.command, show.command, compare.command, sweep.command],
    "Check the graders": [selftest.command, calibrate.command],
    "Gate and release": [
        baseline.command,
        gate.command,
        verify.command,
        keygen.command,
        generation.command,
    ],
    "Work as a team": [rounds.command, lab.command, worker.command],
    "Clean up": [cleanup.delete, cleanup.prune],
}


class _Truegate(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # An answer may not fit the locale.
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except TruegateError as error:
            click.echo(for_a_log(str(error)), err=True)
            ctx.exit(error.exit_code)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        room = formatter.width - width - 4
        for job, commands in _BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{it.name:{width}}", it.get_short_help_str(room)) for it in commands]
                )


@click.group(cls=_Truegate, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="truegate")
def main() -> None:
    """Run cases against an LLM app, an agent or a guardrail policy, and learn whether it may ship.

    Exit 0: passed or advisory. 1: blocked, stopped or quarantined. 2: refused, nothing spent.
    """


for _commands in _BY_JOB.values():
    for _command in _commands:
        main.add_command(_command)
        flags.complete_paths(_command)


def process() -> None:
    """The command as the whole of a process."""
    try:
        main(prog_name="truegate")
    except SystemExit as end:
        if exits := sys.modules.get("truegate.usercode.exits"):  # Else none of their code ran.
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            exits.end_in_spite_of_threads(end.code if isinstance(end.code, int) else 1)
        raise
