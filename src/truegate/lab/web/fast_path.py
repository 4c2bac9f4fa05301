"""The gateway's requests, answered before the framework, which takes as long as a decision does."""

import msgspec
from litestar.enums import ScopeType
from litestar.types import ASGIApp, Receive, ReceiveMessage, Scope, Send

from truegate.lab.gateway.gateway import Gateway, Question
from truegate.lab.web.routing import MAX_BODY_BYTES, problem_of, read_body


class FastPath:
    """It takes a body that has come in one piece. Any other goes on to the ordinary route."""

    def __init__(self, app: ASGIApp, gateway: Gateway) -> None:
        self._app = app
        self._gateway = gateway

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_http = scope["type"] == ScopeType.HTTP
        if not (is_http and scope["path"] == "/v1/classify" and scope.get("method") == "POST"):
            await self._app(scope, receive, send)
            return
        first = await receive()
        if first["type"] == "http.request" and not (
            first.get("more_body") or len(first["body"]) > MAX_BODY_BYTES
        ):
            await self._answer(first["body"], send)
            return
        unread = [first]

        async def again() -> ReceiveMessage:
            return unread.pop() if unread else await receive()

        await self._app(scope, again, send)

    async def _answer(self, asked: bytes, send: Send) -> None:
        try:
            event = await self._gateway.classify(read_body(asked, Question))
            status, body = 200, msgspec.json.encode(event)
        except Exception as error:
            problem = problem_of(error)
            status, body = problem.status_code, msgspec.json.encode(problem)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body, "more_body": False})
