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

    Without RUN, the newest unfinished one. A run of a matrix or a gate goes on with the others,
    and the verdict is that of them all.
    """
    from truegate.cli.execute import carry_out
    from truegate.cli.releasing import carry_out_gate
    from truegate.engine.plan.resume import plan_resume
    from truegate.engine.release.plan import GateState, ReleasePlan, reopen_release
    from truegate.engine.suite.options import ResumeOptions, read_options
    from truegate.engine.suite.release_file import ReleaseFile

    reopened: list[tuple[ReleaseFile, GateState]] = []
    options = read_options(ResumeOptions, given)
    group = plan_resume(run, suite, options, reopen=lambda it: reopened.append(reopen_release(it)))
    with closing(group):
        if reopened:
            sys.exit(carry_out_gate(ReleasePlan(*reopened[0], group), outputs, dry_run=dry_run))
        sys.exit(carry_out(group, outputs, dry_run=dry_run))
