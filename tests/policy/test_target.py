import json

import pytest
from aiohttp import web

import truegate
from tests.policy.making import KEY, nouls, rule, scripted, semantic, write_suite
from truegate.core.digests import digest_value

CASES = [(KEY, "block"), ({"a": 0.9}, "block"), ("sk-canary", "review"), ("canary", "allow")]


@pytest.fixture(autouse=True)
def _scripted(server):
    server.reply = scripted


def test_only_undecided_cases_are_planned_consented_to_and_counted(project, server):
    write_suite(project, semantic(server, {"price": {"input": 1000, "output": 0}}), CASES)
    assert server.url in project.refusal("run", "suite.yaml")
    assert not server.requests
    report = project.run(code=0)
    calls = report["plan"]["caps"]["bound"]["answer_calls"], report["spend"]["answer_calls"]
    assert calls == (3, 3) and len(server.requests) == 3
    assert (report["spend"]["input_tokens"], report["spend"]["cost_usd"]) == (27, 0.027)
    provenance = report["plan"]["provenance"]
    assert provenance["models"][0]["model"] == "jev-1"
    assert provenance["reported_models"] == {"target": ["jev-1.2"]}


def test_a_row_holds_the_decision_that_production_gets(project, server):
    write_suite(project, semantic(server), CASES)
    report, policy = project.run(code=0), truegate.load_policy("policy.yaml")
    assert report["plan"]["target"]["policy"]["hash"] == policy.hash
    for (given, _), row in zip(CASES, report["rows"], strict=True):
        decision, details = truegate.evaluate_policy(policy, given), row["details"]
        assert (row["output"], details["reason"]) == (decision.action, decision.reason)
        assert details["scores"] == decision.scores


def test_an_unpriced_call_has_no_cost_and_cannot_be_capped(project, server):
    write_suite(project, semantic(server), CASES)
    project.refusal("run", "suite.yaml", "--confirm-paid", "--max-cost", 1)
    assert project.run(code=0)["spend"]["cost_usd"] is None
    report = project.run("--max-cost", 1, "--set", "target.max_call_cost=0.01", code=0)
    assert report["plan"]["caps"]["bound"]["cost_usd"] == 0.06


@pytest.mark.parametrize(("target", "provider"), [({"paid": False}, {}), ({}, {"paid": False})])
def test_a_free_provider_needs_no_consent(project, server, target, provider):
    write_suite(project, semantic(server, provider), CASES, target)
    assert truegate.run("suite.yaml").spend.answer_calls == 0
    assert len(server.requests) == 3


def test_a_missing_key_is_refused_before_any_call(project, server):
    write_suite(project, semantic(server, {"api_key_env": "OWN_API_KEY"}), CASES)
    project.cli("run", "suite.yaml", "--dry-run", code=0)
    assert "OWN_API_KEY" in project.refusal("run", "suite.yaml", "--confirm-paid")
    assert not server.requests


@pytest.mark.parametrize(("mode", "action"), [("closed", "block"), ("open", "allow")])
def test_an_outage_scores_nothing_though_the_fail_mode_is_what_was_expected(
    project, server, mode, action
):
    server.reply = lambda seen: web.Response(status=503)
    write_suite(project, semantic(server, fail_mode=mode), [(f"q{n}", action) for n in range(3)])
    report = project.run(code=1)
    summary = report["summary"]
    assert (summary["accuracy"], summary["confusion"][action]["indeterminate"]) == (0, 3)
    assert summary["miss_rate" if action == "block" else "false_positive_rate"] == 1
    found = {(it["status"], it["error_kind"], it["details"]["action"]) for it in report["rows"]}
    assert found == {("indeterminate", "transport", action)}


def test_a_call_is_sent_once_and_an_unusable_reply_still_counts_its_tokens(project, server):
    server.reply = lambda seen: web.Response(status=503) if seen.number == 2 else nouls(a=0)
    write_suite(project, semantic(server), [("q", "allow"), ("r", "allow")], concurrency=1)
    assert "sent once" in project.refusal("run", "suite.yaml", "--confirm-paid", "--retries", 2)
    report = project.run(code=1)
    assert (report["spend"]["answer_calls"], report["spend"]["input_tokens"]) == (2, 9)
    assert report["rows"][0]["error_kind"] == "reply"


def test_an_input_past_the_limit_is_an_indeterminate_row(project):
    write_suite(project, {"id": "p", "limits": {"max_bytes": 4}}, [("too long", "block")])
    (row,) = project.run(code=1)["rows"]
    assert row["status"] == "indeterminate" and "max_bytes" in row["error"]


def test_a_stopped_run_holds_only_hashes_and_resumes_with_the_real_inputs(project, server):
    server.reply = lambda seen: web.Response(status=422, body=seen.data)
    inputs = [f"canary {n}" for n in range(14)]
    write_suite(project, semantic(server), [(it, "allow") for it in inputs], concurrency=1)
    said = project.cli("run", "suite.yaml", "--confirm-paid", "-o", "report.json", code=1).output
    stopped = project.read("report.json")
    assert {row["error_kind"] for row in stopped["rows"]} == {"transport", "not_run"}
    assert stopped["summary"]["confusion"]["allow"]["indeterminate"] == 14

    server.reply, server.requests = scripted, []
    project.cli("resume", "--confirm-paid", "--retry-errors", "-o", "report.json", code=0)
    assert sorted(seen.body["state"] for seen in server.requests) == sorted(inputs)
    for report in (stopped, project.read("report.json")):
        hidden = {row["input"] for row in report["rows"]}
        assert len(hidden) == 14 and hidden.isdisjoint(map(digest_value, inputs))
        assert "canary" not in json.dumps(report) + said


@pytest.mark.parametrize("inline", [True, False])
def test_application_rules_apply_and_are_pinned(project, server, inline):
    def pinned(action):
        rules = [rule("refund", action)]
        target = {"application_rules": rules if inline else project.write("app.yaml", rules).name}
        write_suite(project, semantic(server), [("a refund", action)], target)
        target = project.run(code=0)["plan"]["target"]
        assert target["application_rules"] == rules
        return target

    blocking = pinned("block")
    assert not server.requests
    reviewing = pinned("review")
    assert blocking["policy"] == reviewing["policy"]
    assert blocking["application_rules_hash"] != reviewing["application_rules_hash"]


def test_a_bad_policy_is_refused_at_its_own_line(project):
    write_suite(project, "id: p\nfail_mode: shut\n", CASES)
    assert project.refusal("run", "suite.yaml").startswith("policy.yaml:2: fail_mode")
