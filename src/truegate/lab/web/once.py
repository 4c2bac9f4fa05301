"""Sending a request twice acts once, if it has an `Idempotency-Key`."""

import asyncio
import hashlib
from collections import deque

from litestar.enums import ScopeType
from litestar.types import ASGIApp, Message, Receive, ReceiveMessage, Scope, Send

from truegate.lab.web.access import visitor_of

_MOST_KEPT = 1000


class Once:
    """The same key, route and body get the first one's reply. A refusal is not kept.

    Only a hash of the body is held, since it may have cases in it.
    """

    def __init__(self, app: ASGIApp, most_bytes: int) -> None:
        self._app = app
        self._most_bytes = most_bytes
        self._replies: dict[bytes, asyncio.Future[list[Message]]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] != ScopeType.HTTP
            or scope["method"] == "GET"
            or not scope["path"].startswith(("/api/", "/parts/"))
            or not (key := dict(scope["headers"]).get(b"idempotency-key"))
        ):
            await self._app(scope, receive, send)
            return
        about = visitor_of(scope).role, scope["method"], scope["path"], scope["query_string"], key
        name, receive = await self._read(repr(about).encode(), receive)
        reply: list[Message] = []
        while not reply and (earlier := self._replies.get(name)):
            reply = await asyncio.shield(earlier)
        for message in reply or await self._answer(name, scope, receive):
            await send(message.copy())

    async def _read(self, about: bytes, receive: Receive) -> tuple[bytes, Receive]:
        """The request's hash, and its body again. The app refuses one that is too large."""
        digest, size, read = hashlib.sha256(about), 0, deque[ReceiveMessage]()
        while size <= self._most_bytes:
            read.append(message := await receive())
            if message["type"] != "http.request":
                break
            digest.update(message["body"])
            size += len(message["body"])
            if not message.get("more_body"):
                break

        async def again() -> ReceiveMessage:
            return read.popleft() if read else await receive()

        return digest.digest(), again

    async def _answer(self, name: bytes, scope: Scope, receive: Receive) -> list[Message]:
        reply: list[Message] = []

        async def keep(message: Message) -> None:
            reply.append(message)

        waiting = self._replies[name] = asyncio.get_running_loop().create_future()
        if len(self._replies) > _MOST_KEPT:
            del self._replies[next(iter(self._replies))]
        try:
            await self._app(scope, receive, keep)
        finally:
            acted = any(it["type"] == "http.response.start" and it["status"] < 300 for it in reply)
            if not acted:
                self._replies.pop(name, None)
            waiting.set_result(reply if acted else [])
        return reply
