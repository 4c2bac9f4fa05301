"""The lab's page of a run: with 100,000 encrypted rows, and with 100."""

import json
import os
import re
import statistics
import subprocess
import time
from contextlib import contextmanager

from bench import mock
from bench.work import TRUEGATE

TOKEN = "benchmark"
POLICY = "id: p\nrules: [{id: sql, match: contains, pattern: drop table, action: block}]"


def ask(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    return mock.ask(url, data, {"authorization": f"Bearer {TOKEN}"})


def evaluated(url, count):
    """Only the last ten rows fail, so the page must pass over all the others to show them."""
    cases = (
        {
            "input": f"Question {n} about the weather",
            "expected": "block" if n >= count - 10 else "allow",
        }
        for n in range(count)
    )
    body = {"name": str(count), "jsonl": "\n".join(map(json.dumps, cases)), "retention_days": 1}
    dataset = json.loads(ask(f"{url}/api/datasets", body))["id"]
    body = {"dataset_id": dataset, "policies": [{"id": "p", "revision": 1}]}
    found = json.loads(ask(f"{url}/api/evaluations", body))
    while found["status"] in ("queued", "running"):
        time.sleep(0.5)
        found = json.loads(ask(f"{url}/api/evaluations/{found['id']}"))
    assert found["status"] == "complete", found["reason"]
    return found["runs"][0]


def timed(url):
    started = time.perf_counter()
    ask(url)
    return time.perf_counter() - started


@contextmanager
def serving(store, **variables):
    """The address of a lab that serves the policy `p`."""
    argv = [*TRUEGATE, "lab", "--port", "0", "--store", store]
    environment = os.environ | {"TRUEGATE_TOKEN": TOKEN, "TRUEGATE_KEY": TOKEN} | variables
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, text=True) as lab:
        try:
            url = re.search(r"http://\S+", lab.stdout.readline())[0]
            ask(f"{url}/api/policies", {"yaml": POLICY})
            ask(f"{url}/api/policies/p/revisions/1/publish", {})
            yield url
        finally:
            lab.terminate()


def run(folder, rounds):
    with serving(folder) as url:
        small, large = evaluated(url, 100), evaluated(url, 100_000)
        pages = {
            "100,000 rows": f"/runs/{large}",
            "its last page of passes": f"/runs/{large}?status=pass&offset=99975",
            "100 rows": f"/runs/{small}",
        }
        times = [[timed(url + path) for path in pages.values()] for _ in range(rounds)]
        check = timed(f"{url}/parts/runs/{large}/check")
        search = timed(f"{url}/runs/{large}?status=pass&search=absent")
    medians = list(map(statistics.median, zip(*times, strict=True)))
    for name, seconds in zip(pages, medians, strict=True):
        print(f"A run's page, {name}: {seconds:.3f} s, {seconds / medians[-1]:.1f} times 100 rows")
    print(
        f"The very first page {times[0][0]:.3f} s. Once each: the digest check {check:.1f} s",
        end="",
    )
    print(f", a search that finds nothing {search:.1f} s")
