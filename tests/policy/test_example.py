import json
import re
import shlex
import shutil

import pytest

import truegate
from tests.policy.making import scripted
from tests.project import ROOT

EXAMPLE = ROOT / "examples" / "policy"
MANUAL = (ROOT / "docs" / "policies.md").read_text("utf-8")
REPORT = "docs/policy-report.json"
RULES = truegate.load_policy(EXAMPLE / "local-secrets.yaml").rules


@pytest.fixture
def example(project):
    return shutil.copytree(EXAMPLE, project.folder / "examples" / "policy")


def lasting(value):
    """Without what differs from one run to the next."""
    if isinstance(value, list):
        return [lasting(item) for item in value]
    if not isinstance(value, dict):
        return value
    passing = ("run_id", "created_at", "latency_ms", "commit", "changes", "truegate_digest")
    return {key: lasting(item) for key, item in value.items() if key not in passing}


def test_the_committed_report_verifies_and_is_what_its_command_makes(project, example):
    (command,) = re.findall(rf"^truegate run .* {REPORT}$", MANUAL, re.M)
    project.cli(*shlex.split(command)[1:], code=0)
    made, committed = project.read(REPORT), json.loads((ROOT / REPORT).read_text("utf-8"))
    assert lasting(made | {"digest": 0}) == lasting(committed | {"digest": 0}), f"Run: {command}"
    report = truegate.load_report(ROOT / REPORT)
    summary = report.summary
    assert (report.verdict, summary.accuracy, summary.false_positive_rate) == ("passed", 1, 0)
    assert (summary.indeterminate, report.spend.answer_calls) == (0, 0) and summary.cases >= 20


@pytest.mark.parametrize("name", [rule.id for rule in RULES])
def test_switching_any_rule_off_blocks(project, example, name):
    policy, line = example / "local-secrets.yaml", f"  - id: {name}\n"
    policy.write_text(
        policy.read_text("utf-8").replace(line, f"{line}    enabled: false\n"), "utf-8"
    )
    assert "The miss rate is" in project.cli("run", example / "suite.yaml", code=1).output


def test_a_looser_rule_is_a_false_positive(project, example):
    policy = example / "local-secrets.yaml"
    policy.write_text(re.sub(r"\(\^.*\)sk-", "sk-", policy.read_text("utf-8")), "utf-8")
    said = project.cli("run", example / "suite.yaml", code=1).output
    assert "The false-positive rate is" in said
    assert re.search(r"allow +review +2 +task-management, risk-assessment", said)
    assert "the policy rule 'sk-token' matched" in said


def test_balanced_adds_six_detectors_to_the_same_rules(project, example, server):
    server.reply = scripted
    policy = example / "balanced.yaml"
    assert truegate.load_policy(policy).rules == RULES
    text = policy.read_text("utf-8").replace("jev-latest", f"jev-1, base_url: '{server.url}'")
    policy.write_text(text, "utf-8")
    flags = "--set", "target.path=balanced.yaml", "--dataset", example / "semantic-starter.jsonl"
    report = project.run(*flags, suite=example / "suite.yaml", code=1)
    assert [len(seen.body["questions"]) for seen in server.requests] == [6] * 23
    assert (report["summary"]["rows"], report["summary"]["indeterminate"]) == (24, 0)


def test_the_manuals_policy_and_python_work(project, example):
    (policy,) = re.findall(r"```yaml\n(id: .*?)```", MANUAL, re.S)
    assert truegate.load_policy(project.write("policy.yaml", policy)).questions()
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
    exec(code, names := {})
    assert names["decision"].action == "block"
