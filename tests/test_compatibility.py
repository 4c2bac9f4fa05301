"""What was public stays so, and what was stored opens. Add to the fixtures; never remake them."""

import shutil

import pytest

import truegate
from tests.project import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
PUBLIC = """
Calibration Case Comparison ConsentRequired Decision Outcome Policy Quarantined Refused Report Row
Score StoreLost Suite ToolCall TruegateError Usage Variants calibrate compare evaluate_policy
evaluate_policy_async load_policy load_report regrade regrade_async resume resume_async run run_async
run_matrix run_matrix_async save_comparison save_matrix save_report
"""


def test_the_public_names():
    assert truegate.__all__ == PUBLIC.split()
    assert all(getattr(truegate, name).__name__ == name for name in truegate.__all__)


def test_a_stored_report_verifies_and_exports_as_it_was(project):
    report = truegate.load_report(FIXTURES / "report-1.json")
    assert (report.verdict, report.summary.accuracy, report.comparison.regressed) == (
        "blocked",
        0.5,
        2,
    )
    assert [row.status for row in report.rows] == ["pass", "fail", "indeterminate", "pass"]
    for ending in ("json", "html", "md", "xml", "csv"):
        truegate.save_report(report, f"report.{ending}")
    assert (project.folder / "report.json").read_bytes() == (
        FIXTURES / "report-1.json"
    ).read_bytes()


@pytest.mark.parametrize("store", ["store-0001.db", "store-0003.db"])
def test_a_store_opens_whole_and_its_stopped_run_resumes(project, store):
    shutil.copytree(FIXTURES / "suite", project.folder, dirs_exist_ok=True)
    project.write(".truegate/truegate.db", (FIXTURES / store).read_bytes())
    stopped, complete = (
        line.split()[0] for line in project.cli("runs", code=0).stdout.splitlines()[1:]
    )
    assert [row.output for row in truegate.load_report(complete).rows] == [
        "Paris",
        "Quito",
        "Lima",
        "東京",
    ]
    assert truegate.load_report(stopped).status == "stopped"
    report = truegate.resume(stopped, confirm_paid=True, max_cost=1)
    assert (report.summary.passed, report.spend.answer_calls, report.spend.cost_usd) == (4, 4, 0.4)
    project.cli("round", "show", "first", "--output", "round.json", code=0)
    assert project.read("round.json")["answer_calls"] == 8


def test_the_labs_part_of_a_store_opens(project, unstarted):
    project.write(".truegate/truegate.db", (FIXTURES / "store-0003.db").read_bytes())
    unstarted.environment["TRUEGATE_KEY"] = "the key of the fixture"
    lab = unstarted.start()
    [dataset], [evaluation] = lab.get("/api/datasets"), lab.get("/api/evaluations")["items"]
    assert [it["input"] for it in lab.get(f"/api/datasets/{dataset['id']}/cases")["items"]] == [
        "hello",
        "drop table",
    ]
    assert lab.report(evaluation["runs"][0])["summary"]["passed"] == 2
    assert "pass" in [it["label"] for it in lab.get(f"/api/runs/{evaluation['runs'][0]}/sample")]
    assert (
        lab.post("/v1/classify", {"policy": "local", "input": "refund", "application": "shop"})[
            "action"
        ]
        == "review"
    )
    assert [it["action"] for it in lab.get("/api/decisions")["items"]] == ["review", "block"]
