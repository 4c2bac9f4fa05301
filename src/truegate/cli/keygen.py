from pathlib import Path

import click

from truegate.cli import flags


@click.command("keygen")
@click.argument("file", type=flags.PATH)
def command(file: Path) -> None:
    """Make a key pair for signing bundles: FILE and FILE.pub. No file is overwritten."""
    from truegate.core.text import for_a_log
    from truegate.evidence.keys import write_key_pair

    public, key_id = write_key_pair(file)
    click.echo(for_a_log(f"Wrote {file}, the private key. Keep it secret. Git ignores it."))
    click.echo(for_a_log(f"Wrote {public}, for those who verify. Its id is {key_id}."))
