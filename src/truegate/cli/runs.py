from datetime import UTC, date, datetime, time
from itertools import islice

import click

from truegate.cli import flags


def _moment(context: object, flag: click.Parameter, given: str | None) -> str | None:
    """As the store writes a time. A date stands for the whole of its day."""
    if given is None:
        return None
    try:
        try:
            edge = time.max if flag.name == "until" else time.min
            moment = datetime.combine(date.fromisoformat(given), edge)
        except ValueError:
            moment = datetime.fromisoformat(given)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise click.BadParameter("write it as 2026-03-31 or 2026-03-31T14:00.") from None
    return f"{moment.replace(tzinfo=None).isoformat(timespec='seconds')}Z"


@click.command("runs")
@click.option("--suite", metavar="NAME", help="Only those of the suite with this name or file.")
@click.option("--since", metavar="DATE", callback=_moment, help="From this day or time, in UTC.")
@click.option("--until", metavar="DATE", callback=_moment, help="Up to and including this one.")
@click.option("--limit", type=click.IntRange(min=1), default=20, help="How many. Default 20.")
@flags.store
def command(
    suite: str | None, since: str | None, until: str | None, limit: int, store: str | None
) -> None:
    """List the runs in the store, newest first."""
    from truegate.engine.report.listing import listed_runs
    from truegate.render.listings import describe_store, print_runs
    from truegate.render.terminal import console
    from truegate.store.store import Store

    if since and until and since > until:
        raise click.UsageError("--since is later than --until. Swap them.")
    opened = Store.existing(store)
    if opened and (runs := list(islice(listed_runs(opened, suite, since, until), limit))):
        print_runs(console(), opened, runs)
    elif opened and opened.find("last"):
        click.echo("No run matches. `truegate runs` lists them with their suites.")
    else:
        click.echo("No runs yet. `truegate run SUITE` makes one.")
    if opened:  # Apart from the table, which scripts read.
        click.echo(describe_store(opened), err=True)
