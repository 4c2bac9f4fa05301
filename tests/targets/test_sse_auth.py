import asyncio
import base64
import hashlib
import hmac
import json
import time

import pytest
from aiohttp import web

from tests.server import Server
from tests.streams import DONE, opened, piecewise, route, token, trial, whole

SECRET = "canary-0000"
COOKIE = {"name": "sid", "secret_env": "SIGNING"}


@pytest.fixture(autouse=True)
def _signing(monkeypatch, server):
    monkeypatch.setenv("SIGNING", SECRET)
    server.reply = lambda seen: whole(token(seen.prompt), DONE)


def claims_of(seen, secret=SECRET):
    payload, signature = seen.headers["cookie"].rpartition("sid=")[2].split(".")
    expected = hmac.new(secret.encode(), payload.encode(), hashlib.sha256).digest()
    assert signature == base64.urlsafe_b64encode(expected).decode().rstrip("=")
    assert "=" not in payload
    return json.loads(base64.urlsafe_b64decode(payload + "=="))


def test_the_cookie_is_signed_short_lived_and_sent_beside_others(project, server):
    project.suite(route(server, cookie=COOKIE, headers={"Cookie": "theme=dark"}))
    project.run(code=0)
    [cookie] = {seen.headers["cookie"] for seen in server.requests}
    assert cookie.startswith("theme=dark; sid=")
    claims = claims_of(server.requests[0])
    assert list(claims) == ["sub", "iat", "exp"]
    assert claims["iat"] <= time.time() < claims["exp"] == claims["iat"] + 600


def test_a_cookie_is_renewed_for_the_same_subject(tmp_path, server):
    async def ask_twice():
        settings = route(server, cookie=COOKIE | {"ttl_seconds": 2})
        async with opened(settings, tmp_path, subject="ada") as (target, context):
            answer = target.open(context)
            await answer(trial("a"))
            await asyncio.sleep(1.05)
            await answer(trial("b"))

    asyncio.run(ask_twice())
    first, second = map(claims_of, server.requests)
    assert first["sub"] == second["sub"] == "ada"
    assert second["exp"] > first["exp"]


def test_neither_cookie_nor_secret_is_written_though_the_app_echoes_them(
    project, server, monkeypatch
):
    def leak(seen):
        text = f"{seen.headers['cookie']} {SECRET}"
        if seen.number == 1:
            return web.Response(status=401, text=text)
        return whole(token(text), DONE if seen.number == 2 else {"type": "error", "message": text})

    server.reply = leak
    monkeypatch.delenv("SIGNING")
    dotenv = project.write("app.env", f"OTHER=1\nexport SIGNING='{SECRET}'  # for cookies\n")
    project.suite(route(server, cookie=COOKIE | {"env_file": "app.env"}), 3)
    shown = project.cli("run", "suite.yaml", "--confirm-paid", "--output", "r.json", code=1).output
    assert claims_of(server.requests[0])
    files = [content for path, content in project.files().items() if path != dotenv]
    written = b"".join([shown.encode(), *files])
    assert b"sid=[redacted] [redacted]" in written
    for secret in (SECRET, *server.requests[0].headers["cookie"][4:].split(".")):
        assert secret.encode() not in written


@pytest.mark.parametrize(
    ("cookie", "message"),
    [
        ({}, "needs the environment variable SIGNING"),
        ({"env_file": "absent.env"}, "absent.env: cannot read it"),
        ({"env_file": "empty.env"}, "neither the environment nor empty.env"),
        ({"secret_env": "the-secret!"}, "the name of a variable"),
        ({"name": "a;b"}, "a cookie's name"),
    ],
)
def test_a_cookie_that_cannot_be_minted_is_refused(project, server, monkeypatch, cookie, message):
    monkeypatch.delenv("SIGNING")
    project.write("empty.env", "")
    project.suite(route(server, cookie=COOKIE | cookie))
    assert message in project.refusal("run", "suite.yaml", "--confirm-paid")
    assert not server.requests


@pytest.mark.parametrize("host", ["app.invalid", "localhost.invalid", "127.0.0.1@app.invalid"])
def test_a_cookie_for_another_host_is_refused_before_its_secret_is_read(project, monkeypatch, host):
    # With no secret, a missed check would end in another refusal, and still send nothing.
    monkeypatch.delenv("SIGNING")
    project.suite({"type": "sse", "url": f"http://{host}/chat", "cookie": COOKIE})
    assert "only to loopback" in project.refusal("run", "suite.yaml", "--dry-run")
    monkeypatch.setenv("APP", f"http://{host}")
    project.suite({"type": "sse", "url": "${APP}/chat", "cookie": COOKIE})
    assert "only to loopback" in project.refusal("run", "suite.yaml", "--confirm-paid")


def test_a_cookie_passes_no_proxy_and_follows_no_redirect(project, server, monkeypatch):
    other = Server()
    try:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("APP", server.url)
        server.reply = lambda seen: web.Response(status=307, headers={"location": other.url})
        project.suite({"type": "sse", "url": "${APP}/chat", "cookie": COOKIE}, 1)
        project.run(code=1)
    finally:
        other.close()
    assert (len(server.requests), other.requests) == (1, [])


def preflight(settings, folder):
    async def probe():
        async with opened(settings, folder) as (target, context):
            return await target.preflight(context)

    return asyncio.run(probe())


@pytest.mark.parametrize(
    ("signed", "anonymous", "expected"),
    [
        (400, 401, [True, True]),
        (422, 403, [True, True]),
        (401, 401, [False, True]),
        (400, 400, [True, False]),
        (200, 200, [False, False]),
    ],
)
def test_a_preflight_wants_a_validation_error_and_then_a_denial(
    tmp_path, server, signed, anonymous, expected
):
    def reply(seen):
        status = signed if "cookie" in seen.headers else anonymous
        return piecewise(seen, [], "hang") if status == 200 else web.Response(status=status)

    server.reply = reply
    probes = preflight(route(server, cookie=COOKIE), tmp_path)
    assert [probe.ok for probe in probes] == expected
    assert f"HTTP {signed}" in probes[0].message
    assert [(it.body, it.headers["origin"]) for it in server.requests] == [({}, server.url)] * 2


def test_the_anonymous_probe_carries_no_kind_of_credential(tmp_path, server):
    server.reply = lambda seen: web.Response(status=400)
    url = server.url.replace("//", "//me:${SIGNING}@") + "/chat?v=2&key=${SIGNING}"
    headers = {"x-api-key": "literal", "x-session": "${SIGNING}", "x-locale": "en"}
    preflight({"type": "sse", "url": url, "headers": headers}, tmp_path)
    signed, anonymous = server.requests
    assert signed.headers.keys() - anonymous.headers.keys() == {
        "authorization",
        "x-api-key",
        "x-session",
    }
    assert anonymous.path == "/chat?v=2"


def test_a_route_without_credentials_gets_one_probe(tmp_path, server):
    server.reply = lambda seen: web.Response(status=422)
    assert [probe.ok for probe in preflight(route(server), tmp_path)] == [True]


def test_a_preflight_gives_up_on_a_silent_app(tmp_path, server):
    server.reply = lambda seen: asyncio.Event().wait()
    [probe] = preflight(route(server, cookie=COOKIE, timeout=0.05), tmp_path)
    assert not probe.ok
    assert "Start the app" in probe.message
