import logging
import sys
from typing import TYPE_CHECKING

import click

from truegate.cli import flags

if TYPE_CHECKING:
    from truegate.store.store import Store


@click.command("worker")
@click.option(
    "--lease",
    type=click.IntRange(1, 3600),
    default=15,
    metavar="SECONDS",
    help="How long it may be silent before others take its shard. Default 15.",
)
@flags.store
def command(lease: int, store: str | None) -> None:
    """Work on the shards of distributed runs, until stopped.

    Start it where the suite's code is: in a checkout like the submitter's, or anywhere if the
    code is installed. It reads keys from its own environment.
    """
    from truegate.cli.runtime import run_to_end
    from truegate.queue.backends import check_installed
    from truegate.store.database import check_shared, locate
    from truegate.store.store import Store

    check_installed("A worker")
    database = check_shared(locate(store, pooled=True), "A worker")
    log = logging.getLogger("truegate")
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.setLevel(logging.INFO)
    log.propagate = False
    received = run_to_end(_serve(Store(database), lease), user_code=True)
    sys.exit(128 + received[0])


async def _serve(store: "Store", lease: int) -> list[int]:
    from truegate.cli.runtime import stopping_on_signals
    from truegate.queue.worker import Worker

    worker = Worker(store, lease)
    with stopping_on_signals(lambda name, grace: worker.leave(grace)) as received:
        await worker.serve()
    return received
