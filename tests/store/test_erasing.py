"""A deleted input is in no file of the store, whatever happens on the way."""

import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

import truegate
from tests.engine.test_resume import stall_after
from tests.project import ROOT, wait_for
from tests.store.cleaning import (
    CANARY,
    EVERYTHING,
    RUN,
    cases,
    count,
    holders,
    listed,
    recorded,
    started,
)
from truegate.engine.cleanup import deleting
from truegate.lab.errors import NotFound
from truegate.lab.runs import Runs
from truegate.store import schema, space
from truegate.store.store import Store

FIXTURES = ROOT / "tests" / "fixtures"
DATABASE = ".truegate/truegate.db"


def finish(project, said):
    project.cli(*shlex.split(said.rpartition("with: truegate")[2]), code=0)


def test_the_input_is_gone_and_the_space_is_back(project, store_location):
    kept = recorded(project, text="kept")
    gone = recorded(project, count=2100)
    store = Store.open(None)
    with store.database.writing() as connection:
        label = {"run": store.find(gone).key, "position": 0, "passed": True}
        connection.execute(schema.labels.insert().values(label))
    project.write(f".truegate/locks/{gone}.stuck", f"{CANARY}-1")
    before = space.size_of(store.database)
    assert holders(project, store_location)
    assert "Deleted 1 run" in project.cli("delete", gone, code=0).stdout
    assert holders(project, store_location) == []
    assert space.size_of(store.database) < before / 3
    assert [count(it) for it in (schema.trials, schema.rows, schema.labels)] == [4, 4, 0]
    assert listed(project) == [kept]
    project.cli("verify", kept, code=0)
    for command in ("show", "resume", "regrade", "delete"):
        assert f"{gone} was deleted on" in project.refusal(command, gone)


def test_kept_calls_go_and_the_log_of_an_open_store_is_emptied(project, server):
    turns = [{"input": [f"{CANARY} first", f"{CANARY} second"], "expected": f"{CANARY} second"}]
    recorded(project, text="kept")
    project.suite(server.model(), turns)
    with closing(sqlite3.connect(DATABASE)) as idle:  # While it is open, nobody removes the log.
        idle.execute("SELECT count(*) FROM runs").fetchall()
        project.run(code=0)
        assert count(schema.calls)
        log = project.folder / f"{DATABASE}-wal"
        assert CANARY.encode() in log.read_bytes()
        project.cli("delete", "last", code=0)
        assert log.exists() and holders(project) == []
    assert count(schema.calls) == 0


def test_a_reader_that_still_sees_the_run_is_not_passed_over(project, store_location, monkeypatch):
    gone = recorded(project)
    is_file = not store_location.startswith("postgresql:")
    reader = sqlite3.connect(DATABASE) if is_file else psycopg.connect(store_location)
    with closing(reader), monkeypatch.context() as hurried:
        hurried.setattr(space, "_PATIENCE_SECONDS", 0.1)
        reader.execute("BEGIN" if is_file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT count(*) FROM workers").fetchall()
        said = project.cli("delete", gone, code=1).stderr
        assert "may still be in the store's files: another process has a transaction" in said
        assert "may still hold 1 deleted run" in project.cli("runs", code=0).stderr
    finish(project, said)
    assert holders(project, store_location) == []
    assert "may still" not in project.cli("runs", code=0).stderr


def test_a_role_that_cannot_rewrite_the_tables_is_told_so(project, postgres, monkeypatch):
    monkeypatch.setenv("TRUEGATE_STORE", location := postgres.new_database())
    gone = recorded(project)
    with psycopg.connect(location) as connection:
        connection.execute("CREATE ROLE cleaner LOGIN")
        connection.execute("GRANT ALL ON ALL TABLES IN SCHEMA public TO cleaner")
    other = location.replace("truegate@", "cleaner@")
    assert "only its owner" in project.cli("delete", gone, "--store", other, code=1).stderr
    project.cli("delete", gone, code=0)
    assert holders(project, location) == []


def test_after_a_kill_the_next_deletion_finishes(project):
    kept, gone = recorded(project, text="kept"), recorded(project)
    script = (
        "import os; from truegate.cli import main; from truegate.store import deleted, space\n"
        "deleted.remove_rows = lambda *_: os.kill(os.getpid(), 9)\n"
        f"main(['delete', '{gone}'])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == -9
    assert listed(project) == [kept]
    finish(project, project.cli("runs", code=0).stderr)
    assert (holders(project), listed(project), count(schema.rows)) == ([], [kept], 4)


def test_the_cases_of_a_run_that_was_never_admitted_go_too(project):
    kept, dead = recorded(project, text="kept"), recorded(project)
    store = Store.open(None)
    run = store.find(dead)
    with store.database.writing() as connection:
        run.mark(connection, "planned")
    with store.database.lock(dead, 0):  # Its process is still storing it.
        project.cli("prune", "--older-than", 9, code=0)
        assert count(schema.trials) == 8
    project.cli("prune", "--older-than", 9, code=0)
    assert (holders(project), listed(project)) == ([], [kept])


def test_a_running_run_is_refused_and_outlives_a_rewrite(
    project, server, store_location, monkeypatch
):
    first, second = recorded(project), recorded(project)
    project.suite(server.model(), 8, concurrency=1)
    stall_after(server, 3)
    process = started(project, server, 4, *RUN)
    assert "is running in another process" in project.refusal("delete", first, "last")
    live, *others = listed(project)
    assert others == [second, first]
    if not store_location.startswith("postgresql:"):
        with monkeypatch.context() as large:
            large.setattr(deleting, "MOST_BYTES_BESIDE_A_RUN", 1)
            assert f"run {live} is running" in project.cli("delete", first, code=1).stderr
    said = project.cli(*EVERYTHING, "--unfinished", code=0).stdout
    assert f"Kept 1 run in progress: {live}" in said
    assert holders(project, store_location) == []
    server.stalled = False
    assert process.wait(60) == 0
    assert (truegate.load_report(live).summary.passed, len(server.requests)) == (8, 8)


def test_a_run_is_refused_while_workers_have_it_and_then_leaves_none_of_their_records(fleet):
    project = fleet.project
    fleet.suite(cases(), graders=[{"type": "contains", "value": CANARY}])
    fleet.held.add("a")
    process = fleet.submit()
    fleet.start("a")
    wait_for(lambda: fleet.waiting["a"])
    process.kill()
    process.wait()
    assert "still running on its workers" in project.refusal("delete", "last")
    assert "Kept 1 run in progress" in project.cli(*EVERYTHING, "--unfinished", code=0).stdout
    fleet.held.clear()
    project.cli("resume", code=0)
    assert {"dispatches", "trials"} & set(holders(project, fleet.store))
    project.cli("delete", "last", code=0)
    assert holders(project, fleet.store) == []


def test_a_report_that_is_being_read_does_not_just_end_early(project):
    gone = recorded(project, count=100)
    report = truegate.load_report(gone)
    rows = iter(report.rows)
    next(rows)
    project.cli("delete", gone, code=0)
    recorded(project, count=100, text="other")
    for reading in (rows, report.rows):
        with pytest.raises(truegate.Refused, match="was deleted since"):
            list(reading)


def test_a_process_that_lost_its_lock_cannot_bring_the_run_back(project, store_location):
    gone = recorded(project)
    store = Store.open(None)
    stale = store.find(gone)
    project.cli("delete", gone, code=0)
    with pytest.raises(OSError, match="lost the run's lock"):
        stale.finish("complete", CANARY.encode(), "digest")
    with pytest.raises(truegate.Refused), store.usable(), store.database.writing() as connection:
        stale.restart(connection, stale.plan)
    store.discard(gone)
    assert "was deleted" in project.refusal("show", gone)


@pytest.mark.parametrize("file", ["store-0001.db", "store-0003.db", "release-1/store.db"])
def test_a_store_of_an_earlier_version_is_cleaned(project, file):
    project.write(DATABASE, (FIXTURES / file).read_bytes())
    text = next(Store.open(None).find("last").trials())[1].case.input
    ledger = Store.open(None).accounts("")
    assert holders(project, text=text)
    project.cli(*EVERYTHING, "--unfinished", code=0)
    assert (holders(project, text=text), listed(project)) == ([], [])
    assert Store.open(None).accounts("") == ledger


def test_the_labs_evaluations_are_left_to_their_dataset(project):
    (project.folder / ".truegate").mkdir()
    shutil.copy(FIXTURES / "release-1/lab.db", DATABASE)
    [run], rows = Store.open(None).ids(), count(schema.rows)
    gone = recorded(project)
    assert "goes with its dataset" in project.refusal("delete", run)
    assert "Kept 1 run of the lab's" in project.cli(*EVERYTHING, code=0).stdout
    assert (count(schema.rows), holders(project)) == (rows, [])
    shown = Runs(Store.open(None), None)  # A plain run needs none of the lab's datasets.
    with pytest.raises(NotFound):
        shown.open(gone)
