"""The GitHub Action's script, run as a runner would, and the workflows under actionlint."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import ROOT
from tests.releases import lane
from tests.server import completion


def step(project, **inputs):
    """The step's exit code and outputs. `runner` is kept between steps, as the cache would be."""
    defaults = {"file": "release.yaml", "command": "gate", "args": "", "key": "", "name": "n"}
    given = {f"INPUT_{name.upper()}": it for name, it in (defaults | inputs).items()}
    environment = {
        "INPUT_NEW_BASELINE": "false",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RUNNER_TEMP": str(project.folder / "runner"),
        "GITHUB_OUTPUT": str(project.write("runner/outputs", "")),
        "GITHUB_STEP_SUMMARY": str(project.write("runner/step_summary_1", "")),
    }
    script = ["bash", ROOT / ".github" / "action.sh"]
    done = subprocess.run(script, env=os.environ | environment | given, check=False)
    lines = (project.folder / "runner/outputs").read_text("utf-8").splitlines()
    return done.returncode, dict(line.split("=", 1) for line in lines)


@pytest.mark.parametrize("inputs", [{}, {"command": "run", "file": "a.yaml"}])
def test_a_later_job_is_held_to_the_kept_result(project, inputs):
    budget = {"gate": {"max_regressions": 0, "min_accuracy": 0.5}}
    project.write(
        "release.yaml", {"lanes": {"a": lane(project, "a", "++-", **budget)}, "require_live": False}
    )
    code, outputs = step(project, **inputs, new_baseline="true")
    assert (code, outputs["verdict"], outputs["baseline"]) == (0, "advisory", "true")
    lane(project, "a", "-++", **budget)
    code, outputs = step(project, **inputs)
    assert (code, outputs["verdict"], "baseline" in outputs) == (1, "blocked", False)
    assert "regress" in (project.folder / "runner/step_summary_1").read_text("utf-8")
    assert {"report.html", "junit.xml"} < {it.name for it in Path(outputs["results"]).iterdir()}


def test_it_signs_leaves_no_key_and_runs_no_input_as_code(project):
    project.write("$(touch made).yaml", {"lanes": {"a": lane(project, "a")}, "require_live": False})
    project.cli("keygen", "key", code=0)
    key = (project.folder / "key").read_text("utf-8")
    code, outputs = step(project, file="$(touch made).yaml", key=key, args="--require-live\r\n\n")
    assert (code, outputs["verdict"]) == (1, "blocked")
    verified = project.cli("verify", f"{outputs['results']}/bundle", "--key", "key.pub", code=1)
    assert "Signed with the key given" in verified.stdout
    assert [path.name for path, it in project.files().items() if b"PRIVATE KEY" in it] == ["key"]
    assert not (project.folder / "made").exists()


def test_the_workflow_and_the_action_are_clean(needs):
    needs(shutil.which("actionlint") and shutil.which("shellcheck"), "actionlint is not installed")
    for words in (["actionlint"], ["shellcheck", ".github/action.sh", ".ci/run", ".ci/lowest"]):
        done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout


def test_our_own_release_gate_plans(project):
    gate = ("gate", ROOT / ".github" / "gate.yaml", "--dry-run", "--runner=agent:answer")
    said = project.cli(*gate, code=0).stdout
    assert "simulated" not in said and "missing" not in said and "Check tests" in said


def summary(project):
    return (project.folder / "runner/step_summary_1").read_text("utf-8")


def test_a_matrix_is_held_to_its_kept_cells(project, server):
    gate = {"max_regressions": 0}
    project.suite(server.model(), matrix={"model": ["a", "b"]}, gate=gate)
    run = {"command": "run", "file": "suite.yaml", "args": "--confirm-paid"}
    assert step(project, **run, new_baseline="true")[0] == step(project, **run)[0] == 0
    server.reply = lambda seen: completion("no" if seen.body["model"] == "b" else seen.prompt)
    assert step(project, **run)[0] == 1 and "4 cases did worse" in summary(project)


@pytest.mark.parametrize(
    ("marks", "args"), [("+++", "--seed-failure"), ("+!+", ""), ("+++", "--ids=c1")]
)
def test_a_run_that_is_no_baseline_is_not_kept(project, marks, args):
    lane(project, "a", marks)
    _, outputs = step(project, command="run", file="a.yaml", args=args, new_baseline="true")
    assert outputs["verdict"] and "baseline" not in outputs


def test_a_committed_baseline_goes_before_the_cache(project):
    run = {"command": "run", "file": "a.yaml"}
    lane(project, "a", "+++")
    assert step(project, **run)[1]["baseline"] == "true"
    lane(project, "a", "+-+", baseline="known.jsonl", gate={"block_if_worse": True})
    project.cli("run", "a.yaml", "--no-baseline", code=1)
    project.cli("baseline", "last", "--output", "known.jsonl", code=0)
    assert step(project, **run)[0] == 0


@pytest.mark.parametrize(
    ("args", "why"),
    [("--ids=absent", "No enabled case has the id"), ("--round=march", "PostgreSQL")],
)
def test_the_summary_says_why_there_is_no_verdict(project, args, why):
    lane(project, "a")
    assert step(project, command="run", file="a.yaml", args=args)[0] == 2
    assert why in summary(project)
