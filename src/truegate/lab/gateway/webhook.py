"""The webhook: a bounded queue of signed deliveries, each tried a few times."""

import asyncio
import base64
import binascii
import hmac
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from aiohttp import ClientResponse

from truegate.core.errors import CallError, Refused
from truegate.providers.http import Endpoint

MOST_WAITING = 1000
CONNECTIONS = 8
# The wait before each further attempt.
_BACKOFF_SECONDS = (1, 5, 30, 120)
_ATTEMPT_SECONDS = 5
_CLOSING_SECONDS = 2


class Signer:
    """Signs as Standard Webhooks does, and the body alone as `X-Truegate-Signature`."""

    def __init__(self, secret: str) -> None:
        self._secret = self._key = secret.encode()
        if secret.startswith("whsec_"):
            try:
                self._key = base64.b64decode(secret.removeprefix("whsec_") + "==")
            except (binascii.Error, ValueError):
                raise Refused(
                    "TRUEGATE_WEBHOOK_SECRET starts with whsec_, but the rest is not base64.",
                    "Copy it again, whole.",
                ) from None

    def headers(self, name: str, sent_at: str, body: bytes) -> dict[str, str]:
        signed = hmac.digest(self._key, f"{name}.{sent_at}.".encode() + body, "sha256")
        return {
            "webhook-signature": f"v1,{base64.b64encode(signed).decode()}",
            "x-truegate-signature": f"sha256={hmac.digest(self._secret, body, 'sha256').hex()}",
        }


class _Delivery(NamedTuple):
    body: bytes
    ended: Callable[[str], None]


class Webhook:
    """Make it on the event loop. `undelivered` counts those that failed or were dropped."""

    def __init__(self, endpoint: Endpoint, signer: Signer | None) -> None:
        self._endpoint = endpoint
        self._signer = signer
        self._open: dict[str, _Delivery] = {}
        self._due = asyncio.Queue[tuple[str, int]]()
        self._senders = [asyncio.create_task(self._send_due()) for _ in range(CONNECTIONS)]
        self.undelivered = 0

    @property
    def waiting(self) -> int:
        return len(self._open)

    def offer(self, name: str, body: bytes, ended: Callable[[str], None]) -> str:
        """How the delivery stands now. If it is `waiting`, `ended` is told how it ends."""
        if len(self._open) >= MOST_WAITING:
            self.undelivered += 1
            return "dropped: too many were waiting"
        self._open[name] = _Delivery(body, ended)
        self._due.put_nowait((name, 0))
        return "waiting"

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._due.join(), _CLOSING_SECONDS)
        for sender in self._senders:
            sender.cancel()
        await asyncio.wait(self._senders)
        for name in list(self._open):
            self._end(name, "dropped: the lab stopped")

    async def _send_due(self) -> None:
        while True:
            name, tries = await self._due.get()
            try:
                await self._attempt(name)
            except (CallError, OSError) as failure:
                self._failed(name, tries, getattr(failure, "status", None))
            else:
                self._end(name, "delivered")
            self._due.task_done()

    async def _attempt(self, name: str) -> None:
        body, now = self._open[name].body, str(int(time.time()))
        headers = {"webhook-id": name, "webhook-timestamp": now}
        headers |= self._signer.headers(name, now, body) if self._signer else {}
        async with asyncio.timeout(_ATTEMPT_SECONDS):
            await self._endpoint.post(body, _accepted, headers)

    def _failed(self, name: str, tries: int, status: int | None) -> None:
        may_pass = status is None or status in (408, 429) or status >= 500
        if may_pass and tries < len(_BACKOFF_SECONDS):
            loop = asyncio.get_running_loop()
            loop.call_later(_BACKOFF_SECONDS[tries], self._due.put_nowait, (name, tries + 1))
        else:
            self._end(name, f"failed: HTTP {status}" if status else "failed: no reply")

    def _end(self, name: str, result: str) -> None:
        self.undelivered += result != "delivered"
        self._open.pop(name).ended(result)


async def _accepted(response: ClientResponse) -> None:
    """Its status is all that matters."""
