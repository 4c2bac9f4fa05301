from pathlib import Path

import click

from truegate.cli import flags
from truegate.core.errors import Refused, suggest
from truegate.core.text import command_line

# Each example, and the command that starts it: the last word is a file of the example.
_FIRST_COMMANDS = {
    "faq": ("run", "suite.yaml"),
    "rag": ("run", "suite.yaml"),
    "agent": ("run", "suite.yaml"),
    "release": ("gate", "release.yaml"),
    "policy": ("run", "suite.yaml"),
    "playground": ("run", "--dry-run", "smoke.yaml"),
}


def _examples() -> Path:
    package = Path(__file__).parents[1]
    # A wheel carries them inside the package; a checkout has them at its top.
    return next(it for it in (package / "examples", package.parents[1] / "examples") if it.is_dir())


@click.command("init")
@click.argument("folder", default=".", type=flags.PATH)
@click.option(
    "--example",
    default="faq",
    metavar="NAME",
    help=f"One of: {', '.join(_FIRST_COMMANDS)}.",
    shell_complete=lambda context, flag, start: [
        it for it in _FIRST_COMMANDS if it.startswith(start)
    ],
)
def command(folder: Path, example: str) -> None:
    """Write a working suite to start from. No file is overwritten."""
    from truegate.engine.suite.scaffolding import write_new

    if example not in _FIRST_COMMANDS:
        raise Refused(f"No example is named {example!r}. {suggest(example, _FIRST_COMMANDS)}")
    source = _examples() / example
    names = [path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()]
    names = [name for name in names if not {"__pycache__", ".truegate"} & set(name.parts)]
    files = {name.as_posix(): (source / name).read_bytes() for name in names}
    for path in write_new(folder, files):
        click.echo(f"Wrote {path}")
    *words, file = _FIRST_COMMANDS[example]
    click.echo(f"\nNext: {command_line('truegate', *words, folder / file)}")
