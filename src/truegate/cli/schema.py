import click


@click.command("schema")
@click.argument("kind", type=click.Choice(["suite", "policy", "release"]))
def command(kind: str) -> None:
    """Print the JSON Schema of a kind of file, for an editor."""
    from truegate.core.jsontext import indented
    from truegate.engine.suite.schemas import schema_of

    click.echo(indented(schema_of(kind)), nl=False)
