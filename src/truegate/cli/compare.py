from pathlib import Path

import click

from truegate.cli import flags
from truegate.core.comparison import Comparison


@click.command("compare")
@click.argument("runs", nargs=-1, required=True, metavar="FIRST [OTHER]...")
@click.option("--all", "whole", is_flag=True, help="List every category and case that moved.")
@flags.output
@flags.store
def command(
    runs: tuple[str, ...], whole: bool, outputs: tuple[Path, ...], store: str | None
) -> None:
    """Say whether each other run is better or worse than the first.

    Free. Each is a run id or a report file. A matrix's file, or any one of its runs, stands for all
    its cells. Exit 0 whatever it finds: to block on a regression, use `run --baseline`.
    """
    from truegate.analysis.pairing import compare_reports
    from truegate.analysis.variants import compare_variants
    from truegate.engine.report.load import inputs_of, load_report
    from truegate.engine.report.matrix import matrix_reports
    from truegate.render import formats, terminal
    from truegate.render.comparison import print_comparison
    from truegate.render.variants import print_variants

    if len(runs) == 1:
        reports = matrix_reports(runs[0], store)
    else:
        reports = [load_report(run, store=store) for run in runs]
    read = [*map(Path, runs), *(file for report in reports for file in inputs_of(report, store))]
    for path in outputs:
        formats.check_output(path, inputs=read)
    found = compare_reports(*reports) if len(runs) == 2 else compare_variants(reports)
    for path in outputs:
        formats.save_comparison(found, path)
    if isinstance(found, Comparison):
        print_comparison(terminal.console(), found, whole=whole)
    else:
        print_variants(terminal.console(), found, whole=whole)
