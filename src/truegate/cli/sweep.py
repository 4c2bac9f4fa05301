from pathlib import Path

import click

from truegate.cli import flags


@click.command("sweep")
@click.argument("run", default="last")
@flags.output
@flags.store
def command(run: str, outputs: tuple[Path, ...], store: str | None) -> None:
    """Show false positives against misses at each threshold.

    Free: it replays the detector scores that a policy's run saved. RUN is a run id, a report
    file, or `last` (the default). --output takes a .json file.
    """

    from truegate.analysis.sweep import sweep
    from truegate.core import jsontext
    from truegate.engine.report.load import load_report
    from truegate.render import confusion, formats, terminal

    for path in outputs:
        formats.check_output(path, endings=[".json"], inputs=[Path(run)])
    report = load_report(run, store=store)
    swept = sweep(report, report.rows)
    for path in outputs:
        formats.write_file(path, [jsontext.indented(swept)])
    confusion.print_sweep(terminal.console(), swept)
