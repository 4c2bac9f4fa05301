import re
import subprocess
import sys

import httpx

from tests.lab.serving import GATEWAY_TOKEN, LOCAL, PAID, TOKEN, cases
from truegate.lab.web import pages_runs, pages_work


def routes(lab):
    paths = lab.request("GET", "/schema/openapi.json").json()["paths"]
    found = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    for handler in (*pages_runs.handlers, *pages_work.handlers):
        found += [(method, path) for method in handler.http_methods for path in handler.paths]
    found += [("GET", "/schema/openapi.json"), ("GET", "/static/lab.js"), ("GET", "/nowhere")]
    return [(method, re.sub(r"\{.*?\}", "1", path)) for method, path in found]


def test_only_health_is_open_and_the_gateways_token_opens_only_the_gateway(lab):
    every = routes(lab)
    assert len(every) > 60
    for token, opened in (
        (None, {"/health"}),
        (TOKEN[:-1], {"/health"}),
        (GATEWAY_TOKEN, {"/health", "/v1/classify"}),
    ):
        answers = {(method, path): lab.request(method, path, token=token) for method, path in every}
        assert {path for (_, path), it in answers.items() if it.status_code != 401} == opened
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


def test_bodies_have_limits_and_odd_ones_are_refused(lab):
    lab.post("/api/policies", {"yaml": "#" * 2**21}, 413)
    lab.call("POST", "/v1/classify", content=iter([b" " * 2**20] * 3), status=413)
    assert (
        "over the limit of 32 MiB"
        in lab.post(
            "/api/datasets", {"name": "a", "jsonl": " " * (2**25 + 1), "retention_days": 1}, 400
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
