from pathlib import Path

import click

from truegate.cli import flags


@click.command("compare")
@click.argument("first")
@click.argument("second")
@click.option("--all", "whole", is_flag=True, help="List every category and case that moved.")
@flags.output
@flags.store
def command(
    first: str, second: str, whole: bool, outputs: tuple[Path, ...], store: str | None
) -> None:
    """Say whether the second run is better or worse than the first.

    Free. FIRST and SECOND are run ids or report files. Exit 0 whatever it finds: to block on a
    regression, use `run --baseline`.
    """
    from truegate.engine.report.compare import compare
    from truegate.engine.report.load import inputs_of, load_report
    from truegate.render import formats, terminal
    from truegate.render.comparison import print_comparison

    reports = [load_report(run, store=store) for run in (first, second)]
    for path in outputs:
        read = [file for report in reports for file in inputs_of(report, store)]
        formats.check_output(path, inputs=[Path(first), Path(second), *read])
    comparison = compare(*reports)
    for path in outputs:
        formats.save_comparison(comparison, path)
    print_comparison(terminal.console(), comparison, whole=whole)
