"""A transcript's texts made readable: data laid out in lines, and Markdown that stays text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from truegate.core import jsontext
from truegate.core.jsontext import Json, as_text
from truegate.core.text import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_ONE_LINE = 60
_DEEPEST = 12
_LONGEST_MARKDOWN = 50_000
_LOOKS_MARKED = re.compile(r"^(#{1,6} |[-*] |\d+\. |> |\|.*\|)|\*\*\S|`", re.M)
_CITED_CALL = re.compile(r"\bcall ([1-9][0-9]{0,8})\b")


def laid_out(value: Json) -> str:
    """Short data on a line. Otherwise a field a line, with a text's own line breaks."""
    return "\n".join(_lines(_unpacked(value), 0))


def _unpacked(value: Json) -> Json:
    """A tool's arguments or result may be JSON in a text."""
    if isinstance(value, str) and value.startswith(("{", "[")) and "\\n" in value:
        try:
            return jsontext.decode(value)
        except ValueError:
            return value
    return value


def _lines(value: Json, depth: int) -> Iterator[str]:
    text = as_text(value)
    is_short = len(text) <= _ONE_LINE and "\\n" not in text
    if is_short or depth == _DEEPEST or not isinstance(value, dict | list):
        yield from text.split("\n")
        return
    named = value.items() if isinstance(value, dict) else ((None, it) for it in value)
    for key, item in named:
        first, *rest = _lines(item, depth + 1)
        is_spread = rest or (isinstance(item, dict | list) and first != as_text(item))
        if key is not None and is_spread:
            yield f"{key}:"
            rest.insert(0, first)
        else:
            yield f"- {first}" if key is None else f"{key}: {first}"
        yield from (f"  {line}" for line in rest)


@cache
def _parser() -> "MarkdownIt":
    """Without HTML, links, images or entities, each of which could hide what was written."""
    from markdown_it import MarkdownIt

    blocks = ["heading", "list", "blockquote", "fence", "table", "hr"]
    inline = ["backticks", "emphasis", "newline"]
    return MarkdownIt("zero", {"breaks": True, "maxNesting": 20}).enable([*blocks, *inline])


def marked_down(text: str) -> Markup | None:
    """The HTML of a text that looks like Markdown. None of it ends up in an attribute."""
    if len(text) > _LONGEST_MARKDOWN or not _LOOKS_MARKED.search(text):
        return None
    parser = _parser()
    tokens = parser.parse(visible(text.replace("\r\n", "\n")))
    for token in tokens:
        token.info = ""
        token.attrs.pop("style", None)
        if token.type.startswith("heading"):  # The page has an outline of its own.
            token.tag = "p"
            token.attrs = {"class": "strong"} if token.nesting > 0 else {}
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def cited_calls(reason: str) -> list[int]:
    return list(map(int, _CITED_CALL.findall(reason)))


def with_calls_linked(text: str, address: str) -> Markup:
    """A grader's reason, in which each "call 3" leads to that call on the page at `address`."""
    parts = _CITED_CALL.split(visible(text.replace("\r\n", "\n")))
    link = Markup('<a href="{0}#call-{1}">call {1}</a>')
    return Markup().join(
        link.format(address, part) if at % 2 else escape(part) for at, part in enumerate(parts)
    )
