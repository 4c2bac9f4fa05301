import json

from aiohttp import web

import truegate
from tests.lab.serving import LOCAL, PAID, cases
from tests.policy.making import rule
from tests.project import wait_for

AGREED = {"confirm_paid": True}


def test_the_lab_scores_a_policy_as_the_command_does(store_location, lab, project):
    project.cli("init", "example", "--example", "policy", code=0)
    folder = project.folder / "example"
    body = {
        "name": "smoke",
        "jsonl": (folder / "local-smoke.jsonl").read_text("utf-8"),
        "retention_days": 1,
    }
    dataset, text = (
        lab.post("/api/datasets", body, 201)["id"],
        (folder / "local-secrets.yaml").read_text("utf-8"),
    )
    revisions = []
    for yaml in (text, text.replace("BEGIN [A-Z0-9 .-]*PRIVATE", "BEGIN RSA PRIVATE")):
        made = lab.post("/api/policies", {"yaml": yaml}, 201)
        revisions.append({"id": made["id"], "revision": made["revision"]})
        assert (
            "is a draft"
            in lab.post("/api/evaluations", {"dataset_id": dataset, "policies": revisions}, 409)[
                "detail"
            ]
        )
        lab.post(f"/api/policies/{made['id']}/revisions/{made['revision']}/publish")
    found = lab.ended(lab.evaluate(dataset, *revisions, confirm_paid=False))
    assert (found["done"], found["total"], found["calls"]) == (72, 72, 0)

    good, weak = map(lab.report, found["runs"])
    own = truegate.run(folder / "suite.yaml")
    assert (good["verdict"], good["summary"]["confusion"]) == ("passed", own.summary.confusion)
    assert good["plan"]["target"]["policy"] == own.plan.target["policy"]
    assert (weak["verdict"], weak["summary"]["failed"] > 0) == ("blocked", True)
    project.write("weak.json", weak)
    project.cli("verify", "weak.json", code=0)


def test_paid_calls_need_consent_to_a_stated_bound(lab, provider):
    dataset = lab.dataset([*cases(10), {"input": "drop table", "expected": "block"}])
    order = {"dataset_id": dataset, "policies": [lab.policy(PAID)]}
    estimate = lab.post("/api/evaluations/estimate", order)
    assert [
        estimate[key] for key in ("rows", "planned_calls", "crash_allowance", "calls", "cost_usd")
    ] == [11, 10, 4, 14, None]
    refusal = lab.post("/api/evaluations", order, 402)["detail"]
    for said in ("up to 14 paid calls", provider.url, "moving alias", "price is unknown"):
        assert said in refusal
    lab.post("/api/evaluations", order | {"confirm_paid": "false"}, 400)
    lab.post("/api/evaluations", order | AGREED | {"max_calls": 9}, 402)
    other = order | {"policies": [lab.policy(PAID | {"rules": []})]}
    lab.post("/api/evaluations", other | AGREED | {"agreed": estimate["agreed"]}, 409)
    assert (provider.calls, lab.get("/api/evaluations")["total"]) == (0, 0)

    priced = PAID | {"provider": {"type": "typesafe", "model": "jev-1", "max_call_cost": 0.5}}
    estimate = lab.post("/api/evaluations/estimate", order | {"policies": [lab.policy(priced)]})
    assert (estimate["cost_usd"], estimate["warnings"]) == (7, [])
    [run] = lab.ended(lab.post("/api/evaluations", order | AGREED, 202)["id"])["runs"]
    report = lab.report(run)
    assert (provider.calls, report["spend"]["answer_calls"], report["summary"]["passed"]) == (
        10,
        10,
        11,
    )


def test_they_run_in_turn_on_snapshots_and_the_queue_has_a_limit(unstarted, provider):
    lab = unstarted.start("--queue-depth", 2)
    dataset, policy = lab.dataset(cases(6)), lab.policy(PAID)
    lab.call("PUT", "/api/applications/shop", {"rules": [rule("text 0", "review")]})
    provider.answering = 0
    first, second = lab.evaluate(dataset, policy), lab.evaluate(dataset, policy, application="shop")
    order = {"dataset_id": dataset, "policies": [policy]} | AGREED
    assert "limit of 2" in lab.post("/api/evaluations", order, 429)["detail"]
    wait_for(lambda: provider.calls == 4)
    lab.call("PUT", "/api/applications/shop", {"rules": [rule("text")]})
    lab.policy(PAID | {"rules": [rule("text")]})
    assert [lab.evaluation(it)["status"] for it in (first, second)] == ["running", "queued"]
    lab.post(f"/api/evaluations/{first}/resume", AGREED, 409)
    provider.release()
    [run] = lab.ended(second)["runs"]
    assert [row["output"] for row in lab.report(run)["rows"]] == [
        "review",
        "block",
        *["allow", "block"] * 2,
    ]
    lab.post(f"/api/evaluations/{second}/cancel", status=409)
    lab.post(f"/api/evaluations/{second}/resume", AGREED, 409)


def test_cancel_stops_between_calls_and_resume_repeats_none(store_location, lab, provider):
    dataset, policies = lab.dataset(cases(20)), [lab.policy(PAID), lab.policy(PAID)]
    provider.answering = 6
    evaluation, queued = lab.evaluate(dataset, *policies), lab.evaluate(dataset, *policies)
    wait_for(lambda: provider.calls == 10)
    assert lab.evaluation(evaluation)["done"] == 6
    for it in (queued, evaluation):
        assert lab.post(f"/api/evaluations/{it}/cancel")["status"] == "cancelled"
    provider.release()
    stopped = lab.ended(evaluation, "cancelled")
    assert (stopped["done"], provider.calls) == (10, 10)
    assert [(it["status"], it["verdict"]) for it in map(lab.report, stopped["runs"])] == [
        ("stopped", "blocked")
    ] * 2

    assert [it["done"] for it in lab.get("/api/runs")["items"]] == [0, 10]
    refusal = lab.post(f"/api/evaluations/{evaluation}/resume", status=402)["detail"]
    assert "up to 38 paid calls" in refusal and "may be charged twice" in refusal
    lab.post(f"/api/evaluations/{evaluation}/resume", AGREED, 202)
    done = lab.ended(evaluation)
    assert (done["runs"], done["done"], done["calls"], provider.calls) == (
        stopped["runs"],
        40,
        40,
        40,
    )
    assert [lab.report(run)["verdict"] for run in done["runs"]] == ["passed"] * 2
    assert lab.ended(queued, "cancelled")["done"] == 0


def test_past_the_deadline_it_has_failed_and_can_be_resumed(unstarted, provider):
    lab = unstarted.start("--deadline", 2)
    dataset, policy = lab.dataset(cases(12)), lab.policy(PAID)
    provider.answering = 5
    late, waiting = lab.evaluate(dataset, policy), lab.evaluate(dataset, lab.policy(LOCAL))
    failed = lab.ended(late, "failed")
    assert "past the limit of 2 s" in failed["reason"]
    assert (failed["done"], provider.calls) == (5, 9)
    lab.ended(waiting)  # Its time in the queue did not count.
    provider.release()
    lab.post(f"/api/evaluations/{late}/resume", AGREED, 202)
    assert (lab.ended(late)["calls"], provider.calls) == (16, 16)


def test_after_kill_9_the_queue_goes_on_by_itself(store_location, lab, provider):
    dataset, policy = lab.dataset(cases(20)), lab.policy(PAID)
    provider.answering = 7
    killed, queued = lab.evaluate(dataset, policy), lab.evaluate(dataset, lab.policy(LOCAL))
    wait_for(lambda: provider.calls == 11)
    lab.kill()
    provider.release()
    done = lab.start().ended(killed)
    assert (done["calls"], done["consented_calls"], provider.calls) == (24, 24, 24)
    assert [row["status"] for row in lab.report(done["runs"][0])["rows"]] == ["pass"] * 20
    lab.ended(queued)


def test_recovery_stops_when_the_crash_allowance_is_spent(lab, provider):
    provider.answering = 0
    evaluation = lab.evaluate(lab.dataset(cases(20)), lab.policy(PAID))
    for lost in (4, 8):
        wait_for(lambda lost=lost: provider.calls == lost)
        lab.kill()
        lab.start()
    assert "8 of the 24 agreed calls" in lab.ended(evaluation, "failed")["reason"]
    assert provider.calls == 8
    provider.release()
    lab.post(f"/api/evaluations/{evaluation}/resume", AGREED, 202)
    assert (lab.ended(evaluation)["calls"], provider.calls) == (28, 28)


def test_a_clean_stop_saves_the_calls_in_flight_and_goes_on_later(lab, provider):
    provider.answering = 3
    evaluation = lab.evaluate(lab.dataset(cases(2000)), lab.policy(PAID))
    wait_for(lambda: provider.calls == 7)
    assert "Another lab is using" in type(lab)(lab.folder, provider.url).launch()
    lab.process.terminate()
    provider.release()
    assert lab.process.wait(30) == 143
    assert provider.calls < 2000
    assert (lab.start().ended(evaluation)["calls"], provider.calls) == (2000, 2000)
    assert "Traceback" not in lab.log.read_text()


def test_no_input_goes_to_another_server_than_was_agreed(lab, provider):
    provider.answering = 0
    evaluation = lab.evaluate(lab.dataset(cases(8)), lab.policy(PAID))
    wait_for(lambda: provider.calls == 4)
    lab.kill()
    lab.environment["TYPESAFE_BASE_URL"] += "/elsewhere"
    assert "have changed since" in lab.start().ended(evaluation, "failed")["reason"]
    assert provider.calls == 4


def test_an_outage_fails_it_and_a_resume_can_redo_the_errors(project, unstarted, server, provider):
    reach = {"base_url": server.url, "api_key_env": "OWN_KEY"}
    file = project.write(
        "providers.yaml",
        {"typesafe": reach, "openai": {"base_url": f"{server.url}/free", "paid": False}},
    )
    unstarted.environment["OWN_KEY"] = "key-of-the-server"
    lab, working = unstarted.start("--providers", file), server.reply
    server.reply = lambda seen: web.Response(status=500, text=json.dumps(seen.headers))
    evaluation = lab.evaluate(lab.dataset(cases(40)), lab.policy(PAID))
    assert "calls in a row" in lab.ended(evaluation, "failed")["reason"]
    assert server.requests[0].headers["authorization"] == "Bearer key-of-the-server"
    server.reply = working
    lab.post(f"/api/evaluations/{evaluation}/resume", AGREED, 202)
    assert lab.report(lab.ended(evaluation)["runs"][0])["summary"]["passed"] == 40
    assert lab.holding("key-of-the-server") == []
    free = lab.policy(PAID | {"id": "free", "provider": {"type": "openai", "model": "m"}})
    terms = lab.post("/parts/estimate", {"dataset_id": lab.dataset(cases(1)), "policies": [free]})
    assert "no paid call" in terms and f"{server.url}/free" in terms
