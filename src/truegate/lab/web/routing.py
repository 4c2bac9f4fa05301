"""What every route shares: how a body is read, and how a refusal is written."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import litestar
from litestar.di import NamedDependency
from litestar.openapi import ResponseSpec
from litestar.params import SkipValidation
from litestar.response import Stream
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.settings import Origin, convert
from truegate.lab.lab import Lab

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


class StrictRequest(litestar.Request[Any, Any, Any]):
    async def json(self) -> Any:
        """Read as a suite is: a mistyped key is an error, and the text "false" is no boolean."""
        try:
            data = jsontext.decode(await self.body())
        except ValueError as error:
            raise Refused(f"request: not valid JSON: {error}.") from None
        kind = self.route_handler.parsed_fn_signature.parameters["data"].annotation
        return convert(data, kind, Origin("request"))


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
