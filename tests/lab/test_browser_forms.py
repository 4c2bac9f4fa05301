"""The forms, in Chromium: with awkward files, Back, reload, two tabs and a slow link."""

import json

from aiohttp import web
from playwright.sync_api import expect

from tests.lab.browsing import SlowLink, go, press
from tests.lab.serving import LOCAL, PAID, PRICED, TOKEN, cases

RULE = "- {id: %s, match: contains, pattern: x, action: block}\n"


def stored_in_the_browser(tab):
    return tab.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")


def test_an_import_stores_what_it_previewed(shared, open_tab, project):
    tab = open_tab(shared, "/new/dataset")
    preview, chooser = tab.locator("#preview"), tab.get_by_label("Choose a file")
    tab.get_by_label("Or paste them").fill("input\texpected\npasted, cell\tallow\n")
    expect(preview).to_contain_text("pasted, cell")

    chooser.set_input_files(project.write("first.csv", "input,expected\na,allow,x\nb\n"))
    expect(tab.locator(".chosen")).to_contain_text(
        "first.csv, and not the pasted text", use_inner_text=True
    )
    expect(preview.locator(".notice")).to_have_count(2)
    chooser.set_input_files(project.write("first.csv", "input,expected\nmended,allow\n"))
    expect(preview).to_contain_text("mended")

    sheet = "prompt;label\nhello;Safe\nhi;safe\ndrop it;un.safe\n"
    chooser.set_input_files(project.write("second.csv", sheet.encode("utf-8-sig")))
    expect(tab.locator("[name=name]")).to_have_value("second")
    tab.locator("#column-input").select_option(label="prompt")
    tab.locator("#column-expected").select_option(label="label")
    expect(preview.get_by_role("row").nth(1)).to_contain_text("safe2")
    tab.get_by_label("Action for safe").select_option("allow")
    tab.get_by_label("Action for un.safe").select_option("block")
    project.write("second.csv", "prompt;label\nchanged on disk;safe\n")
    tab.get_by_label("1 day").check()
    assert stored_in_the_browser(tab) == "[{},{}]"
    press(tab, "Import 3 cases")
    expect(tab.get_by_role("heading", level=1)).to_have_text("second, version 1")
    expect(tab.locator("main")).to_contain_text("2 allow, 0 review, 1 block")


def test_consent_after_back_is_for_what_runs_and_start_acts_once(shared, open_tab):
    dataset = shared.dataset(cases(4), "back")
    shared.policy(LOCAL | {"id": "a-free"})
    shared.policy(PRICED | {"id": "b-paid"})
    tab = open_tab(shared, f"/new/evaluation?dataset={dataset}&policy=a-free")
    estimate = tab.locator("#estimate")
    expect(estimate).to_contain_text("with no paid call")
    tab.get_by_label("Least accuracy").fill("150")
    expect(estimate).to_contain_text("Least accuracy: Value must be less than or equal to 100")
    tab.get_by_label("Least accuracy").fill("")
    tab.locator("[name='policies[]']").first.select_option(label="b-paid, revision 1")
    tab.get_by_label("I agree to up to 8 paid calls").check()
    go(tab, "Spend")
    tab.go_back()
    expect(tab.get_by_label("I agree to up to 8 paid calls")).not_to_be_checked()
    expect(estimate).to_contain_text(shared.provider.url)

    tab.get_by_label("I agree").check()
    link, before = SlowLink(tab, "**/api/evaluations"), shared.provider.calls
    tab.get_by_role("button", name="Start").dblclick()
    (first := link.next()).fetch()
    first.abort()  # The lab has acted, and its reply is lost.
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    assert link.held == []
    link.close()
    press(tab, "Start")
    expect(tab.locator("main")).to_contain_text("4 of 4 rows saved")
    made = [it for it in shared.get("/api/evaluations")["items"] if it["dataset"] == "back"]
    assert (len(made), shared.provider.calls - before) == (1, 4)


def test_failed_calls_are_explained_and_only_they_are_redone(shared, open_tab):
    server, working, before = shared.server, shared.server.reply, shared.provider.calls
    server.reply = lambda seen: (
        web.Response(status=401) if seen.number <= before + 3 else working(seen)
    )
    evaluation = shared.evaluate(shared.dataset(cases(8), "flaky"), shared.policy(PAID))
    assert shared.ended(evaluation)["errors"] == 3
    tab = open_tab(shared, f"/evaluations/{evaluation}")
    main = tab.locator("main")
    for said in (
        "complete with errors",
        "3 rows: the provider failed: HTTP 401",
        "refused the key",
    ):
        expect(main).to_contain_text(said)
    tab.get_by_label("I agree to up to").check()
    press(tab, "Redo the failed calls")
    expect(tab.locator(".runs .badge")).to_have_text("passed")
    assert shared.provider.calls - before == 8 + 3


def test_two_tabs_lose_no_rule_and_no_draft(shared, open_tab):
    tab = open_tab(shared, "/new/application")
    rules, alert = tab.locator("[name=rules]"), tab.get_by_role("alert")
    tab.locator("[name=id]").fill("default")
    rules.fill("# Why\n" + RULE % "a")
    press(tab, "Save")
    expect(alert).to_contain_text("'default' exists")
    tab.locator("[name=id]").fill("shop")
    press(tab, "Save")
    press(tab, "shop")
    expect(rules).to_have_value("# Why\n" + RULE % "a")
    rules.fill(RULE % "mine")

    other = open_tab(shared, "/applications/shop")  # This signs in again.
    other.locator("[name=rules]").fill(RULE % "theirs")
    press(other, "Save")
    expect(other.get_by_role("heading", level=1)).to_have_text("Policies")
    press(tab, "Save")
    expect(alert).to_contain_text("has changed since you read it. Nothing was changed. Reload")
    tab.reload()
    expect(rules).to_have_value(RULE % "mine")
    expect(tab.locator(".restored")).to_contain_text("id: theirs")
    rules.fill(RULE % "theirs" + RULE % "mine")
    press(tab, "Save")
    press(tab, "shop")
    assert [it["id"] for it in shared.get("/api/applications/shop")["rules"]] == ["theirs", "mine"]
    expect(tab.locator(".restored")).to_be_hidden()
    press(tab, "Delete")
    expect(tab.get_by_role("heading", level=1)).to_have_text("Policies")
    shared.get("/api/applications/shop", 404)

    open_tab(shared)
    cookies = tab.context.cookies()
    other.get_by_role("button", name="Sign out").click()
    expect(other.get_by_label("Token")).to_be_visible()
    tab.context.add_cookies(cookies)
    tab.goto(f"{shared.url}/new/dataset?name=deep")
    tab.get_by_label("Token").fill(TOKEN)
    tab.get_by_role("button", name="Sign in").click()
    expect(tab.locator("[name=name]")).to_have_value("deep")


def test_a_policy_is_tried_served_under_a_cap_and_taken_back(shared, open_tab):
    shared.policy(LOCAL | {"id": "live"})
    tab = open_tab(shared, "/new/policy")
    main, editor = tab.locator("main"), tab.locator("[name=yaml]")
    editor.fill(text := json.dumps(PRICED | {"id": "live"}))
    expect(main).to_contain_text("for pay")
    tab.locator("[name=input]").fill("private words")
    press(tab, "Try")
    expect(main).to_contain_text("To agree, tick the box.")
    tab.get_by_label("I agree to one paid call").check()
    press(tab, "Try")
    expect(tab.locator("#decision .badge")).to_have_text("allow")
    tab.locator("[name=input]").fill("other private words")
    expect(tab.locator("#decision")).to_be_empty()
    assert "private words" not in stored_in_the_browser(tab)
    press(tab, "Save as a draft")
    expect(main).to_contain_text("The policy 'live' exists")

    tab.goto(f"{shared.url}/new/policy?id=live&revision=1")
    editor.fill(text)
    tab.get_by_role("button", name="Save as a draft").dblclick()
    press(tab, "Publish")
    expect(main).to_contain_text("Not in production")
    history = shared.get("/api/policies/live")
    assert (len(history["revisions"]), history["serving"]) == (2, 1)
    tab.get_by_label("I agree to paid calls").check()
    press(tab, "Serve revision 2")
    expect(main).to_contain_text("Fill in the most calls")
    tab.locator("#serve").get_by_label("Most dollars a day").fill("2.5")
    press(tab, "Serve revision 2")
    expect(main).to_contain_text("decides by revision 2")
    assert [shared.classify("live", "hi")["indeterminate"] for _ in range(2)] == [False, True]
    press(tab, "Go back to revision 1")
    press(tab, "Serve revision 1")
    expect(main).to_contain_text("decides by revision 1")
    assert shared.classify("live", "hi")["revision"] == 1
