"""A policy owner's day, in Chromium."""

import json

from playwright.sync_api import expect

import truegate
from tests.lab.browsing import go, press
from tests.lab.serving import PAID, TOKEN, cases, jsonl


def test_import_publish_evaluate_cancel_resume_compare_and_export(lab, open_tab, provider, project):
    tab = open_tab(lab, token=None)
    for token in ("wrong", TOKEN):
        tab.get_by_label("Token").fill(token)
        tab.get_by_role("button", name="Sign in").click()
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
    [evaluation] = lab.get("/api/evaluations")["items"]
    for first, second in (evaluation["runs"], evaluation["runs"][::-1]):
        tab.goto(f"{lab.url}/compare?first={first}&second={second}")
        expect(main).to_contain_text(
            "is unfinished, so it cannot be compared: 9 of its 20 rows ran"
        )
        assert tab.locator(".verdict").count() == 0
    press(tab, "Resume its evaluation")
    tab.get_by_label("I agree to up to 39 paid calls").check()
    press(tab, "Resume")
    press(tab, "Compare the two")
    assert provider.calls == 1 + 40
    expect(tab.locator(".tabs")).to_contain_text("Regressed 5 Same 15")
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
