"""Stopping as soon as the verdict is known."""

import asyncio
import json
from collections import Counter

import pytest
from aiohttp import web

import truegate
from tests.engine.test_reports import digest_by_the_docs
from tests.project import wait_for
from tests.server import completion

RECORDED = {"type": "recorded"}


def cases(count, right=lambda n: True, **more):
    """An echo, and the recorded `output`, pass those that are `right`."""
    return [
        {"id": f"c{n}", "input": f"q{n}", "output": f"q{n}", "expected": f"q{n}" * (2 - right(n))}
        | {key: value(n) for key, value in more.items()}
        for n in range(count)
    ]


def codes(report):
    return [reason["code"] for reason in report["reasons"]]


def four_in_five(project, target, **keys):
    keys = {"gate": {"min_accuracy": 0.6}, "concurrency": 4} | keys
    project.suite(target, cases(400, lambda n: n % 5 > 0), **keys)


def test_it_stops_paying_and_says_what_it_saved(project, server):
    four_in_five(project, server.model())
    report = project.run("--stop-early", code=0)
    summary, sent = report["summary"], len(server.requests)
    assert (report["status"], report["verdict"], codes(report)) == (
        "settled",
        "passed",
        ["settled"],
    )
    assert report["settlement"]["cases"] <= sent < 150
    assert summary["skipped"] == report["settlement"]["calls_saved"] == 400 - sent
    assert summary["accuracy"] == summary["passed"] / sent
    assert summary["interval"][0] < 0.8 < summary["interval"][1]
    assert Counter(row["status"] for row in report["rows"])["skipped"] == 400 - sent
    message = report["reasons"][0]["message"]
    assert f"saved {400 - sent} paid calls" in message and "error rate of 1%" in message
    assert "max_indeterminate covered only the rows that ran" in message
    project.cli("verify", "report.json", code=0)
    assert "is complete" in project.refusal("resume", report["run_id"])


def test_the_seed_sets_the_order_and_a_lower_error_rate_takes_longer(project):
    four_in_five(project, RECORDED)
    one, same, other, surer = (
        project.run("--stop-early", "--seed", *flags)
        for flags in (["a"], ["a"], ["b"], ["a", "--error-rate", "0.0001"])
    )
    order = [[row["case_id"] for row in it["rows"]] for it in (one, same, other)]
    assert order[0] == order[1] != order[2]
    assert one["settlement"] == same["settlement"]
    assert one["settlement"]["cases"] < surer["settlement"]["cases"]


def test_quick_right_answers_do_not_sway_it(project, server):
    async def wrong_ones_are_slow(seen):
        await asyncio.sleep(0 if int(seen.prompt[1:]) % 2 else 0.3)
        return completion(seen.prompt)

    server.reply = wrong_ones_are_slow
    half = cases(300, lambda n: n % 2)
    project.suite(server.model(), half, concurrency=100, gate={"min_accuracy": 0.75})
    project.suite(RECORDED, half, name="steady.yaml", concurrency=1, gate={"min_accuracy": 0.75})
    racing = project.run("--stop-early", code=1)
    steady = project.run("--stop-early", suite="steady.yaml", code=1)
    assert racing["settlement"]["broken"] == ["min_accuracy"]
    assert racing["settlement"]["cases"] == steady["settlement"]["cases"]


def test_where_every_row_must_pass_the_first_failure_settles_it_for_certain(project):
    project.suite(RECORDED, cases(100, lambda n: n != 7), concurrency=1)
    report = project.run("--stop-early", code=1)
    ran = [row["case_id"] for row in report["rows"] if row["status"] != "skipped"]
    assert ran[-1] == "c7" and report["settlement"]["certain"]
    project.suite(RECORDED, cases(100))
    assert project.run("--stop-early", code=0)["status"] == "complete"


@pytest.mark.parametrize(("wrong", "code"), [(None, 0), (390, 1)])
def test_critical_categories_run_whole(project, wrong, code):
    given = cases(400, lambda n: n != wrong, category=lambda n: "rest" if n % 10 else "safety")
    project.suite(RECORDED, given, gate={"min_accuracy": 0.3, "critical": ["safety"]})
    report = project.run("--stop-early", code=code)
    safety = report["summary"]["categories"]["safety"]
    assert (report["status"], safety["rows"], safety["skipped"]) == ("settled", 40, 0)
    assert ("critical" in codes(report)) == bool(code)
    project.cli("verify", "report.json", code=0)


def test_critical_cases_do_not_tilt_the_accuracy(project):
    given = cases(1000, lambda n: n < 100, category=lambda n: "safety" if n < 100 else "rest")
    project.suite(RECORDED, given, gate={"min_accuracy": 0.5, "critical": ["safety"]})
    report = project.run("--stop-early", code=1)
    assert report["summary"]["skipped"] > 800
    assert report["summary"]["accuracy"] == pytest.approx(0.1)


def test_a_budget_that_takes_every_row_lets_it_block_early_but_not_pass(project):
    four_in_five(project, RECORDED, gate={"min_accuracy": 0.6, "min_pass_hat_k": 0.6})
    assert "only to block" in project.cli("run", "suite.yaml", "--stop-early", "--dry-run").stdout
    assert project.run("--stop-early", code=0)["status"] == "complete"
    assert project.run("--stop-early", "--min-accuracy", "0.99", code=1)["status"] == "settled"


def test_an_error_among_the_rows_that_ran_still_blocks(project, server):
    server.reply = lambda it: web.Response(status=500) if it.number == 3 else completion(it.prompt)
    four_in_five(project, server.model())
    report = project.run("--stop-early", code=1)
    assert (report["status"], codes(report)) == ("settled", ["max_indeterminate", "settled"])

    project.cli("resume", "--retry-errors", "--confirm-paid", "--output", "report.json", code=0)
    assert project.read("report.json")["status"] == "settled"
    resumed = server.requests[report["spend"]["answer_calls"] :]
    assert server.requests[2].prompt in [it.prompt for it in resumed]
    assert len(server.requests) <= report["spend"]["answer_calls"] + 4
    project.cli("verify", "report.json", code=0)


def test_repeats_are_taken_case_by_case(project):
    four_in_five(project, RECORDED, repeats=3)
    report = project.run("--stop-early", code=0)
    ran = Counter(row["case_id"] for row in report["rows"] if row["status"] != "skipped")
    assert set(ran.values()) == {3} and len(ran) < 150
    assert (report["summary"]["cases"], len(report["summary"]["pass_hat_k"])) == (400, 3)
    single = project.run("--stop-early", "--repeats", "1")
    assert report["settlement"]["cases"] == pytest.approx(single["settlement"]["cases"], abs=2)


@pytest.mark.parametrize(("field", "code"), [("expected", 0), ("worse", 1)])
def test_it_settles_max_drop(project, field, code):
    project.suite(
        RECORDED,
        cases(1000, worse=lambda n: "no" if n % 3 == 0 else f"q{n}"),
        gate={"max_drop": 0.1},
    )
    project.cli("run", "suite.yaml", "--set", "gate.max_drop=null", "--output", "base.json", code=0)
    flags = "--baseline", "base.json", "--set", f"target.field={field}"
    report = project.run("--stop-early", *flags, code=code)
    found = report["comparison"]
    assert report["summary"]["skipped"] == found["skipped"] > 700
    assert found["only_in_first"]["count"] == 0
    assert found["interval"][0] <= -0.334 * code <= found["interval"][1]
    assert ("max_drop" in codes(report)) == bool(code)
    project.cli("verify", "report.json", code=0)
    project.cli("compare", "base.json", "report.json", "--output", "again.json", code=0)
    assert project.read("again.json") == found | {"old_answers": {}}


def test_a_killed_run_resumes_and_settles_where_it_would_have(project, server):
    four_in_five(project, RECORDED)
    undisturbed = project.run("--stop-early")["settlement"]

    async def hang_after_twenty(seen):
        await asyncio.sleep(60 * (20 < seen.number <= 24))
        return completion(seen.prompt)

    server.reply = hang_after_twenty
    four_in_five(project, server.model())
    process = project.start("run", "suite.yaml", "--confirm-paid", "--stop-early")
    wait_for(lambda: len(server.requests) == 24)
    process.kill()
    process.wait()
    project.cli("show", "last", "--output", "report.json")
    stopped = project.read("report.json")
    assert (stopped["status"], stopped["verdict"]) == ("stopped", "blocked")
    assert stopped["summary"]["skipped"] == 0

    project.cli("resume", "--confirm-paid", "--output", "report.json", code=0)
    report = project.read("report.json")
    assert (report["status"], report["summary"]["indeterminate"]) == ("settled", 0)
    assert report["settlement"]["cases"] == undisturbed["cases"] > 24
    assert len(server.requests) == 400 - report["summary"]["skipped"] + 4
    project.cli("verify", "report.json", code=0)


def test_verify_replays_the_rule(project):
    project.suite(RECORDED, cases(400), gate={"min_accuracy": 0.8}, concurrency=1)
    report = project.run("--stop-early", code=0)
    last = report["settlement"]["cases"] - 1
    report["rows"][last] = report["rows"][-1] | {"case_id": report["rows"][last]["case_id"]}
    report["summary"]["passed"] -= 1
    report["summary"]["skipped"] += 1
    report["settlement"]["cases"] -= 1
    project.write("forged.json", json.dumps(report | {"digest": digest_by_the_docs(report)}))
    assert "does not follow from its rows" in project.cli("verify", "forged.json").output


def test_what_it_cannot_serve_is_refused(project):
    four_in_five(project, RECORDED)
    settled = truegate.run("suite.yaml", stop_early=True).run_id
    run = "run", "suite.yaml"
    assert "stopped early" in project.refusal(*run, "--baseline", settled)
    assert "stopped early" in project.refusal("regrade", settled)
    assert "Add --stop-early" in project.refusal(*run, "--error-rate", "0.05")
    assert "--error-rate" in project.refusal(*run, "--stop-early", "--error-rate", "0.5")
    assert "do not go together" in project.refusal(*run, "--stop-early", "--no-judge")
    four_in_five(project, RECORDED, gate={"min_pass_hat_k": 0.5})
    assert "settles min_accuracy and max_drop" in project.refusal(*run, "--stop-early")
