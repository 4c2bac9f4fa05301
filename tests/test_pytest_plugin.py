"""The plugin as it is installed, in a pytest process of its own."""

import subprocess
import sys

RECORDED = {"type": "recorded", "field": "input"}
IN_PYTHON = """
import truegate

cases = [{"input": "a", "expected": "a"}]
test_object = truegate.Suite(target=str, cases=cases, graders=["equals"])
not_a_test = truegate.Suite(target=str.upper, cases=cases, graders=["equals"])

def test_fixture(truegate_run):
    truegate_run("test_paid.yaml", confirm_paid=True, ids=["c0"]).assert_passed()
"""


def pytest_says(*words):
    argv = [sys.executable, "-m", "pytest", "-rA", "-p", "no:schemathesis", *words]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", check=False).stdout


def test_suites_are_tests_and_paid_ones_wait_for_the_flag(project, server):
    project.suite(RECORDED, name="test_good.yaml")
    project.suite(
        RECORDED, [{"id": "odd", "input": "Lyon", "expected": "Paris"}], name="test_bad.yaml"
    )
    project.suite(server.model(), name="test_paid.yaml", matrix={"temperature": [0]})
    project.suite(RECORDED, name="test_typo.yaml", gaet={})
    project.suite(RECORDED, name="named.yaml")
    project.write("test_other_tool.yaml", "stages: []")
    project.write("test_objects.py", IN_PYTHON)

    said = pytest_says()
    assert "2 failed, 2 passed, 2 skipped" in said
    for part in (
        "the gate needs 100.0%",
        "fail odd: equals: expected 'Paris'",
        "Lyon",
        "Did you mean 'gate'?",
        "up to 52 paid calls",
    ):
        assert part in said
    assert "engine/" not in said and server.requests == []

    project.cli("round", "open", "ci", "--max-answer-calls", 5, code=0)
    flags = ["--truegate-confirm-paid", "--truegate-round", "ci"]
    assert "4 passed" in pytest_says("named.yaml", "test_paid.yaml", "test_objects.py", *flags)
    assert "of which 5 is spent" in pytest_says("test_paid.yaml", *flags)
    assert len(server.requests) == 5


def test_it_imports_nothing_when_unused(project):
    project.write(
        "test_plain.py",
        "import sys\ndef test(): print(sorted(it for it in sys.modules if 'truegate' in it))",
    )
    assert "['truegate', 'truegate.pytest_plugin']" in pytest_says()
    assert not (project.folder / ".truegate").exists()


def test_a_suite_is_collected_however_it_is_laid_out(project):
    target, rest = (
        "{type: recorded, field: input}",
        "graders: [equals], cases: [{input: a, expected: b}]",
    )
    project.write("test_flow.yaml", f"{{target: {target}, {rest}}}")
    project.write(
        "test_indented.yaml",
        f"  target: {target}\n  graders: [equals]\n  cases: [{{input: a, expected: b}}]",
    )
    project.write("test_typo.yaml", f"{{taget: {target}, {rest}}}")
    project.write("test_broken.yaml", f"target: {target}\ncases: [")
    project.write("test_other_tool.yaml", "target: production\nsteps: [a]")
    said = pytest_says()
    assert "4 failed in" in said and "Did you mean 'target'?" in said


def test_fixtures_apply_to_a_suite(project):
    project.write("bot.py", "def model(q): return 'live'\ndef answer(q): return model(q)")
    project.write(
        "conftest.py",
        "import bot, pytest\n@pytest.fixture(autouse=True)\n"
        "def mock(monkeypatch): monkeypatch.setattr(bot, 'model', str)",
    )
    project.suite({"type": "python", "function": "bot:answer"}, name="test_bot.yaml")
    assert "1 passed" in pytest_says()
