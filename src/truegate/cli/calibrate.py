import os
from pathlib import Path

import click

from truegate.cli import flags
from truegate.core.errors import Refused


@click.command("calibrate")
@click.argument("run", default="last")
@click.option(
    "--labels", type=flags.PATH, metavar="FILE", help="An id and a label, pass or fail, a row."
)
@click.option("--grader", metavar="NAME", help="Measure this grader, not the row's status.")
@click.option(
    "--export", type=flags.PATH, metavar="FILE", help="Write a sample to label: .csv or .jsonl."
)
@click.option(
    "--sample",
    type=click.IntRange(1, 100_000),
    default=100,
    metavar="N",
    help="Its size. Default 100.",
)
@click.option("--seed", default="0", metavar="TEXT", help="Its seed.")
@flags.output
@flags.store
def command(
    run: str,
    labels: Path | None,
    grader: str | None,
    export: Path | None,
    sample: int,
    seed: str,
    outputs: tuple[Path, ...],
    store: str | None,
) -> None:
    """Measure a judge against labels, and correct the pass rate.

    Free. First --export a random sample of the run's answers, then fill in its `label` column and
    give it as --labels. RUN is a run id, a report file, or `last`. --output takes a .json file.
    """

    from truegate.core import jsontext
    from truegate.engine.report.calibrate import calibrate
    from truegate.render import formats, terminal
    from truegate.render.calibration import print_calibration

    if export and not (labels or outputs):
        _export(run, export, sample, seed, store)
        return
    if export or not labels:
        raise Refused(
            "Give --export FILE alone to draw a sample, or --labels FILE once it is labelled."
        )
    for path in outputs:
        formats.check_output(path, endings=[".json"], inputs=[Path(run), labels])
    calibration = calibrate(run, labels, grader=grader, store=store)
    for path in outputs:
        formats.write_file(path, [jsontext.indented(calibration)])
    print_calibration(terminal.console(), calibration)


def _export(run: str, path: Path, size: int, seed: str, store: str | None) -> None:
    from truegate.core.jsontext import well_formed
    from truegate.core.secrets import masked
    from truegate.core.text import command_line, counted
    from truegate.engine.report.calibrate import sample_to_label
    from truegate.engine.report.load import load_report
    from truegate.render import formats, terminal
    from truegate.render.calibration import SAMPLE_FORMATS

    if os.path.lexists(path):
        raise Refused(f"{path} exists, and may hold labels. Name a new file.")
    formats.check_output(path, endings=SAMPLE_FORMATS)
    report = load_report(run, store=store)
    rows = sample_to_label(report, size, well_formed(seed)).values()
    formats.write_file(path, SAMPLE_FORMATS[path.suffix.lower()](rows))
    words = [
        "truegate",
        "calibrate",
        report.run_id if run == "last" else run,
        "--labels",
        str(path),
    ]
    words += ["--store", masked(store, "url")] if store else []
    purpose = f"Wrote {counted(len(rows), 'answer')}. Write pass or fail under `label`, then"
    terminal.print_command(terminal.console(), purpose, command_line(*words))
