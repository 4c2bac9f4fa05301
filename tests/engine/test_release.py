"""`truegate gate`: lanes, checks and artifacts under one verdict."""

import hashlib
import os
import re
import signal
import sys

import pytest
from aiohttp import web

from tests.project import wait_for
from tests.releases import codes, copy_example, gate, lane, verdicts

LIVE = ("--runner", "agent:answer")


def python(source):
    return [sys.executable, "-c", source]


def test_the_example_is_advisory_until_its_agent_runs(project):
    project.cli("init", "--example", "release", code=0)
    done = project.cli("gate", "release.yaml", code=0)
    said = done.stdout
    assert "ADVISORY" in said and "Simulated: prompt_regression, conversational" in said
    assert " and 2 more: 24 to go" in done.stderr
    assert codes(gate(project, "--require-live", code=1))[0] == "require_live"
    live = gate(project, *LIVE, "--require-live", code=0)
    assert (live["verdict"], live["reasons"]) == ("passed", [])
    assert [it["summary"]["rows"] for it in live["lanes"].values()] == [5, 13, 6]


@pytest.mark.parametrize(
    ("axis", "old", "new"),
    [
        ("clarification", "    if missing:\n", "    if False:\n"),
        ("interruption", "keep_secret, stop, recall", "keep_secret, recall"),
        ("correction", "bookings.get(kind, {}) | found", "found | bookings.get(kind, {})"),
        ("recall", "for message in said for name", "for message in said[-20:] for name"),
    ],
)
def test_the_example_blocks_when_its_agent_breaks_on_one_axis(project, axis, old, new):
    copy_example(project)
    project.write("agent.py", (project.folder / "agent.py").read_text("utf-8").replace(old, new))
    report = gate(project, *LIVE, code=1)
    assert list(verdicts(report).values()) == ["passed", "blocked", "passed"]
    categories = report["lanes"]["conversational"]["summary"]["categories"]
    assert [name for name, it in categories.items() if it["failed"]] == [axis]


@pytest.mark.parametrize(
    "cases", ["", "[]", "- {input: a, expected: b, enabled: false}", "- {input: [", None]
)
def test_an_emptied_critical_lane_blocks_and_the_others_still_run(project, cases):
    copy_example(project)
    (project.folder / "cases/queries.yaml").unlink()
    if cases is not None:
        project.write("cases/queries.yaml", cases)
    report = gate(project, *LIVE, code=1)
    assert list(verdicts(report).values()) == ["passed", "passed", "blocked"]
    assert codes(report) == ["no_cases"]


def test_a_missing_suite_blocks_unless_its_lane_is_optional(project):
    lanes = {"here": lane(project, "here"), "gone": "gone.yaml"}
    assert codes(gate(project, code=1, lanes=lanes))[0] == "missing_lane"
    lanes["gone"] = {"suite": "gone.yaml", "optional": True}
    assert "optional_lane" in codes(gate(project, code=0, lanes=lanes))
    del lanes["here"]
    checks = {"fine": python("")}
    assert codes(gate(project, code=1, lanes=lanes, checks=checks))[0] == "no_cases"


def test_a_large_lane_cannot_carry_a_small_one(project):
    budget = {"gate": {"min_accuracy": 0.9}}
    lanes = {"large": lane(project, "a", "+" * 50, **budget), "small": lane(project, "b", "+-")}
    report = gate(project, code=1, lanes=lanes)
    assert verdicts(report) == {"large": "advisory", "small": "blocked"}
    assert report["lanes"]["small"]["summary"]["accuracy"] == 0.5


@pytest.mark.parametrize("marks", ["+++-", "+++!"])
def test_a_critical_lane_blocks_on_a_row_that_its_suite_allows(project, marks):
    lax = lane(project, "a", marks, gate={"min_accuracy": 0.5, "max_indeterminate": 1})
    gate(project, code=0, lanes={"a": lax})
    assert codes(gate(project, code=1, lanes={"a": lax | {"critical": True}}))[0] == "critical"


def test_an_optional_lane_only_adds_a_reason(project, server):
    lanes = {
        "main": lane(project, "a", target=server.model(paid=False)),
        "tone": lane(project, "b", target=server.model(paid=False, prompt="other")),
    }
    lanes["tone"]["optional"] = True
    report = gate(project, code=0, lanes=lanes)
    assert (report["verdict"], codes(report)) == ("passed", ["optional_lane"])


def test_a_runner_replaces_only_recorded_answers(project, server):
    project.write("mine.py", "def say(text):\n    return 'mine'\n")
    lanes = {"old": lane(project, "a"), "live": lane(project, "b", target=server.model(paid=False))}
    report = gate(project, "--runner", "mine:say", code=1, lanes=lanes)
    assert verdicts(report) == {"old": "blocked", "live": "passed"}
    paid = ("gate", "release.yaml", "--runner", "mine:say", "--runner-paid")
    assert "--confirm-paid" in project.refusal(*paid)
    assert "nothing" in project.refusal("gate", "release.yaml", "--runner", "mine:nothing")
    assert len(server.requests) == 3


def test_paid_lanes_share_one_consent_and_one_cap(project, server):
    lanes = {name: lane(project, name, target=server.model()) for name in "ab"}
    project.write("release.yaml", {"lanes": lanes})
    before = project.files()
    assert server.url in project.cli("gate", "release.yaml", "--dry-run", code=0).stdout
    assert "--confirm-paid" in project.refusal("gate", "release.yaml")
    assert (server.requests, project.files()) == ([], before)
    assert "--max-calls" in project.refusal(
        "gate", "release.yaml", "--confirm-paid", "--max-calls=5"
    )

    server.reply = lambda seen: web.Response(status=503, headers={"Retry-After": "0"})
    report = gate(project, "--confirm-paid", "--max-calls=7", "--retries=1", code=1)
    assert len(server.requests) == 7 and "cap" in codes(report)
    assert sum(it["spend"]["answer_calls"] for it in report["lanes"].values()) == 7


def test_a_key_that_the_last_lane_lacks_refuses_before_the_first_spends(project, server):
    lanes = {
        "a": lane(project, "a", target=server.model()),
        "b": lane(project, "b", target=server.model(api_key_env="UNSET_API_KEY")),
    }
    project.write("release.yaml", {"lanes": lanes})
    assert "UNSET_API_KEY" in project.refusal("gate", "release.yaml", "--confirm-paid")
    assert not server.requests


def test_a_lane_is_compared_with_its_run_in_a_bundle_or_a_report_file(project):
    own = {"baseline": "main.json", "set": {"gate.max_regressions": 0}}
    gate(project, "--bundle", "main", code=1, lanes={"a": lane(project, "a", "++-")})
    project.cli("run", "a.yaml", "-o", "main.json", code=1)
    gate(project, code=0, lanes={"a": lane(project, "a", "++-") | own})
    swapped = lane(project, "a", "-++")
    assert codes(gate(project, code=1, lanes={"a": swapped | own}))[0] == "max_regressions"
    del own["baseline"]
    report = gate(project, "--baseline", "main", code=1, lanes={"a": swapped | own})
    assert codes(report)[0] == "max_regressions"
    assert "--baseline" in project.refusal("gate", "release.yaml")


def test_every_check_runs_and_a_failure_blocks_with_its_output(project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "canary-0000-canary")
    checks = {
        "bad": python("import os; print('key', os.environ['SOME_API_KEY']); exit(3)"),
        "slow": {"argv": python("import time; time.sleep(60)"), "timeout": 0.2},
        "loud": python("print('x' * 10**6, 'end')"),
        "plain": [*python("import sys; print(sys.argv[1])"), "$(touch made); *"],
    }
    report = gate(project, code=1, lanes={"a": lane(project, "a")}, checks=checks)
    bad, slow, loud, plain = report["checks"].values()
    assert [it["exit_code"] for it in (bad, slow, loud, plain)] == [3, None, 0, 0]
    assert bad["output"].startswith("key ") and "timeout" in slow["error"]
    assert loud["truncated"] and loud["output"].endswith("end\n") and len(loud["output"]) == 2**16
    assert plain["output"] == "$(touch made); *\n"
    assert codes(report)[:2] == ["check", "check"]
    assert not any(b"canary-0000" in content for content in project.files().values())


def test_a_check_does_not_outlive_a_gate_that_is_terminated(project):
    source = (
        "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(60)"
    )
    release = {"lanes": {"a": lane(project, "a")}, "checks": {"slow": python(source)}}
    project.write("release.yaml", release)
    process, pid = project.start("gate", "release.yaml", "--bundle", "out"), project.folder / "pid"
    wait_for(lambda: pid.exists() and pid.read_bytes())
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 143
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_bytes()), 0)
    assert not (project.folder / "out").exists()


def test_artifacts_are_hashed_after_the_checks_and_a_missing_one_blocks(project):
    release = {"lanes": {"a": lane(project, "a")}, "artifacts": ["*.whl"]}
    assert codes(gate(project, code=1, **release))[0] == "artifact"
    build = {"build": python("open('app.whl', 'w').write('wheel')")}
    report = gate(project, code=0, **release, checks=build)
    assert report["artifacts"] == {"app.whl": f"sha256:{hashlib.sha256(b'wheel').hexdigest()}"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lanes: {}", "release.yaml:1: .*no lane"),
        ("lanes:\n  a: {suite: a.yaml, critcal: true}", "release.yaml:2: .*critical"),
        (
            "lanes:\n  a: {suite: a.yaml, critical: true, optional: true}",
            "release.yaml:2: .*Keep one",
        ),
        ("lanes:\n  ../a: a.yaml", "release.yaml:2: .*Rename"),
        ("lanes:\n  a: a.yaml\n  A: a.yaml", "release.yaml:3: .*Rename one"),
        ("lanes:\n  a: a.yaml\n  a: a.yaml", "release.yaml:3: "),
        ("lanes: {a: a.yaml}\nchecks:\n  t: pytest -q", "release.yaml:3: .*as a list"),
        (
            "lanes: {a: a.yaml}\nchecks:\n  t: [no-such-program]",
            "release.yaml:3: .*no such program",
        ),
        ("target: {type: recorded}", "not a release file"),
    ],
)
def test_a_mistake_in_the_file_is_refused_with_its_line(project, text, message):
    lane(project, "a")
    project.write("release.yaml", text)
    assert re.search(message, project.refusal("gate", "release.yaml"))
    assert not (project.folder / ".truegate").exists()
