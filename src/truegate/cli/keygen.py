from pathlib import Path

import click

from truegate.cli import flags


@click.command("keygen")
@click.argument("file", type=flags.PATH)
def command(file: Path) -> None:
    """Make a key pair for signing bundles: FILE and FILE.pub. No file is overwritten."""
    from truegate.core.text import visible
    from truegate.evidence.keys import write_key_pair

    public, key_id = write_key_pair(file)
    click.echo(visible(f"Wrote {file}, the private key. Keep it secret, and out of git."))
    click.echo(visible(f"Wrote {public}, for those who verify. Its id is {key_id}."))
