"""Prompts and request bodies. The user's template is rendered once; case text is only data."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from truegate.core.cells import is_conversation, structured
from truegate.core.errors import suggest
from truegate.core.jsontext import Json, as_text, decode, encode, leaves, plain
from truegate.core.records import Case
from truegate.core.spelling import Spelt

if TYPE_CHECKING:
    from jinja2 import Environment

Variables = Mapping[str, Json]
Render = Callable[[Variables], Json]

_OF_THE_RECORD = re.compile(r"""\brecord(?:\.(\w+)|\[["']([^"']+)["']\])""")
_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\{\{|\}\}).)+)\}\}", re.S)


def messages_of(value: Json) -> list[Json]:
    """A conversation as it is; anything else as one user message."""
    if type(value) is str:
        return [{"role": "user", "content": value}]
    return (
        value
        if is_conversation(value)
        else [{"role": "user", "content": "" if value is None else as_text(value)}]
    )


def variables_of(case: Case, extra: Variables) -> Variables:
    own = {"input": case.input, "id": case.id, "messages": messages_of(case.input)}
    return {"record": case.source, **case.source, **extra, **own}


def names_in(template: Json) -> list[str]:
    """The variables that a template reads. `record.NAME` stands for a key that it reads so."""
    names: set[str] = set()
    for text in leaves(template):
        if isinstance(text, str) and ("{{" in text or "{%" in text):
            from jinja2 import TemplateSyntaxError, meta

            with suppress(TemplateSyntaxError):  # Compiling it reports that.
                names |= meta.find_undeclared_variables(environment().parse(text))
            names.update(f"record.{dot or key}" for dot, key in _OF_THE_RECORD.findall(text))
    return sorted(names)


def check_names(case: Case, names: Collection[str], extra: Variables) -> None:
    """Raise ValueError if a variable that is read hides another value of the case's record."""
    for name in ("input", "id", "messages", *extra):
        if name not in names or name not in case.source or f"record.{name}" in names:
            continue
        own, given = case.source[name], variables_of(case, extra)[name]
        if own in (None, "", given) or as_text(own).strip() == given or _holds(own, case.input):
            continue
        if not (name == "input" and given == case.source):
            raise ValueError(
                f"{{{{ {name} }}}} is not the record's own {name!r}, which it would hide. Write "
                f"{{{{ record.{name} }}}} for that, or name another key of the record."
            )


def _holds(value: Json, part: Json) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return bool(structured(value) == part) or any(_holds(item, part) for item in items)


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
        if isinstance(value, Undefined):
            return value
        return "" if value is None else as_text(_as_data(value))

    def default(value: object, otherwise: object = "", boolean: bool = False) -> object:
        """Null and a blank cell are no value either."""
        has_none = isinstance(value, Undefined) or value is None or value == ""
        return otherwise if has_none or (boolean and not value) else value

    def to_json(value: object) -> str:
        return encode(plain(str(value) if isinstance(value, Undefined) else value)).decode()

    made = Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=finalize)

    def from_json(value: object) -> Json:
        """A cell is text where the same record in JSONL is data already."""
        return value if isinstance(value, list | dict) else decode(str(value))

    made.filters |= {"from_json": from_json, "to_json": to_json}
    made.filters |= {"default": default, "d": default}
    return made


def _as_data(value: object) -> Json:
    return value if isinstance(value, Spelt) else plain(value)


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
            return _as_data(str(value) if isinstance(value, Undefined) else value)
        except UndefinedError as error:
            name = str(error).split("'")[-2] if "'" in str(error) else ""
            raise ValueError(f"in the template, {error}. {suggest(name, variables)}") from None
        except Exception as error:
            raise ValueError(f"the template fails on this case: {error}.") from None

    return checked
