"""One POST, and nothing behind the ledger's back: no redirect, no retry, no cookie jar."""

import base64
import re
import zlib
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from truegate import __version__
from truegate.core import jsontext
from truegate.core.errors import CallError
from truegate.core.interfaces import Context, Listener
from truegate.core.jsontext import Json, well_formed
from truegate.core.records import Outcome
from truegate.core.secrets import REFERENCE, Secrets, masked, names_a_secret
from truegate.core.text import excerpt
from truegate.providers.limits import read_limits, retry_after
from truegate.providers.proxies import proxy_for

T = TypeVar("T")

_DEFAULT_HEADERS = {"content-type": "application/json", "user-agent": f"truegate/{__version__}"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.A)
_ERROR_BYTES = 2**14
_HEADER_BYTES = 2**18
# A request is lost if the server closes its connection just as it is sent. Servers close idle ones
# after a whole number of seconds, so none is used again after so long.
_IDLE_SECONDS = 0.8


class Endpoint:
    """A URL and its headers, with `${NAME}` filled in. Raises ValueError if they cannot work."""

    def __init__(
        self, url: str, headers: Mapping[str, str], max_reply_bytes: int, context: Context
    ) -> None:
        self.max_reply_bytes = max_reply_bytes
        self._secrets = context.secrets
        # What to add to the error if the server asks for credentials.
        self.advice_on_denial = ""
        # What the server has been found to need of every body.
        self.amend: Callable[[bytes], bytes] | None = None
        self.url = resolve_url(url, context.secrets)
        resolved = {
            name.lower(): _resolve_header(name, value, context.secrets)
            for name, value in headers.items()
        }
        self.headers = CIMultiDict(_DEFAULT_HEADERS | resolved)
        if self.url.user is not None:
            pair = f"{self.url.user}:{self.url.password or ''}".encode()
            basic = context.secrets.keep(base64.b64encode(pair).decode())
            self.headers.setdefault("authorization", f"Basic {basic}")
            self.url = self.url.with_user(None)
        if REFERENCE.search(url.split("://")[-1].partition("/")[0].rpartition("@")[2]):
            context.shared.setdefault("origins", set()).add(str(self.url.origin()))
        self.proxy = proxy_for(self.url, context.secrets)
        self._session = session_of(context)

    async def post(
        self,
        body: bytes,
        read: Callable[[aiohttp.ClientResponse], Awaitable[T]],
        more_headers: dict[str, str] | None = None,
        *,
        decompress: bool = True,
        listener: Listener | None = None,
    ) -> T:
        """What `read` makes of a 2xx reply. Every other result is a CallError."""
        try:
            response = await self._session.post(
                self.url,
                data=aiohttp.BytesPayload(self.amend(body) if self.amend else body),
                headers={**self.headers, **more_headers} if more_headers else self.headers,
                auto_decompress=decompress,
                proxy=self.proxy,
                allow_redirects=False,
            )
            try:
                if listener and (limits := read_limits(response.headers)):
                    listener.hear(limits)
                if not 200 <= response.status < 300:
                    raise await self._rejection(response)
                return await read(response)
            finally:
                response.release()
        except aiohttp.ClientError as error:
            problem = getattr(error, "message", None) or str(error) or "no reply"
            raise CallError(
                f"connection failed: {type(error).__name__}: {self.quote(str(problem))}",
                "transport",
                retryable=not isinstance(error, aiohttp.ClientSSLError),
            ) from None

    async def read(self, response: aiohttp.ClientResponse) -> bytes:
        """The whole body, within the limit."""
        content = response.content  # A short reply has come whole, with its headers.
        limit = self.max_reply_bytes
        body = content.read_nowait() if content.is_eof() else await _read_up_to(response, limit)
        if len(body) > self.max_reply_bytes:
            raise CallError.too_large(self.max_reply_bytes)
        return body

    def unreadable(self, status: int, problem: str, body: bytes) -> CallError:
        return CallError(f"HTTP {status}, but the reply {problem}: {self.quote(body)}", "reply")

    def quote(self, text: str | bytes) -> str:
        """A short excerpt, redacted before it is cut so that no part of a key is left."""
        if isinstance(text, bytes):
            text = text[:_ERROR_BYTES].decode(errors="replace")
        return excerpt(self._secrets.redact_error(well_formed(text)), 240)

    async def _rejection(self, response: aiohttp.ClientResponse) -> CallError:
        status = response.status
        body = await _read_up_to(response, _ERROR_BYTES)
        with suppress(zlib.error):  # Where it was not asked to, aiohttp has not unpacked it.
            body = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, _ERROR_BYTES) or body
        detail = self.quote(body)
        if status in (401, 403):
            detail = f"{self.advice_on_denial} {detail}".strip()
        if 300 <= status < 400:
            location = self.quote(response.headers.get("location", "nowhere").partition("?")[0])
            detail = f"a redirect to {location}, which is not followed"
        fault = CallError(
            f"HTTP {status}: {detail}".removesuffix(": "),
            "transport",
            retryable=status in (408, 429) or status >= 500,
            retry_after=retry_after(response.headers),
            status=status,
        )
        fault.body = body
        fault = self.failed(fault, body)
        if (advice := response.headers.get("x-should-retry")) in ("true", "false"):
            fault.retryable = advice == "true"
        return fault

    def failed(self, fault: CallError, body: bytes) -> CallError:
        """The fault, with whatever the body of its reply adds. An app's adds nothing."""
        return fault

    def failed_within(self, fault: CallError, error: Json) -> CallError:
        """The same for an error in a reply whose status was 200."""
        return fault


class Posting(NamedTuple):
    """The Route of an endpoint whose reply is read whole."""

    endpoint: Endpoint
    read: Callable[[aiohttp.ClientResponse], Awaitable[Outcome]]
    decompress: bool = True
    headers: dict[str, str] | None = None

    def send(self, body: bytes, listener: Listener | None = None) -> Coroutine[Any, Any, Outcome]:
        return self.endpoint.post(body, self.read, self.headers, decompress=self.decompress)


async def _read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    chunks, size = [], 0
    while size <= limit and not response.content.at_eof():
        chunks.append(await response.content.readany())
        size += len(chunks[-1])
    return b"".join(chunks)


def not_json(error: ValueError) -> str:
    """Why a reply could not be decoded, to complete "the reply ..."."""
    return f"is {error}" if isinstance(error, jsontext.TooDeep) else "is not JSON"


def session_of(context: Context, idle_seconds: float = _IDLE_SECONDS) -> aiohttp.ClientSession:
    """The one that all of a context's endpoints share."""
    if "http" not in context.shared:
        # The run's concurrency is the only limit on connections, and the meter keeps the time.
        session = context.shared["http"] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=idle_seconds),
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
        context.stack.push_async_callback(session.close)
    return context.shared["http"]  # type: ignore[no-any-return]


def resolve_url(template: str, secrets: Secrets) -> URL:
    shown = masked(template, "url")

    def fill(reference: re.Match[str]) -> str:
        value = secrets.require(reference[1], f"The URL {shown}")
        if names_a_secret(reference[1]):
            secrets.keep(value)
        if "?" in template[: reference.start()] or "@" in template[reference.end() :]:
            return secrets.keep(quote(secrets.keep(value), safe=""))
        return value.removesuffix("/") if template.startswith("/", reference.end()) else value

    try:
        url = URL(REFERENCE.sub(fill, template))
        if url.scheme not in ("http", "https") or not url.host or not url.port:
            raise ValueError
    except ValueError:
        raise ValueError(f"{shown} is not a URL. Write it as https://host/path.") from None
    secrets.keep(url.password or "")
    for name, value in url.query.items():
        if names_a_secret(name):
            secrets.keep(value)
    return url


def _resolve_header(name: str, template: str, secrets: Secrets) -> str:
    value = REFERENCE.sub(
        lambda reference: secrets.keep(secrets.require(reference[1], f"The header {name}")),
        template,
    )
    if not _HEADER_NAME.fullmatch(name) or not value.isprintable():
        raise ValueError(f"the header {name!r} holds a character that HTTP forbids. Remove it.")
    if names_a_secret(name):
        secrets.keep(value.rpartition(" ")[2])
    return value
