import click

from truegate.cli import flags


@click.command("generation")
@flags.store
def command(store: str | None) -> None:
    """Print the SHA-256 of this git working tree.

    It covers HEAD, tracked changes, and untracked files that are not ignored. Take it when you
    start your server, and pass it to `run --server-generation`.
    """
    from truegate.engine.plan import generation

    click.echo(generation.current(generation.working_tree(store)))
