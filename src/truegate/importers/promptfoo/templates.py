"""Nunjucks templates as Jinja ones. A test's variables become the keys of its case's input."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from jinja2 import Environment, TemplateSyntaxError, meta

from truegate.core.jsontext import Json, as_text
from truegate.importers.promptfoo.source import Unsupported
from truegate.providers.templates import compile_template, environment

_FILTERS = {"load": "from_json", "dump": "to_json", "safe": "string"}
_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_lexer = Environment(keep_trailing_newline=True)  # It only splits, and never renders.


def strings(value: Json, change: Callable[[str], Json]) -> Json:
    if isinstance(value, dict):
        return {key: strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def translated(template: Json, used: set[str] | None = None, keep: str = "") -> Json:
    """Adds its variables to `used`. The one named `keep` is left as it is."""

    def translate(text: str) -> str:
        if "{" not in text:
            return text
        try:
            text = _renamed(text, _FILTERS, lambda before: before == "|")
            names = meta.find_undeclared_variables(environment().parse(text)) - {keep}
        except TemplateSyntaxError as error:
            raise Unsupported(f"a template that Jinja cannot read ({error})") from None
        if "env" in names:
            raise Unsupported("a template that reads the environment")
        if used is not None:
            used.update(names)
        renames = {name: f"input.{name}" for name in names}
        return _renamed(text, renames, lambda before: before not in (".", "|", "is"))

    return strings(template, translate)


def _renamed(text: str, names: dict[str, str], applies: Callable[[str], bool]) -> str:
    def pieces() -> Iterator[str]:
        before, tokens = "", [*_lexer.lex(text), (0, "", "")]
        for (_, kind, token), (_, _, after) in pairwise(tokens):
            is_use = kind == "name" and after != "=" and applies(before)
            yield names.get(token, token) if is_use else token
            before = before if kind == "whitespace" else token

    return "".join(pieces())


def rendered(template: Json, variables: dict[str, Json]) -> Json:
    """Filled in now, as an assertion's value is."""

    def render(text: str) -> str:
        try:
            return as_text(compile_template(translated(text))({"input": variables}))
        except ValueError as error:
            raise Unsupported(f"a template that fails ({error})") from None

    return strings(template, render)


def with_environment(value: Json) -> Json:
    """For a URL or a header, where Truegate writes ${NAME} and has no other variable."""

    def change(text: str) -> str:
        if "{{" in (text := _ENVIRONMENT.sub(r"${\1}", text)):
            raise Unsupported("a URL or header that differs from test to test")
        return text

    return strings(value, change)


def environment_name(value: Json) -> str | None:
    found = _ENVIRONMENT.fullmatch(as_text(value).strip())
    return found[1] if found else None
