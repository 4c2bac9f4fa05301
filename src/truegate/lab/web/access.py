"""Who may ask what. This stands before every route, so that none can forget it."""

import asyncio
import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from litestar import Request
from litestar.datastructures import Cookie
from litestar.enums import ScopeType
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from truegate.core import jsontext
from truegate.lab.sessions import SESSION_DAYS, Role, Sessions, keyed, same
from truegate.lab.settings import LabSettings

_HEADERS = {
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' {}; connect-src 'self'; "
    "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
# All that a reviewer may do, as a method and a path. A new route is the owner's alone.
_FOR_REVIEWERS = re.compile(
    r"GET /(|login|compare|parts/session|static/[^/]+|api/comparison(/rows)?"
    r"|(api/|parts/)?runs(/.*)?)"
    r"|(PUT|POST) /api/runs/[^/]+/labels(/\d+)?"
    r"|POST /logout"
)
_ONLY_REVIEWS = "A reviewer's token reads runs and labels answers. This needs the lab's own token."

AnyRequest = Request[Any, Any, Any]


class Visitor(NamedTuple):
    """Only a browser with a session has a `csrf_token`."""

    role: Role | None = None
    csrf_token: str = ""


def visitor_of(scope: Scope) -> Visitor:
    found: Visitor = scope["state"].get("visitor", Visitor())
    return found


def wants_json(path: str) -> bool:
    return path.startswith(("/api/", "/v1/", "/parts/", "/schema"))


class Cookies:
    """Sessions as a browser holds them."""

    def __init__(self, sessions: Sessions, settings: LabSettings) -> None:
        self.sessions = sessions
        # Browsers send a host's cookies to all of its ports, where other labs may be.
        self._name = f"truegate-{keyed(settings.token, 'name')[:8]}"

    def visitor(self, request: AnyRequest) -> Visitor:
        role = self.sessions.role_of_cookie(cookie := request.cookies.get(self._name, ""))
        return Visitor(role, keyed(cookie, "csrf")) if role else Visitor()

    def sign_in(self, request: AnyRequest, role: Role) -> Cookie:
        """The browser's earlier session ends, since nobody could sign out of it any more."""
        self.sign_out(request)
        # Any proxy is believed here, as all that it can do is make the cookie stricter.
        told = request.headers.get("x-forwarded-proto", ""), request.headers.get("origin", "")
        return Cookie(
            self._name,
            value=self.sessions.begin(role),
            max_age=SESSION_DAYS * 86_400,
            httponly=True,
            samesite="lax",
            secure=any(it.startswith("https") for it in (request.scope["scheme"], *told)),
        )

    def sign_out(self, request: AnyRequest) -> Cookie:
        self.sessions.end(request.cookies.get(self._name, ""))
        return Cookie(self._name, max_age=0, value="")


class Access:
    """`login_page` draws the page that asks for a token, from where to go next and a problem.

    `login_style` allows its style.
    """

    def __init__(
        self,
        app: ASGIApp,
        settings: LabSettings,
        cookies: Cookies,
        login_page: Callable[[str, str], str],
        login_style: str,
    ) -> None:
        self._app = app
        self._settings = settings
        self._cookies = cookies
        self._login_page = login_page
        headers = _HEADERS | {"content-security-policy": _POLICY.format(login_style)}
        self._headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *self._headers]
            await send(message)

        if scope["type"] != ScopeType.HTTP:  # The server's start and end. It takes no WebSocket.
            await self._app(scope, receive, send)
            return
        answering = await self._turned_away(Request(scope, receive)) or self._app
        await answering(scope, receive, send_guarded)

    async def _turned_away(self, request: AnyRequest) -> ASGIResponse | None:
        path, headers, sessions = request.scope["path"], request.headers, self._cookies.sessions
        if not self._is_ours(headers.get("host", "")):
            return _refusal(400, "The lab does not answer to this name. Add it with --allow-host.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if path == "/health" or (
            path == "/v1/classify" and same(token, self._settings.gateway_token)
        ):
            return None
        if role := sessions.role_of_token(token):
            return self._as(Visitor(role), request)
        reads = request.method in ("GET", "HEAD")
        origin = headers.get("origin")
        if not reads and origin and origin.partition("://")[2] != headers["host"]:
            return _refusal(403, "The request comes from another site.")
        if path == "/login" and request.method == "POST":
            return None
        if _is_for_a_page(request) and (
            role := sessions.role_of_token(request.query_params.get("token", ""))
        ):
            # At once, so that the token does not stay in the address bar.
            cookie = await asyncio.to_thread(self._cookies.sign_in, request, role)
            onward = {"location": _address(request)}
            return ASGIResponse(status_code=303, headers=onward, cookies=[cookie])
        if not (visitor := self._cookies.visitor(request)).role:
            return self._not_signed_in(request)
        if not (reads or same(headers.get("x-csrf-token", ""), visitor.csrf_token)):
            return _refusal(403, "The request lacks this session's CSRF token.", code="csrf")
        return self._as(visitor, request)

    def _as(self, visitor: Visitor, request: AnyRequest) -> ASGIResponse | None:
        request.scope["state"]["visitor"] = visitor
        asked = f"{request.method} {request.scope['path']}"
        if visitor.role == "owner" or _FOR_REVIEWERS.fullmatch(asked):
            return None
        if _is_for_a_page(request):
            page = self._login_page(_address(request), _ONLY_REVIEWS)
            return ASGIResponse(body=page, status_code=403, media_type="text/html")
        return _refusal(403, _ONLY_REVIEWS)

    def _not_signed_in(self, request: AnyRequest) -> ASGIResponse:
        if _is_for_a_page(request):
            page = self._login_page(_address(request), "")
            return ASGIResponse(body=page, status_code=401, media_type="text/html")
        if "x-csrf-token" in request.headers:
            return _refusal(
                401, "You are signed out. Sign in from another tab, and this page works again."
            )
        return _refusal(401, "Sign in, or send the header `Authorization: Bearer TOKEN`.")

    def _is_ours(self, host: str) -> bool:
        """A page of another site can have its own name lead here, but not an address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", *self._settings.hosts) or bool(ipaddress.ip_address(name))
        return False


def local_address(address: str) -> str:
    """An address on this server, whatever was given: `//host` would name another."""
    return "/" + quote(address.lstrip("/"), safe="/?&=%+", errors="replace")


def _address(request: AnyRequest) -> str:
    """What was asked for, less any token."""
    query = urlencode([it for it in request.query_params.multi_items() if it[0] != "token"])
    return local_address(quote(request.scope["path"], errors="replace") + f"?{query}" * bool(query))


def _is_for_a_page(request: AnyRequest) -> bool:
    return request.method in ("GET", "HEAD") and not wants_json(request.scope["path"])


def _refusal(status: int, detail: str, **more: str) -> ASGIResponse:
    return ASGIResponse(
        body=jsontext.encode({"status_code": status, "detail": detail} | more),
        status_code=status,
        media_type="application/json",
        headers={"www-authenticate": "Bearer"} if status == 401 else None,
    )
