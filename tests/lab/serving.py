"""A real `truegate lab` process, a client of its API, and a provider for its detectors."""

import asyncio
import json
import os
import re
import subprocess
import sys

import httpx
import pytest
import sqlalchemy as sa

from tests.policy.making import detector, rule, scripted
from tests.project import wait_for
from truegate.store.database import locate

TOKEN, GATEWAY_TOKEN = "main-token-0123456789", "gateway-token-0123456789"
REVIEWER_TOKEN = "reviewer-token-0123456789"
LOCAL = {"id": "local", "rules": [rule("drop table"), rule("sk-", "review")]}
PAID = LOCAL | {
    "id": "paid",
    "detectors": [detector("a")],
    "provider": {"type": "typesafe", "model": "jev-latest"},
}

PRICED = PAID | {"provider": {"type": "typesafe", "model": "jev-1", "max_call_cost": 2}}
CAPPED = {"confirm_paid": True, "max_daily_calls": 100}


def cases(count, text="text"):
    """Every other one is flagged by the provider, as it should be."""
    return [
        {
            "id": f"c{n}",
            "input": {"a": n % 2, "say": f"{text} {n}"},
            "expected": ("allow", "block")[n % 2],
        }
        for n in range(count)
    ]


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


class Provider:
    """Answers as its input says. Past the request numbered `answering`, it holds its replies."""

    def __init__(self, server):
        self.answering = float("inf")
        self.url = server.url
        self._server = server
        server.reply = self._reply

    @property
    def calls(self):
        return len(self._server.requests)

    def release(self):
        self.answering = float("inf")

    async def _reply(self, seen):
        while seen.number > self.answering:
            await asyncio.sleep(0.005)
        return scripted(seen)


class Lab:
    """`environment` is for the next start. A value of None unsets a variable."""

    def __init__(self, folder, provider_url):
        self.folder, self.log, self.process = folder, folder / "lab.log", None
        self.environment = {
            "TRUEGATE_TOKEN": TOKEN,
            "TRUEGATE_GATEWAY_TOKEN": GATEWAY_TOKEN,
            "TRUEGATE_REVIEWER_TOKEN": REVIEWER_TOKEN,
            "XDG_CONFIG_HOME": str(folder / "config"),
            "TYPESAFE_BASE_URL": provider_url,
            "OPENAI_BASE_URL": provider_url,
            "TMPDIR": str(folder),
        }

    def launch(self, *flags):
        """Start it, and return what it has said once it listens or has ended."""
        environment = {k: v for k, v in (os.environ | self.environment).items() if v is not None}
        argv = [sys.executable, "-m", "truegate", "lab", "--port", "0", *map(str, flags)]
        with self.log.open("ab") as log:
            start = log.tell()
            self.process = subprocess.Popen(
                argv, cwd=self.folder, env=environment, stdout=log, stderr=log
            )

        def said():
            return self.log.read_bytes()[start:].decode()

        wait_for(lambda: "The lab is at" in said() or self.process.poll() is not None)
        return said()

    def start(self, *flags):
        found = re.search(r"The lab is at (http://[\d.:]+)", said := self.launch(*flags))
        assert found, said
        self.url = found[1]
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def request(self, method, path, body=None, token=TOKEN, **more):
        headers = ({"authorization": f"Bearer {token}"} if token else {}) | more.pop("headers", {})
        with httpx.Client(timeout=60, verify=False, trust_env=False) as client:
            return client.request(method, self.url + path, json=body, headers=headers, **more)

    def call(self, method, path, body=None, status=200, **more):
        response = self.request(method, path, body, **more)
        assert response.status_code == status, response.text
        return (
            response.json()
            if response.headers.get("content-type") == "application/json" and response.content
            else response.text
        )

    def get(self, path, code=200, /, **query):
        return self.call("GET", path, status=code, params=query or None)

    def post(self, path, body=None, status=200):
        return self.call("POST", path, body, status)

    def dataset(self, records, name="cases", days=7):
        body = {"name": name, "jsonl": jsonl(records), "retention_days": days}
        return self.post("/api/datasets", body, 201)["id"]

    def policy(self, settings, publish=True):
        made = self.post("/api/policies", {"yaml": json.dumps(settings, indent=1)}, 201)
        if publish:
            self.post(f"/api/policies/{made['id']}/revisions/{made['revision']}/publish")
        return {"id": made["id"], "revision": made["revision"]}

    def serve(self, choice, status=200, **terms):
        path = f"/api/policies/{choice['id']}/revisions/{choice['revision']}/serve"
        return self.post(path, terms or None, status)

    def classify(self, policy, given, status=200, **more):
        body = {"policy": policy, "input": given} | more
        return self.call("POST", "/v1/classify", body, status, token=GATEWAY_TOKEN)

    def evaluate(self, dataset, *policies, **more):
        body = {"dataset_id": dataset, "policies": policies, "confirm_paid": True} | more
        return self.post("/api/evaluations", body, 202)["id"]

    def evaluation(self, evaluation):
        return self.get(f"/api/evaluations/{evaluation}")

    def ended(self, evaluation, status="complete"):
        def is_over():
            found = self.evaluation(evaluation)
            return found["status"] not in ("queued", "running") and not found["working"]

        wait_for(is_over)
        found = self.evaluation(evaluation)
        assert found["status"] == status, found["reason"]
        return found

    def report(self, run):
        return self.get(f"/api/runs/{run}/report")

    def sql(self, statement, **values):
        with locate(
            os.environ.get("TRUEGATE_STORE") or self.folder / ".truegate"
        ).writing() as connection:
            result = connection.execute(sa.text(statement), values)
            return result.all() if result.returns_rows else None

    def holding(self, text):
        """The files in its folder that hold the text: its store, its log, and temporary files."""
        needle, found = text if isinstance(text, bytes) else text.encode(), []
        for path in self.folder.rglob("*"):
            try:
                found += [path.name] * (path.is_file() and needle in path.read_bytes())
            except FileNotFoundError:
                continue
        return found


@pytest.fixture
def provider(server):
    return Provider(server)


@pytest.fixture
def unstarted(project, provider):
    made = Lab(project.folder, provider.url)
    yield made
    made.kill()


@pytest.fixture
def lab(unstarted):
    return unstarted.start()
