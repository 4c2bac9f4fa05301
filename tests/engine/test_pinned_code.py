"""The code that runs is the code that is pinned."""

import sys
from functools import partial

import pytest

import truegate


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("shop_app", "rule_pkg"):
            del sys.modules[name]


@pytest.mark.parametrize("edited", ["bot", "words"])
def test_an_edit_between_two_runs_of_one_process_is_what_runs(project, edited):
    sys.path.insert(0, str(project.folder))
    project.write("shop_app/__init__.py", "")
    project.write("shop_app/words.py", "END = 'a'")
    project.write(
        "shop_app/bot.py", "from shop_app.words import END\ndef answer(q): return 'a' + END"
    )
    target = {"type": "python", "function": "shop_app.bot:answer"}
    project.write(
        "evals/s.yaml",
        {"target": target, "graders": ["equals"], "cases": [{"input": 1, "expected": "aa"}]},
    )
    first = truegate.run("evals/s.yaml")
    path = project.folder / "shop_app" / f"{edited}.py"
    path.write_text(path.read_text("utf-8").replace("'a'", "'b'"), "utf-8")
    second = truegate.run("evals/s.yaml")
    assert (first.verdict, second.verdict) == ("passed", "blocked")
    assert first.plan.target["digest"] != second.plan.target["digest"]


def test_a_re_exported_grader_of_an_installed_package_is_pinned(project):
    sys.path.insert(0, str(project.folder / "env" / "site-packages"))
    project.write("env/site-packages/rule_pkg/__init__.py", "from .rules import rule")
    grader = {"type": "python", "function": "rule_pkg:rule"}
    project.write(
        "evals/s.yaml",
        {
            "target": {"type": "recorded", "field": "input"},
            "graders": [grader],
            "cases": [{"input": 1}],
        },
    )
    reports = []
    for result in (False, True):
        project.write(
            "env/site-packages/rule_pkg/rules.py", f"def rule(case, outcome): return {result}"
        )
        reports.append(truegate.run("evals/s.yaml"))
    assert [it.summary.passed for it in reports] == [0, 1]
    with pytest.raises(truegate.Refused, match="other graders"):
        truegate.compare(*reports)


def is_long(case, outcome, least):
    return len(outcome.output) >= least


def closing_over(least):
    return lambda case, outcome: is_long(case, outcome, least)


@pytest.mark.parametrize("made", [lambda least: partial(is_long, least=least), closing_over])
def test_the_values_bound_to_a_function_are_pinned(project, made):
    def digest(least):
        suite = truegate.Suite(cases=[{"input": "abc"}], target=str, graders=[made(least)])
        return truegate.run(suite).plan.graders[0]["digest"]

    assert digest(1) == digest(1) != digest(9)


def test_a_report_pins_truegate_s_own_source(project):
    project.suite({"type": "recorded", "field": "input"})
    assert project.run()["plan"]["provenance"]["truegate_digest"].startswith("sha256:")
