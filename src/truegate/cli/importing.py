import sys
from pathlib import Path

import click

from truegate.cli import flags
from truegate.core.text import command_line, for_a_log


@click.group("import")
def command() -> None:
    """Turn another tool's configuration into suites."""


@command.command("promptfoo")
@click.argument("config", type=flags.PATH)
@click.option(
    "--into",
    required=True,
    type=flags.PATH,
    metavar="FOLDER",
    help="Where to write. No file is overwritten.",
)
def promptfoo(config: Path, into: Path) -> None:
    """Write a suite for each provider with each prompt.

    Exit 1 if something could not be carried over. It is listed by name.
    """
    from truegate.importers.promptfoo.suites import import_promptfoo

    found = import_promptfoo(config, into)
    lines = [f"Wrote {path}" for path in found.written]
    for heading, items in (("Good to know:", found.notes), ("Not carried over:", found.lost)):
        lines += ["", heading, *(f"  - {item}" for item in items)] if items else []
    if found.suites:
        lines += ["", f"Next: {command_line('truegate', 'run', '--dry-run', found.suites[0])}"]
    click.echo(for_a_log("\n".join(lines)))
    sys.exit(int(bool(found.lost)))
