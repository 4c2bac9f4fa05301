"""Locks that are lost or inherited, and stores that are damaged."""

import os
import signal
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.engine.test_resume import stall_after
from tests.project import wait_for


@pytest.fixture
def address(project, postgres, monkeypatch):
    monkeypatch.setenv("TRUEGATE_STORE", store := postgres.new_database())
    return store


@pytest.mark.parametrize("command", [["show"], ["resume", "--confirm-paid"]])
def test_a_process_that_lost_its_lock_writes_no_more(project, server, address, command):
    async def reply(seen):
        return await stall(seen) if seen.number == 4 else echo(seen)

    echo = server.reply
    stall_after(server, 3)
    stall, server.reply = server.reply, reply
    project.suite(server.model(), 10, concurrency=1)
    first = project.start("run", "suite.yaml", "--confirm-paid")
    wait_for(lambda: len(server.requests) == 4)
    with psycopg.connect(address) as connection:
        connection.execute(
            "SELECT pg_terminate_backend(pid, 9000) FROM pg_locks JOIN pg_database ON oid = database "
            "WHERE locktype = 'advisory' AND datname = current_database()"
        )
    project.cli(*command, "--output", "second.json", code=0)
    calls, server.stalled = len(server.requests), False
    said = first.communicate(timeout=60)[0]
    assert (first.returncode, len(server.requests)) == (1, calls) and "taken the run over" in said
    project.cli("show", "--output", "after.json", code=0)
    after = project.read("after.json")
    assert after == project.read("second.json") and after["spend"]["answer_calls"] == calls
    assert after["summary"]["passed"] == (3 if command == ["show"] else 10)


def test_a_forked_child_keeps_no_lock(project, store_location):
    project.write(
        "app.py",
        "import os, pathlib, time\n"
        "def answer(text):\n"
        " if text == 'q2' and not os.path.exists('child'):\n"
        "  if child := os.fork(): pathlib.Path('new').write_text(str(child)); os.rename('new', 'child')\n"
        "  time.sleep(600)\n"
        " return text",
    )
    project.suite({"type": "python", "function": "app:answer", "paid": False}, concurrency=1)
    process = project.start("run", "suite.yaml")
    wait_for((project.folder / "child").exists)
    process.kill()
    process.wait()
    try:
        project.cli("resume", code=0)
    finally:
        os.kill(int((project.folder / "child").read_text()), signal.SIGKILL)


def test_one_damaged_run_hides_no_other(project, server):
    project.suite(server.model())
    ids = [project.run(code=0)["run_id"] for _ in range(3)]
    with closing(sqlite3.connect(".truegate/truegate.db")) as database, database:
        database.execute("UPDATE runs SET plan = x'7b' WHERE id = ?", [ids[1]])
    listed = project.cli("runs", code=0).stdout
    assert all(it in listed for it in ids) and listed.count("damaged") == 1
    assert "is damaged" in project.refusal("show", ids[1])
    assert "No run in this store is unfinished" in project.refusal("resume")


def test_a_store_that_cannot_be_written_is_refused_before_any_call(project, server):
    project.suite(server.model())
    project.run(code=0)
    with (project.folder / ".truegate/truegate.db").open("r+b") as file:
        file.seek(
            18
        )  # SQLite only reads a file whose write version it does not know, even as root.
        file.write(b"\x03")
    said = project.refusal("run", "suite.yaml", "--confirm-paid")
    assert "cannot use the store" in said and "readonly" in said and len(server.requests) == 4
    assert "passed" in project.cli("runs", code=0).stdout


def test_an_output_that_cannot_be_written_is_no_refusal(project, server):
    def reply(seen):
        (project.folder / "report.json").mkdir(exist_ok=True)
        return echo(seen)

    echo, server.reply = server.reply, reply
    project.suite(server.model())
    said = project.cli("run", "suite.yaml", "--confirm-paid", "-o", "report.json", code=1).stderr
    assert "truegate show" in said
