import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from truegate.cli import flags
from truegate.core.text import command_line, counted, for_a_log

if TYPE_CHECKING:
    from truegate.importers.tally import Tally

_appending = flags.together(
    click.option(
        "--into",
        required=True,
        type=flags.PATH,
        metavar="FILE",
        help="The .jsonl file to append to. What it already has is skipped.",
    ),
    click.option(
        "--mask",
        "policy",
        type=flags.PATH,
        metavar="POLICY",
        help="Mask what the rules of this policy file find.",
    ),
)


@click.group("import")
def command() -> None:
    """Turn traces or a run into cases, or promptfoo's files into suites."""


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
    """Write suites for a configuration: one matrix of its providers and prompts, where it can.

    Exit 1 if something could not be carried over. It is listed by name.
    """
    from truegate.importers.promptfoo.suites import import_promptfoo

    found = import_promptfoo(config, into)
    lines = [f"Wrote {path}" for path in found.written]
    for heading, items in (("Good to know:", found.notes), ("Not carried over:", found.lost)):
        lines += ["", heading, *(f"  - {item}" for item in items)] if items else []
    if found.suites[1:]:
        lines += ["", "These do not fit in one matrix. For one grid, run each and compare them:"]
        lines += [f"  {command}" for command in _for_one_grid(found.suites, found.runs)]
    if found.suites:
        lines += ["", f"Next: {command_line('truegate', 'run', '--dry-run', found.suites[0])}"]
    click.echo(for_a_log("\n".join(lines)))
    sys.exit(int(bool(found.lost)))


def _for_one_grid(suites: list[Path], runs: list[int]) -> list[str]:
    commands, reports = [], []
    for suite, cells in zip(suites, runs, strict=True):
        # A dot, because a matrix's numbered reports would clash with those of `NAME-2.yaml`.
        stem = f"{suite.stem}.report"
        commands.append(command_line("truegate", "run", suite, "--output", f"{stem}.json"))
        numbered = [f"{stem}-{number}.json" for number in range(1, cells + 1)]
        reports += numbered if cells > 1 else [f"{stem}.json"]
    return [*commands, command_line("truegate", "compare", *reports)]


@command.command("otel")
@click.argument("exports", nargs=-1, required=True, type=flags.PATH, metavar="FILE...")
@_appending
def otel(exports: tuple[Path, ...], into: Path, policy: Path | None) -> None:
    """Add a case for each OpenTelemetry trace.

    FILE is OTLP JSON, or an export of the Python SDK, Jaeger, Tempo or Phoenix. What cannot be read
    is counted. Exit 1 if no trace makes a case.
    """
    from truegate.importers.otel.traces import import_traces

    _finish(import_traces(exports, into, policy=policy), into, policy)


@command.command("run")
@click.argument("run")
@_appending
@click.option(
    "--ids",
    multiple=True,
    callback=flags.split_ids,
    metavar="A,B",
    help="Take these cases instead.",
)
@click.option("--all", "every", is_flag=True, help="Take every case instead.")
@flags.store
def rows(
    run: str, into: Path, policy: Path | None, ids: list[str] | None, every: bool, store: str | None
) -> None:
    """Add the cases that failed in a run, with their answers.

    RUN is a run id, a report file, or `last`. Exit 1 if every case had to be left out.
    """
    from truegate.importers.runs import import_run

    tally = import_run(run, into, ids=ids, every=every, policy=policy, store=store)
    if tally.added or tally.known or tally.left_out:
        _finish(tally, into, policy)
    else:
        click.echo("No case failed, so there is nothing to add. Choose some with --ids or --all.")


def _finish(tally: "Tally", into: Path, policy: Path | None) -> None:
    lines = [f"Added {counted(tally.added, 'case')} to {into}."]
    if tally.known:
        lines.append(f"Skipped {tally.known:,} that it already has.")
    if policy:
        lines.append(f"Masked text in {counted(tally.masked, 'case')}.")
    for heading, reasons in (("Left out:", tally.left_out), ("Good to know:", tally.notes)):
        lines += ["", heading, *(f"  - {line}" for line in reasons.lines())] if reasons else []
    if target := tally.target():
        lines += [
            "",
            "Its answers are what was seen, and may be wrong. To grade them:",
            "",
            *target,
        ]
    click.echo(for_a_log("\n".join(lines)))
    sys.exit(int(not (tally.added or tally.known)))
