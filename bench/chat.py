"""Calls to one loopback mock: whole replies, streamed ones and slow ones; and start-up."""

import statistics
import sys
from functools import partial

from bench import mock
from bench.measure import interleaved, measure, median, ratio
from bench.work import MODULES, TRUEGATE, Work

CONCURRENCY = 64


def run(folder, rounds):
    print(f"10,000 cases, concurrency {CONCURRENCY}")
    compare_cpu(folder, rounds, "", ("truegate", *MODULES), 500, 10_000)


def streaming(folder, rounds):
    print(f"3,000 cases of {mock.FRAMES} frames, concurrency {CONCURRENCY}")
    compare_cpu(folder, rounds, "/stream", ("truegate", "bare aiohttp"), 200, 3000)


def compare_cpu(folder, rounds, path, names, few, many):
    with mock.serving() as address:
        works = {n: Work.of(folder, f"{address}{path}/v1", n, CONCURRENCY) for n in (few, many)}
        for name in names:
            measure(works[few].argv(name))
        commands = {(name, n): partial(it.argv, name) for n, it in works.items() for name in names}
        costs = interleaved(commands, rounds)

    def cpu_a_case(name):
        pairs = zip(costs[name, few], costs[name, many], strict=True)
        return [(long.cpu - short.cpu) / (many - few) for short, long in pairs]

    def whole_run(name):
        return [cost.wall for cost in costs[name, many]]

    print(f"{'':16}{'CPU ms a case':>14}{'times bare':>22}{'whole run s':>13}", end="")
    print(f"{'times truegate':>22}{'peak MB':>9}")
    for name in names:
        cost, cpu = median(costs[name, many]), statistics.median(cpu_a_case(name))
        print(f"{name:16}{cpu * 1e3:14.3f}", end="")
        print(f"{ratio(cpu_a_case(name), cpu_a_case('bare aiohttp')):>22}{cost.wall:13.2f}", end="")
        print(f"{ratio(whole_run(name), whole_run('truegate')):>22}{cost.megabytes:9.0f}")


def slow(folder, rounds):
    spans = {"truegate": [], "bare aiohttp": []}
    with mock.serving() as address:
        work = Work.of(folder, f"{address}/slow/v1", 2000, 200)
        for _ in range(rounds):
            for name, found in spans.items():
                measure(work.argv(name))
                found.append(mock.span(address))
    ours, bare = map(statistics.median, spans.values())
    print("2,000 cases, 200 ms replies, concurrency 200, first request to last answer:")
    print(f"{ours:.2f} s, bare aiohttp {bare:.2f} s: ratio {ratio(*spans.values())}")


def start_up(folder, rounds):
    commands = {
        "truegate --help": lambda: [*TRUEGATE, "--help"],
        "import pydantic_evals": lambda: [sys.executable, "-c", "import pydantic_evals"],
    }
    ours, theirs = map(median, interleaved(commands, rounds).values())
    print(f"truegate --help {ours.wall:.3f} s, import pydantic_evals {theirs.wall:.3f} s", end="")
    print(f": ratio {ours.wall / theirs.wall:.2f}")
