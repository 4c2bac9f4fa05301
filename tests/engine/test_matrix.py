"""Several runs under one consent and one cap."""

import pytest
from aiohttp import web

import truegate
from tests.engine.test_resume import killed_run
from tests.engine.test_rounds import RUN, open_round
from tests.engine.test_spend import PRICED
from tests.server import completion

MATRIX = {"model": ["a", "b"], "tone": ["kind", "curt"]}


def matrix_suite(project, server, cases=2, **settings):
    target = server.model(system="Be {{ tone }}.", **settings)
    del target["model"]
    project.suite(target, cases, matrix=MATRIX)


def test_each_cell_is_a_run_with_its_own_settings_and_variables(project, server):
    server.reply = lambda seen: completion(seen.prompt if seen.body["model"] == "a" else "no")
    matrix_suite(project, server)
    said = project.cli(*RUN, "--output", "report.json", code=1).stdout
    assert said.index("8 planned. These are turns, not provider calls") < said.index("Verdict")
    sent = {(seen.body["model"], seen.body["messages"][0]["content"]) for seen in server.requests}
    assert sent == {(model, f"Be {tone}.") for model in "ab" for tone in MATRIX["tone"]}
    listing = project.read("report.json")
    assert listing["verdict"] == "blocked"
    assert [run["verdict"] for run in listing["runs"]] == ["passed", "passed", "blocked", "blocked"]
    reports = [truegate.load_report(run["report"]) for run in listing["runs"]]
    assert len({report.plan.target["digest"] for report in reports}) == 4


def test_consent_and_caps_cover_the_whole_matrix(project, server):
    matrix_suite(project, server, **PRICED)
    assert "up to 184 paid calls" in project.refusal("run", "suite.yaml")
    assert "needs 8 calls" in project.refusal(*RUN, "--max-calls", 7)
    open_round(project, "--max-answer-calls 7")
    assert "needs 8 calls" in project.refusal(*RUN, "--round", "r")
    assert not server.requests
    project.cli(*RUN, "--max-cost", 0.3, code=1)
    assert len(server.requests) == 5
    project.cli("resume", "--confirm-paid", "--max-cost", 1, code=0)
    assert len(server.requests) == 8


def test_a_killed_matrix_resumes_whole(project, server):
    matrix_suite(project, server, 8)
    project.write("suite.yaml", project.read("suite.yaml") | {"matrix": MATRIX | {"model": ["a"]}})
    killed_run(project, server)
    project.cli("resume", "--confirm-paid", code=0)
    assert len(server.requests) == 16 + 4


def test_one_cells_outage_leaves_the_others_running(project, server):
    server.reply = lambda seen: (
        web.Response(status=404) if seen.body["model"] == "a" else completion(seen.prompt)
    )
    matrix_suite(project, server, 60)
    with pytest.raises(truegate.Refused, match="run_matrix"):
        truegate.run("suite.yaml", confirm_paid=True)
    reports = truegate.run_matrix("suite.yaml", confirm_paid=True, concurrency=2)
    assert [report.status for report in reports] == ["stopped", "stopped", "complete", "complete"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("matrix.model=[]", "matrix"),
        ("matrix.model=[a, a]", "appears twice"),
        ("matrix.max_tokens=[0]", "--set matrix.max_tokens: target.max_tokens"),
        (f"matrix.n={list(range(26))}", "over the limit of 100"),
        ("target.model=c", "the matrix sets this"),
    ],
)
def test_a_matrix_that_cannot_work_is_refused(project, server, flag, message):
    matrix_suite(project, server)
    assert message in project.refusal(*RUN, "--set", flag)


def test_a_value_that_changes_nothing_is_pointed_out(project, server):
    project.suite(server.model(), matrix={"modle": ["a", "b"]})
    assert "'modle' changes nothing" in project.cli("run", "suite.yaml", "--dry-run", code=0).stdout


def test_compare_sets_every_cell_beside_the_first(project, server):
    wrong = {"a": range(10), "b": range(2), "c": range(9), "=d": range(4)}

    def reply(seen):
        return completion(
            "no" if int(seen.prompt[1:]) in wrong[seen.body["model"]] else seen.prompt
        )

    server.reply = reply
    project.suite(server.model(), 20, matrix={"model": list(wrong)})
    project.run(code=1)
    files = [word for it in ("json", "md", "html", "csv", "xml") for word in ("-o", f"all.{it}")]
    said = project.cli("compare", "report.json", *files, code=0).stdout
    assert said == project.cli("compare", "last", code=0).stdout and "better than a: b." in said
    found = project.read("all.json")
    changes = [it["change"] for it in found["variants"][1:]]
    assert [it["difference"] for it in changes] == [0.4, 0.05, 0.3]
    assert [it["p_value"] for it in changes] == pytest.approx([2**-7, 1, 2**-5])
    assert [it["holm_p_value"] for it in changes] == pytest.approx([3 * 2**-7, 1, 2 * 2**-5])
    assert [it["finding"] for it in changes] == ["better", "cannot_tell", "cannot_tell"]
    assert (found["differing"], found["grid"][0]["case_id"], len(found["grid"])) == (8, "c2", 20)
    assert [it["passed"] for it in found["grid"][0]["results"]] == [0, 1, 0, 0]
    assert ",'=d," in (project.folder / "all.csv").read_text("utf-8")
    three = truegate.compare(*(f"report-{n}.json" for n in (1, 2, 3)))
    assert three.variants[1].change.holm_p_value == pytest.approx(2 * 2**-7)
