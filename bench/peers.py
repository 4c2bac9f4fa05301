"""promptfoo and Inspect on the same work, by whole-process rate. Each runs if it is on the PATH."""

import json
import shutil
import statistics

from bench import mock
from bench.chat import CONCURRENCY
from bench.measure import measure, ratio
from bench.work import Work

CASES = {"truegate": 10_000, "promptfoo": 10_000, "inspect": 2000}
MOST_ROUNDS = 3
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import includes

@task
def bench():
    return Task(json_dataset({cases!r}, FieldSpec(target="expected")), scorer=includes())
"""


def promptfoo(work, folder):
    config = {
        "prompts": ["{{input}}"],
        "providers": [{"id": "openai:chat:bench", "config": {"apiBaseUrl": work.base_url}}],
        "defaultTest": {"assert": [{"type": "contains", "value": "{{expected}}"}]},
        "tests": [{"vars": json.loads(it)} for it in work.cases.read_text("utf-8").splitlines()],
    }
    (file := folder / "promptfooconfig.json").write_text(json.dumps(config), "utf-8")
    quiet = ["--no-cache", "--no-table", "--no-progress-bar"]
    return ["promptfoo", "eval", "--config", file, "--max-concurrency", str(CONCURRENCY), *quiet]


def inspect(work, folder):
    (file := folder / "task.py").write_text(TASK.format(cases=str(work.cases)), "utf-8")
    model = ["--model", "openai-api/bench/bench", "--model-base-url", work.base_url]
    flags = ["--max-connections", str(CONCURRENCY), "--display", "none", "--log-dir", folder]
    return ["inspect", "eval", file.relative_to(folder.parent), *model, *flags]


def run(folder, rounds):
    peers = {it.__name__: it for it in (promptfoo, inspect) if shutil.which(it.__name__)}
    if not peers:
        print("Neither promptfoo nor Inspect is on the PATH, so they are left out.")
        return
    rates = {name: [] for name in ("truegate", *peers)}
    with mock.serving() as address:
        works = {it: Work.of(folder, f"{address}/v1", CASES[it], CONCURRENCY) for it in rates}
        contained = dict.fromkeys(
            ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), address
        )
        contained |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
        contained |= dict.fromkeys(("OPENAI_API_KEY", "BENCH_API_KEY"), "none")
        contained |= {f"PROMPTFOO_DISABLE_{it}": "1" for it in ("TELEMETRY", "UPDATE", "SHARING")}
        contained |= dict.fromkeys(("PROMPTFOO_CONFIG_DIR", "XDG_DATA_HOME"), str(folder))
        for _ in range(rounds := min(rounds, MOST_ROUNDS)):
            for name, work in works.items():
                argv = peers[name](work, folder) if name in peers else work.argv(name)
                before = mock.answered(address)
                rates[name].append(CASES[name] / measure(argv, **contained).wall)
                assert mock.answered(address) - before == CASES[name]
    print(f"Whole process, {rounds} rounds")
    for name, found in rates.items():
        print(f"{name:10}{CASES[name]:7,} cases, {statistics.median(found):6,.0f} a second", end="")
        print(f"; Truegate is {ratio(rates['truegate'], found)} times that")
