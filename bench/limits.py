"""Runs with no settings against a rate limit, and a run that reuses its calls."""

import json
import statistics
import tempfile
import time
from contextlib import closing

from bench.measure import measure
from bench.work import TRUEGATE
from tests.limiters import Bucket, FixedWindow, limited
from tests.server import Server, completion

CASES, RATE, TOKENS = 300, 20, 15
ROUNDS = 3
VERDICT = {"rationale": "", "missing_facts": [], "wrong_claims": [], "verdict": "correct"}


def write(folder, server, inputs, graders):
    cases = [{"id": f"c{n}", "input": it, "expected": it} for n, it in enumerate(inputs)]
    suite = {"cases": cases, "target": server.model(), "graders": graders}
    (path := folder / "suite.yaml").write_text(json.dumps(suite), "utf-8")
    return [*TRUEGATE, "run", path, "--confirm-paid", "--store"]


def against(folder, kind, says):
    """The time from the first request to the last, and the share that was refused."""
    need, times = TOKENS if says == "tokens" else 1, []
    reply = limited(kind(RATE * need, 1), says, need, lambda seen: completion(seen.prompt))
    with closing(Server()) as server:
        server.reply = lambda seen: times.append(time.monotonic()) or reply(seen)
        command = write(folder, server, [f"q{n}" for n in range(CASES)], ["equals"])
        measure([*command, tempfile.mkdtemp(dir=folder)])  # It exits 0 only if every row passed.
    return times[-1] - times[0], 1 - CASES / len(times)


def run(folder, rounds):
    print(f"{CASES} cases against {RATE} requests a second, with no settings, {ROUNDS} rounds")
    print(f"{'':14}{'headers':10}{'times the limit':>16}{'refused':>9}")
    for kind in (Bucket, FixedWindow):
        for says in ("requests", "tokens", None):
            found = [against(folder, kind, says) for _ in range(ROUNDS)]
            seconds, refused = map(statistics.median, zip(*found, strict=True))
            print(f"{kind.__name__:14}{says or 'none':10}", end="")
            print(f"{seconds / (CASES / RATE):16.2f}{refused:9.1%}", flush=True)


def reuse(folder, rounds):
    inputs = [f"q{n}" for n in range(1000)]
    with closing(Server()) as server:
        server.reply = lambda seen: completion(
            json.dumps(VERDICT) if "response_format" in seen.body else seen.prompt
        )
        graders = [{"type": "judge", "model": server.model()}]
        first = measure([*write(folder, server, inputs, graders), folder / "store"])
        bought, inputs[500] = len(server.requests), "edited"
        again = measure([*write(folder, server, inputs, graders), folder / "store", "--reuse"])
    print(f"1,000 judged cases: {bought:,} calls in {first.wall:.1f} s. With one edited, ", end="")
    print(f"and --reuse: {len(server.requests) - bought} calls in {again.wall:.1f} s")
