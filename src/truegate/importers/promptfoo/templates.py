"""Nunjucks templates as Jinja ones. A test's variables become the keys of its case's input.

The two languages look alike and differ in many details. So a translation is only a candidate, which
is kept if it gives every case what promptfoo gave it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from jinja2 import Environment, TemplateError

from truegate.core import jsontext
from truegate.core.jsontext import Json, as_text, leaves
from truegate.importers.promptfoo import nunjucks
from truegate.importers.promptfoo.source import Source, Unsupported
from truegate.importers.promptfoo.tests import Test
from truegate.providers.templates import Render, compile_template

_RENDERED = "_rendered"
_FILTERS = {"load": "from_json", "dump": "to_json", "safe": "string"}
_ONE_EXPRESSION = re.compile(r"\{\{-?\s*((?:(?!\{\{|\}\}).)+?)\s*-?\}\}", re.S)
_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_lexer = Environment(keep_trailing_newline=True)  # It only splits, and never renders.


class Fitter:
    """It chooses the templates of one import's targets, by trying them on its tests."""

    def __init__(self, source: Source, tests: Sequence[Test]) -> None:
        self.tests = tests
        self._source = source
        self._everywhere = set.intersection(*(set(it.variables) for it in tests))
        self._stored: dict[bytes, int] = {}

    def translated(self, template: Json, keep: str = "") -> Json:
        """With Jinja's names for filters and variables. The one named `keep` is left as it is."""

        def translate(text: str) -> str:
            if not nunjucks.has_tags(text):
                return text
            try:
                names = nunjucks.names_in(text) - {keep}
            except Unsupported:
                return text
            reads = {
                it: f"input.{it}" if it in self._everywhere else f"input.get('{it}')"
                for it in names
            }
            text = _renamed(text, _FILTERS, lambda before: before == "|")
            return _renamed(text, reads, lambda before: before not in (".", "|", "is"))

        return strings(template, translate)

    def fitted(
        self,
        place: str,
        candidates: Iterable[Json],
        wanted: list[Json],
        compiled: Callable[[Json], Render] = compile_template,
    ) -> Json:
        """The first candidate that gives each test what is `wanted` for it.

        If none does, each case is given that value, and the template only fetches it.
        """
        for candidate in candidates:
            with suppress(ValueError, TypeError, ArithmeticError, TemplateError):
                render = compiled(candidate)
                if all(
                    jsontext.encode_sorted(render({"input": test.input}))
                    == jsontext.encode_sorted(it)
                    for test, it in zip(self.tests, wanted, strict=True)
                ):
                    return candidate
        if (key := jsontext.encode(wanted)) not in self._stored:
            self._stored[key] = len(self._stored)
            for test, value in zip(self.tests, wanted, strict=True):
                test.input.setdefault(_RENDERED, []).append(value)
        self._source.note(
            f"Jinja would not render {place} as promptfoo does, so each case holds the result, in "
            f"`input.{_RENDERED}`. Editing a variable there does not change it."
        )
        return f"{{{{ input.{_RENDERED}[{self._stored[key]}] }}}}"


def strings(value: Json, change: Callable[[str], Json]) -> Json:
    if isinstance(value, dict):
        return {key: strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def has_tags(value: Json) -> bool:
    return any(isinstance(it, str) and nunjucks.has_tags(it) for it in leaves(value))


def always_text(template: str) -> str:
    """In Truegate a template that is one expression keeps its value's type. This one does not."""
    if not (found := _ONE_EXPRESSION.fullmatch(template)):
        return template
    expression = found[1] if re.fullmatch(r"[\w.]+", found[1]) else f"({found[1]})"
    return f"{{{{ {expression} | string }}}}"


def _renamed(text: str, names: dict[str, str], applies: Callable[[str], bool]) -> str:
    def pieces() -> Iterator[str]:
        before, tokens = "", [*_lexer.lex(text), (0, "", "")]
        for (_, kind, token), (_, _, after) in pairwise(tokens):
            is_use = kind == "name" and after != "=" and applies(before)
            yield names.get(token, token) if is_use else token
            before = before if kind == "whitespace" else token

    return "".join(pieces())


def with_environment(value: Json) -> Json:
    """For a URL or a header, where Truegate writes ${NAME} and has no other variable."""

    def change(text: str) -> str:
        if re.search(r"\$\{\w+\}", text):
            raise Unsupported("a URL or header with `${...}`, which promptfoo sends as it stands")
        if nunjucks.has_tags(text := _ENVIRONMENT.sub(r"${\1}", text)):
            raise Unsupported("a URL or header whose template is more than `{{ env.NAME }}`")
        return text

    return strings(value, change)


def environment_name(value: Json) -> str | None:
    found = _ENVIRONMENT.fullmatch(as_text(value).strip())
    return found[1] if found else None
