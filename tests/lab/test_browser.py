"""A policy owner's day, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

import truegate
from tests.lab.serving import PAID, TOKEN, cases, jsonl
from tests.project import wait_for

expect.set_options(timeout=30_000)


@pytest.fixture
def tab(lab, browser):
    """Signed in. It must raise no error, break no security policy and ask no other server."""
    tab, problems = browser.new_page(), []
    tab.on("pageerror", problems.append)
    tab.on("console", lambda it: "Failed to load resource" in it.text or problems.append(it.text))
    tab.on("request", lambda it: it.url.startswith(lab.url) or problems.append(it.url))
    tab.on("dialog", lambda it: it.accept())
    tab.goto(lab.url)
    for token in ("wrong", TOKEN):
        tab.get_by_label("Token").fill(token)
        tab.get_by_role("button", name="Sign in").click()
    expect(tab.get_by_role("heading", name="Runs", exact=True)).to_be_visible()
    yield tab
    assert problems == []


def press(tab, name):
    tab.locator("main").locator("button, a, summary").filter(has_text=name).first.click()


def go(tab, section):
    tab.get_by_role("navigation").get_by_role("link", name=section).click()


def test_import_publish_evaluate_cancel_resume_compare_and_export(lab, tab, provider, project):
    main = tab.locator("main")
    press(tab, "Import a dataset")
    expect(main).to_contain_text("Do not import production secrets")
    tab.get_by_label("Or paste them").fill(jsonl(cases(1)) + "{oops")
    expect(main).to_contain_text("pasted.jsonl:2: not valid JSON")
    chosen = project.write("injections.jsonl", cases(20))
    tab.get_by_label("Choose a file").set_input_files(chosen)
    expect(tab.locator("#preview")).to_contain_text("20 cases")
    press(tab, "Import")
    assert (tab.locator(":checked[name=retention_days]").count(), lab.get("/api/datasets")) == (
        0,
        [],
    )
    tab.get_by_label("7 days").check()
    press(tab, "Import")
    expect(main).to_contain_text("6 d 23 h")

    go(tab, "Policies")
    press(tab, "New policy")
    editor = tab.locator("[name=yaml]")
    editor.fill("id: paid\nrulez: []")
    expect(main).to_contain_text("policy:2: rulez: unknown key")
    editor.fill(json.dumps(PAID, indent=1))
    tab.locator("[name=input]").fill('{"a": 0.6}')
    tab.get_by_label("Read it as JSON").check()
    tab.get_by_label("I agree to one paid call").check()
    press(tab, "Try")
    expect(tab.locator("#decision .badge")).to_have_text("review")
    press(tab, "Save as a draft")
    press(tab, "Publish")
    expect(main).to_contain_text("Not in production")
    press(tab, "Edit")
    editor.fill(editor.input_value().replace('"pattern": "sk-"', '"pattern": "text 1"'))
    press(tab, "Save as a draft")
    expect(tab.locator(".added")).to_contain_text('"pattern": "text 1"')
    press(tab, "Publish")
    expect(main).to_contain_text("Serve revision 2")

    provider.answering = 1 + 5
    press(tab, "Evaluate")
    expect(main).to_contain_text("I agree to up to 24 paid calls")
    tab.get_by_label("I agree to up to").check()
    tab.get_by_label("Compare it with").select_option(label="paid, revision 1")
    expect(tab.get_by_label("I agree to up to 48 paid calls")).not_to_be_checked()
    for said in ("moving alias", "The price is unknown"):
        expect(main).to_contain_text(said)
    tab.get_by_label("I agree to up to").check()
    press(tab, "Start")
    expect(main).to_contain_text("5 of 40 rows saved")
    press(tab, "Cancel")
    expect(main).to_contain_text("Calls in flight are finishing")
    provider.release()
    expect(main).to_contain_text("may be charged twice")
    expect(main).to_contain_text("9 of 40 rows saved")
    tab.get_by_label("I agree to up to 39 paid calls").check()
    press(tab, "Resume")
    press(tab, "Compare the two")
    assert provider.calls == 1 + 40
    expect(main).to_contain_text("5 regressed, 15 same")
    expect(tab.locator(".pair").first).to_contain_text("text 10")

    press(tab, "paid on injections")
    expect(tab.get_by_role("img", name="False positives and misses")).to_be_visible()
    expect(main).to_contain_text("match the report's digest")
    press(tab, "Export")
    with tab.expect_download() as download:
        press(tab, "JSON")
    download.value.save_as(project.folder / "export.json")
    assert truegate.load_report("export.json").summary.passed == 20

    tab.set_viewport_size({"width": 360, "height": 700})
    for section in ("Runs", "Compare", "Spend", "Evaluations", "Policies", "Gateway", "Datasets"):
        go(tab, section)
        expect(tab.get_by_role("heading", level=1)).to_have_text(section)
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
    press(tab, "injections")
    press(tab, "Delete")
    expect(main).to_contain_text("No datasets yet")


def test_labelling_by_keyboard(lab, tab, project):
    project.suite({"type": "recorded", "field": "input"}, 6)
    run = truegate.run("suite.yaml").run_id
    tab.goto(f"{lab.url}/runs/{run}/review")
    for key in ("p", "p", "f", "ArrowLeft", "ArrowLeft", "f"):
        tab.keyboard.press(key)

    def labels():
        return [it["label"] for it in lab.get(f"/api/runs/{run}/sample")]

    wait_for(
        lambda: labels() == ["pass", "fail", "fail", None, None, None] or tab.wait_for_timeout(20)
    )
    tab.reload()
    expect(tab.get_by_role("status")).to_have_text("Answer 4 of 6")
    press(tab, "Calibrate")
    expect(tab.locator("#calibration")).to_contain_text("1 of 3 labels")

    lab.sql("UPDATE runs SET digest = 'sha256:0'")
    tab.goto(f"{lab.url}/runs/{run}")
    expect(tab.get_by_role("heading", level=1)).to_have_text(
        "refused This report cannot be trusted"
    )


def test_an_application_is_made_edited_and_deleted(lab, tab):
    go(tab, "Policies")
    press(tab, "New application")
    tab.locator("[name=id]").fill("shop")
    tab.locator("[name=rules]").fill("- {id: a, match: regex, pattern: '(', action: block}")
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("rules:1")
    tab.locator("[name=rules]").fill(
        '- {id: "007", match: equals, pattern: "\\u202e no: \\\\", action: block}'
    )
    press(tab, "Save")
    for button in ("Save", "Delete"):
        press(tab, "shop")
        assert lab.get("/api/applications/shop")["rules"] == [
            {"id": "007", "match": "equals", "pattern": "\u202e no: \\", "action": "block"}
        ]
        press(tab, button)
        expect(tab.get_by_role("heading", level=1)).to_have_text("Policies")
    lab.get("/api/applications/shop", 404)
