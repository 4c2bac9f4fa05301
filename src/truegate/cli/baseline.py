from collections import defaultdict
from pathlib import Path

import click

from truegate.cli import flags


@click.command("baseline")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@click.option(
    "--output",
    "-o",
    required=True,
    type=flags.PATH,
    metavar="FILE",
    help="The .jsonl file to write or update.",
)
@flags.store
def command(runs: tuple[str, ...], output: Path, store: str | None) -> None:
    """Write a baseline file, to commit beside the suite.

    Free. Each RUN is a run id, `last` or a report file. Several runs of one code pool their trials.
    Each cell of a matrix gets a file of its own.
    """
    from truegate.engine.report import baseline_file
    from truegate.engine.report.matrix import runs_named
    from truegate.render import formats, terminal
    from truegate.render.baseline_file import print_baseline
    from truegate.store.store import Store

    formats.check_output(output, [baseline_file.ENDING])
    by_file = defaultdict(list)
    for report in (report for run in runs for report in runs_named(run, store)):
        cell = report.plan.matrix
        by_file[baseline_file.file_of_cell(output, cell.values if cell else {})].append(report)
    made = []  # All are made first, so that a refusal writes none.
    for path, reports in by_file.items():
        before = baseline_file.to_update(path.absolute())
        file, ungraded = baseline_file.baseline_of_runs(reports, Store.existing(store), before)
        made.append((path, file, before, ungraded))
    for path, file, before, ungraded in made:
        formats.write_file(path, baseline_file.encoded(file))
        print_baseline(terminal.console(), str(path), file, before, ungraded)
