"""Flags that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import click

from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.plan import Gate
from truegate.core.yamltext import parse_yaml

PATH = click.Path(path_type=Path)
_PATH_AS_TEXT = click.Path(readable=False)

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _assignments(context: object, flag: object, given: tuple[str, ...]) -> dict[str, Json]:
    values = {}
    for assignment in given:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise click.BadParameter("write it as KEY=VALUE, such as target.model=gpt-5.")
        try:
            value, _ = parse_yaml(text, "--set")
        except Refused:
            value = text
        # `Answer: briefly` and `a # b` are meant as text, whatever YAML makes of them.
        literal = text.startswith(("[", "{", '"', "'")) or text == "null"
        values[key] = (
            value if literal or (isinstance(value, int | float) and " " not in text) else text
        )
    return values


def split_ids(context: object, flag: object, given: tuple[str, ...]) -> list[str] | None:
    ids = [name.strip() for names in given for name in names.split(",") if name.strip()]
    return ids if given else None


store = click.option(
    "--store",
    metavar="FOLDER|URL",
    help="A folder or a PostgreSQL URL. Default: $TRUEGATE_STORE, or .truegate.",
)

output = click.option(
    "--output",
    "-o",
    "outputs",
    multiple=True,
    type=PATH,
    metavar="FILE",
    help="Also write the result here; the ending picks the format. May be repeated.",
)

spending = together(
    click.option("--dry-run", is_flag=True, help="Show the selection and the bound; do nothing."),
    click.option(
        "--confirm-paid",
        "--allow-paid",
        "confirm_paid",
        is_flag=True,
        help="Agree to the paid calls that a dry run shows.",
    ),
    click.option("--max-calls", type=int, metavar="N", help="Cap on paid calls, resumes included."),
    click.option("--max-cost", type=float, metavar="USD", help="Cap on dollars, resumes included."),
    click.option("--concurrency", type=int, metavar="N", help="Cases in flight at once."),
    click.option("--retries", type=int, metavar="N", help="Retries of a call that was lost."),
    click.option("--requests-per-minute", type=float, metavar="N", help="Pace the calls."),
    click.option(
        "--set",
        multiple=True,
        callback=_assignments,
        metavar="KEY=VALUE",
        help="Override a suite key, such as target.model. May be repeated.",
    ),
)

reuse = click.option(
    "--reuse/--no-reuse", default=None, help="Take the model calls that earlier runs have made."
)

recording = together(
    click.option("--record", metavar="FILE", help="Write every model call to this file."),
    click.option("--replay", metavar="FILE", help="Answer every model call from this file. Free."),
)

rounds = together(
    click.option("--round", metavar="ID", help="Draw on this round's budget."),
    click.option("--round-cap-context", metavar="FILE", help="Read the round from a JSON file."),
)


def _gate_flag(name: str, hint: Any) -> Callable[[Any], Any]:
    kind, about = get_args(hint)
    flag = f"--{name.replace('_', '-')}"
    if kind is bool:
        return click.option(flag, is_flag=True, default=None, help=about.description)
    if kind == tuple[str, ...]:
        return click.option(flag, multiple=True, metavar="NAME", help=about.description)
    number = get_args(get_args(kind)[0])[0]
    return click.option(flag, type=number, metavar="N", help=about.description)


def baseline(
    metavar: str = "RUN", about: str = "Compare with this run or baseline file."
) -> Callable[[F], F]:
    return together(
        click.option("--baseline", metavar=metavar, help=about),
        click.option(
            "--fallback-baseline", metavar=metavar, help="The same, if the suite names no baseline."
        ),
        click.option("--no-baseline", is_flag=True, help="Leave out the baseline and its budgets."),
        click.option("--name", metavar="TEXT", help="Say what was run, for lists and comparisons."),
    )


_BUDGETS = {
    name: it for name, it in get_type_hints(Gate, include_extras=True).items() if name != "metrics"
}

gate = together(*(_gate_flag(*item) for item in _BUDGETS.items()))


def take_gate(flags: dict[str, Any]) -> dict[str, Json]:
    """Remove the gate's flags from `flags`, and return those that were given."""
    taken = {name: flags.pop(name) for name in _BUDGETS}
    return {name: value for name, value in taken.items() if value not in (None, ())}


def complete_paths(command: click.Command) -> None:
    """Have the shell offer files wherever one may stand. Their values stay text."""
    for parameter in command.params:
        is_file = isinstance(parameter, click.Argument) or re.match(
            "FILE|FOLDER|RUN", parameter.metavar or ""
        )
        if is_file and parameter.type is click.STRING:
            parameter.type = _PATH_AS_TEXT
