"""The commands that remove runs."""

import math
import sys
from typing import TYPE_CHECKING

import click

from truegate.cli import flags

if TYPE_CHECKING:
    from truegate.engine.cleanup.choosing import Choice
    from truegate.store.store import Store

_MOST_DAYS = 36_500

_dry_run = click.option("--dry-run", is_flag=True, help="Show what would go; delete nothing.")


def _days(context: object, flag: object, given: str) -> float:
    try:
        days = float(given)
    except ValueError:
        days = math.nan
    if not 0 <= days <= _MOST_DAYS:
        raise click.BadParameter(f"give a number of days from 0 to {_MOST_DAYS}, such as 30.")
    return days


@click.command("delete")
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@_dry_run
@flags.store
def delete(references: tuple[str, ...], dry_run: bool, store: str | None) -> None:
    """Delete runs, with their cases, answers and kept calls.

    This cannot be undone. What they spent stays on the ledger. If one of them is running, none
    is deleted.
    """
    from truegate.core.errors import Refused
    from truegate.engine.cleanup.choosing import choose_named
    from truegate.store.store import Store

    if not (opened := Store.existing(store)):
        raise Refused("There is no store here to delete from.", "Name one with --store.")
    with opened.usable():
        choice = choose_named(opened, references)
    if not _carry_out(opened, choice, dry_run=dry_run):
        sys.exit(1)


@click.command("prune")
@click.option(
    "--older-than",
    "days",
    required=True,
    metavar="DAYS",
    callback=_days,
    help="Delete the runs that began at least this long ago.",
)
@click.option("--unfinished", is_flag=True, help="Also those that could still be resumed.")
@_dry_run
@flags.store
def prune(days: float, unfinished: bool, dry_run: bool, store: str | None) -> None:
    """Delete old runs, and give the disk space back.

    This cannot be undone. What they spent stays on the ledger. Runs that are running, and the
    lab's evaluations, are left.
    """
    from truegate.engine.cleanup.choosing import choose_older
    from truegate.store.store import Store

    if not (opened := Store.existing(store)):
        click.echo("There is no store here, so there is nothing to delete.")
        return
    with opened.usable():
        choice = choose_older(opened, days, unfinished=unfinished)
    _carry_out(opened, choice, dry_run=dry_run)


def _carry_out(store: "Store", choice: "Choice", *, dry_run: bool) -> bool:
    """Whether all that was chosen is gone."""
    from truegate.engine.cleanup.choosing import runs_with_copies
    from truegate.engine.cleanup.deleting import erase, hide
    from truegate.render.cleanup import print_choice
    from truegate.render.listings import print_runs, show_size
    from truegate.render.terminal import console
    from truegate.store.space import size_of

    out, chosen = console(), choice.runs
    with store.usable():
        before = size_of(store.database)
        if chosen:
            print_runs(out, store, chosen)
    if not dry_run:
        hidden = [batch for batch in choice.batches if hide(store, batch)]
        gone = {run.id for batch in hidden for run in batch.runs}
        taken_up = [run for run in chosen if run.id not in gone]
        choice = choice._replace(batches=hidden, in_progress=[*choice.in_progress, *taken_up])
    try:  # Before anything more is printed, since a closed pipe ends the process.
        if not dry_run:
            erase(store)
    finally:
        with store.usable():
            print_choice(out, choice, runs_with_copies(store, choice.runs), dry_run=dry_run)
    with store.usable():
        after = size_of(store.database)
    was = f"; it took {show_size(before)}" if after < before and not dry_run else ""
    click.echo(f"The store takes {show_size(after)}{was}.")
    return len(choice.runs) == len(chosen)
