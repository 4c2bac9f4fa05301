"""Saved answers, graded again."""

import json

import pytest
from aiohttp import web

import truegate
from tests.engine.test_rounds import open_round, shown
from tests.server import completion

REGRADE = ("regrade", "report.json", "--output", "again.json")


def ruling(verdict):
    lacks = ["a fact"] * (verdict != "correct")
    reply = {"rationale": "why", "missing_facts": lacks, "wrong_claims": [], "verdict": verdict}
    return completion(json.dumps(reply), model="judge-1")


def judged(project, server, verdicts, **keys):
    """An echoing target and a judge on one server. The judge gives `verdicts` in turn."""
    server.reply = lambda seen: (
        ruling(verdicts.pop(0)) if seen.body["model"] == "judge" else completion(seen.prompt)
    )
    cases = [
        {
            "id": f"c{n}",
            "input": "q",
            "expected": "q",
            "category": "ab"[n // 2],
            "tags": {"odd": n % 2},
        }
        for n in range(4)
    ]
    judge = {"type": "judge", "model": server.model(model="judge")}
    project.suite(server.model(), cases, **{"graders": [judge], "concurrency": 1} | keys)


def answers(server):
    return sum(seen.body["model"] != "judge" for seen in server.requests)


def test_a_regrade_is_a_new_run_that_lists_its_flips_and_never_calls_the_target(project, server):
    replies = {"q0": completion("It is q0."), "q1": web.Response(status=500)}
    server.reply = lambda seen: replies.get(seen.prompt, completion(seen.prompt))
    project.suite(server.model(), repeats=1)
    parent = project.run(code=1)
    project.suite(server.model(api_key_env="UNSET"), graders=["contains"], name="other.yaml")
    said = project.cli(*REGRADE, "--suite", "other.yaml", code=1).stdout
    assert (
        "1 row flipped" in said
        and "'contains' is new" in said
        and "'equals' is no longer used" in said
    )
    again = project.read("again.json")
    assert [row["status"] for row in again["rows"]] == ["pass", "indeterminate", "pass", "pass"]
    assert (again["plan"]["parent"], again["plan"]["target"]) == (
        parent["run_id"],
        parent["plan"]["target"],
    )
    project.cli("resume", again["run_id"], "--retry-errors", code=1)
    assert (len(server.requests), again["spend"]["answer_calls"]) == (4, 0)
    project.cli("show", parent["run_id"], "--output", "parent.json", code=0)
    assert project.read("parent.json") == parent


def test_a_corrected_expectation_counts_but_a_changed_question_is_refused(project, server):
    cases = [
        {"id": "a", "input": "x", "expected": "typo"},
        {"id": "b", "input": "y", "expected": "y"},
    ]
    project.suite(server.model(), cases, repeats=2)
    project.run(code=1)
    project.write("suite.jsonl", [cases[0] | {"expected": "x"}, cases[1] | {"input": "z"}])
    assert "suite.jsonl:2: the input of case 'b' has changed" in project.refusal(*REGRADE)
    assert "no case 'z'" in project.refusal(*REGRADE, "--ids", "z")
    said = project.cli(*REGRADE, "--ids", "a", code=0).stdout
    assert "changed in 1 case" in said and "2 rows flipped" in said


def test_an_edited_report_is_not_regraded(project, server):
    project.suite(server.model())
    report = project.run(code=0)
    report["rows"][0]["output"] = "edited"
    project.write("report.json", report)
    assert "does not match its digest" in project.refusal(*REGRADE)


def test_the_summary_counts_a_judges_verdicts_by_category_and_tag(project, server):
    judged(project, server, ["correct", "partial", "wrong", "partial"])
    report = project.run(code=1)
    counts = report["summary"]["graders"]["judge"]
    assert counts["verdicts"] == {"correct": 1, "partial": 2, "wrong": 1}
    assert counts["verdicts_by_tag"]["odd=1"] == {"correct": 0, "partial": 2, "wrong": 0}
    assert report["summary"]["categories"]["b"]["graders"]["judge"]["verdicts"] == {
        "correct": 0,
        "partial": 1,
        "wrong": 1,
    }
    assert report["plan"]["provenance"]["reported_models"]["judge"] == ["judge-1"]
    assert "1 correct, 2 partial, 1 wrong" in project.cli("show", code=0).stdout


def test_a_paid_regrade_needs_consent_and_draws_on_the_rounds_reserve(project, server):
    judged(project, server, ["wrong"] * 4 + ["correct"] * 3)
    open_round(
        project,
        "--max-answer-calls 4 --max-judge-calls 99 --planned-judge-calls 4 --rejudge-reserve 3",
    )
    project.run("--round", "r", code=1)
    assert "reserve for re-judging" in project.refusal(*REGRADE, "--confirm-paid")
    some = (*REGRADE, "--ids", "c0,c1,c2", "--set", "graders.0.rubric=Be kind.")
    assert "--confirm-paid" in project.refusal(*some)
    assert (
        "'judge' differs from before in: rubric"
        in project.cli(*some, "--confirm-paid", code=0).stdout
    )
    state = shown(project)
    assert (
        state["savedAnswerRejudgesConsumedBeforeRun"],
        state["judge_calls"],
        answers(server),
    ) == (3, 7, 4)


def test_without_its_judge_a_run_is_diagnostic_until_it_is_regraded(project, server):
    judged(project, server, ["correct"] * 4)
    report = project.run("--no-judge", code=0)
    assert (report["verdict"], report["labels"], report["summary"]["accuracy"]) == (
        "advisory",
        ["diagnostic"],
        None,
    )
    assert {row["status"] for row in report["rows"]} == {"ungraded"} and len(server.requests) == 4
    again = truegate.regrade("report.json", confirm_paid=True)
    assert (again.verdict, again.labels, answers(server)) == ("passed", ["regraded"], 4)


def test_other_graders_still_block_without_the_judge(project, server):
    judge = {"type": "judge", "model": server.model(api_key_env="UNSET")}
    cases = [
        {"input": "a", "expected": "a"},
        {"input": "b", "expected": "c", "graders": ["equals"]},
    ]
    project.suite(server.model(), cases, graders=[judge])
    assert "UNSET" in project.refusal("run", "suite.yaml", "--confirm-paid") and not server.requests
    assert "at most 50.0%" in project.run("--no-judge", code=1)["reasons"][0]["message"]


def test_a_report_names_its_run(project):
    project.suite({"type": "recorded", "field": "input"}, cases=[{"input": "a", "expected": "b"}])
    report = truegate.run("suite.yaml")
    assert truegate.regrade(report).plan.parent == report.run_id
    with pytest.raises(truegate.Refused, match=f"Run {report.run_id} is complete"):
        truegate.resume(report)
