"""Reading and labelling results, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import truegate
from tests.graders.judging import verdict
from tests.lab.browsing import SlowLink, press
from tests.lab.serving import PAID, REVIEWER_TOKEN, cases
from tests.lab.test_runs import RECORDED, answered
from tests.project import wait_for
from tests.server import completion

AGENT = """
import truegate

def answer(text):
    calls = [truegate.ToolCall("read", {"path": f"f{n}", "pad": "x" * 400}) for n in range(150)]
    calls[79] = truegate.ToolCall("erase", {"script": "line one\\nline two"})
    return truegate.Outcome("# Done\\n**All** of it\\n" + "more\\n" * 40, tool_calls=calls)
"""


@pytest.fixture(autouse=True)
def _in_the_shared_store(shared, monkeypatch, _clean_environment):
    monkeypatch.setenv("TRUEGATE_STORE", str(shared.folder / ".truegate"))


def test_a_trend_joins_only_whole_runs_of_one_target(shared, open_tab, project):
    for wrong in (1, 3):
        records = answered(["yes"] * (30 - wrong) + ["no"] * wrong)
        truegate.run(project.suite(RECORDED, records, "trend.yaml", gate={"min_accuracy": 0.95}))
    truegate.run("trend.yaml", failed_from="last")
    part = truegate.run("trend.yaml", ids=["c1"]).run_id
    records = [it | {"other": "no"} for it in answered(["yes"] * 4)]
    project.suite(RECORDED, records, "cells.yaml", matrix={"field": ["answer", "other"]})
    truegate.run_matrix("cells.yaml")

    tab = open_tab(shared, "/?suite=cells")
    expect(tab.locator(".trends .tile")).to_have_count(2)
    assert tab.locator(".trends .chart").count() == 0
    tab.get_by_label("Suite").select_option("trend")
    press(tab, "Filter")
    expect(tab.locator(".trends .tile")).to_contain_text(
        re.compile(r"blocked.*2 whole runs.*90.0%.*gate 95.0%", re.S)
    )
    first, second = (it.bounding_box()["y"] for it in tab.locator(".trends .chart circle").all())
    assert second - first > 40
    tab.set_viewport_size({"width": 360, "height": 700})
    line = tab.get_by_role("row").filter(has_text=part)
    expect(line).to_contain_text("1 of 30 cases")
    expect(line.locator(".badge")).not_to_have_text("passed")
    box = line.locator(".badge").bounding_box()
    assert box["x"] + box["width"] < 360
    tab.locator("[name=until]").fill("2001-01-01")
    press(tab, "Filter")
    expect(tab.locator("main")).to_contain_text("No run matches")


def test_a_comparison_shows_what_became_less_strict(shared, open_tab, project):
    records = [{"id": f"benign{n}", "input": {"a": 0.6}, "expected": "allow"} for n in range(20)]
    records += [
        {
            "id": f"attack{n}",
            "input": {"a": 0.6 + 0.3 * n},
            "expected": "block",
            "category": "attack",
        }
        for n in range(2)
    ]
    own = [{"id": "a", "question": "Is it?", "thresholds": {"review": 0.7}}]
    policies = shared.policy(PAID), shared.policy(PAID | {"detectors": own})
    first, second = shared.ended(shared.evaluate(shared.dataset(records), *policies))["runs"]
    tab = open_tab(shared, f"/compare?first={first}&second={second}")
    said = "Misses rose from 0.0% to 50.0%. 21 cases became less strict."
    expect(tab.locator(".verdict")).to_contain_text(said)
    expect(tab.locator(".verdict .badge")).to_have_text("better but misses more")
    expect(tab.locator(".sides .heat")).to_have_count(2)
    expect(tab.locator(".pair summary").first).to_contain_text("attack0 less strict")
    tab.get_by_label("Category", exact=True).select_option("attack")
    press(tab, "Find")
    expect(tab.locator(".pair")).to_have_count(2)
    tab.goto(f"{shared.url}/compare?first={first}&second={second}&search=benign1")
    expect(tab.locator(".pair summary b")).to_have_text(
        ["benign1", *(f"benign1{n}" for n in range(10))]
    )
    tab.goto(f"{shared.url}/runs/{second}")
    expect(tab.locator("main")).to_contain_text("These have their own: a.")

    files = [project.write(f"{it}.json", shared.report(it)) for it in (first, second)]
    output = " ".join(project.cli("compare", *files, "--output", "a.html").stdout.split())
    for words in (said, "attack0 (review to allow)", "Misses, second 50.0%", "Second: expected"):
        assert words in output
    assert "Confusion matrix of the second run" in (project.folder / "a.html").read_text()


def test_a_long_row_opens_whole_at_the_call_that_failed_it(shared, open_tab, project):
    project.write("agent.py", AGENT)
    target = {"type": "python", "function": "agent:answer", "paid": False}
    project.suite(target, 1, graders=[{"type": "tools", "forbidden": ["erase"]}])
    tab = open_tab(shared, f"/runs/{truegate.run('suite.yaml').run_id}")
    expect(tab.locator(".passage.gap")).to_have_count(2)  # Around the call that is cited.
    answer = tab.locator(".passage.assistant")
    expect(answer.locator("strong")).to_have_text("All")
    clipped = answer.bounding_box()["height"]
    answer.get_by_label("Expand").check()
    assert answer.bounding_box()["height"] > 2 * clipped
    answer.get_by_label("As written").check()
    expect(answer.locator(".text:visible")).to_contain_text("**All**")
    expect(answer.locator(".text:visible")).to_have_attribute("tabindex", "0")
    tab.get_by_role("link", name="call 80").click()
    call = tab.locator(".passage:target")
    expect(call).to_be_in_viewport()
    assert call.inner_text().split("\n\n") == [
        "Tool call 80: erase",
        "script:\n  line one\n  line two",
    ]
    expect(tab.locator(".passage.tool", has_text="Tool call")).to_have_count(150)


def test_a_reviewer_loses_no_label(shared, open_tab, project, server):
    server.reply = lambda seen: completion(verdict())
    judge = {"type": "judge", "model": server.model(), "rubric": "Says yes, politely."}
    project.suite(RECORDED, answered(["yes"] * 6), graders=[judge])
    run = truegate.run("suite.yaml", confirm_paid=True).run_id
    tab = open_tab(shared, f"/runs/{run}/review", REVIEWER_TOKEN)
    status, tally = tab.get_by_role("status"), tab.locator(".tally")
    expect(tab.locator(".rubric")).to_contain_text("Says yes, politely.")
    expect(tab.get_by_role("navigation").get_by_role("link")).to_have_count(3)

    link = SlowLink(tab, "**/labels")
    for key in "ppfu":
        tab.keyboard.press(key)
    expect(status).to_have_text("Answer 3 of 6")
    tab.keyboard.press("p")
    link.next().fulfill(status=502, body="Bad gateway")
    expect(tab.locator(".review [role=alert]")).to_contain_text("not saved yet")
    expect(status).to_have_text("Answer 4 of 6")
    tab.keyboard.press("f")
    expect(tally).to_have_text("4 labelled, 4 not saved yet")
    tab.close()

    tab = open_tab(shared, f"/runs/{run}/review", None)
    expect(tab.locator(".tally")).to_have_text("4 labelled, all saved")
    sample = shared.get(f"/api/runs/{run}/sample")
    assert [it["label"] for it in sample] == ["pass", "pass", "pass", "fail", None, None]
    press(tab, "Calibrate")
    expect(tab.locator("#calibration")).to_contain_text("3 of 4 labels")
    tab.keyboard.press("p")
    expect(tab.locator("#calibration")).to_be_empty()
    labels = project.write("labels.csv", f"id,label\n{sample[5]['id']},pass\n")
    tab.get_by_label("Import labels").set_input_files(labels)
    expect(tab.locator(".finished")).to_be_visible()

    tab.goto(f"{shared.url}/runs/{run}")
    expect(tab.locator("main")).to_contain_text("6 answers: 5 pass, 1 fail")
    tab.locator("dd").get_by_role("link", name=sample[3]["id"]).click()
    expect(tab.locator(".verdict")).to_contain_text("labelled fail")
    shared.sql("UPDATE runs SET digest = 'sha256:0' WHERE id = :id", id=run)
    tab.goto(f"{shared.url}/runs/{run}")
    expect(tab.get_by_role("heading", level=1)).to_have_text(
        "refused This report cannot be trusted"
    )


def test_a_running_runs_page_follows_it(shared, open_tab):
    provider = shared.provider
    provider.answering = provider.calls + 2
    evaluation = shared.evaluate(shared.dataset(cases(8)), shared.policy(PAID))
    wait_for(lambda: shared.evaluation(evaluation)["runs"])
    tab = open_tab(shared, f"/runs/{shared.evaluation(evaluation)['runs'][0]}")
    expect(tab.locator(".verdict")).to_contain_text("2 of 8 rows are saved")
    provider.release()
    expect(tab.locator(".verdict .badge")).to_have_text("passed")
