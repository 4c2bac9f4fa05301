"""A million recorded cases with the JSON report, and `verify` and `compare` on such reports."""

import json
import shutil
import statistics

from bench.measure import measure, median, ratio
from bench.work import TRUEGATE

FEW, MANY = 100_000, 1_000_000
MOST_ROUNDS = 3


def write_cases(path, count):
    with path.open("w", encoding="utf-8") as stream:
        for n in range(count):
            case = {"id": f"question-{n}", "input": f"What is {n} plus 1?", "expected": str(n + 1)}
            answers = {"old": f"It is {n + bool(n % 7)}.", "new": f"It is {n + bool(n % 9)}."}
            print(json.dumps(case | {"category": f"kind {n % 10}"} | answers), file=stream)


def recorded(folder, count, field):
    suite = {
        "dataset": f"{count}.jsonl",
        "target": {"type": "recorded", "field": field},
        "graders": ["contains", "similarity"],
        "gate": {"min_accuracy": 0.5, "metrics": {"similarity": {"min": 0.3}}},
    }
    (folder / "suite.yaml").write_text(json.dumps(suite), "utf-8")
    flags = ["--store", folder / "store", "--output", folder / f"{field}.json"]
    cost = measure([*TRUEGATE, "run", folder / "suite.yaml", *flags])
    shutil.rmtree(folder / "store")
    return cost


def run(folder, rounds):
    costs = {FEW: [], MANY: []}
    for count in costs:
        write_cases(folder / f"{count}.jsonl", count)
    for turn in range(rounds := min(rounds, MOST_ROUNDS)):
        for count, found in costs.items():
            found.append(
                recorded(folder, count, "new" if count == FEW or turn == rounds - 1 else "old")
            )
    each = {count: [cost.wall / count for cost in found] for count, found in costs.items()}
    print(f"Recorded cases, with the JSON report, {rounds} rounds")
    for count, found in costs.items():
        cost, case = median(found), statistics.median(each[count]) * 1e3
        print(f"{count:>9,}: {cost.wall:.1f} s, {case:.3f} ms a case, {cost.megabytes:.0f} MB")
    print(f"Time a case: ratio {ratio(each[MANY], each[FEW])}")
    reports = folder / "old.json", folder / "new.json"
    for words in (["verify", reports[0]], ["compare", *reports]):
        cost = measure([*TRUEGATE, *words])
        print(f"{words[0]}, once: {cost.wall:.0f} s, {cost.megabytes:.0f} MB")
