"""What every route shares: how a body is read, and how a refusal is written."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import litestar
from litestar.di import NamedDependency
from litestar.exceptions import HTTPException
from litestar.openapi import ResponseSpec
from litestar.params import SkipValidation
from litestar.response import Stream
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.errors import Refused, TruegateError
from truegate.core.settings import Origin, convert
from truegate.lab.errors import BadFile, log_failure, status_of
from truegate.lab.lab import Lab
from truegate.store.database import FAILURES, describe_failure

MAX_BODY_BYTES = 2**21
_CHUNK_BYTES = 2**18
_MEDIA_TYPES = {
    ".json": "application/json",
    ".jsonl": "application/jsonl",
    ".xml": "application/xml",
    ".md": "text/markdown",
    ".html": "text/html",
    ".csv": "text/csv",
}

TheLab = NamedDependency[SkipValidation[Lab]]


class Problem(Struct, frozen=True, omit_defaults=True):
    """For a bad file, `problems` has each fault with its line."""

    status_code: int
    detail: str
    problems: tuple[str, ...] = ()


REFUSALS = {
    status: ResponseSpec(Problem, generate_examples=False, description=meaning)
    for status, meaning in {
        400: "The request is not valid.",
        401: "The token is missing or wrong.",
        402: "It would make paid calls, and consent is missing.",
        403: "The token is a reviewer's.",
        404: "It does not exist, was deleted, or has expired.",
        409: "It is in the wrong state for this.",
        413: "The body is over the limit.",
        429: "The queue is full.",
    }.items()
}

# The services block, so each request has a thread.
get = partial(litestar.get, sync_to_thread=True, responses=REFUSALS)
put = partial(litestar.put, sync_to_thread=True, responses=REFUSALS)
post = partial(litestar.post, sync_to_thread=True, responses=REFUSALS, status_code=200)
post_async = partial(litestar.post, responses=REFUSALS, status_code=200)
create = partial(post, status_code=201)
delete = partial(litestar.delete, sync_to_thread=True, responses=REFUSALS)


def read_body(body: bytes, kind: Any) -> Any:
    """As a suite is read: a mistyped key is an error, and the text "false" is no boolean."""
    try:
        data = jsontext.decode(body)
    except ValueError as error:
        raise Refused(f"request: not valid JSON: {error}.") from None
    return convert(data, kind, Origin("request"))


class StrictRequest(litestar.Request[Any, Any, Any]):
    async def json(self) -> Any:
        kind = self.route_handler.parsed_fn_signature.parameters["data"].annotation
        return read_body(await self.body(), kind)


def problem_of(error: Exception) -> Problem:
    if isinstance(error, TruegateError):
        faults = tuple(error.problems) if isinstance(error, BadFile) else ()
        return Problem(status_of(error), str(error), faults)
    if isinstance(error, HTTPException) and error.status_code == 413:
        return Problem(413, "The request is over the limit for this route. Send less.")
    if isinstance(error, HTTPException) and error.status_code < 500:
        wrong = error.extra if isinstance(error.extra, list) else []
        said = "; ".join(f"{it.get('key', 'request')}: {it['message']}" for it in wrong)
        return Problem(error.status_code, said or error.detail)
    log_failure("A request", error)
    if isinstance(error, FAILURES):
        return Problem(503, f"The store failed: {describe_failure(error)}. Try again.")
    return Problem(500, "The lab failed. Its log has more.")


def download(name: str, ending: str, parts: Iterable[bytes]) -> Stream:
    saved_as = {"content-disposition": f'attachment; filename="{name}{ending}"'}
    return Stream(_joined(parts), media_type=_MEDIA_TYPES[ending], headers=saved_as)


def _joined(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece of a stream costs a trip to a thread."""
    chunk = bytearray()
    for part in parts:
        chunk += part
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
