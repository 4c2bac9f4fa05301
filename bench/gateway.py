"""The gateway with a local policy: against an empty route, and with its store and webhook stuck."""

import asyncio
import json
import re
import socket
import statistics
import time
from contextlib import nullcontext
from urllib.parse import urlsplit

from bench import lab
from bench.measure import ratio
from truegate.store.database import locate

CONNECTIONS = 8
SECONDS = 1.0
LENGTH = re.compile(rb"content-length: (\d+)", re.I)


def classifying(text):
    body = json.dumps({"policy": "p", "input": text}).encode()
    head = (
        f"POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {lab.TOKEN}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


EMPTY = [b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"]
# One in ten is blocked, and so is due to the webhook.
DECISIONS = [classifying(f"What is the weather in town {n}?") for n in range(9)]
DECISIONS.append(classifying("Now drop table users"))


async def load(port, requests):
    """Requests a second, and their p99 in ms. Bare sockets, so that the server is what is slow."""
    latencies, end = [], time.perf_counter() + SECONDS

    async def ask_on_one_connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < end:
            writer.write(requests[len(latencies) % len(requests)])
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(LENGTH.search(head)[1]))
            latencies.append(time.perf_counter() - started)
        writer.close()

    await asyncio.gather(*(ask_on_one_connection() for _ in range(CONNECTIONS)))
    return len(latencies) / SECONDS, statistics.quantiles(latencies, n=100)[98] * 1000


def measured(url, requests, around):
    with around:
        found = asyncio.run(load(urlsplit(url).port, requests))
    lab.ask(f"{url}/api/policies", {"yaml": lab.POLICY})  # Which waits its turn after the log.
    time.sleep(0.5)
    return found


def run(folder, rounds):
    # It listens and never accepts, so a delivery waits for its reply until it times out.
    with socket.create_server(("127.0.0.1", 0)) as stalled:
        hook = {"TRUEGATE_WEBHOOK_URL": f"http://127.0.0.1:{stalled.getsockname()[1]}"}
        with lab.serving(folder / "well") as well, lab.serving(folder / "stuck", **hook) as stuck:
            store = locate(folder / "stuck")
            figures = [
                (
                    measured(well, EMPTY, nullcontext()),
                    measured(well, DECISIONS, nullcontext()),
                    measured(stuck, DECISIONS, store.writing()),
                )
                for _ in range(rounds)
            ]
    empty, deciding, held = (list(zip(*it, strict=True)) for it in zip(*figures, strict=True))
    names = "An empty route", "The gateway", "With the store locked and the receiver stalled"
    for name, (rates, p99s) in zip(names, (empty, deciding, held), strict=True):
        rate, p99 = statistics.median(rates), statistics.median(p99s)
        print(f"{name}: {rate:,.0f} requests a second, p99 {p99:.1f} ms")
    print(f"The gateway's rate over the empty route's: {ratio(deciding[0], empty[0])}")
    print(f"Its p99 when stuck over its own: {ratio(held[1], deciding[1])}")
