"""The floor: an aiohttp loop that reads the cases, asks, checks, and saves nothing."""

import asyncio
import importlib
import json
import sys
from pathlib import Path

import aiohttp


async def ask(session, url, question):
    body = {"model": "bench", "messages": [{"role": "user", "content": question}]}
    async with session.post(url, json=body) as response:
        if response.content_type == "text/event-stream":
            return await streamed(response)
        return (await response.json())["choices"][0]["message"]["content"]


async def streamed(response):
    rest, pieces = b"", []
    async for chunk in response.content.iter_any():
        *frames, rest = (rest + chunk).split(b"\n\n")
        for frame in frames:
            if frame != b"data: [DONE]":
                pieces.append(json.loads(frame[6:])["choices"][0]["delta"].get("content", ""))
    return "".join(pieces)


def read_cases(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def open_session():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def main(url, path, concurrency):
    cases = read_cases(path)
    waiting, passed = iter(cases), []

    async def work():
        for case in waiting:
            passed.append(case["expected"] in await ask(session, url, case["input"]))

    async with open_session() as session:
        await asyncio.gather(*(work() for _ in range(int(concurrency))))
    assert sum(passed) == len(cases)


if __name__ == "__main__":
    url, path, concurrency, *loop = sys.argv[1:]
    (importlib.import_module("uvloop") if loop else asyncio).run(main(url, path, concurrency))
