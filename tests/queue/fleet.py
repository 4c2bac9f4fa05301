"""Real `truegate worker` processes on PostgreSQL, and a model that knows which of them asks."""

import asyncio
import os
import signal
import subprocess
import sys
from collections import Counter

import psycopg
import pytest

from tests.project import wait_for
from tests.server import completion


class Fleet:
    """Each worker has an empty folder, and its name as its key. Replies to the `held` wait."""

    def __init__(self, project, server, store):
        self.project, self.server, self.store = project, server, store
        self.workers, self.held, self.waiting, self.delay = {}, set(), Counter(), 0.02
        server.reply = self._reply

    async def _reply(self, seen):
        worker = seen.headers.get("authorization", "").removeprefix("Bearer key-of-")
        await asyncio.sleep(self.delay)
        if worker in self.held:
            self.waiting[worker] += 1
        while worker in self.held:
            await asyncio.sleep(0.005)
        return completion("wrong" if seen.prompt.endswith("7") else seen.prompt)

    def folder(self, name):
        (folder := self.project.folder.with_name(f"{self.project.folder.name}-{name}")).mkdir(
            exist_ok=True
        )
        return folder

    def log(self, name):
        return (self.folder(name) / "log").read_text()

    def start(self, *names, lease=30, **environment):
        for name in names:
            argv = [sys.executable, "-m", "truegate", "worker", "--lease", str(lease)]
            own = os.environ | {"MODEL_KEY": f"key-of-{name}"} | environment
            with (self.folder(name) / "log").open("w") as log:
                self.workers[name] = subprocess.Popen(
                    argv, cwd=self.folder(name), env=own, stdout=log, stderr=log
                )
        for name in names:
            wait_for(
                lambda name=name: (
                    "is listening" in self.log(name) or self.workers[name].poll() is not None
                )
            )
            assert "is listening" in self.log(name), self.log(name)

    def signal(self, name, number):
        self.workers[name].send_signal(number)

    def suite(self, cases, model=None, **keys):
        target = self.server.model(api_key_env="MODEL_KEY", **(model or {}))
        self.project.suite(
            target, cases, **{"concurrency": 4, "gate": {"min_accuracy": 0.5}} | keys
        )

    def submit(self, *flags):
        return self.project.start(
            "run", "suite.yaml", "--distributed", "--confirm-paid", "-o", "report.json", *flags
        )

    def finished(self, process, code=0):
        said = process.communicate(timeout=120)[0]
        assert process.returncode == code, said + "".join(map(self.log, self.workers))
        return said

    @property
    def calls(self):
        return len(self.server.requests)

    def callers(self):
        return Counter(
            it.headers["authorization"].removeprefix("Bearer key-of-")
            for it in self.server.requests
        )

    def sql(self, statement):
        with psycopg.connect(self.store) as connection:
            return connection.execute(statement).fetchall()

    def close(self):
        for worker in self.workers.values():
            worker.send_signal(signal.SIGKILL)
            worker.wait()


@pytest.fixture
def fleet(project, server, postgres, monkeypatch):
    monkeypatch.setenv("TRUEGATE_STORE", store := postgres.new_database())
    made = Fleet(project, server, store)
    yield made
    made.close()
