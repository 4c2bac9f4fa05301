"""A matrix and a gate resume as what they were."""

import re

import pytest

from tests.engine.test_resume import stall_after
from tests.project import wait_for
from tests.releases import gate, lane, verdicts
from tests.server import completion

CHECK = {"argv": ["python3", "-c", "open('checked', 'a').write('x')"]}


def interrupt(project, server, calls, *words):
    """Run a command, and kill it once so many calls are answered and one more is sent."""
    answer = server.reply
    stall_after(server, calls)
    stall = server.reply

    async def reply(seen):
        await stall(seen)
        return answer(seen)

    server.reply = reply
    process = project.start(*words, "--confirm-paid", "--concurrency", 1)
    wait_for(lambda: len(server.requests) > calls)
    process.kill()
    process.wait()
    server.stalled = False


@pytest.mark.parametrize(("wrong", "code"), [("a", 1), ("neither", 0)])
def test_a_resumed_matrix_gives_the_verdict_of_every_cell(project, server, wrong, code):
    server.reply = lambda seen: completion("no" if seen.body["model"] == wrong else seen.prompt)
    project.suite(server.model(), matrix={"model": ["a", "b"]})
    interrupt(project, server, 6, "run", "suite.yaml")
    said = project.cli("resume", "--confirm-paid", code=code).stdout
    assert re.findall(r"^([ab])  +(\w+)", said, re.M)[-2:] == [
        ("a", "blocked" if code else "passed"),
        ("b", "passed"),
    ]
    assert [seen.body["model"] for seen in server.requests] == list("aaaabbbbb")
    assert "No run in this store is unfinished" in project.refusal("resume")


def release(project, server, marks="+++"):
    """A critical lane that is recorded, and then one that is paid."""
    project.write(".gitignore", "checked\nbundle\n*.json\nkey*\n")
    project.suite(server.model(), name="live.yaml")
    lanes = {
        "safety": lane(project, "safety", marks) | {"critical": True},
        "live": {"suite": "live.yaml"},
    }
    project.write("release.yaml", {"require_live": False, "lanes": lanes, "checks": {"t": CHECK}})
    project.commit()


@pytest.mark.parametrize(("marks", "code"), [("+-+", 1), ("+++", 0)])
def test_a_resumed_gate_runs_its_checks_and_writes_its_bundle(project, server, marks, code):
    release(project, server, marks)
    project.cli("keygen", "key", code=0)
    interrupt(project, server, 2, "gate", "release.yaml", "--bundle", "bundle", "--key", "key")
    assert not (project.folder / "checked").exists()
    project.cli("resume", "--confirm-paid", "--output", "gate.json", code=code)
    report = project.read("gate.json")
    assert verdicts(report)["live"] == "passed" and len(server.requests) == 5
    assert (verdicts(report)["safety"] == "blocked") == (report["verdict"] == "blocked") == code
    assert (project.folder / "checked").read_text() == "x"
    assert project.read("bundle/gate.json")["verdict"] == report["verdict"]
    assert "Signed with" in project.cli("verify", "bundle", "--key", "key.pub", code=code).output
    assert "No run in this store is unfinished" in project.refusal("resume")


def test_a_critical_lane_that_a_cap_stopped_is_still_critical_when_resumed(project, server):
    server.reply = lambda seen: completion("no" if seen.prompt == "q0" else seen.prompt)
    target = server.model(max_tokens=5, price={"input": 1000, "output": 1000})
    project.suite(target, 10, concurrency=1, gate={"min_accuracy": 0.5})
    lanes = {"safety": {"suite": "suite.yaml", "critical": True}}
    project.write("release.yaml", {"lanes": lanes})
    said = project.cli("gate", "release.yaml", "--confirm-paid", "--max-cost", 1.15, code=1).stdout
    assert 0 < len(server.requests) < 10
    words = said.rpartition("truegate ")[2].split()
    assert "PASSED" not in project.cli(*words, "--max-cost", 9, "-o", "gate.json", code=1).stdout
    assert (len(server.requests), project.read("gate.json")["verdict"]) == (10, "blocked")


def test_a_gate_that_was_killed_in_its_checks_resumes_without_a_call(project, server):
    release(project, server)
    code = (
        "import os, time\nif not os.path.exists('checked'):\n open('checked', 'w'); time.sleep(3)"
    )
    lanes = {"live": {"suite": "live.yaml"}}
    project.write(
        "release.yaml", {"lanes": lanes, "checks": {"t": {"argv": ["python3", "-c", code]}}}
    )
    process = project.start("gate", "release.yaml", "--confirm-paid")
    wait_for((project.folder / "checked").exists)
    process.kill()
    process.wait()
    project.cli("resume", "--output", "gate.json", code=0)
    assert (len(server.requests), project.read("gate.json")["verdict"]) == (4, "passed")


@pytest.mark.parametrize("change", ["the commit", "the uncommitted changes", "its release file"])
def test_a_gate_resumes_only_on_the_same_code(project, server, change):
    project.write("app.txt", "1")
    release(project, server)
    interrupt(project, server, 2, "gate", "release.yaml")
    if change == "its release file":
        project.write("release.yaml", {"lanes": {"live": {"suite": "live.yaml"}}})
    else:
        project.write("app.txt", "2")
    if change == "the commit":
        project.commit()
    assert change in project.refusal("resume", "--confirm-paid")
    assert len(server.requests) == 3


def test_a_gate_whose_lanes_ended_is_closed(project):
    gate(project, code=0, lanes={"one": lane(project, "one")})
    assert "is complete" in project.refusal("resume", "last")


def test_a_regrade_of_a_stopped_run_is_unfinished_too(project, server):
    project.suite(server.model(), 10, gate={"min_accuracy": 0.5, "max_indeterminate": 10})
    interrupt(project, server, 8, "run", "suite.yaml")
    project.cli("show", "--output", "stopped.json", code=0)
    said = project.cli("regrade", "stopped.json", "--output", "again.json", code=1).stdout
    again, first = project.read("again.json"), project.read("stopped.json")["run_id"]
    assert (again["status"], again["verdict"]) == ("stopped", "blocked")
    assert f"truegate resume {first}" in said and again["plan"]["kind"] == "regrade"
    project.cli("resume", "--confirm-paid", "--output", "report.json", code=0)
    assert project.read("report.json")["run_id"] == first


def test_a_regrade_checks_its_cases_as_a_run_does(project, server):
    project.suite(server.model())
    project.run(code=0)
    project.suite(server.model(), cluster_by="tags.custmer")
    assert project.refusal("regrade", "report.json") == project.refusal("run", "suite.yaml")
