"""Whole processes, measured by the operating system, in interleaved rounds."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def measure(argv, **more):
    # Bytecode may be written, as it is for an installed package.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= more
    started = time.perf_counter()
    with subprocess.Popen(
        argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{argv} failed:\n{said.decode()}")
    unit = 1 if sys.platform == "darwin" else 1024
    wall = time.perf_counter() - started
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def interleaved(commands, rounds):
    """For each name, the cost in each round of the command that `commands[name]()` gives."""
    costs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, argv in commands.items():
            costs[name].append(measure(argv()))
    return costs


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def ratio(figures, others):
    """Its median and quartiles, round by round: a shared machine changes speed by the minute."""
    ratios = [figure / other for figure, other in zip(figures, others, strict=True)]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"
