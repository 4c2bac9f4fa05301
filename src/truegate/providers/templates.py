"""Prompts and request bodies. The user's template is rendered once; case text is only data."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING

from truegate.core.errors import suggest
from truegate.core.jsontext import Json, as_text, decode, encode, plain
from truegate.core.records import Case

if TYPE_CHECKING:
    from jinja2 import Environment

Variables = Mapping[str, Json]
Render = Callable[[Variables], Json]

_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\{\{|\}\}).)+)\}\}", re.S)


def is_conversation(value: Json) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(message, dict) and "role" in message for message in value)
    )


def messages_of(value: Json) -> list[Json]:
    """A conversation as it is; anything else as one user message."""
    return value if is_conversation(value) else [{"role": "user", "content": as_text(value)}]


def variables_of(case: Case, extra: Variables) -> Variables:
    own = {"input": case.input, "id": case.id, "messages": messages_of(case.input)}
    return {**case.source, **extra, **own}


@cache
def environment() -> "Environment":
    from jinja2 import StrictUndefined, Undefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Sandbox(ImmutableSandboxedEnvironment):
        def getattr(self, obj: Json, attribute: str) -> Json:
            # `input.items` means the case's key, not the method of a dict.
            if isinstance(obj, dict) and attribute in obj:
                return obj[attribute]
            return super().getattr(obj, attribute)

    def finalize(value: object) -> object:
        return value if isinstance(value, Undefined) else as_text(plain(value))

    def to_json(value: object) -> str:
        return encode(plain(str(value) if isinstance(value, Undefined) else value)).decode()

    made = Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=finalize)
    made.filters |= {"from_json": lambda value: decode(str(value)), "to_json": to_json}
    return made


def compile_template(template: Json) -> Render:
    """A function that fills in every string in `template`. Both stages raise ValueError.

    A string that is one `{{ expression }}` keeps its value's type, so a list stays a list.
    """
    if isinstance(template, dict):
        fields = {key: compile_template(value) for key, value in template.items()}
        return lambda variables: {key: render(variables) for key, render in fields.items()}
    if isinstance(template, list):
        items = [compile_template(item) for item in template]
        return lambda variables: [render(variables) for render in items]
    if isinstance(template, str) and ("{{" in template or "{%" in template):
        return _compile_text(template)
    return lambda variables: template


def _compile_text(source: str) -> Render:
    from jinja2 import TemplateSyntaxError, Undefined, UndefinedError

    render: Callable[[Variables], object]
    try:
        render = environment().from_string(source).render
        if whole := _ONE_EXPRESSION.fullmatch(source):
            expression = whole[1].strip("-+")
            render = environment().compile_expression(expression, undefined_to_none=False)
    except TemplateSyntaxError as error:
        raise ValueError(
            f"the template is not valid Jinja, at its line {error.lineno}: {error}"
        ) from None

    def checked(variables: Variables) -> Json:
        try:
            value = render(variables)
            return plain(str(value) if isinstance(value, Undefined) else value)
        except UndefinedError as error:
            name = str(error).split("'")[-2] if "'" in str(error) else ""
            raise ValueError(f"in the template, {error}. {suggest(name, variables)}") from None
        except Exception as error:
            raise ValueError(f"the template fails on this case: {error}.") from None

    return checked
