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
    """
    from truegate.engine.report import baseline_file
    from truegate.engine.report.load import load_report
    from truegate.render import formats, terminal
    from truegate.render.baseline_file import print_baseline
    from truegate.store.store import Store

    formats.check_output(output, [baseline_file.ENDING])
    before = baseline_file.to_update(output.absolute())
    reports = [load_report(run, store=store) for run in runs]
    file, ungraded = baseline_file.baseline_of_runs(reports, Store.existing(store), before)
    formats.write_file(output, baseline_file.encoded(file))
    print_baseline(terminal.console(), str(output), file, before, ungraded)
