"""The templates of the lab's pages, which build on those of a report."""

import math
from functools import cache, partial
from importlib.resources import files
from urllib.parse import urlencode

import jinja2
from litestar import MediaType, Response

from truegate.core.clock import seconds_until
from truegate.core.jsontext import as_text
from truegate.core.yamltext import as_yaml
from truegate.lab.providers import advice
from truegate.lab.web import routing
from truegate.lab.web.access import AnyRequest, visitor_of
from truegate.render import page
from truegate.render.outline import marks
from truegate.render.transcript import Passage, transcript_of

PAGE_SIZE = 25
_ROW_CHARACTERS = 40_000

Html = Response[str]

get = partial(routing.get, include_in_schema=False)
post = partial(routing.post, include_in_schema=False)
post_async = partial(routing.post_async, include_in_schema=False)


@cache
def asset(name: str) -> str:
    own = (files(__package__) / "static" / name).read_text("utf-8")
    return page.asset("page.css") + own if name.endswith(".css") else own


def _time_left(expires_at: str) -> str:
    minutes = max(int(seconds_until(expires_at) // 60), 0)
    days, hours = divmod(minutes // 60, 24)
    return f"{days} d {hours} h" if days else f"{hours} h {minutes % 60} min"


def _link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _shared_start(first: list[Passage], second: list[Passage]) -> int:
    """How many passages two conversations share before an answer, or before they part."""
    pairs = enumerate(zip(first, second, strict=False))
    parted = (at for at, (one, other) in pairs if one != other or one.title == "Answer")
    return next(parted, min(len(first), len(second)))


def _scale_for(rates: list[float]) -> tuple[float, float]:
    """The ends of an axis on which these rates lie well apart, in whole even points."""
    low, high = math.floor(min(rates) * 50 - 1), math.ceil(max(rates) * 50 + 1)
    return max(low, 0) / 50, min(high, 50) / 50


@cache
def _environment() -> jinja2.Environment:
    shared = page.environment()
    assert shared.loader
    made = shared.overlay(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(__package__), shared.loader])
    )
    made.globals = shared.globals | {
        "link": _link,
        "advice": advice,
        "shared_start": _shared_start,
        "scale_for": _scale_for,
        "marks_of": marks,
        "transcript_of": partial(transcript_of, size=_ROW_CHARACTERS),
        "PAGE_SIZE": PAGE_SIZE,
    }
    made.filters = shared.filters | {"time_left": _time_left, "yaml": as_yaml, "text": as_text}
    return made


def draw(template: str, request: AnyRequest, status_code: int = 200, /, **values: object) -> Html:
    found = _environment().get_template(f"{template}.html")
    html = found.render(path=request.scope["path"], visitor=visitor_of(request.scope), **values)
    return Response(html, media_type=MediaType.HTML, status_code=status_code)


def draw_part(macro: str, *values: object) -> Html:
    """A part of a page, which its script fetches. `macro` is a template and a name in it."""
    template, _, name = macro.partition(":")
    module = _environment().get_template(f"{template}_parts.html").module
    return Response(str(getattr(module, name)(*values)), media_type=MediaType.HTML)


def login_page(onward: str, problem: str) -> str:
    """It holds its style, since nothing else is served without the token."""
    style, _ = page.inline(asset("lab.css"))
    template = _environment().get_template("login.html")
    return template.render(style=style, onward=onward, problem=problem)
