"""Event streams for the test server to send, and a target opened as the engine opens it."""

import asyncio
import json
import os
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec
from aiohttp import web

from truegate.core.interfaces import Context, TrialContext, Workspace
from truegate.core.records import Case
from truegate.core.secrets import Secrets
from truegate.targets.sse import Sse

EVENT_STREAM = {"content-type": "text/event-stream"}
DONE = {"type": "done", "reason": "stop"}


def token(text):
    return {"type": "token", "text": text}


def framed(*frames):
    """Bytes as they are, text as an event's data, and anything else as its JSON."""
    return b"".join(
        frame
        if isinstance(frame, bytes)
        else f"data: {frame if isinstance(frame, str) else json.dumps(frame)}\n\n".encode()
        for frame in frames
    )


def whole(*frames):
    return web.Response(body=framed(*frames), headers=EVENT_STREAM)


async def piecewise(seen, pieces, then="end"):
    """Write each piece by itself (a number is a pause), and then `end`, `drop` or `hang`."""
    response = web.StreamResponse(headers=EVENT_STREAM)
    await response.prepare(seen.raw)
    for piece in pieces:
        if isinstance(piece, float):
            await asyncio.sleep(piece)
        else:
            await response.write(framed(piece))
    if then == "drop":
        await asyncio.sleep(0.2)
        seen.raw.transport.abort()
    elif then == "hang":
        await asyncio.Event().wait()
    return response


def route(server, **settings):
    return {"type": "sse", "url": f"{server.url}/chat", **settings}


class FreeMeter:
    timeout = 60

    def send(self, request, trial):
        return request.route.send(request.body)


def trial(given):
    return TrialContext(Case(given), FreeMeter())


@asynccontextmanager
async def opened(settings, folder, subject="someone", **variables):
    """An `sse` target, and a context for it."""
    async with AsyncExitStack() as stack:
        workspace = Workspace(folder, variables=variables)
        context = Context(workspace, Secrets(os.environ), stack, {}, subject)
        yield msgspec.convert(settings, Sse), context
