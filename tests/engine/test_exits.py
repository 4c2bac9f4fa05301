"""A run exits 0 only on a verdict, whatever the code under test does."""

import os
import subprocess

import pytest

from tests.project import ROOT
from tests.releases import gate, lane

CODE = """
import asyncio, atexit, os, sys

async def leave():
    sys.exit(0)

async def in_a_task(*given):
    await asyncio.gather(asyncio.create_task(leave()))

def at_once(*given):
    os._exit(0)

def swallowing(*given):
    try:
        os._exit(0)
    finally:
        return given[0] if len(given) == 1 else True

def replacing(*given):
    os.execv(sys.executable, [sys.executable, "-c", ""])

def forking(text):
    if not (child := os.fork()):
        os._exit(0)
    return text if os.waitpid(child, 0)[1] == 0 else "the child did not exit"

def at_exit(text):
    atexit.register(os._exit, 0)
    return "wrong"

async def in_a_callback(text):
    asyncio.get_running_loop().call_soon(sys.exit, 0)
    await asyncio.sleep(5)
"""


def exit_code(project, *words):
    project.write("app.py", CODE)
    process = project.start(*words)
    process.communicate()
    return process.returncode


@pytest.mark.parametrize("name", ["in_a_task", "at_once", "swallowing", "replacing"])
@pytest.mark.parametrize("part", ["target", "grader"])
def test_an_exit_is_an_indeterminate_row(project, name, part):
    function = {"type": "python", "function": f"app:{name}"}
    if part == "target":
        project.suite(function, 2)
    else:
        project.suite({"type": "recorded", "field": "input"}, 2, graders=[function])
    assert exit_code(project, "run", "suite.yaml", "-o", "report.json") == 1
    assert project.read("report.json")["summary"]["indeterminate"] == 2


@pytest.mark.parametrize(("name", "code"), [("forking", 0), ("at_exit", 1), ("in_a_callback", 1)])
def test_a_forked_child_may_exit_and_nothing_else_turns_the_code_to_0(project, name, code):
    project.suite({"type": "python", "function": f"app:{name}"}, 1)
    assert exit_code(project, "run", "suite.yaml") == code


def test_a_gate_does_not_exit_0_either(project):
    lanes = {"a": lane(project, "a", target={"type": "python", "function": "app:at_once"})}
    project.write("release.yaml", {"lanes": lanes})
    assert exit_code(project, "gate", "release.yaml") == 1


def test_the_action_fails_without_a_verdict(project):
    project.write("bin/truegate", "#!/bin/sh\nexit 0\n").chmod(0o755)
    names = {"INPUT_COMMAND": "run", "INPUT_NAME": "a", "INPUT_FILE": "suite.yaml"}
    names |= dict.fromkeys(["INPUT_KEY", "INPUT_ARGS", "INPUT_NEW_BASELINE"], "")
    names |= {"RUNNER_TEMP": "temp", "GITHUB_OUTPUT": "out", "GITHUB_STEP_SUMMARY": "summary"}
    path = {"PATH": f"{project.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    script = ["bash", ROOT / ".github" / "action.sh"]
    done = subprocess.run(script, env=os.environ | names | path, capture_output=True, check=False)
    assert done.returncode == 1 and b"without a verdict" in done.stdout


def test_a_gate_on_recorded_lanes_blocks_unless_its_file_allows_them(project):
    project.write("release.yaml", {"lanes": {"a": lane(project, "a")}})
    assert "`require_live: false`" in gate(project, code=1)["reasons"][0]["message"]
    assert gate(project, code=0, lanes={"a": "a.yaml"})["verdict"] == "advisory"
    gate(project, "--require-live", code=1)
    assert project.run(suite="a.yaml", code=0)["verdict"] == "advisory"


def test_a_gate_that_requires_nothing_is_refused(project):
    project.write("release.yaml", {"lanes": {"a": lane(project, "a") | {"optional": True}}})
    assert "nothing could block" in project.refusal("gate", "release.yaml")
