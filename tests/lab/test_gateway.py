import asyncio
import base64
import hmac
import json

import httpx
import pytest
from aiohttp import web

from tests.lab.serving import CAPPED, LOCAL, PAID, PRICED, TOKEN, cases
from tests.policy.making import rule
from tests.project import wait_for
from tests.server import Server
from truegate.lab.gateway import webhook
from truegate.store.database import locate


@pytest.fixture
def hook():
    started = Server()
    started.reply = lambda seen: {}
    yield started
    started.close()


def test_the_gateway_decides_and_tells_and_an_evaluation_does_neither(unstarted, provider, hook):
    secret = "whsec_" + base64.b64encode(b"shared").decode()
    unstarted.environment |= {"TRUEGATE_WEBHOOK_URL": hook.url, "TRUEGATE_WEBHOOK_SECRET": secret}
    lab = unstarted.start()

    def events():
        return lab.get("/api/decisions")["items"]

    lab.policy(LOCAL | {"rules": [rule("hello")]}, publish=False)
    lab.classify("local", "hello", 404)
    serving = lab.policy(LOCAL)
    third = lab.policy(PAID | {"id": "local"})
    lab.call("PUT", "/api/policies/local/shadows", {"revisions": [1, 3]}, 402)
    lab.call("PUT", "/api/policies/local/shadows", {"revisions": [1, 3]} | CAPPED)
    lab.call("PUT", "/api/policies/local/shadows", {"revisions": [], "replaces": [1]}, 409)
    lab.call("PUT", "/api/applications/shop", {"rules": [rule("refund", "review")]})

    records = [*cases(4), {"input": "drop table", "expected": "block"}]
    lab.ended(lab.evaluate(lab.dataset(records), serving, application="shop"))
    assert (events(), hook.requests, provider.calls) == ([], [], 0)

    lab.classify("local", "a refund", 404, application="unknown")
    asked = {"hello": None, "a refund": "shop", "DROP TABLE x": None}
    said = [lab.classify("local", text, application=name) for text, name in asked.items()]
    assert [(it["action"], it["revision"]) for it in said] == [
        ("allow", 2),
        ("review", 2),
        ("block", 2),
    ]
    wait_for(
        lambda: (
            [it["webhook"] for it in events() if it["shadows"]] == ["delivered", "delivered", None]
        )
    )
    first = lab.get(f"/api/decisions/{said[0]['id']}")
    assert {it["revision"]: it["action"] for it in first["shadows"]} == {1: "block", 3: "allow"}
    assert said[0]["id"] in lab.get("/gateway", id=f" {said[0]['id']} ").partition("<tbody>")[2]
    assert (sorted(it.body["action"] for it in hook.requests), provider.calls) == (
        ["block", "review"],
        2,
    )
    for seen in hook.requests:
        headers = seen.headers
        signed = f"{seen.body['id']}.{headers['webhook-timestamp']}.".encode() + seen.data
        signature = base64.b64encode(hmac.digest(b"shared", signed, "sha256")).decode()
        assert (headers["webhook-id"], headers["webhook-signature"]) == (
            seen.body["id"],
            f"v1,{signature}",
        )
        assert (
            headers["x-truegate-signature"]
            == "sha256=" + hmac.digest(secret.encode(), seen.data, "sha256").hex()
        )
        assert b"a refund" not in seen.data and b"TABLE x" not in seen.data

    hook.reply = lambda seen: web.Response(status=500 if seen.number == 3 else 410)
    lost = lab.classify("local", "drop table")
    wait_for(lambda: events()[0]["webhook"] == "failed: HTTP 410")
    assert [it.headers["webhook-id"] for it in hook.requests[2:]] == [lost["id"]] * 2
    assert [it["id"] for it in lab.get("/api/decisions", undelivered=True)["items"]] == [lost["id"]]

    history = lab.serve(third, **CAPPED)
    assert [it["revision"] for it in history["revisions"] if it["shadow"]] == [1]
    decided = lab.classify("local", {"a": 0.9})
    assert (decided["revision"], decided["policy_hash"]) == (3, history["revisions"][0]["hash"])
    assert lab.classify("local", "drop table" + " " * 2**20)["revision"] == 3  # In several pieces.
    half_an_emoji = b'{"policy": "local", "input": "drop table \\ud83d"}'
    assert lab.call("POST", "/v1/classify", content=half_an_emoji)["action"] == "block"


def test_serving_is_a_choice_and_its_calls_are_capped_by_the_day(store_location, lab, provider):
    first, second = lab.policy(LOCAL), lab.policy(LOCAL | {"rules": []})
    lab.serve(lab.policy(LOCAL, publish=False), 409)
    assert lab.classify("local", "drop table")["revision"] == 1
    assert lab.serve(second, replaces=1)["previous"] == 1
    assert lab.classify("local", "drop table")["action"] == "allow"
    lab.serve(first, 409, replaces=1)
    lab.serve(first)
    assert lab.classify("local", "drop table")["action"] == "block"
    lab.call("DELETE", "/api/policies/local/serving")
    lab.classify("local", "drop table", 404)

    unpriced, paid = lab.policy(PAID), lab.policy(PRICED)
    lab.classify("paid", "hello", 404)
    assert provider.url in lab.serve(paid, 402)["detail"]
    assert "daily cap" in lab.serve(paid, 400, confirm_paid=True)["detail"]
    lab.serve(paid, 409, agreed="http://127.0.0.1:1", **CAPPED)
    assert "unknown" in lab.serve(unpriced, 400, confirm_paid=True, max_daily_cost_usd=9)["detail"]
    lab.serve(paid, confirm_paid=True, max_daily_cost_usd=7)
    assert [lab.classify("paid", "hello")["action"] for _ in range(2)] == ["allow"] * 2
    lab.ended(lab.evaluate(lab.dataset(cases(2)), paid))
    tryout = {"yaml": json.dumps(PRICED), "input": "hello", "confirm_paid": True}
    lab.post("/api/drafts/try", tryout)
    lab.kill()
    lab.start()
    said = [lab.classify("paid", "hello") for _ in range(2)]
    assert [(it["action"], it["indeterminate"]) for it in said] == [
        ("allow", False),
        ("block", True),
    ]
    assert "daily cap of $7.00 is reached" in said[1]["reason"]
    lab.serve(lab.policy(PAID | {"fail_mode": "open"}), confirm_paid=True, max_daily_calls=4)
    said = [lab.classify("paid", {"a": 1})["action"] for _ in range(2)]
    assert (said, provider.calls) == (["block", "allow"], 4 + 2 + 1)

    lab.call("DELETE", f"/api/datasets/{lab.get('/api/datasets')[0]['id']}", status=204)
    spend = lab.get("/api/spend")
    assert {kind: it["answer_calls"] for kind, it in spend["by_kind"].items()} == {
        "gateway": 4,
        "run": 2,
        "try": 1,
    }
    assert spend["total"]["answer_calls"] == 7
    assert "paid revision 2 on cases" in lab.get("/spend")


def test_no_decision_waits_for_a_locked_store_or_a_stalled_receiver(unstarted, provider, hook):
    unstarted.environment["TRUEGATE_WEBHOOK_URL"] = hook.url
    hook.reply = lambda seen: asyncio.sleep(600)
    lab = unstarted.start()
    lab.policy(LOCAL)
    lab.serve(lab.policy(PAID), **CAPPED)
    count = webhook.MOST_WAITING + 5
    with locate(lab.folder / ".truegate").writing():
        with httpx.Client(base_url=lab.url, headers={"authorization": f"Bearer {TOKEN}"}) as client:
            asked = {"policy": "local", "input": "drop table"}
            ids = [client.post("/v1/classify", json=asked).json()["id"] for _ in range(count)]
        assert (lab.classify("paid", "hello")["indeterminate"], provider.calls) == (False, 1)
        assert lab.get(f"/api/decisions/{ids[-1]}")["webhook"] == "dropped: too many were waiting"
        wait_for(lambda: lab.get("/health")["status"] == "degraded")
        assert "was not told of 5 decisions" in lab.get("/gateway")
    with locate(lab.folder / ".truegate" / "gateway").writing():
        assert "ledger could not record" in lab.classify("paid", "hello")["reason"]
        assert (lab.get("/health", 503)["status"], provider.calls) == ("failing", 1)
    connected = [it for it in hook.requests if it.raw.transport]
    assert 0 < len(connected) <= webhook.CONNECTIONS
    wait_for(lambda: lab.request("GET", "/health").json() == {"status": "ok"})
    assert lab.get("/api/spend")["total"]["answer_calls"] == 1
    wait_for(lambda: lab.sql("SELECT count(*) FROM decisions") == [(count + 2,)])
