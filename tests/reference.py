"""docs/cli.md, from the commands themselves. `make docs` writes it, and a test holds it."""

import click

from truegate.cli import main

HEAD = """# Command reference

<!-- Written by `make docs`. -->

`truegate --version` prints the version, and `NO_COLOR` turns colour off. For completion, add one
of these to your shell's start-up file:

```text
eval "$(_TRUEGATE_COMPLETE=bash_source truegate)"
eval "$(_TRUEGATE_COMPLETE=zsh_source truegate)"
_TRUEGATE_COMPLETE=fish_source truegate | source
```
"""


def sections(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=100, help_option_names=[])
    yield f"\n## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from sections(inner, inner_name, context)


def page():
    return "".join([HEAD, *sections(main, "truegate")])


if __name__ == "__main__":
    print(page(), end="")
