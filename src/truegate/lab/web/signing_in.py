"""The routes by which a browser trades a token for a session, and gives it up."""

import asyncio
from typing import Any
from urllib.parse import parse_qsl

import litestar
from litestar import MediaType, Response
from litestar.response import Redirect

from truegate.lab.web import drawing
from truegate.lab.web.access import AnyRequest, Cookies, local_address, visitor_of


@litestar.post("/login", include_in_schema=False, request_max_body_size=16_384)
async def login(request: AnyRequest) -> Response[Any]:
    cookies: Cookies = request.app.state.cookies
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    onward = local_address(form.get("next", ""))
    if not (role := cookies.sessions.role_of_token(form.get("token", "").strip())):
        page = drawing.login_page(onward, "That is not this lab's token.")
        return Response(page, media_type=MediaType.HTML, status_code=401)
    cookie = await asyncio.to_thread(cookies.sign_in, request, role)
    return Redirect(onward, status_code=303, cookies=[cookie])


@drawing.get("/login")
def signed_in() -> Redirect:
    return Redirect("/", status_code=303)


@drawing.post("/logout", status_code=204)
def logout(request: AnyRequest) -> Response[None]:
    return Response(None, cookies=[request.app.state.cookies.sign_out(request)])


@drawing.get("/parts/session")
def session(request: AnyRequest) -> dict[str, str]:
    """For a page that was opened under an earlier session."""
    return {"csrf_token": visitor_of(request.scope).csrf_token}


handlers = [login, signed_in, logout, session]
