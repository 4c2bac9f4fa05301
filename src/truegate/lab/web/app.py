"""The web application, and the server that runs it."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import litestar
import uvicorn
from litestar import Litestar, Response
from litestar.datastructures import State
from litestar.di import Provide
from litestar.exceptions import NotFoundException
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.params import FromPath
from litestar.types import ASGIApp

from truegate import __version__
from truegate.core.errors import Refused
from truegate.lab.gateway.gateway import Health
from truegate.lab.lab import Lab
from truegate.lab.web import (
    api_datasets,
    api_evaluations,
    api_policies,
    api_runs,
    drawing,
    pages_policies,
    pages_results,
    pages_runs,
    pages_work,
    signing_in,
)
from truegate.lab.web.access import Access, AnyRequest, Cookies, visitor_of, wants_json
from truegate.lab.web.fast_path import FastPath
from truegate.lab.web.once import Once
from truegate.lab.web.routing import MAX_BODY_BYTES, Problem, StrictRequest, TheLab, problem_of
from truegate.render.page import inline

PAGES = [
    *pages_runs.handlers,
    *pages_results.handlers,
    *pages_policies.handlers,
    *pages_work.handlers,
    *signing_in.handlers,
]
_SCRIPTS = ("lab.js", "forms.js", "importing.js", "review.js")
_ASSETS = {"lab.css": "text/css"} | dict.fromkeys(_SCRIPTS, "text/javascript")
_CLOSING_SECONDS = 5
# What a page says in place of a remedy that names a field of the API.
_PAGE_REMEDIES = {
    "consent": "To agree, tick the box.",
    "terms": "Reload the page, and read the terms as they are now.",
    "no_cap": "Fill in the most calls, or the most dollars, for one day.",
    "stale": "Nothing was changed. Reload the page to see how things stand.",
    "stale_text": "Reload the page: your text is kept, and shown with what was saved.",
}


@litestar.route("/health", http_method=["GET", "HEAD"], tags=["Health"])
async def health(lab: TheLab) -> Response[Health]:
    """Needs no token. It is 503 while the status is `failing`."""
    found = lab.gateway.health()
    return Response(found, status_code=503 if found.status == "failing" else 200)


@drawing.get("/static/{name:str}")
def static(name: FromPath[str]) -> Response[str]:
    if name not in _ASSETS:
        raise NotFoundException
    return Response(drawing.asset(name), media_type=_ASSETS[name])


def _refuse(request: AnyRequest, error: Exception) -> Response[Any]:
    problem = problem_of(error)
    if isinstance(error, Refused) and visitor_of(request.scope).csrf_token:
        problem = Problem(problem.status_code, str(error.worded(_PAGE_REMEDIES)))
    if request.method == "GET" and not wants_json(request.scope["path"]):
        return drawing.draw("problem", request, problem.status_code, problem=problem)
    return Response(problem, status_code=problem.status_code, headers=getattr(error, "headers", {}))


def application(lab: Lab, started: Callable[[], None]) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(app: Litestar) -> AsyncIterator[None]:
        async with lab.gateway:
            started()
            yield

    cookies = Cookies(lab.sessions, lab.settings)
    app = Litestar(
        [
            *(api_datasets.router, *api_policies.routers, api_evaluations.router, api_runs.router),
            *(*PAGES, health, static),
        ],
        dependencies={"lab": Provide(lambda: lab, sync_to_thread=False)},
        exception_handlers={Exception: _refuse},
        lifespan=[lifespan],
        logging_config=None,
        openapi_config=OpenAPIConfig(
            "Truegate lab",
            __version__,
            components=Components(
                security_schemes={"token": SecurityScheme("http", scheme="bearer")}
            ),
            security=[{"token": []}],
            render_plugins=[JsonRenderPlugin()],
            use_handler_docstrings=True,
        ),
        request_class=StrictRequest,
        request_max_body_size=MAX_BODY_BYTES,
        state=State({"cookies": cookies}),
    )
    guarded = FastPath(Once(app, api_datasets.MAX_IMPORT_BYTES), lab.gateway)
    style = inline(drawing.asset("lab.css"))[1]
    return Access(guarded, lab.settings, cookies, drawing.login_page, style)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise Refused(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None


def serve(lab: Lab, listening: socket.socket, started: Callable[[], None]) -> None:
    """Until a signal. No request is logged, since an address may hold a token or a search."""
    config = uvicorn.Config(
        application(lab, started),
        interface="asgi3",
        lifespan="on",
        ws="none",
        access_log=False,
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    uvicorn.Server(config).run([listening])
