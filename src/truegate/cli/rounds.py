from pathlib import Path
from typing import Any

import click

from truegate.cli import flags


@click.group("round")
def command() -> None:
    """Budgets that many runs share."""


@command.command("open")
@click.argument("id")
@click.option("--max-answer-calls", type=int, metavar="N", help="Absolute cap on answer calls.")
@click.option(
    "--max-judge-calls", type=int, metavar="N", help="Absolute cap on judge calls. Default 0."
)
@click.option("--planned-answer-calls", type=int, metavar="N", help="Default: the absolute cap.")
@click.option("--planned-judge-calls", type=int, metavar="N", help="Default: the absolute cap.")
@click.option(
    "--infra-retry-reserve", type=int, metavar="N", help="Most calls that may be retries."
)
@click.option(
    "--rejudge-reserve", type=int, metavar="N", help="Most calls that may re-judge answers."
)
@click.option("--max-cost", type=float, metavar="USD", help="Cap on dollars.")
@click.option("--amend", is_flag=True, help="Change the caps of a round that is open.")
@flags.store
def open_(store: str | None, **given: Any) -> None:
    """Open a round, or reopen one that a quarantine closed."""
    from truegate.core.text import for_a_log
    from truegate.engine.spend.rounds import Budget, open_round
    from truegate.engine.suite.options import read_options
    from truegate.render.listings import print_round
    from truegate.render.terminal import console
    from truegate.store.store import Store

    budget = read_options(Budget, given)
    account, action = open_round(Store.open(store), budget)
    click.echo(for_a_log(f"Round {budget.id} is {action}.\n"))
    print_round(console(), account)


@command.command("show")
@click.argument("id")
@flags.output
@flags.store
def show(id: str, outputs: tuple[Path, ...], store: str | None) -> None:
    """Show what a round has spent. Its JSON is also a cap context."""
    from truegate.core.jsontext import indented
    from truegate.engine.spend.rounds import describe_round, find_round
    from truegate.render.formats import check_output, write_file
    from truegate.render.listings import print_round
    from truegate.render.terminal import console
    from truegate.store.store import Store

    account = find_round(Store.existing(store), id)
    for path in outputs:
        check_output(path, [".json"])
        write_file(path, [indented(describe_round(account))])
    print_round(console(), account)


@command.command("list")
@flags.store
def list_(store: str | None) -> None:
    """List the rounds in the store."""
    from truegate.engine.spend.rounds import list_rounds
    from truegate.render.listings import print_rounds
    from truegate.render.terminal import console
    from truegate.store.store import Store

    if rounds := list_rounds(Store.existing(store)):
        print_rounds(console(), rounds)
    else:
        click.echo("No rounds yet. `truegate round open ID --max-answer-calls N` makes one.")
