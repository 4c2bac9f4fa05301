"""The baseline that is committed, and the way on from each change to a suite."""

import json

import pytest

import truegate
from tests.policy.making import rule
from tests.releases import codes

GATED = {"baseline": "baseline.jsonl", "gate": {"block_if_worse": True}}
ECHO = {"type": "python", "function": "app:answer", "paid": False}


def suite(project, marks, *, named=True, **keys):
    """A case for each mark, which passes (+), fails (-), errs (!) or is left out (a space)."""
    project.write(
        "app.py", f"def answer(text): return {{'+': text, '-': 'no'}}[{marks!r}[int(text)]]"
    )
    cases = [
        {"input": str(n), "expected": str(n)} | ({"id": f"c{n}"} if named else {})
        for n, mark in enumerate(marks)
        if mark != " "
    ]
    project.suite(ECHO, cases, **GATED | keys)


def accept(project, *runs):
    said = project.cli("baseline", *(runs or ["last"]), "--output", "baseline.jsonl", code=0).stdout
    return said, (project.folder / "baseline.jsonl").read_text().splitlines()


def begin(project, marks, *flags, **keys):
    suite(project, marks, **keys)
    project.run("--no-baseline", *flags)
    return accept(project)[1]


def counts(lines):
    return {it["id"]: (it["passes"], it["trials"]) for it in map(json.loads, lines[1:])}


def test_the_first_run_is_named_and_the_file_holds_no_text(project):
    project.suite(
        {"type": "recorded"},
        [{"id": "b", "input": "ask", "expected": "want", "output": "got"}],
        **GATED,
    )
    assert "--no-baseline" in project.refusal("run", "suite.yaml")
    said = project.cli("run", "suite.yaml", "--no-baseline", code=1).stdout
    assert said.endswith(" --output baseline.jsonl\n")
    _, (header, line) = accept(project)
    assert json.loads(line) | {"hash": ""} == {
        "id": "b",
        "hash": "",
        "passes": 0,
        "trials": 1,
        "scores": {"equals": 0},
    }
    assert not any(word in header + line for word in ("ask", "want", "got"))


@pytest.mark.parametrize("named", [True, False])
def test_an_update_changes_only_the_lines_that_moved(project, named):
    before = begin(project, " +++-+++-", "--repeats", 3, named=named)
    suite(project, "+++--++++", named=named)
    project.run(code=1)
    said, after = accept(project)
    assert len(set(after[1:]) - set(before[1:])) == 3 and after[1:] == sorted(after[1:])
    assert all(kind in said for kind in ("Now failing", "Now passing", "New"))
    project.run(code=0)
    assert accept(project)[1] == after


def test_an_error_is_never_a_known_failure(project):
    assert counts(begin(project, "+!-")) == {"c0": (1, 1), "c2": (0, 1)}
    suite(project, "+--")
    assert codes(project.run(code=1)) == ["not_in_baseline"]


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--seed-failure"], "seeded"),
        (["--no-judge"], "diagnostic"),
        (["--ids", "c1"], "only some"),
    ],
)
def test_a_run_that_is_not_whole_evidence_is_refused(project, flags, why):
    before = begin(project, "+++")
    project.run(*flags)
    assert why in project.refusal("baseline", "last", "--output", "baseline.jsonl")
    assert (project.folder / "baseline.jsonl").read_text().splitlines() == before


def test_no_other_file_is_overwritten(project):
    begin(project, "++")
    assert "overwritten" in project.refusal("baseline", "last", "--output", "suite.jsonl")


def test_runs_of_one_code_pool_and_an_answer_counts_once(project):
    suite(project, "+-")
    first, second = (project.run("--no-baseline")["run_id"] for _ in range(2))
    regraded = truegate.regrade(truegate.regrade(first).run_id).run_id
    assert counts(accept(project, first, second, regraded, second)[1]) == {
        "c0": (2, 2),
        "c1": (0, 2),
    }
    suite(project, "++")
    project.run("--no-baseline")
    assert "cannot be pooled" in project.refusal("baseline", first, "last", "-o", "baseline.jsonl")


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda lines: [lines[0], "<<<<<<< HEAD", *lines[1:]], ":2: a merge has left a conflict"),
        (lambda lines: [*lines, lines[-1]], ":4: the case 'c1' appears twice"),
        (lambda lines: [lines[0], lines[1].replace('"passes": 1', '"passes": 2')], "more passes"),
        (lambda lines: lines[1:], "not a truegate-baseline/1 file"),
        (lambda lines: [], "is empty"),
    ],
)
def test_a_damaged_file_names_the_cause(project, damage, why):
    project.write("baseline.jsonl", "\n".join(damage(begin(project, "++"))))
    assert why in project.refusal("run", "suite.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it(project, encoding):
    project.write("baseline.jsonl", "\r\n\r\n".join(begin(project, "+-")).encode(encoding))
    project.run(code=0)


@pytest.mark.parametrize("flags", [[], ["--baseline", "first.json"]])
def test_graders_are_compared_in_common_and_a_new_one_must_pass(project, flags):
    short = {"type": "regex", "value": "^.$", "name": "short"}
    begin(project, "++-", "--output", "first.json")
    suite(project, "++-", graders=["equals", {"type": "regex", "value": "^[^1]"}])
    report = project.run(*flags, code=1)
    assert (
        codes(report) == ["new_grader", "changed_graders"] and not report["comparison"]["regressed"]
    )
    suite(project, "++-", graders=["equals", {"type": "regex", "value": "^[^9]"}])
    assert "truegate baseline" in project.cli("run", "suite.yaml", *flags, code=0).stdout
    suite(project, "++-", graders=[short])
    assert "had other graders" in project.refusal("run", "suite.yaml", *flags)


@pytest.mark.parametrize("flags", [[], ["--baseline", "first.json"]])
def test_a_failure_of_a_grader_that_is_gone_excuses_nothing(project, flags):
    graders = ["equals", {"type": "regex", "value": "^[^1]"}]
    begin(project, "+++", "--output", "first.json", graders=graders)
    suite(project, "+-+")
    assert project.run(*flags, code=1)["comparison"]["confirmed"] == ["c1"]


def test_a_retired_case_blocks_with_the_command_that_accepts_it(project):
    begin(project, "+++")
    suite(project, "+ +")
    said = project.cli("run", "suite.yaml", code=1).stdout
    assert "no longer has 1 case of the baseline: c1" in said
    project.cli(*said.rpartition("truegate ")[2].split(), code=0)
    project.run(code=0)


def test_a_sample_keeps_the_baselines_cases_and_a_partial_run_is_compared_on_its_own(project):
    before = begin(project, "+" * 40, sample=10)
    suite(project, "+" * 200, sample=10)
    assert {row["case_id"] for row in project.run(code=0)["rows"]} == set(counts(before))
    begin(project, "+" * 40)
    assert project.run("--ids", "c1", code=0)["labels"] == ["partial"]
    project.run("--sample", 5, code=0)
    suite(project, " " + "+" * 39)
    assert "retired_cases" in codes(project.run("--sample", 5, code=1))


@pytest.mark.parametrize("budget", [{"max_regressions": 5}, {"max_drop": 0.2}])
def test_tolerance_does_not_add_up(project, budget):
    verdicts = []
    for lost in (0, 5, 10):
        suite(project, "-" * lost + "+" * (60 - lost), baseline=None, gate=budget)
        flags = ["--baseline", f"{lost - 5}.json"] if lost else ["--no-baseline"]
        verdicts.append(project.run(*flags, "--output", f"{lost}.json")["verdict"])
    assert verdicts == ["passed", "passed", "blocked"]


def test_a_blocked_run_prints_its_regressions_and_not_its_old_failures(project):
    begin(project, "---" + "+" * 9, "--output", "first.json")
    suite(project, "-" * 9 + "+++", gate={"max_regressions": 0})
    said = project.cli("run", "suite.yaml", "--baseline", "first.json", code=1).stdout
    assert "regressed c3" in said and "before  3\n    now     no" in said and "fail c0" not in said


def test_a_policys_file_survives_a_new_case_and_its_regression_stands(project):
    def policy(pattern, *cases):
        project.write("policy.yaml", {"id": "p", "rules": [rule(pattern)]})
        project.suite(
            {"type": "policy", "path": "policy.yaml"}, [*cases], graders=["label"], **GATED
        )

    old = {"id": "a", "input": "my secret", "expected": "block"}
    new = {"id": "0", "input": "hi", "expected": "allow"}
    policy("secret", old)
    project.run("--no-baseline", code=0)
    before = accept(project)[1]
    policy("secret", new, old)
    project.run(code=0)
    assert before[1] in accept(project)[1]
    policy("other", new, old)
    report = project.run(code=1)
    assert (report["comparison"]["confirmed"], report["reruns"]) == (["a"], [])


def test_a_sample_retires_no_case_that_it_left_out(project):
    begin(project, "+" * 9)
    suite(project, "-" * 9)
    assert "truegate baseline" not in project.cli("run", "suite.yaml", "--sample", 4, code=1).stdout
    assert "leaves out 5 of" in project.refusal("baseline", "last", "--output", "baseline.jsonl")
