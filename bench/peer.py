"""pydantic-evals at its fastest: the bare aiohttp call as its task, saving and printing nothing."""

import asyncio
import sys

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

from bench.bare import ask, open_session, read_cases


async def main(url, path, concurrency):
    records = read_cases(path)
    cases = [Case(name=record["id"], inputs=record["input"]) for record in records]
    dataset = Dataset(name="bench", cases=cases, evaluators=[Contains(records[0]["expected"])])

    async def task(question):
        return await ask(session, url, question)

    async with open_session() as session:
        report = await dataset.evaluate(task, max_concurrency=int(concurrency), progress=False)
    assert len(report.cases) == len(cases) and report.averages().assertions == 1


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
