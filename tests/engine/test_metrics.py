"""Numeric scores: their means, their budgets, and their change from a baseline."""

import json
import random

import pytest
from scipy import stats

import truegate

RECORDED = {"type": "recorded", "cost_usd": "cost"}
STYLE = {"type": "python", "name": "style", "function": "checks:style"}


@pytest.fixture
def scored(project):
    """Writes a suite in which each case's score, and any more of its record, is as given."""
    project.write(
        "checks.py",
        "def style(case, outcome, times=1):\n    return float(case.source['score']) * times",
    )

    def write(scores, budgets=None, graders=(STYLE,), more=(), gate=None, **keys):
        cases = [
            {
                "id": f"c{n}",
                "input": f"q{n}",
                "output": "x",
                "expected": "x",
                "cost": 0.01,
                "score": it,
            }
            for n, it in enumerate(scores)
        ]
        cases = [case | (more[n] if n < len(more) else {}) for n, case in enumerate(cases)]
        project.suite(
            RECORDED,
            cases,
            graders=list(graders),
            gate={"metrics": budgets or {}} | (gate or {}),
            **keys,
        )

    return write


def said(report):
    return " ".join(it["message"] for it in report["reasons"])


def test_a_mean_has_an_interval_and_a_budget_that_holds_to_the_digit(project, scored):
    scored([0.1, 0.2, 0.3], {"style": {"min": 0.2, "max": 0.2}}, more=[{"category": "a"}])
    report = project.run("-o", "r.md", "-o", "r.html", "-o", "r.csv", code=0)
    grader = report["summary"]["graders"]["style"]
    assert (
        grader["mean_interval"][0] < grader["mean"] == pytest.approx(0.2)
        and grader["mean_interval"][1] <= 1
    )
    assert (
        report["summary"]["metrics"]["cost_usd"]["mean"],
        report["summary"]["categories"]["a"]["graders"]["style"]["mean"],
    ) == (0.01, 0.1)
    assert "█" in (project.folder / "r.md").read_text("utf-8")
    assert "interval histogram" in (project.folder / "r.html").read_text("utf-8")
    assert [it["values.style"] for it in truegate.load_report("report.json").records()] == [
        0.1,
        0.2,
        0.3,
    ]
    assert "is 0.2; the gate needs 0.21" in said(
        project.run("--set", "gate.metrics.style={min: 0.21}", code=1)
    )
    assert "is 0.4; the gate allows 0.2" in said(
        project.run("--set", "graders.0.options.times=2", code=1)
    )


def test_repeats_and_clusters_do_not_count_as_new_cases(project, scored):
    def width(*flags):
        low, high = project.run(*flags, code=0)["summary"]["graders"]["style"]["mean_interval"]
        return high - low

    scored(
        [n // 10 / 4 for n in range(40)],
        {"style": {"min": 0}},
        more=[{"tags": {"user": str(n // 10)}} for n in range(40)],
    )
    assert width("--repeats", 5) == pytest.approx(width())
    assert width("--set", "cluster_by=user") > 3 * width()


def test_a_samples_mean_weighs_each_stratum_by_its_size(project, scored):
    scored(
        [1] * 2 + [0] * 38,
        {"style": {"min": 0}},
        more=[{"category": "rare" if n < 2 else "common"} for n in range(40)],
    )
    assert project.run("--sample", 4, code=0)["summary"]["graders"]["style"][
        "mean"
    ] == pytest.approx(0.05)


def test_a_budget_stands_in_for_its_own_grader_and_excuses_nothing_else(project, scored):
    graders = [STYLE | {"min": 0.5}, "equals"]
    scored([0.4, 1], graders=graders)
    project.run(code=1)
    scored([0.4, 1], {"cost_usd": {"max": 1}}, graders)
    project.run(code=1)
    scored([0.4, 1], {"style": {"min": 0.7}}, graders)
    assert project.run(code=0)["summary"]["graders"]["style"]["failed"] == 1
    scored([0.4, 1], {"style": {"min": 0.7}}, graders, more=[{"output": "wrong"}])
    assert project.run(code=1)["reasons"][0]["code"] == "min_accuracy"
    scored([0.4, 1], {"equals": {"min": 0.5}}, ["equals"], more=[{"output": "wrong"}])
    project.run(code=0)


def test_a_number_that_nothing_holds_to_a_limit_passes_no_row(project, scored):
    scored([0, 0])
    assert "nothing decides this case" in project.run(code=1)["rows"][0]["scores"][0]["reason"]
    scored([0, 0], graders=[STYLE, "equals"])
    assert project.run(code=0)["summary"]["graders"]["style"]["mean"] == 0


@pytest.mark.parametrize(
    "lacking", [{"score": "nan"}, {"score": "inf"}, {"score": "raises"}, {"output": None}]
)
def test_a_row_with_no_value_lifts_no_mean_and_satisfies_no_budget(project, scored, lacking):
    lenient = {"max_indeterminate": 1, "min_accuracy": 0}
    scored([1] * 4, {"style": {"min": 0.9}}, more=[lacking], gate=lenient)
    assert project.run(code=1)["summary"]["graders"]["style"]["mean"] == 0.75
    for scores, budget in (([1] * 4, {"max": 2}), ([-1] * 4, {"min": -0.9})):
        scored(scores, {"style": budget}, more=[lacking], gate=lenient)
        assert "its mean is unknown: 1 row had no value" in said(project.run(code=1))


def test_an_unknown_cost_satisfies_no_budget(project, scored):
    scored([1, 1], {"cost_usd": {"max": 1}}, ["equals"], more=[{"cost": None}])
    project.run(code=1)
    for name in ("tokens", "latency_ms"):
        scored([1, 1], {name: {"max": 1}}, ["equals"])
        assert "every row had no value" in said(project.run(code=1))


@pytest.mark.parametrize(
    "budgets, message",
    [
        ({"stile": {"min": 1}}, "Did you mean 'style'?"),
        ({"style": {}}, "sets no limit"),
        ({"style": {"minimum": 1}}, "unknown key"),
        ({"style": {"min": 2, "max": 1}}, "Swap them"),
        ({"style": {"max_drop": 0.1}}, "--no-baseline"),
    ],
)
def test_a_budget_that_cannot_be_measured_is_refused(project, scored, budgets, message):
    scored([1], budgets, [STYLE, "equals"])
    assert message in project.refusal("run", "suite.yaml", "--dry-run")


@pytest.fixture(params=["file", "run"])
def against(request, project):
    """Makes the suite as it stands the baseline, and gives a function that runs against it."""

    def make():
        name = project.run("--no-baseline")["run_id"]
        if request.param == "file":
            project.cli("baseline", name, "-o", name := "baseline.jsonl", code=0)
        return lambda code: project.run("--baseline", name, code=code)

    return make


def test_a_change_blocks_when_it_is_past_its_limit_and_is_not_noise(project, scored, against):
    chance = random.Random(1)
    before = [round(chance.uniform(0.4, 0.9), 3) for _ in range(30)]
    after = [round(it - 0.1 + chance.gauss(0, 0.05), 3) for it in before]
    budgets = {"style": {"max_drop": 0.05}}
    scored(before, budgets)
    run = against()
    assert run(0)["comparison"]["metrics"]["style"]["p_value"] == 1
    scored(after, budgets)
    found, theirs = run(1)["comparison"]["metrics"]["style"], stats.ttest_rel(after, before)
    assert (found["difference"], found["p_value"]) == pytest.approx(
        (sum(after) / 30 - sum(before) / 30, theirs.pvalue)
    )
    assert found["interval"][0] < theirs.confidence_interval().low and found["finding"] == "fell"
    project.cli("verify", "report.json", code=0)
    scored([it - 0.04 for it in before], budgets)
    run(0)
    scored([it + 0.3 if n % 2 else it - 0.41 for n, it in enumerate(before)], budgets)
    assert "cannot tell that from noise" in said(run(0))


def test_a_rise_in_cost_is_a_share_of_the_baselines(project, scored, against):
    budgets = {"cost_usd": {"max_rise": 0.2}}
    scored([1] * 5, budgets, ["equals"])
    run = against()
    for costs, code in (
        ([0.012] * 5, 0),
        ([0.013] * 5, 1),
        ([0.001] * 5, 0),
        ([None, *[0.01] * 4], 1),
    ):
        scored([1] * 5, budgets, ["equals"], more=[{"cost": it} for it in costs])
        run(code)


def test_errors_edits_and_deletions_hide_no_drop(project, scored, against):
    budgets, lenient = {"style": {"max_drop": 0.05}}, {"max_indeterminate": 9, "min_accuracy": 0}
    scored([0.9] * 12, budgets, gate=lenient)
    run = against()
    for scores, more in (
        ([0.9] * 12, [{"score": "nan"}] * 6),
        ([0.1] * 6 + [0.9] * 6, [{"expected": "edited"}] * 6),
        ([0.9] * 6, []),
    ):
        scored(scores, budgets, more=more, gate=lenient)
        assert run(1)["reasons"][0]["code"] == "score_budget"


def test_a_budget_on_a_change_excuses_no_case_that_it_did_not_compare(project, scored, against):
    budgets, graders = {"style": {"max_drop": 0.05}}, [STYLE | {"min": 0.5}, "equals"]
    scored([0.2, 0.9], budgets, graders, gate={"max_regressions": 0})
    run = against()
    assert run(0)["comparison"]["improved"] == 0
    scored([0.2, 0.9, 0.2], budgets, graders)
    assert run(1)["rows"][2]["status"] == "fail"
    scored([0.2, 0.9], budgets, graders, more=[{"output": "wrong"}], gate={"max_regressions": 0})
    assert run(1)["comparison"]["regressed"] == 1


def test_a_baseline_that_another_grader_scored_is_refused(project, scored, against):
    budgets = {"style": {"max_drop": 0.05}}
    scored([0.5, 0.9], budgets, [STYLE, "equals"])
    run = against()
    scored([0.5, 0.9], budgets, [STYLE | {"options": {"times": 2}}, "equals"])
    with pytest.raises(AssertionError, match="had it from another grader"):
        run(0)


def test_a_baseline_file_changes_only_where_a_score_or_a_budgeted_cost_did(project, scored):
    def lines(scores, cost):
        scored(scores, {"style": {"min": 0}}, more=[{"cost": cost}] * 2)
        project.cli("baseline", project.run()["run_id"], "-o", "b.jsonl", code=0)
        return [
            json.loads(it)["means"]
            for it in (project.folder / "b.jsonl").read_text("utf-8").splitlines()[1:]
        ]

    lines([0.5, 0.5], 0.01)
    assert lines([0.5, 1 / 3], 0.02) == [
        {"cost_usd": 0.01, "style": 0.5},
        {"cost_usd": 0.02, "style": 0.333333},
    ]


def test_the_example_is_blocked_by_a_worse_ranking_and_by_a_doubled_cost(project):
    project.cli("init", ".", "--example", "rag", code=0)
    project.run(code=0)
    for change, code in (("order=name", "score_budget"), ("top=8", "usage_budget")):
        report = project.run("--set", f"target.options.{change}", code=1)
        assert (report["summary"]["accuracy"], {it["code"] for it in report["reasons"]}) == (
            1,
            {code},
        )
    project.cli("selftest", "suite.yaml", code=0)
    project.cli("run", "judged.yaml", "--dry-run", code=0)
    assert "was caught" in said(project.run("--seed-failure", code=1))
