import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truegate.cli import flags

if TYPE_CHECKING:
    from truegate.engine.suite.options import RunOptions


@click.command("run")
@click.argument("suite")
@click.option("--sample", type=int, metavar="N", help="Run a stratified sample of N cases.")
@click.option("--seed", metavar="TEXT", help="The seed of the sample, and of --stop-early.")
@click.option(
    "--ids", multiple=True, callback=flags.split_ids, metavar="A,B", help="Run these cases."
)
@click.option("--full", is_flag=True, help="Run every case, whatever sample the suite sets.")
@click.option("--tag", "tags", multiple=True, metavar="K=V", help="Run the cases with this tag.")
@click.option("--failed-from", metavar="RUN", help="Run the cases that did not pass in RUN.")
@click.option("--dataset", metavar="FILE", help="Take the cases from this file.")
@click.option("--repeats", type=int, metavar="K", help="Run each case K times.")
@click.option("--no-judge", is_flag=True, help="Skip judges. The run is diagnostic.")
@click.option("--preflight", is_flag=True, help="Only check the route and its credentials. Free.")
@flags.reuse
@flags.recording
@flags.spending
@flags.rounds
@click.option("--infra-retry", is_flag=True, help="Draw on the round's reserve for retries.")
@click.option("--server-generation", metavar="SHA", help="Assert which tree the server runs.")
@click.option("--stop-early", is_flag=True, help="Stop paying once the verdict is settled.")
@click.option("--error-rate", type=float, metavar="P", help="Of stopping early. Default 0.01.")
@click.option("--seed-failure", is_flag=True, help="Corrupt the answers. Exit 1: the gate noticed.")
@click.option("--distributed", is_flag=True, help="Have workers run it, through PostgreSQL.")
@flags.baseline()
@flags.gate
@flags.output
@flags.store
def command(
    suite: str, dry_run: bool, preflight: bool, outputs: tuple[Path, ...], **given: Any
) -> None:
    """Run a suite and give its verdict."""
    from truegate.cli.execute import carry_out
    from truegate.engine.plan.dataset import plan_run
    from truegate.engine.run.seeding import seed_in_environment
    from truegate.engine.suite.options import RunOptions, read_options

    gate = flags.take_gate(given)
    given["seed_failure"] |= bool(seed_in_environment())
    options = read_options(RunOptions, given | {"gate": gate})
    if preflight and not dry_run:
        sys.exit(_preflight(suite, options))
    with closing(plan_run(suite, options, dry_run=dry_run)) as group:
        sys.exit(carry_out(group, outputs, dry_run=dry_run))


def _preflight(suite: str, options: "RunOptions") -> int:
    import asyncio

    from truegate.core.text import for_a_log
    from truegate.engine.run.preflight import preflight

    probes = asyncio.run(preflight(suite, options))
    for probe in probes:
        click.echo(for_a_log(f"{'ok    ' if probe.ok else 'FAILED'}  {probe.message}"))
    return int(not all(probe.ok for probe in probes))
