import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from truegate.cli import flags


@click.command("gate")
@click.argument("release")
@click.option("--runner", metavar="MODULE:NAME", help="Call this in place of recorded answers.")
@click.option(
    "--runner-paid/--runner-free", default=None, help="Whether each call of the runner is paid."
)
@click.option("--require-live", is_flag=True, help="Block if a lane is on recorded answers.")
@click.option(
    "--seed-failure",
    is_flag=False,
    flag_value="*",
    metavar="[LANE]",
    help="Corrupt the answers of every lane, or of one. Exit 1 shows that the gate noticed.",
)
@flags.baseline("DIR", "Compare each lane with its run in this bundle.")
@click.option("--bundle", type=flags.PATH, metavar="DIR", help="Write the evidence to this folder.")
@click.option(
    "--key", type=flags.PATH, metavar="FILE", help="Sign the bundle with this private key."
)
@click.option("--no-judge", is_flag=True, help="Skip judges. The gate is diagnostic.")
@click.option("--server-generation", metavar="SHA", help="Assert which tree the server runs.")
@flags.reuse
@flags.recording
@flags.spending
@flags.rounds
@flags.output
@flags.store
def command(release: str, dry_run: bool, outputs: tuple[Path, ...], **given: Any) -> None:
    """Run a release's lanes and checks, and give one verdict."""
    from truegate.cli.releasing import carry_out_gate
    from truegate.engine.release.plan import GateOptions, plan_release
    from truegate.engine.run.seeding import seed_in_environment
    from truegate.engine.suite.options import read_options

    given["seed_failure"] = given["seed_failure"] or seed_in_environment()
    plan = plan_release(release, read_options(GateOptions, given), dry_run=dry_run)
    with closing(plan.group):
        sys.exit(carry_out_gate(plan, outputs, dry_run=dry_run))
