import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from truegate.cli import flags


@click.command("resume")
@click.argument("run", required=False)
@click.option("--retry-errors", is_flag=True, help="Also redo the indeterminate rows.")
@click.option("--suite", metavar="FILE", help="Where the suite is now, if it has moved.")
@flags.spending
@flags.rounds
@flags.output
@flags.store
def command(
    run: str | None, suite: str | None, dry_run: bool, outputs: tuple[Path, ...], **given: Any
) -> None:
    """Continue a run that was stopped or killed.

    Without RUN, the newest unfinished one.
    """
    from truegate.cli.execute import carry_out
    from truegate.engine.plan.resume import plan_resume
    from truegate.engine.suite.options import ResumeOptions, read_options

    with closing(plan_resume(run, suite, read_options(ResumeOptions, given))) as group:
        sys.exit(carry_out(group, outputs, dry_run=dry_run))
