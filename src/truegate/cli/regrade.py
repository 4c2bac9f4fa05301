import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from truegate.cli import flags


@click.command("regrade")
@click.argument("run")
@click.option(
    "--suite", metavar="FILE", help="Grade by this suite. Default: the run's own, as it is now."
)
@click.option(
    "--ids", multiple=True, callback=flags.split_ids, metavar="A,B", help="Regrade these cases."
)
@click.option("--no-judge", is_flag=True, help="Run only the free graders. The run is diagnostic.")
@flags.reuse
@flags.spending
@flags.rounds
@flags.baseline()
@flags.gate
@flags.output
@flags.store
def command(
    run: str, suite: str | None, dry_run: bool, outputs: tuple[Path, ...], **given: Any
) -> None:
    """Grade a run's saved answers again, as a new run.

    The target is never called, and the old run stays as it is.
    """
    from truegate.cli.execute import carry_out
    from truegate.engine.plan.regrade import plan_regrade
    from truegate.engine.suite.options import NewRunOptions, read_options

    gate = flags.take_gate(given)
    options = read_options(NewRunOptions, given | {"gate": gate})
    with closing(plan_regrade(run, suite, options, dry_run=dry_run)) as group:
        sys.exit(carry_out(group, outputs, dry_run=dry_run))
