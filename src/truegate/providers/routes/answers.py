"""The answer in an app's HTTP reply. Only what is known to be a whole answer is taken for one."""

import re
import zlib

from aiohttp import ClientResponse

from truegate.core import jsontext
from truegate.core.cells import documents
from truegate.core.errors import CallError
from truegate.core.jsontext import Json, unpacked
from truegate.core.paths import lookup
from truegate.core.records import Outcome
from truegate.providers.fields import text_or_none
from truegate.providers.http import Endpoint, not_json

# What to ask for, since `read_answer` unpacks the body itself: aiohttp takes a cut one for whole.
ENCODINGS = {"accept-encoding": "gzip"}

# The others say that the answer is elsewhere, to come, or only in part.
_ANSWERED = (200, 201, 203)
_FRAMES = re.compile(rb"\s*(?::[^\n]*\n\s*)*(?:(?:event|id|retry):[^\n]*\n)*data:[^\n]*\n\r?\n")
_ANY_HEADER = 32 + zlib.MAX_WBITS


async def read_answer(
    response: ClientResponse, endpoint: Endpoint, path: str | None, context: str | None
) -> Outcome:
    """The reply, or its part at `path`, as JSON data or text. Raises CallError."""
    body = await endpoint.read(response)
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        body = _unpacked(body, endpoint.max_reply_bytes)
    try:
        return _answer(response, body, path, context)
    except ValueError as problem:
        raise endpoint.unreadable(response.status, str(problem), body) from None


def _answer(
    response: ClientResponse, body: bytes, path: str | None, context: str | None
) -> Outcome:
    """Raises a ValueError that completes "the reply ..."."""
    if response.status not in _ANSWERED or not body.strip():
        raise ValueError("holds no finished answer")
    if response.content_type == "text/event-stream" or _FRAMES.match(body[:4096]):
        raise ValueError("is a stream of events. Use an `sse` target for it")
    if path or context or response.content_type.endswith("json"):
        try:
            reply = jsontext.decode(body)
        except ValueError as error:
            raise ValueError(not_json(error)) from None
    elif response.content_type == "text/html":  # A login page, or a gateway's error page.
        raise ValueError("is an HTML page")
    else:
        try:
            reply = body.decode(response.charset or "utf-8")
        except (UnicodeError, LookupError):
            raise ValueError("is not text") from None
    if _is_error(unpacked(reply)) and not re.search(r"\berrors?\b", path or ""):
        raise ValueError("reports an error")
    answer = lookup(reply, path, None) if path else reply
    if (
        answer is None
        or answer == {}
        or (isinstance(answer, list) and set(map(type, answer)) == {type(None)})
    ):
        raise ValueError(f"has nothing at {path or '$'}")
    endings = (lookup(reply, it, None) for it in ("choices.0.finish_reason", "stop_reason"))
    reason = next(filter(None, map(text_or_none, endings)), None)  # As a model's API gives it.
    retrieved = documents(lookup(reply, context)) if context else None
    return Outcome(answer, terminal_reason=reason, reports_calls=False, context=retrieved)


def _is_error(reply: Json) -> bool:
    if isinstance(reply, list) and len(reply) == 1:
        return _is_error(reply[0])
    if not isinstance(reply, dict):
        return False
    errors = reply.get("errors")
    as_in_graphql = errors and isinstance(errors, list) and lookup(errors, "0.message", None)
    marked = any(reply.get(key) == "error" for key in ("status", "type", "object"))
    marked |= reply.get("success") is False or {"errorMessage", "errorType"} <= reply.keys()
    return bool(reply.get("error") or as_in_graphql or marked)


def _unpacked(body: bytes, limit: int) -> bytes:
    data = b""
    while body:
        unpacker = zlib.decompressobj(_ANY_HEADER)
        try:
            data += unpacker.decompress(body, limit + 1 - len(data))
        except zlib.error:
            raise CallError("the reply is compressed, and is not whole gzip", "reply") from None
        if len(data) > limit:
            raise CallError.too_large(limit)
        if not unpacker.eof:
            raise CallError("the reply is compressed, and breaks off before its end", "transport")
        body = unpacker.unused_data
    return data
