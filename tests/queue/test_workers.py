"""Distributed runs, counted at the server that is paid."""

import re
import signal
import time
from collections import Counter

import psycopg
import pytest
from aiohttp import web

import truegate
from tests.limiters import Bucket, limited
from tests.policy.making import rule, write_suite
from tests.project import wait_for
from tests.server import completion
from truegate.queue.submitting import shard_rows

CONCURRENCY = 4
PRICED = {"max_tokens": 5, "price": {"input": 1000, "output": 1000}}


def check_whole(fleet, monkeypatch, cases, most_repeats):
    """Every row is there once, every call was counted, and one process finds the same."""
    report = fleet.project.read("report.json")
    assert [row["case_id"] for row in report["rows"]] == [f"c{n}" for n in range(cases)]
    asked = Counter(seen.prompt for seen in fleet.server.requests)
    assert len(asked) == cases and fleet.calls - cases <= most_repeats
    assert fleet.calls <= report["spend"]["answer_calls"] <= cases + most_repeats
    fleet.project.cli("verify", "report.json", code=0)
    monkeypatch.setenv("MODEL_KEY", "key-of-alone")
    fleet.delay = 0
    alone = fleet.project.run("--store", "alone", code=0)
    for summary in (report["summary"], alone["summary"]):
        del summary["latency_ms"], summary["metrics"]["latency_ms"]
    assert report["summary"] == alone["summary"]


def test_three_workers_share_the_work_and_the_store_holds_no_key(fleet, monkeypatch):
    fleet.suite(400)
    submitter = fleet.submit()
    while "No worker is listening" not in (line := submitter.stdout.readline()):
        assert line
    fleet.held = set("abc")
    fleet.start(*"abc")
    wait_for(lambda: fleet.waiting == dict.fromkeys("abc", CONCURRENCY))
    tables = fleet.sql(
        "SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('public', 'dbos')"
    )
    stored = repr([fleet.sql(f'SELECT * FROM {schema}."{table}"') for schema, table in tables])
    assert "MODEL_KEY" in stored and "key-of-" not in stored
    fleet.held = set()
    fleet.finished(submitter)
    assert min(fleet.callers()[name] for name in "abc") >= 28
    check_whole(fleet, monkeypatch, 400, 0)


def test_one_is_killed_and_one_is_frozen_past_its_lease_and_woken(fleet, monkeypatch):
    fleet.start(*"abc", lease=2)
    fleet.suite(300, PRICED)
    fleet.held = set("abc")
    submitter = fleet.submit("--max-calls", 300 + 2 * CONCURRENCY, "--max-cost", 1000)
    wait_for(lambda: fleet.waiting == dict.fromkeys("abc", CONCURRENCY))
    fleet.signal("a", signal.SIGKILL)
    fleet.signal("b", signal.SIGSTOP)
    [(frozen,)] = fleet.sql(
        f"SELECT number FROM shards WHERE owner LIKE '%-{fleet.workers['b'].pid}-%'"
    )
    fleet.held, fleet.delay = set(), 0.06
    # It wakes, with answers at its sockets, while another is at work on its shard.
    wait_for(lambda: fleet.sql(f"SELECT 1 FROM shards WHERE number = {frozen} AND epoch = 2"))
    fleet.signal("b", signal.SIGCONT)
    fleet.finished(submitter)
    wait_for(lambda: "was taken over" in fleet.log("b"))
    assert fleet.calls == 300 + 2 * CONCURRENCY
    check_whole(fleet, monkeypatch, 300, 2 * CONCURRENCY)


def test_one_that_freezes_with_the_ledger_locked_holds_up_no_other(fleet, monkeypatch):
    fleet.start("a", lease=2)
    fleet.suite(100)
    fleet.held = {"a"}
    submitter = fleet.submit()
    wait_for(lambda: fleet.waiting["a"] == CONCURRENCY)
    with psycopg.connect(fleet.store) as holder:
        holder.execute("SELECT 1 FROM accounts FOR UPDATE")
        fleet.held = set()
        wait_for(lambda: fleet.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        fleet.signal("a", signal.SIGSTOP)
    fleet.start("b", lease=2)
    fleet.finished(submitter)
    fleet.signal("a", signal.SIGCONT)
    wait_for(lambda: "was taken over" in fleet.log("a"))
    check_whole(fleet, monkeypatch, 100, CONCURRENCY)


def test_postgresql_crashes_and_restarts(fleet, postgres, monkeypatch):
    fleet.start(*"abc", lease=4)
    fleet.suite(900, PRICED)
    submitter = fleet.submit("--max-cost", 1000)
    for calls in (100, 400):
        wait_for(lambda calls=calls: fleet.calls > calls)
        postgres.restart()
    fleet.finished(submitter)
    spend = fleet.project.read("report.json")["spend"]
    assert (spend["input_tokens"], spend["cost_usd"]) == (9000, 13.5)
    check_whole(fleet, monkeypatch, 900, 0)


def test_caps_rounds_and_the_rate_hold_across_workers(fleet):
    fleet.start(*"abc")
    fleet.suite(200, PRICED)
    fleet.finished(fleet.submit("--max-cost", 3), code=1)
    report = fleet.project.read("report.json")
    assert (report["status"], report["reasons"][0]["code"]) == ("stopped", "cap")
    assert 100 < fleet.calls == report["spend"]["answer_calls"] < 200  # 200 calls cost $3.
    assert "--confirm-paid" in fleet.project.refusal("resume", "--max-cost", 9)
    fleet.project.cli("resume", "--confirm-paid", "--max-cost", 9, code=0)
    assert fleet.calls == 200

    fleet.project.cli("round", "open", "r", "--max-answer-calls", 230, code=0)
    fleet.suite(200, retries=3)
    working, fleet.server.reply = (
        fleet.server.reply,
        lambda seen: working(seen) if seen.number % 3 else web.Response(status=500),
    )
    fleet.finished(fleet.submit("--round", "r", "--concurrency", 12), code=1)
    assert fleet.calls == 200 + 230

    times = []
    fleet.server.reply = lambda seen: times.append(time.monotonic()) or working(seen)
    fleet.suite(40, concurrency=2, requests_per_minute=1200)
    before = fleet.callers()
    fleet.finished(fleet.submit())
    assert len(fleet.callers() - before) > 1
    assert times[-1] - times[0] > 35 * 0.05  # A busy machine can only delay the first few.


def test_the_submitter_is_killed_and_attaches_again(fleet, monkeypatch):
    fleet.start("a", "b")
    fleet.suite(200)
    fleet.held = {"b"}
    submitter = fleet.submit()
    wait_for(lambda: fleet.waiting["b"] == CONCURRENCY)
    submitter.kill()
    submitter.wait()
    wait_for(lambda: fleet.calls == 200 - shard_rows(200, CONCURRENCY) + CONCURRENCY)
    assert " running " in fleet.project.cli("runs").output
    assert "is with its workers" in fleet.project.refusal("show")
    assert "cannot change" in fleet.project.refusal("resume", "--max-calls", 5)
    attached = fleet.project.start("resume", "-o", "report.json")
    assert "to go" in attached.stdout.readline()
    fleet.held = set()
    fleet.finished(attached)
    assert fleet.project.read("report.json")["plan"]["legs"] == 1
    check_whole(fleet, monkeypatch, 200, 0)


def test_an_interrupt_stops_every_worker_and_one_that_leaves_loses_nothing(fleet, monkeypatch):
    fleet.start("a", "b")
    fleet.suite(600)
    submitter = fleet.submit()
    wait_for(lambda: fleet.callers()["a"] > 10)
    fleet.signal("a", signal.SIGTERM)
    assert fleet.workers["a"].wait(30) == 143
    submitter.send_signal(signal.SIGINT)
    fleet.finished(submitter, code=130)
    assert fleet.project.read("report.json")["spend"]["answer_calls"] == fleet.calls < 600
    fleet.project.cli("resume", "--confirm-paid", "-o", "report.json", code=0)
    assert "Traceback" not in fleet.log("a")
    check_whole(fleet, monkeypatch, 600, 0)


def test_a_worker_whose_log_is_closed_still_leaves(fleet):
    worker = fleet.project.start("worker")
    assert "is listening" in worker.stdout.readline()
    worker.stdout.close()
    worker.terminate()
    worker.wait(30)
    assert fleet.sql("SELECT expires < extract(epoch FROM now()) FROM workers") == [(True,)]


def test_a_worker_with_other_code_refuses(fleet):
    app = "import words\ndef answer(text):\n    return words.START + text\n"
    own = "def check(case, outcome):\n    return True\n"
    files = {"app.py": app, "words.py": "START = ''", "own.py": own}
    for name, text in files.items():
        fleet.project.write(name, text)
    differences = {"a": {"words.py": "START = 'x'"}, "b": {"own.py": own + "# edited"}, "c": {}}
    for worker, changed in differences.items():
        for name, text in (files | changed).items():
            (fleet.folder(worker) / name).write_text(text)
    graders = [{"type": "python", "function": "own:check"}]
    cases = [{"input": "q", "expected": "q", "graders": graders * (n == 9)} for n in range(10)]
    fleet.project.suite({"type": "python", "function": "app:answer"}, cases, concurrency=1)
    fleet.start("a", "b", "empty")
    submitter, said = fleet.submit(), ""
    while "No worker is listening that can" not in said or said.count("refuses this run") < 3:
        line = submitter.stdout.readline()
        assert line, said
        said += line
    assert sorted(re.findall(r"not as the plan pinned it: (\S+)\.\n", said)) == [
        "own.py",
        "words.py",
    ]
    assert fleet.sql("SELECT count(*) FROM rows") == [(0,)]
    fleet.start("c")
    fleet.finished(submitter)
    assert fleet.project.read("report.json")["summary"]["passed"] == 10

    # The same worker must not answer a later run with the code that it has loaded.
    for folder in (fleet.project.folder, fleet.folder("c")):
        (folder / "words.py").write_text("START = 'new '")
    assert {row.output for row in truegate.run("suite.yaml", distributed=True).rows} == {"new q"}


def test_code_that_changes_under_a_worker_quarantines_the_run(fleet):
    app = "def answer(text):\n    with open(__file__, 'a') as file:\n        file.write('#')\n    return text\n"
    for folder in (fleet.project.folder, fleet.folder("a")):
        (folder / "app.py").write_text(app)
    fleet.project.suite({"type": "python", "function": "app:answer"})
    fleet.start("a")
    assert "A worker's code changed while it ran" in fleet.finished(fleet.submit(), code=1)


def test_a_policy_file_travels_and_a_matrix_shares_its_cap(fleet):
    fleet.start("a")
    write_suite(
        fleet.project, {"id": "p", "rules": [rule("bad")]}, [("bad", "block"), ("ok", "allow")]
    )
    assert truegate.run("suite.yaml", distributed=True).summary.passed == 2
    fleet.suite(10, matrix={"temperature": [0, 1]})
    reports = truegate.run_matrix("suite.yaml", distributed=True, confirm_paid=True, max_calls=20)
    assert [report.summary.passed for report in reports] == [9, 9]
    assert Counter(seen.body["temperature"] for seen in fleet.server.requests) == {0: 10, 1: 10}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--store", "folder"], "needs a PostgreSQL store"),
        (["--server-generation", "0" * 64], "so it stays here"),
        (["--stop-early"], "do not go together"),
        (["--set", "target.headers.x-key=literal"], "Write it as ${NAME}"),
    ],
)
def test_what_cannot_be_distributed_is_refused(fleet, flags, said):
    fleet.suite(4)
    assert said in fleet.project.refusal(
        "run", "suite.yaml", "--distributed", "--confirm-paid", *flags
    )
    assert "needs a PostgreSQL store" in fleet.project.refusal("worker", "--store", "folder")
    with pytest.raises(truegate.Refused, match="give its name"):
        truegate.run(
            truegate.Suite(target=str, cases=[{"input": "a", "expected": "a"}], graders=["equals"]),
            distributed=True,
        )


def test_a_case_that_ends_its_worker_becomes_one_indeterminate_row(fleet):
    fleet.project.write(
        "app.py", "import os\ndef answer(text):\n if text == 'q2': os.abort()\n return text"
    )
    fleet.project.suite({"type": "python", "function": "app:answer", "paid": False}, 6)
    names = ["a", "b", "c", "d"]
    for name in names:
        (fleet.folder(name) / "app.py").write_bytes((fleet.project.folder / "app.py").read_bytes())
    fleet.start(*names, lease=2)
    fleet.finished(fleet.submit(), code=1)
    rows = fleet.project.read("report.json")["rows"]
    assert [row["case_id"] for row in rows if row["status"] != "pass"] == ["c2"]
    assert "ended the worker" in rows[2]["error"]
    assert sum(worker.poll() is None for worker in fleet.workers.values()) == 1


def test_a_target_that_uses_the_queues_library_is_refused(fleet):
    fleet.project.write("app.py", "from dbos import DBOS\ndef answer(text): return text")
    fleet.project.suite({"type": "python", "function": "app:answer", "paid": False})
    assert "imports DBOS" in fleet.project.refusal("run", "suite.yaml", "--distributed")


def test_workers_share_a_providers_limit_and_reuse_each_others_calls(fleet):
    fleet.server.reply = limited(
        Bucket(20, 0.5), "requests", 1, lambda seen: completion(seen.prompt)
    )
    fleet.start(*"abc")
    fleet.suite(240)
    fleet.finished(fleet.submit())
    assert fleet.project.read("report.json")["summary"]["passed"] == 240
    assert len(fleet.callers()) > 1 and (calls := fleet.calls) <= 240 * 1.25
    fleet.finished(fleet.submit("--reuse"))
    assert (fleet.calls, fleet.project.read("report.json")["spend"]["reused_calls"]) == (calls, 240)
