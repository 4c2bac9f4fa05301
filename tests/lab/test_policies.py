import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.serving import LOCAL, PAID
from tests.policy.making import rule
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
    lab.post("/api/drafts/try", tryout | {"confirm_paid": True, "agreed": "elsewhere"}, 409)
    assert provider.calls == 0
    assert lab.post("/api/drafts/try", tryout | {"confirm_paid": True})["action"] == "review"
    assert (provider.calls, lab.get("/api/decisions")["items"]) == (1, [])


def test_a_request_acts_once_and_never_on_a_stale_version(lab):
    def save(key, status=201, **more):
        body, headers = {"yaml": json.dumps(LOCAL)} | more, {"idempotency-key": key}
        return lab.call("POST", "/api/policies", body, status, headers=headers)

    with ThreadPoolExecutor(4) as pool:
        assert [it["revision"] for it in pool.map(save, "aaaa")] == [1] * 4
    assert "exists" in save("b", 409, seen={})["detail"]
    assert save("b", seen={"local": 1})["revision"] == 2
    assert "was saved since" in save("c", 409, seen={"local": 1})["detail"]

    def put(rules, version, status=200):
        body = {"rules": rules, "version": version}
        return lab.call("PUT", "/api/applications/shop", body, status)

    typed = "# Asked for by support\n- {id: a, match: contains, pattern: a, action: block}\n"
    first = put(typed, "new")
    assert "exists" in put("", "new", 409)["detail"]
    assert "Asked for by support" in lab.get("/applications/shop")
    second = put(typed + "# and more", first["version"])
    assert "has changed" in put("", first["version"], 409)["detail"]
    lab.call("DELETE", f"/api/applications/shop?version={first['version']}", status=409)
    assert lab.get("/api/applications/shop") == second
