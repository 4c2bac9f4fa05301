"""An agent's calls through the proxy, against the same agent calling the mock directly."""

import json
import statistics
import tempfile

from bench import mock
from bench.measure import measure
from bench.work import TRUEGATE

TRIALS, CALLS, CONCURRENCY, ROUNDS = 500, 5, 16, 3
AGENT = f"""
import http.client, json, os, urllib.parse

base = urllib.parse.urlsplit(os.environ.get("DIRECT") or os.environ["OPENAI_BASE_URL"])
connection = http.client.HTTPConnection(base.netloc)

def answer(question):
    for step in range({CALLS}):
        messages = [{{"role": "user", "content": f"{{question}} {{step}}"}}]
        body = json.dumps({{"model": "bench", "messages": messages}}).encode()
        connection.request("POST", base.path + "/chat/completions", body)
        reply = json.load(connection.getresponse())
    return reply["choices"][0]["message"]["content"]
"""


def run(folder, rounds):
    (folder / "agent.py").write_text(AGENT, "utf-8")
    cases = [{"input": f"q{n}", "expected": "Paris"} for n in range(TRIALS)]
    with mock.serving() as address:
        proxy = {"openai": {"base_url": f"{address}/slow"}, "max_calls": CALLS}

        def seconds(settings, **environment):
            """From the mock's first request to its last answer."""
            target = {"type": "python", "function": "agent:answer", **settings}
            suite = {"cases": cases, "target": target, "graders": ["contains"]}
            (path := folder / "suite.yaml").write_text(json.dumps(suite), "utf-8")
            flags = ["--concurrency", str(CONCURRENCY), "--store", tempfile.mkdtemp(dir=folder)]
            measure([*TRUEGATE, "run", path, "--confirm-paid", *flags], **environment)
            return mock.span(address)

        found = [
            (seconds({"process": True}, DIRECT=f"{address}/slow"), seconds({"proxy": proxy}))
            for _ in range(ROUNDS)
        ]
    direct, proxied = map(statistics.median, zip(*found, strict=True))
    print(f"{TRIALS} trials of {CALLS} calls of 200 ms, {CONCURRENCY} at once, {ROUNDS} rounds")
    print(f"direct {direct:.1f} s, through the proxy {proxied:.1f} s: ", end="")
    print(f"{statistics.median(second / first for first, second in found):.2f} times")
