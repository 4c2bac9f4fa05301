import asyncio
import dataclasses

import pytest

import truegate
from truegate import Case, Refused, Suite
from truegate.engine.suite.loading import SuiteSettings

START = "cases: [{input: a, expected: a, output: a}]\ntarget: {type: recorded}\n"
GRADED = START + "graders: [equals]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            GRADED + "concurency: 2",
            "suite.yaml:4: concurency: unknown key. Did you mean 'concurrency'?",
        ),
        (
            GRADED + "gate:\n  min_acuracy: 1",
            "suite.yaml:5: gate.min_acuracy: unknown key. Did you mean 'min_accuracy'",
        ),
        (
            START + "graders:\n- equals\n- type: regexp",
            "suite.yaml:5: graders.1.type: unknown type 'regexp'. Did you mean 'regex'",
        ),
        (START + "graders:\n- value: a", "suite.yaml:4: graders.0: `type` is missing"),
        (START + "graders:\n- type: python", "`function` is missing"),
        (GRADED + "gate: {min_accuracy: 90}", "such as 0.9 for 90%"),
        (GRADED + "gate: {min_accuracy: .nan}", "suite.yaml:4: gate.min_accuracy"),
        (GRADED + "timeout: soon", "expected a number, but found text"),
        (GRADED + "require: [rounds]", "Did you mean 'round'"),
        (GRADED + "dataset: a.csv", "Give one"),
        (GRADED + "pin: [nothing.txt]", "suite.yaml:4: pin.0: no file matches"),
        (
            GRADED.replace("output: a", "output: a, graders: [{type: regex, valu: a}]"),
            "suite.yaml:1: graders.0.valu: unknown key",
        ),
        ("dataset: gone.csv\ntarget: {type: recorded}", "gone.csv: cannot read it"),
        (GRADED.replace("recorded", "http, url: localhost"), "is not a URL"),
        (GRADED.replace("recorded", "command, argv: [ls -l]"), "cannot run 'ls -l'"),
        ("", "not a suite"),
    ],
)
def test_a_mistake_in_a_suite_names_its_line_and_remedy(project, text, message):
    project.write("suite.yaml", text)
    assert message in project.refusal("run", "suite.yaml")


@pytest.mark.parametrize(
    "flags",
    [
        "--min-accuracy nan",
        "--min-accuracy 90",
        "--max-cost nan",
        "--max-cost inf",
        "--max-calls -1",
        "--concurrency 0",
        "--set gate.min_accuracy=.nan",
    ],
)
def test_a_mistake_in_a_flag_names_the_flag(project, flags):
    project.write("suite.yaml", GRADED)
    assert project.refusal("run", "suite.yaml", *flags.split()).startswith(flags.split()[0])


def test_set_overrides_any_key_and_keeps_text_as_text(project, server):
    project.suite(server.model(), 1)
    sets = ["target.prompt=Q: {{ input }} # now", "target.max_tokens=7", "graders.0.type=contains"]
    project.run(*(f"--set={it}" for it in sets), code=0)
    assert (server.requests[0].prompt, server.requests[0].body["max_tokens"]) == ("Q: q0 # now", 7)


def test_paths_are_relative_to_the_suite_and_flags_to_the_working_folder(project):
    case = {"input": "a", "expected": "a", "output": "a"}
    project.suite({"type": "recorded"}, [case], name="evals/suite.yaml")
    project.write("other.jsonl", [case, case])
    assert project.run(suite="evals/suite.yaml")["summary"]["rows"] == 1
    assert project.run("--dataset", "other.jsonl", suite="evals/suite.yaml")["summary"]["rows"] == 2


def test_python_takes_every_key_of_the_file():
    assert {it.name for it in dataclasses.fields(Suite)} == set(SuiteSettings.__struct_fields__)


def test_python_runs_sync_async_and_inside_a_running_loop(project):
    async def shout(text):
        return text.upper()

    suite = Suite(cases=(Case(it, it.upper()) for it in "ab"), target=shout, graders=["equals"])

    async def notebook():
        return [truegate.run(suite), await truegate.run_async(suite)]

    for report in [truegate.run(suite), *asyncio.run(notebook())]:
        assert (report.verdict, [row.output for row in report.rows]) == ("passed", ["A", "B"])


def test_python_refuses_as_the_command_does(project):
    suite = Suite(cases=[Case("a", "a")], target=str, graders=["equals"])
    with pytest.raises(Refused, match="Did you mean 'confirm_paid'"):
        truegate.run(suite, confirm_payd=True)
    with pytest.raises(Refused, match="min_accuracy"):
        truegate.run(dataclasses.replace(suite, gate={"min_accuracy": float("nan")}))
