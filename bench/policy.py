"""Local decisions on inputs of 1 KB, beside RE2 alone on the same rules and bytes."""

import json
import statistics
import time
from pathlib import Path

import re2

import truegate

POLICY = Path(__file__).parents[1] / "examples" / "policy" / "local-secrets.yaml"
DECISIONS = 10_000
SENTENCE = "Please check the task-management board, and ask when order {} will ship. "


def text(number, size):
    return (SENTENCE.format(number) * 20)[:size]


def conversation(number):
    return {"messages": [{"role": "user", "content": text(number + n, 68)} for n in range(10)]}


def microseconds(function, inputs):
    started = time.process_time()
    for given in inputs:
        function(given)
    return (time.process_time() - started) / len(inputs) * 1e6


def run(folder, rounds):
    policy = truegate.load_policy(POLICY)
    bare = re2.Set.SearchSet()
    for rule in policy.rules:
        bare.Add(rule.expression())
    bare.Compile()

    def decide(given):
        assert truegate.evaluate_policy(policy, given).action == "allow"

    texts = [text(number, 1024) for number in range(DECISIONS)]
    nested = [conversation(number) for number in range(DECISIONS)]
    accented = [f"{it[:500]} caf\xe9\u2019s {it[500:1012]}" for it in texts]
    work = {
        "bare RE2, text": (bare.Match, texts),
        "truegate, text": (decide, texts),
        "truegate, accents": (decide, accented),
        "truegate, nested": (decide, nested),
    }
    measured = [[microseconds(*job) for job in work.values()] for _ in range(rounds)]
    costs = [statistics.median(column) for column in zip(*measured, strict=True)]
    print(f"{policy.id}: {len(policy.rules)} rules, one core; text of 1,024 bytes, ", end="")
    print(f"or 10 messages of {len(json.dumps(nested[0])):,} bytes in all")
    print(f"{'':18}{'CPU us':>8}{'x bare':>8}{'a second':>10}")
    for name, cost in zip(work, costs, strict=True):
        print(f"{name:18}{cost:8.1f}{cost / costs[0]:8.1f}{1e6 / cost:10,.0f}")
