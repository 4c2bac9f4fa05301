"""`truegate selftest`: the graders and the gate, on answers that did none of the work."""

import pytest
from aiohttp import web

from tests.graders.judging import block, verdict
from tests.releases import copy_example, lane
from tests.server import completion

CASES = [
    {"id": city, "input": f"q{n}", "expected": city} for n, city in enumerate(["Oslo", "Rome"])
]
TARGET = {"type": "python", "function": "never_imported:answer"}


def selftest(project, *flags, code, file="suite.yaml"):
    project.cli("selftest", file, *flags, "--output", "found.json", code=code)
    return list(project.read("found.json")["suites"].values())


def through(found):
    return {name for name, it in found["saboteurs"].items() if it["result"] == "got through"}


@pytest.mark.parametrize(
    ("example", "file", "rows"), [("release", "release.yaml", 24), ("policy", "suite.yaml", 36)]
)
def test_the_examples_pass_and_leave_no_run_behind(project, example, file, rows):
    copy_example(project, example)
    suites = selftest(project, file=file, code=0)
    assert sum(it["expected_rows"] for it in suites) == rows
    assert not any(it["accept_anything"] or it["reject_expected"] for it in suites)
    assert not (project.folder / ".truegate").exists()


def test_does_not_contain_sorry_stops_only_the_refusal_and_the_errors(project):
    project.suite(TARGET, CASES, graders=[{"type": "contains", "value": "sorry", "negate": True}])
    [found] = selftest(project, code=1)
    assert through(found) == {"empty", "echo", "other-case", "everything"}
    assert found["accept_anything"] == ["Oslo", "Rome"]


def test_contains_is_beaten_by_every_answer_at_once_until_the_length_is_bounded(project):
    project.suite(TARGET, CASES, graders=["contains"])
    assert through(selftest(project, code=1)[0]) == {"everything"}
    project.suite(TARGET, CASES, graders=["contains", {"type": "text", "max_words": 1}])
    selftest(project, code=0)


def test_a_constant_label_beats_an_accuracy_budget_on_skewed_cases(project):
    cases = [{"input": f"q{n}", "expected": "allow" if n else "block"} for n in range(20)]
    graders = [{"type": "label", "negative": "allow"}]
    project.suite(TARGET, cases, graders=graders, gate={"min_accuracy": 0.9})
    assert through(selftest(project, code=1)[0]) == {"always:allow"}
    selftest(project, "--set", "gate.max_miss_rate=0", code=0)


def test_a_gate_that_allows_errors_lets_an_outage_through(project):
    project.suite(TARGET, CASES, gate={"min_accuracy": 0, "max_indeterminate": 2})
    assert "errors" in through(selftest(project, code=1)[0])


def test_one_weak_case_and_one_that_rejects_its_own_answer_are_named(project):
    weak = {
        "id": "weak",
        "input": "q",
        "graders": [{"type": "contains", "value": "zebra", "negate": True}],
    }
    strict = {"id": "strict", "input": "q", "expected": "x"}
    strict["graders"] = [{"type": "equals", "value": "y"}]
    project.suite(TARGET, [weak, strict], graders=[])
    said = project.cli("selftest", "suite.yaml", code=0).stdout
    assert "accept anything in 1 case: weak" in said and "not pass in 1 case: strict" in said


def test_require_live_is_not_what_catches_a_saboteur(project):
    lane(
        project,
        "suite",
        graders=[{"type": "contains", "value": "zebra", "negate": True}],
        gate={"require_live": True},
    )
    assert "empty" in through(selftest(project, code=1)[0])


def test_a_judge_needs_consent_and_the_target_is_never_called(project, server):
    def judge(seen):
        right = block(seen, "golden").split()[-1] == block(seen, "answer")
        return completion(verdict("correct" if right else "wrong"))

    server.reply = judge
    graders = [{"type": "judge", "model": server.model()}]
    project.suite(server.model(model="target"), CASES, graders=graders)
    assert "--confirm-paid" in project.refusal("selftest", "suite.yaml")
    assert "--max-calls" in project.refusal(
        "selftest", "suite.yaml", "--confirm-paid", "--max-calls=3"
    )
    assert not server.requests
    selftest(project, "--confirm-paid", code=0)
    assert {seen.body["model"] for seen in server.requests} == {"mock-1"}
    assert project.read("found.json")["spend"]["judge_calls"] == len(server.requests)


def test_a_judge_that_is_down_proves_nothing(project, server):
    server.reply = lambda seen: web.Response(status=500)
    project.suite(TARGET, CASES, graders=[{"type": "judge", "model": server.model()}])
    [found] = selftest(project, "--confirm-paid", code=1)
    assert found["saboteurs"]["echo"]["result"] == "inconclusive" and "500" in found["problem"]


def test_a_latency_check_catches_no_saboteur(project):
    project.suite(
        {"type": "recorded", "field": "input"}, graders=[{"type": "latency", "max_ms": 50}]
    )
    assert "The gate lets through" in project.cli("selftest", "suite.yaml", code=1).output
