"""How often `block_if_worse` blocks an innocent change, and a bad one. Only the answers are
simulated: the baseline, the comparison, the choice of reruns and the verdict are the product's."""

import random
from functools import cache

from msgspec import structs

import truegate
from truegate.analysis.baseline_file import FileBaseline, LineNames
from truegate.analysis.graders_in_common import deciding
from truegate.analysis.regressions import allowance
from truegate.analysis.report_builder import ReportBuilder
from truegate.analysis.worse import awaits_reruns
from truegate.core.baseline import BaselineFile, BaselineHeader, BaselineLine
from truegate.core.plan import Gate
from truegate.core.report import Head
from truegate.core.reruns import Rerun, RerunPlan

# Of tau-bench's 50 airline tasks, how many GPT-4o passed 0 to 4 times in its 4 published trials.
TAU_BENCH = (14, 12, 10, 4, 10)


def mixed(rng, cases):
    """75% always pass, 10% never do, and the rest pass 20% to 90% of the time."""
    unsteady = [rng.uniform(0.2, 0.9) for _ in range(cases * 15 // 100)]
    return [1.0] * (cases * 75 // 100) + [0.0] * (cases // 10) + unsteady


def like_tau_bench(rng, cases):
    """Each task's rate from its posterior, under the beta prior that has the tasks' moments."""
    passes = [count for count, tasks in enumerate(TAU_BENCH) for _ in range(tasks)]
    mean = sum(passes) / 4 / cases
    both = sum(it * (it - 1) for it in passes) / 12 / cases
    size = (mean - both) / (both - mean**2)
    return [rng.betavariate(mean * size + it, (1 - mean) * size + 4 - it) for it in passes]


def unchanged(rates, passes, trials):
    return rates


def one_falls_to(rate):
    def change(rates, passes, trials):
        at = passes.index(trials)
        return [*rates[:at], rate, *rates[at + 1 :]]

    return change


def all_down_a_fifth(rates, passes, trials):
    return [0.8 * rate for rate in rates]


@cache
def template(cases, store):
    """A real run of so many cases: its head, its baseline's header, and each row both ways."""
    suite = truegate.Suite(
        cases=[{"id": f"c{n}", "input": "yes", "expected": "yes"} for n in range(cases)],
        target=str.lower,
        graders=["equals"],
    )
    report = truegate.run(suite, store=store)
    head = Head(**{name: getattr(report, name) for name in Head.__struct_fields__})
    header = BaselineHeader(
        format="", suite="", rules=report.rules, runs=[], graders=deciding(report.plan.graders)
    )
    rows = [(structs.replace(row, status="fail"), row) for row in report.rows]
    return head, header, rows, LineNames(header).hash(rows[0][0])


def decided(plan, head, rows, reruns):
    builder = ReportBuilder(plan, settled=False)
    for row in rows:
        builder.add(row)
    head = structs.replace(head, plan=plan, summary=builder.summary(), reasons=[], reruns=reruns)
    return builder.decided(head, None), builder.regressions


def pull_request(rng, rates, trials, change, store):
    """Whether the gate blocks, and how many calls it makes."""
    head, header, both, hashed = template(len(rates), store)
    passes = [sum(rng.random() < rate for _ in range(trials)) for rate in rates]
    lines = {f"c{n}": BaselineLine(f"c{n}", hashed, it, trials) for n, it in enumerate(passes)}
    plan = structs.replace(head.plan, gate=Gate(block_if_worse=True))
    baseline = FileBaseline(BaselineFile(header, lines), plan.graders, plan.gate)
    rates = change(rates, passes, trials)
    rows = [ways[rng.random() < rate] for ways, rate in zip(both, rates, strict=True)]
    rows = [structs.replace(row, baseline=baseline.prior(row)) for row in rows]
    most = allowance(plan, passes.count(trials))
    plan = structs.replace(plan, baseline=baseline.pin(plan), reruns=RerunPlan(allowance=most))
    verdict, regressions = decided(plan, head, rows, reruns := [])
    if awaits_reruns(verdict):
        while wave := regressions.next_reruns()[: most - len(reruns)]:
            passed = {name: rng.random() < rates[int(name[1:])] for name in wave}
            made = [Rerun(name, "pass" if it else "fail", "") for name, it in passed.items()]
            regressions.count(made)
            reruns += made
        verdict, _ = decided(plan, head, rows, reruns)
    return verdict.verdict == "blocked", len(rows) + len(reruns)


def simulate(suite, cases, trials, change, times, store):
    """The share of changes that are blocked, and the mean calls for a case."""
    rng = random.Random(f"{suite.__name__} {cases} {trials}")
    found = [pull_request(rng, suite(rng, cases), trials, change, store) for _ in range(times)]
    return sum(it for it, _ in found) / times, sum(it for _, it in found) / times / cases


def run(folder, rounds):
    changes = {
        "innocent": unchanged,
        "one broken": one_falls_to(0),
        "one to 10%": one_falls_to(0.1),
        "one to 50%": one_falls_to(0.5),
        "all down a fifth": all_down_a_fifth,
    }
    print("Changes blocked, of 2,000 each (500 for 1,000 cases), and calls a case if innocent")
    print(f"{'':34}", *(f"{name:>16}" for name in changes), f"{'calls':>6}")
    for suite, cases, trials in (
        *((mixed, 100, it) for it in (1, 3, 10)),
        (like_tau_bench, 50, 3),
        (mixed, 1000, 3),
    ):
        times = 2000 if cases < 1000 else 500
        found = [simulate(suite, cases, trials, it, times, str(folder)) for it in changes.values()]
        name = f"{suite.__name__}, {cases:,} cases, {trials} trials"
        print(f"{name:34}", *(f"{share:16.1%}" for share, _ in found), f"{found[0][1]:6.2f}")
