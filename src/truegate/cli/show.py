from pathlib import Path

import click

from truegate.cli import flags


@click.command("show")
@click.argument("run", default="last")
@click.option("--failures", is_flag=True, help="List every row that did not pass.")
@click.option(
    "--ids", multiple=True, callback=flags.split_ids, metavar="A,B", help="Print these rows whole."
)
@flags.output
@flags.store
def command(
    run: str, failures: bool, ids: list[str] | None, outputs: tuple[Path, ...], store: str | None
) -> None:
    """Show or export the report of a run.

    RUN is a run id, a report file, or `last` (the default).
    """
    from truegate.cli.execute import print_next_step
    from truegate.engine.report.load import inputs_of, load_report
    from truegate.render import flips, formats, listings, screen, terminal

    report = load_report(run, store=store)
    for path in outputs:
        formats.check_output(path, inputs=inputs_of(report, store))
    for path in outputs:
        formats.save_report(report, path)
    out = terminal.console()
    if ids is not None:
        listings.print_whole_rows(report, ids)
        return
    screen.print_report(out, report, whole=failures)
    flips.print_flips(out, report, whole=failures)
    if failures:
        out.print()
        screen.print_rows(out, screen.unpassed(report), report, 400)
    else:
        print_next_step(report, store)
