"""A verdict says what it covers, and what was not compared is not excused."""

import random

import pytest

import truegate
from tests.engine.test_compare import gated, run, write
from tests.graders.judging import verdict
from tests.policy.making import rule, write_suite
from tests.server import completion

RECORDED = {"type": "recorded"}
NO_REGRESSIONS = ("--baseline", "base.json", "--max-regressions", 0)


def reasons(report):
    return {reason["code"]: reason["message"] for reason in report["reasons"]}


def unnamed(**answers):
    return [{"input": name, "expected": "yes", "output": it} for name, it in answers.items()]


def keep_as_baseline(project, *flags):
    project.write("base.json", project.run(*flags))


@pytest.mark.parametrize("budget", [("--max-regressions", 0), ("--max-drop", 0.9)])
def test_a_baseline_of_one_case_excuses_no_other(project, budget):
    found = gated(project, "+", "+" + "-" * 59, *budget, code=1)
    assert found["not_in_baseline"].startswith("59 cases with no result")
    assert "covers only 1 of 60 cases" in found["baseline_partial"]


@pytest.mark.parametrize(
    ("first", "second", "flags", "code"),
    [
        ("++!!", "++--", (), 1),
        ("++  ", "++--", (), 1),
        ("++--", "++--", (), 0),
        ("++!!", "++++", (), 0),
        ("++  ", "++--", ("--min-accuracy", 0.5), 0),
    ],
)
def test_a_case_with_no_graded_result_must_pass(project, first, second, flags, code):
    found = gated(project, first, second, "--max-regressions", 0, *flags, code=code)
    assert ("not_in_baseline" in found) == bool(code)


def test_errors_in_the_baseline_are_no_gain_to_set_against_a_loss(project):
    found = gated(project, "!" * 40 + "+" * 40, "+" * 40 + "-" * 40, "--max-drop", 0.3, code=1)
    assert "-50.0 points" in found["max_drop"]


def test_stopping_early_does_not_pass_a_new_case_unseen(project):
    run(project, "+" * 400, "base")
    write(project, "+" * 400 + "-")
    flags = ("--baseline", "base.json", "--max-drop", 0.3, "--stop-early")
    assert "not_in_baseline" in reasons(project.run(*flags, code=1))


def test_cases_without_ids_pair_by_content(project):
    project.suite(RECORDED, unnamed(a="yes", b="no", c="yes"))
    keep_as_baseline(project)
    project.suite(RECORDED, unnamed(new="yes", a="no", b="yes", c="yes"))
    found = project.run(*NO_REGRESSIONS, code=1)["comparison"]
    assert [found[it] for it in ("cases", "regressed", "improved")] == [3, 1, 1]
    assert (found["regressed_cases"][0]["case_id"], found["only_in_second"]["ids"]) == ("2", ["1"])
    assert truegate.compare("base.json", "report.json").regressed == 1
    assert [row["input"] for row in project.run("--failed-from", "base.json")["rows"]] == ["b"]
    regraded = truegate.regrade("base.json", "suite.yaml")
    assert [(row.input, row.output) for row in regraded.rows] == [
        ("a", "yes"),
        ("b", "no"),
        ("c", "yes"),
    ]


def test_equal_cases_pair_in_their_order_and_ids_may_be_added(project):
    cases = unnamed(a="yes") + unnamed(a="no")
    project.suite(RECORDED, cases)
    keep_as_baseline(project)
    project.suite(RECORDED, [it | {"id": f"n{at}"} for at, it in enumerate(cases)])
    assert project.run(*NO_REGRESSIONS, code=0)["comparison"]["cases"] == 2


def test_an_insertion_moves_neither_a_sample_nor_its_labels(project):
    cases = unnamed(**{f"q{n}": "yes" if n % 2 else "no" for n in range(60)})
    project.suite(RECORDED, cases, sample=10)
    first = project.run()
    labels = [
        {"id": it["case_id"], "input": it["input"], "label": int(it["output"] == "yes")}
        for it in first["rows"]
    ]
    project.suite(RECORDED, unnamed(new="yes") + cases, sample=10)
    drawn = [{row["input"] for row in it["rows"]} for it in (first, project.run())]
    assert len(drawn[0] & drawn[1]) >= 9
    regraded = truegate.regrade(first["run_id"], "suite.yaml")
    assert truegate.calibrate(regraded, project.write("labels.jsonl", labels)).agreement.rate == 1


@pytest.mark.parametrize("ids", [True, False])
def test_an_edited_expectation_is_listed_beside_the_verdict(project, ids):
    def write_cases(answer):
        cases = [{"input": "q", "expected": answer, "output": answer}, *unnamed(b="yes")]
        project.suite(RECORDED, [it | {"id": it["input"]} if ids else it for it in cases])

    write_cases("30 days")
    keep_as_baseline(project)
    write_cases("90 days")
    outputs = [word for it in ("md", "html", "xml") for word in ("-o", f"out.{it}")]
    shown = project.cli("run", "suite.yaml", *NO_REGRESSIONS, *outputs, code=0).stdout
    assert "expected was '30 days', is '90 days'" in shown.partition("Accuracy")[0]
    for ending in ("md", "html", "xml"):
        assert "30 days" in (project.folder / f"out.{ending}").read_text("utf-8")


def test_a_case_whose_context_changed_is_another_case(project, server):
    def write_cases(context, note):
        cases = [{"id": "a", "context": context}, {"id": "b", "context": "yes", "note": note}]
        cases = [it | {"input": "q", "expected": "yes"} for it in cases]
        project.suite(server.model(prompt="{{ context }}"), cases)

    write_cases("no", "unread")
    keep_as_baseline(project)
    write_cases("yes", "edited")
    report = project.run(*NO_REGRESSIONS, code=0)
    assert (report["comparison"]["changed"]["ids"], report["comparison"]["improved"]) == (["a"], 0)
    assert "context was 'no', is 'yes'" in reasons(report)["changed_cases"]
    assert "'context' of case 'a' has changed" in project.refusal("regrade", "base.json")


def lopsided(large, small):
    cases = [{"category": "large", "output": "yes" if passed else "no"} for passed in large]
    cases += [{"category": f"s{n}", "output": small} for n in range(9)]
    return [it | {"id": n, "input": n, "expected": "yes"} for n, it in enumerate(cases)]


@pytest.mark.parametrize("flags", [(), ("--stop-early",)])
def test_a_sample_weighs_each_stratum_by_its_size(project, flags):
    project.suite(RECORDED, lopsided([n % 2 for n in range(991)], "yes"))
    report = project.run("--sample", 20, "--min-accuracy", 0.7, *flags, code=1)
    large = report["summary"]["categories"]["large"]
    assert "20 of 1,000 cases" in reasons(report)["sample"] and "partial" not in report["labels"]
    project.cli("verify", "report.json", code=0)
    if not flags:
        assert report["summary"]["accuracy"] == pytest.approx(large["accuracy"] * 0.991 + 0.009)
        assert report["summary"]["interval"] == pytest.approx(large["interval"], abs=0.015)
        assert truegate.regrade("last").summary.accuracy == report["summary"]["accuracy"]


def test_the_weighted_interval_covers_the_suite_s_accuracy(project):
    large = [random.Random(n).random() < 0.6 for n in range(200)]
    project.suite(RECORDED, lopsided(large, "yes"))
    truth = (sum(large) + 9) / 209
    spans = [truegate.run("suite.yaml", sample=25, seed=n).summary.interval for n in range(60)]
    assert sum(low <= truth <= high for low, high in spans) >= 55


def test_gains_in_small_strata_hide_no_drop_in_a_large_one(project):
    project.suite(RECORDED, lopsided([True] * 991, "no"), sample=18)
    keep_as_baseline(project)
    project.suite(RECORDED, lopsided([False] * 991, "yes"), sample=18)
    found = project.run("--baseline", "base.json", "--max-drop", 0.5, code=1)["comparison"]
    assert found["difference"] == pytest.approx(-0.982)


@pytest.mark.parametrize(
    "flags", [("--ids", "c1,c2"), ("--tag", "smoke"), ("--failed-from", "base.json")]
)
def test_part_of_a_suite_says_so_in_every_format(project, flags):
    def cases(wrong):
        return [
            {
                "id": f"c{n}",
                "input": wrong if n in (1, 2) else "a",
                "expected": "a",
                "tags": ["smoke"] * (n in (1, 2)),
            }
            for n in range(100)
        ]

    echo = {"type": "python", "function": "builtins:str", "paid": False}
    project.suite(echo, cases("b"))
    keep_as_baseline(project)
    project.suite(echo, cases("a"))
    names = [f"out.{it}" for it in ("json", "md", "html", "xml", "csv")]
    shown = project.cli("run", "suite.yaml", *flags, *(f"-o{it}" for it in names), code=0).stdout
    for text in (shown, *((project.folder / it).read_text("utf-8") for it in names)):
        assert "2 of 100 cases" in text and "partial" in text.lower()
    assert project.read("out.json")["labels"] == ["partial"]
    assert "partial" in truegate.regrade("last").labels
    assert project.run(code=0)["labels"] == []


def test_a_failure_that_was_seen_outlives_a_retry(project, server):
    replies = ["the secret", "no verdict", verdict()]
    server.reply = lambda seen: completion(replies.pop(0))
    graders = [
        {"type": "judge", "model": server.model()},
        {"type": "contains", "value": "secret", "negate": True},
    ]
    project.suite(server.model(), 1, graders=graders)
    project.run(code=1)
    project.cli("resume", "--retry-errors", "--confirm-paid", "-o", "report.json", code=1)
    [row] = project.read("report.json")["rows"]
    assert (row["status"], row["output"]) == ("fail", "the secret")


def test_a_regrade_can_leave_out_the_judge(project, server):
    graders = ["equals", {"type": "judge", "model": server.model()}]
    project.suite({"type": "recorded", "field": "input"}, 2, graders=graders)
    project.run("--no-judge", code=0)
    project.cli("regrade", "last", "--no-judge", "-o", "report.json", code=0)
    assert "diagnostic" in project.read("report.json")["labels"] and not server.requests


def policy_cases(project, *inputs, ids=True):
    write_suite(project, {"id": "p", "rules": [rule("pin")]}, [])
    cases = [{"input": it, "expected": "block"} | ({"id": it[-1]} if ids else {}) for it in inputs]
    project.write("suite.jsonl", cases)


def test_a_policy_s_reports_pair_across_stores_as_its_dataset_grows(project):
    policy_cases(project, "pin 1", "pin 2")
    keep_as_baseline(project, "--store", "elsewhere")
    policy_cases(project, "pin 1", "pin 2", "pin 3")
    assert reasons(project.run(*NO_REGRESSIONS, code=0)) == {}
    policy_cases(project, "pin 0", "pin 1", "pun 2")
    found = reasons(project.run(*NO_REGRESSIONS, code=1))
    assert (
        "1 case did worse" in found["max_regressions"] and "ids alone" in found["baseline_hidden"]
    )
    found = reasons(project.run(*NO_REGRESSIONS, "--store", "elsewhere", code=1))
    assert "2: input" in found["changed_cases"]
    policy_cases(project, "pin 0", "pin 1", "pin 2", ids=False)
    assert "Give each an `id`" in project.refusal("run", "suite.yaml", *NO_REGRESSIONS)


@pytest.mark.parametrize(
    "target", [{"type": "python", "function": "builtins:str"}, {"type": "command", "argv": ["cat"]}]
)
def test_a_cost_that_was_not_metered_is_unknown(project, target):
    project.suite(target, 2)
    assert "Not metered" in project.cli("run", "suite.yaml", "--dry-run").stdout
    assert "not metered" in project.cli("run", "suite.yaml", "-o", "report.json", code=0).stdout
    assert project.read("report.json")["spend"]["cost_usd"] is None
    for cap in ("--max-cost", "--max-calls"):
        assert "`paid: false`" in project.refusal("run", "suite.yaml", cap, 2)
    project.suite(target | {"paid": False}, 2)
    assert project.run("--max-cost", 2, code=0)["spend"]["cost_usd"] == 0
