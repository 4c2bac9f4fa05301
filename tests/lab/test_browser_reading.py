"""A row's page, the grid of a matrix and the trends of metrics, in Chromium."""

import re
import shlex

import pytest
from playwright.sync_api import expect

import truegate
from tests.lab.browsing import press
from tests.lab.serving import REVIEWER_TOKEN
from tests.lab.test_runs import RECORDED, answered
from tests.project import ROOT


@pytest.fixture(autouse=True)
def _in_the_shared_store(shared, monkeypatch, _clean_environment):
    monkeypatch.setenv("TRUEGATE_STORE", str(shared.folder / ".truegate"))


def test_a_failed_row_shows_its_steps_takes_a_label_and_gives_its_command(
    shared, open_tab, project
):
    wrong = {"graders.2": {"type": "contains", "value": "kettle's"}}
    run = truegate.run(ROOT / "examples/agent/suite.yaml", set=wrong).run_id
    tab = open_tab(shared, f"/runs/{run}/rows/1")
    steps = r"cancel order A1.*Model call 1.*get_order.*Shall I.*Yes\..*cancel_order.*Final state.*does not contain"
    expect(tab.locator(".whole-row")).to_contain_text(re.compile(steps, re.S))

    expect(tab.locator("main .eyebrow")).to_contain_text("replayed")

    press(tab, "Label it pass")
    expect(tab.locator("header .marks")).to_contain_text("labelled pass")
    press(tab, "Take the label back")
    expect(tab.get_by_text("labelled pass")).to_have_count(0)

    _, *words = shlex.split(tab.locator(".command").inner_text())
    project.start(*words, "--output", "again.json").communicate()
    assert [(it["case_id"], it["status"]) for it in project.read("again.json")["rows"]] == [
        ("cancel", "fail")
    ]

    reviewer = open_tab(shared, f"/runs/{run}/rows/1", REVIEWER_TOKEN)
    expect(reviewer.get_by_role("button", name="Label it fail")).to_be_visible()
    assert "suite.yaml" not in reviewer.content()


def test_confirmed_and_flaky_cases_are_told_apart(shared, open_tab, project):
    project.write("app.py", "def answer(q): return q")
    project.suite({"type": "python", "function": "app:answer", "paid": False})
    baseline = truegate.run("suite.yaml")
    code = "seen = []\ndef answer(q):\n    seen.append(q)\n    return 'no' if q == 'q1' or (q == 'q2' and seen.count(q) == 1) else q"
    project.write("app.py", code)
    run = truegate.run(
        "suite.yaml", baseline=baseline, gate={"block_if_worse": True, "confirm": 3}
    ).run_id
    expect(open_tab(shared, f"/runs/{run}").locator("main")).to_contain_text(
        re.compile(r"confirmed.*c1.*flaky.*c2", re.S | re.I)
    )
    for position, finding, reruns in [(1, "confirmed", 3), (2, "flaky", 1)]:
        tab = open_tab(shared, f"/runs/{run}/rows/{position}")
        expect(tab.locator("header .marks")).to_contain_text(finding)
        expect(tab.get_by_text(re.compile(r"^Rerun \d"))).to_have_count(reruns)


def test_a_matrixs_grid_leads_to_each_answer(shared, open_tab, project):
    records = [
        it | {"other": "<b>no</b>" if at == 2 else "yes"}
        for at, it in enumerate(answered(["yes"] * 4))
    ]
    project.suite(RECORDED, records, "grid.yaml", matrix={"field": ["answer", "other"]})
    tab = open_tab(shared, f"/runs/{truegate.run_matrix('grid.yaml')[0].run_id}")
    press(tab, "Variants")
    tab.locator("a.badge.fail").click()
    expect(tab.locator(".rows")).to_contain_text("<b>no</b>")
    press(tab, "Open this row's page")
    assert 'matrix={"field":["other"]}' in tab.locator(".command").inner_text()


def test_a_metrics_trend_has_its_band_and_its_gate_line(shared, open_tab, project):
    for order in ("score", "name"):
        run = truegate.run(ROOT / "examples/rag/suite.yaml", set={"target.options.order": order})
    tab = open_tab(shared, f"/runs/{run.run_id}")
    press(tab, "Trends")
    chart = tab.get_by_role("img", name="Mean of mrr")
    expect(chart).to_contain_text("gate min 0.9")
    kept, broken = (it.bounding_box()["y"] for it in chart.locator("circle").all())
    assert kept < chart.locator("line.gate").bounding_box()["y"] < broken
    assert chart.locator("polygon").bounding_box()["height"] > 20
