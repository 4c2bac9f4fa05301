import hmac
import json

import pytest
from aiohttp import web

from tests.lab.serving import GATEWAY_TOKEN, LOCAL, PAID, cases
from tests.policy.making import rule
from tests.project import wait_for
from tests.server import Server
from truegate.core.errors import Refused
from truegate.lab.policies import parse_policy


@pytest.mark.parametrize(
    "setting",
    [
        {"base_url": "http://127.0.0.1:1"},
        {"api_key_env": "TRUEGATE_KEY"},
        {"headers": {"x": "${TRUEGATE_KEY}"}},
        {"paid": False},
    ],
    ids=lambda it: next(iter(it)),
)
@pytest.mark.parametrize("kind", ["typesafe", "openai"])
def test_a_policy_cannot_say_where_a_key_goes(kind, setting):
    provider = {"type": kind, "model": "m"}
    plain = json.dumps(PAID | {"provider": provider | setting})
    merged = json.dumps(PAID | {"provider": provider | {"MERGE": setting}}).replace('"MERGE"', "<<")
    for text in (plain, merged):
        with pytest.raises(Refused, match="comes from the server's own settings"):
            parse_policy(text)


def test_revisions_are_checked_numbered_and_compared(store_location, lab, provider):
    typo = "id: a\nrules:\n  - {id: x, match: contains, patern: x, action: block}\n"
    assert lab.post("/api/drafts/validate", {"yaml": typo})["problem"].startswith(
        "policy:3: rules.0.patern: unknown key"
    )
    lab.post("/api/policies", {"yaml": typo}, 400)
    text = typo.replace("patern", "pattern")
    for yaml in (text, text.replace("block", "review"), f"# again\n{text}"):
        made = lab.post("/api/policies", {"yaml": yaml}, 201)
    assert (made["revision"], made["status"]) == (3, "draft")
    lab.post("/api/policies/a/revisions/2/publish")
    lab.post("/api/policies/a/revisions/9/publish", status=404)
    history = lab.get("/api/policies/a")
    assert (history["serving"], history["revisions"][-1]["yaml"]) == (2, text)
    changed = lab.get("/api/policies/a/diff", first=1, second=2)
    assert [line[0] for line in changed["lines"] if "pattern" in line] == ["-", "+"]
    assert (
        changed["same_settings"],
        lab.get("/api/policies/a/diff", first=1, second=3)["same_settings"],
    ) == (False, True)

    rules = [rule("refund", "review")]
    lab.call("PUT", "/api/applications/shop", {"rules": rules})
    lab.call("PUT", "/api/applications/shop", {"rules": [rule("(", match="regex")]}, 400)
    assert lab.get("/api/applications/shop")["rules"] == rules
    tryout = {"yaml": json.dumps(PAID), "input": "a refund", "application": "shop"}
    lab.post("/api/drafts/try", tryout, 402)
    assert lab.post("/api/drafts/try", tryout | {"input": "drop table"})["action"] == "block"
    assert provider.calls == 0
    assert lab.post("/api/drafts/try", tryout | {"confirm_paid": True})["action"] == "review"
    assert (provider.calls, lab.get("/api/decisions")["items"]) == (1, [])


@pytest.fixture
def hook():
    started = Server()
    started.reply = lambda seen: {}
    yield started
    started.close()


def test_the_gateway_decides_and_tells_and_an_evaluation_does_neither(unstarted, provider, hook):
    unstarted.environment |= {"TRUEGATE_WEBHOOK_URL": hook.url, "TRUEGATE_WEBHOOK_SECRET": "shared"}
    lab = unstarted.start()

    def classify(text, status=200, **more):
        return lab.call(
            "POST",
            "/v1/classify",
            {"policy": "local", "input": text} | more,
            status,
            token=GATEWAY_TOKEN,
        )

    lab.policy(LOCAL | {"rules": [rule("hello")]}, publish=False)
    classify("hello", 404)
    serving = lab.policy(LOCAL)
    lab.policy(PAID | {"id": "local"}, publish=False)
    lab.call("PUT", "/api/policies/local/shadows", {"revisions": [1, 3]}, 402)
    lab.call("PUT", "/api/policies/local/shadows", {"revisions": [1, 3], "confirm_paid": True})
    lab.call("PUT", "/api/applications/shop", {"rules": [rule("refund", "review")]})

    records = [
        *cases(4),
        {"input": "drop table", "expected": "block"},
        {"input": "sk-1", "expected": "review"},
    ]
    lab.ended(lab.evaluate(lab.dataset(records), serving, application="shop"))
    assert (lab.get("/api/decisions")["items"], hook.requests, provider.calls) == ([], [], 0)

    classify("a refund", 404, application="unknown")
    said = [classify("hello"), classify("a refund", application="shop"), classify("DROP TABLE x")]
    assert [(it["action"], it["revision"]) for it in said] == [
        ("allow", 2),
        ("review", 2),
        ("block", 2),
    ]
    wait_for(lambda: all(it["shadows"] for it in lab.get("/api/decisions")["items"]))
    events = lab.get("/api/decisions")["items"][::-1]
    assert [it["webhook"] for it in events] == [None, "delivered", "delivered"]
    assert {it["revision"]: it["action"] for it in events[0]["shadows"]} == {1: "block", 3: "allow"}
    assert (sorted(it.body["action"] for it in hook.requests), provider.calls) == (
        ["block", "review"],
        2,
    )
    for seen in hook.requests:
        assert (
            seen.headers["x-truegate-signature"]
            == "sha256=" + hmac.digest(b"shared", seen.data, "sha256").hex()
        )
        assert b"a refund" not in seen.data and b"TABLE x" not in seen.data

    hook.reply = lambda seen: web.Response(status=500)
    assert classify("drop table")["action"] == "block"
    wait_for(lambda: lab.get("/api/decisions")["items"][0]["webhook"] == "failed: HTTP 500")
    lab.post("/api/policies/local/revisions/3/publish")
    assert classify({"a": 0.9})["revision"] == 3
    half_an_emoji = b'{"policy": "local", "input": "drop table \\ud83d"}'
    assert lab.call("POST", "/v1/classify", content=half_an_emoji)["action"] == "block"
