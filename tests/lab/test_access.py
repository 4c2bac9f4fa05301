import re
import subprocess
import sys

import httpx

from tests.lab.serving import GATEWAY_TOKEN, LOCAL, PAID, REVIEWER_TOKEN, TOKEN, cases
from truegate.lab.web.app import PAGES


def routes(lab):
    paths = lab.request("GET", "/schema/openapi.json").json()["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    for handler in PAGES:
        found += [(method, path) for method in handler.http_methods for path in handler.paths]
    found += [("GET", "/schema/openapi.json"), ("GET", "/static/lab.js"), ("GET", "/nowhere")]
    found.remove(("POST", "/login"))
    return [(method, re.sub(r"\{.*?\}", "1", path)) for method, path in found]


FOR_REVIEWERS = """
    GET /health, HEAD /health, GET /static/lab.js, GET /login, POST /logout, GET /parts/session,
    GET /, GET /compare, GET /runs/1, GET /runs/1/review, GET /runs/1/rows/1,
    GET /runs/1/variants, GET /parts/runs/1/progress, GET /parts/runs/1/labels,
    GET /parts/runs/1/check, GET /parts/runs/1/sweep, GET /parts/runs/1/calibration,
    GET /api/runs, GET /api/runs/1, GET /api/runs/1/report, GET /api/runs/1/rows,
    GET /api/runs/1/sweep, GET /api/runs/1/sample, GET /api/runs/1/calibration,
    GET /api/runs/1/labels, PUT /api/runs/1/labels/1, PUT /api/runs/1/labels,
    POST /api/runs/1/labels, GET /api/runs/1/rows/1,
    GET /api/comparison, GET /api/comparison/rows
"""


def test_every_route_is_walked_with_each_token(lab):
    every, health = routes(lab), {"GET /health", "HEAD /health"}
    assert len(every) > 70
    for token, refusal, opened in (
        (None, 401, health),
        (TOKEN[:-1], 401, health),
        (GATEWAY_TOKEN, 401, {*health, "POST /v1/classify"}),
        (REVIEWER_TOKEN, 403, {it.strip() for it in FOR_REVIEWERS.split(",")}),
    ):
        answers = {f"{verb} {path}": lab.request(verb, path, token=token) for verb, path in every}
        assert {route for route, it in answers.items() if it.status_code != refusal} == opened
    assert lab.request("HEAD", "/health", token=None).status_code == 200
    lab.call("GET", f"/?token={GATEWAY_TOKEN}", token=None, status=401)
    lab.call("POST", "/login", token=None, data={"token": GATEWAY_TOKEN}, status=401)
    for method, path in every:
        answer = lab.request(method, path)
        assert answer.status_code not in (401, 403, 500), path
        assert "default-src 'none'; script-src 'self';" in answer.headers["content-security-policy"]


def test_a_session_changes_nothing_without_its_csrf_token(unstarted):
    unstarted.environment |= {"TRUEGATE_TOKEN": None, "TRUEGATE_GATEWAY_TOKEN": None}
    lab = unstarted.start("--allow-host", "Lab.example")
    [printed] = re.findall(r"http://127\.0\.0\.1:\d+/\?token=\S{32}", lab.log.read_text())
    with httpx.Client(base_url=lab.url) as session:
        entered = session.get(printed)
        assert (entered.status_code, entered.headers["location"]) == (303, "/")
        assert {"HttpOnly", "SameSite=lax"} <= set(entered.headers["set-cookie"].split("; "))
        assert (
            session.get(printed.replace("/?", "//other.example/?")).headers["location"]
            == "/other.example/"
        )
        csrf = {"x-csrf-token": re.search(r'csrf-token" content="(\w+)', session.get("/").text)[1]}

        def change(headers):
            return session.put(
                "/api/applications/a", json={"rules": []}, headers=headers
            ).status_code

        assert change({}) == change({"x-csrf-token": "0" * 64}) == 403
        assert (
            change(csrf | {"origin": "http://127.0.0.1:1"})
            == change(csrf | {"origin": "null"})
            == 403
        )
        assert change(csrf | {"origin": lab.url}) == 200
        hosts = {
            "localhost:1": 200,
            "[::1]": 200,
            "lab.example": 200,
            "other.example": 400,
            "127.0.0.1.example": 400,
            "[": 400,
        }
        assert {
            host: session.get("/", headers={"host": host}).status_code for host in hosts
        } == hosts

        [(name, cookie)] = session.cookies.items()
        session.post("/logout", headers=csrf)
        assert session.get("/").status_code == 401
        assert session.get("/", headers={"cookie": f"{name}=9{cookie}"}).status_code == 401


def test_a_session_ends_on_the_server_and_stays_ended(lab):
    def sign_in(token=TOKEN, onward="", **headers):
        form = {"token": token, "next": onward}
        return lab.request("POST", "/login", token=None, data=form, headers=headers)

    def cookie_of(reply):
        return {"cookie": reply.headers["set-cookie"].partition(";")[0]}

    def status(cookie, path="/api/datasets"):
        return lab.request("GET", path, token=None, headers=cookie).status_code

    asked = lab.request("GET", "/runs/a?search=b+c", token=None).text
    assert 'name="next" value="/runs/a?search=b+c"' in asked
    for onward, location in {
        "/runs/a?b=c": "/runs/a?b=c",
        "//a.example": "/a.example",
        "/\\a": "/%5Ca",
    }.items():
        assert sign_in(onward=onward).headers["location"] == location
    assert "Secure" in sign_in(**{"x-forwarded-proto": "https"}).headers["set-cookie"]

    kept, left, replaced = (cookie_of(sign_in()) for _ in range(3))
    reviewer = cookie_of(sign_in(REVIEWER_TOKEN))
    sign_in(**replaced)
    csrf = lab.call("GET", "/parts/session", token=None, headers=left)["csrf_token"]
    lab.call("POST", "/logout", None, 204, token=None, headers=left | {"x-csrf-token": csrf})
    assert list(map(status, (kept, left, replaced, reviewer))) == [200, 401, 401, 403]
    assert (status(kept, "/login"), status(reviewer, "/")) == (303, 200)
    lab.kill()
    lab.environment["TRUEGATE_REVIEWER_TOKEN"] = "another"
    lab.start()
    assert list(map(status, (kept, left, replaced, reviewer))) == [200, 401, 401, 401]


def test_bodies_have_limits_and_odd_ones_are_refused(lab):
    lab.post("/api/policies", {"yaml": "#" * 2**21}, 413)
    lab.call("POST", "/v1/classify", content=iter([b" " * 2**20] * 3), status=413)
    assert (
        "over the limit of 32 MiB"
        in lab.post(
            "/api/datasets", {"name": "a", "jsonl": " " * (2**25 + 1), "retention_days": 1}, 413
        )["detail"]
    )
    for content in (b"[" * 100_000, b"\xff", b"", b"null", b'{"yaml": 1' + b"0" * 5000 + b"}"):
        lab.call("POST", "/api/policies", content=content, status=400)
    assert "Did you mean 'yaml'?" in lab.post("/api/policies", {"yml": ""}, 400)["detail"]
    for path in (
        "/static/..%2Fapp.py",
        "/static/starter.yaml",
        "/api/runs/lab.log/report",
        "/api/runs/%00",
    ):
        lab.get(path, 404)


def test_schemathesis_finds_no_server_error(store_location, lab, project):
    dataset, policy = lab.dataset(cases(4)), lab.policy(PAID)
    lab.policy(LOCAL)
    done = lab.ended(lab.evaluate(dataset, policy))
    known = {
        "runs": done["runs"][0],
        "evaluations": done["id"],
        "policies": "paid",
        "datasets": lab.dataset(cases(2)),
    }
    # Half of the routes are tried again with an id that exists.
    config = "".join(
        f'[[operations]]\ninclude-path-regex = "^/api/{kind}/.id./"\nparameters = {{ "path.id" = "{id}" }}\n'
        for kind, id in known.items()
    )
    project.write("schemathesis.toml", config)
    argv = [sys.executable, "-m", "schemathesis.cli", "run", f"{lab.url}/schema/openapi.json"]
    argv += [
        "-H",
        f"Authorization: Bearer {TOKEN}",
        "--checks",
        "not_a_server_error",
        "--seed",
        "1",
    ]
    argv += [
        "--max-examples",
        "10",
        "--phases",
        "coverage,fuzzing",
        "--suppress-health-check",
        "all",
    ]
    result = subprocess.run(argv, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == 0, result.stdout + result.stderr + lab.log.read_text()
    assert int(re.search(r"(\d+) generated", result.stdout)[1]) > 500
    assert "failed with" not in lab.log.read_text()
