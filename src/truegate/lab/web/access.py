"""Who may ask what. This stands before every route, so that none can forget it."""

import hmac
import ipaddress
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, urlsplit

from litestar import Request
from litestar.datastructures import Cookie, MutableScopeHeaders
from litestar.enums import ScopeType
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from truegate.core import jsontext
from truegate.lab.settings import LabSettings

_SESSION_SECONDS = 24 * 3600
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

AnyRequest = Request[object, object, object]  # type: ignore[type-var]


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def wants_json(path: str) -> bool:
    return path.startswith(("/api/", "/v1/", "/parts/", "/schema"))


class Sessions:
    """A session is signed by the token, so it outlasts a restart and ends when the token does."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()
        # Browsers send a host's cookies to all of its ports, where other labs may be.
        self.name = f"truegate-{self._signed('name')[:8]}"

    def cookie(self, request: AnyRequest) -> Cookie:
        claim = f"{int(time.time()) + _SESSION_SECONDS}.{secrets.token_hex(8)}"
        return Cookie(
            self.name,
            value=f"{claim}.{self._signed(f'session {claim}')}",
            max_age=_SESSION_SECONDS,
            httponly=True,
            samesite="lax",
            secure=request.scope["scheme"] == "https",
        )

    def csrf_token(self, request: AnyRequest) -> str | None:
        """That of the request's session, if it has a good one."""
        claim, _, signature = request.cookies.get(self.name, "").rpartition(".")
        if same(signature, self._signed(f"session {claim}")) and (
            int(claim.partition(".")[0]) > time.time()
        ):
            return self._signed(f"csrf {claim}")
        return None

    def _signed(self, text: str) -> str:
        return hmac.digest(self._token, text.encode(errors="replace"), "sha256").hex()


class Access:
    """`login_page` draws the page that asks for the token. `login_style` allows its style."""

    def __init__(
        self,
        app: ASGIApp,
        settings: LabSettings,
        login_page: Callable[[], str],
        login_style: str,
    ) -> None:
        self._app = app
        self._settings = settings
        self._sessions = Sessions(settings.token)
        self._login_page = login_page
        self._headers = _HEADERS | {"content-security-policy": _POLICY.format(login_style)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableScopeHeaders.from_message(message).update(self._headers)
            await send(message)

        if scope["type"] != ScopeType.HTTP:  # The server's start and end. It takes no WebSocket.
            await self._app(scope, receive, send)
            return
        answering = self._turned_away(Request(scope, receive)) or self._app
        await answering(scope, receive, send_guarded)

    def _turned_away(self, request: AnyRequest) -> ASGIResponse | None:
        path, headers, settings = request.scope["path"], request.headers, self._settings
        if not self._is_ours(headers.get("host", "")):
            return _refusal(400, "The lab does not answer to this name. Add it with --allow-host.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if path == "/health" or same(token, settings.token):
            return None
        if path == "/v1/classify" and same(token, settings.gateway_token):
            return None
        reads = request.method in ("GET", "HEAD")
        origin = headers.get("origin")
        if not reads and origin and origin.partition("://")[2] != headers["host"]:
            return _refusal(403, "The request comes from another site.")
        if path == "/login" and request.method == "POST":
            return None
        given = request.query_params.get("token", "")
        if reads and not wants_json(path) and same(given, settings.token):
            # At once, so that the token does not stay in the address bar.
            onward = {"location": "/" + quote(path.lstrip("/"), errors="replace")}
            return ASGIResponse(
                status_code=303, headers=onward, cookies=[self._sessions.cookie(request)]
            )
        if not (csrf_token := self._sessions.csrf_token(request)):
            if reads and not wants_json(path):
                return ASGIResponse(
                    body=self._login_page(), status_code=401, media_type="text/html"
                )
            return _refusal(401, "Sign in, or send the header `Authorization: Bearer TOKEN`.")
        if not (reads or same(headers.get("x-csrf-token", ""), csrf_token)):
            return _refusal(403, "The request lacks this session's CSRF token. Reload the page.")
        return None

    def _is_ours(self, host: str) -> bool:
        """A page of another site can have its own name lead here, but not an address."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", *self._settings.hosts) or bool(ipaddress.ip_address(name))
        return False


def _refusal(status: int, detail: str) -> ASGIResponse:
    return ASGIResponse(
        body=jsontext.encode({"status_code": status, "detail": detail}),
        status_code=status,
        media_type="application/json",
        headers={"www-authenticate": "Bearer"} if status == 401 else None,
    )
