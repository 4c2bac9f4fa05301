"""A chat server that costs as little as possible, so that the clients are what is measured.

Under /slow it answers after 200 ms, and under /stream in 200 frames. /span gives the seconds from
the first request to the last answer since it was last asked.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

SLOW_SECONDS = 0.2
FRAMES = 200
LENGTH = re.compile(rb"content-length: (\d+)", re.I)
USAGE = {"prompt_tokens": 14, "completion_tokens": 8, "total_tokens": 22}


def whole(body):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head % len(body) + body


def completion(kind, choice, **more):
    about = {"id": "chatcmpl-bench", "object": kind, "created": 1, "model": "bench"}
    return json.dumps(about | {"choices": [{"index": 0} | choice]} | more).encode()


def stream():
    """Each frame is a chunk of its own, as a model's server sends it."""
    words = ["Paris", *(f" word{n}" for n in range(FRAMES - 3))]
    choices = [{"delta": {"content": word}, "finish_reason": None} for word in words]
    frames = [completion("chat.completion.chunk", choice) for choice in choices]
    last = {"delta": {}, "finish_reason": "stop"}
    frames += [completion("chat.completion.chunk", last, usage=USAGE), b"[DONE]"]
    chunks = (b"%x\r\ndata: %b\n\n\r\n" % (len(frame) + 8, frame) for frame in frames)
    head = (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    return b"".join([head, *chunks, b"0\r\n\r\n"])


MESSAGE = {"role": "assistant", "content": "The capital of France is Paris."}
REPLY = whole(
    completion("chat.completion", {"finish_reason": "stop", "message": MESSAGE}, usage=USAGE)
)
STREAM = stream()


class Chat(asyncio.Protocol):
    first = last = None
    answered = 0

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and not head.startswith(b"POST /"):  # As a proxy, it lets nothing out.
            self.transport.close()
            return
        if not ended or len(body) < int(LENGTH.search(head)[1]):
            return
        self.received = b""
        if head.startswith(b"POST /slow"):
            Chat.first = Chat.first or time.perf_counter()
            asyncio.get_running_loop().call_later(SLOW_SECONDS, self.answer_late)
        elif head.startswith(b"POST /span"):
            self.transport.write(whole(b"%f" % (Chat.last - Chat.first)))
            Chat.first = None
        elif head.startswith(b"POST /answered"):
            self.transport.write(whole(b"%d" % Chat.answered))
        else:
            Chat.answered += 1
            self.transport.write(STREAM if head.startswith(b"POST /stream") else REPLY)

    def answer_late(self):
        self.transport.write(REPLY)
        Chat.last = time.perf_counter()


async def main():
    server = await asyncio.get_running_loop().create_server(Chat, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


@contextmanager
def serving():
    """Its address, as a process of its own."""
    with subprocess.Popen([sys.executable, "-m", "bench.mock"], stdout=subprocess.PIPE) as mock:
        try:
            yield f"http://127.0.0.1:{int(mock.stdout.readline())}"
        finally:
            mock.terminate()


def ask(url, data, headers=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, data, headers or {})) as reply:
        return reply.read()


def answered(address):
    return int(ask(f"{address}/answered", b""))


def span(address):
    return float(ask(f"{address}/span", b""))


if __name__ == "__main__":
    asyncio.run(main())
