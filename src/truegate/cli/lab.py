import logging
import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truegate.cli import flags
from truegate.core.errors import missing_extra

if TYPE_CHECKING:
    from truegate.lab.lab import Lab


@click.command("lab")
@click.option("--host", default="127.0.0.1", metavar="H", help="Listen here. Default 127.0.0.1.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8470,
    metavar="P",
    help="Default 8470. With 0, any that is free.",
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="Another name by which the lab is reached."
)
@click.option(
    "--providers",
    type=flags.PATH,
    metavar="FILE",
    help="Where detectors are asked, and with which keys.",
)
@click.option(
    "--deadline",
    type=click.IntRange(1, 7 * 86_400),
    default=900,
    metavar="SECONDS",
    help="The worker's time for one evaluation. Default 900.",
)
@click.option(
    "--queue-depth",
    type=click.IntRange(1, 1000),
    default=20,
    metavar="N",
    help="Most evaluations queued or running. Default 20.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1000),
    default=4,
    metavar="N",
    help="Cases of an evaluation in flight at once. Default 4.",
)
@flags.store
def command(
    host: str, port: int, allow_host: tuple[str, ...], providers: Path | None, **given: Any
) -> None:
    """Serve the lab: datasets, policies, evaluations and reports in a browser.

    It reads TRUEGATE_TOKEN, TRUEGATE_GATEWAY_TOKEN and TRUEGATE_KEY, and makes those that are not
    set. TRUEGATE_REVIEWER_TOKEN only reads runs and labels answers. TRUEGATE_WEBHOOK_URL is told of
    the gateway's `review` and `block` decisions.
    """
    try:
        from truegate.lab.lab import opened
        from truegate.lab.providers import Providers
        from truegate.lab.settings import LabSettings
        from truegate.lab.web.app import listen, serve
    except ModuleNotFoundError:
        raise missing_extra("The lab", "lab") from None

    hosts = tuple(name.lower() for name in (host, *allow_host))
    settings = LabSettings(hosts=hosts, providers=Providers.load(providers), **given)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # The server sends the signal on once it has stopped, and the queue must then stop too.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with listen(host, port) as listening, opened(settings) as lab:
        address, port = listening.getsockname()[:2]
        serve(lab, listening, partial(_announce, lab, address, port))


def _announce(lab: "Lab", host: str, port: int) -> None:
    """A token is shown only if it was made here."""
    from ipaddress import ip_address

    settings, address = lab.settings, ip_address(host)
    name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    made = not os.environ.get("TRUEGATE_TOKEN", "").strip()
    query = f"/?token={settings.token}" if made else ""
    click.echo(f"The lab is at http://{name}:{port}{query}")
    if not os.environ.get("TRUEGATE_GATEWAY_TOKEN", "").strip():
        click.echo(f"The gateway's token, until the lab stops: {settings.gateway_token}")
    if lab.key_note:
        click.echo(lab.key_note)
    if not address.is_loopback:
        click.echo("Other machines can reach it, and it speaks plain HTTP. Put it behind TLS.")
