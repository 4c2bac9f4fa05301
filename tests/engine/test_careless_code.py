"""The user's code may be slow, stuck or careless. The run still ends, and loses nothing."""

import asyncio
import inspect
import resource
import signal

import msgspec
import pytest

import truegate
from tests.project import wait_for
from truegate import Case, Suite
from truegate.engine.suite.options import ResumeOptions, RunOptions

APP = {"type": "python", "function": "app:answer", "paid": False}
STUCK = {
    "a runaway pattern": "def answer(text):\n if text == 'q2': begin(); re.match('(a+)+$', 'a' * 64 + '!')",
    "a sleep on the loop": "async def answer(text):\n if text == 'q2': begin(); time.sleep(600)",
    "a swallowed cancellation": (
        "async def answer(text):\n while text == 'q2':\n  begin()\n"
        "  try: await asyncio.sleep(600)\n  except BaseException: pass"
    ),
}


def stuck_app(project, how):
    begin = "def begin(): open('begun', 'w').close()"
    project.write("app.py", f"import asyncio, re, time\n{begin}\n{STUCK[how]}\n return text\n")


def ended(process):
    said = process.communicate(timeout=60)[0]
    return process.returncode, said


@pytest.mark.parametrize(
    ("how", "concurrency"),
    [("a runaway pattern", 1), ("a sleep on the loop", 4), ("a swallowed cancellation", 4)],
)
def test_a_stuck_case_times_out_alone(project, how, concurrency):
    stuck_app(project, how)
    project.suite(APP, 6, timeout=0.5, concurrency=concurrency)
    code, said = ended(project.start("run", "suite.yaml", "--output", "report.json"))
    rows = project.read("report.json")["rows"]
    assert code == 1 and [row["case_id"] for row in rows if row["status"] != "pass"] == ["c2"], said
    assert "timed out" in rows[2]["error"]


def test_code_that_cannot_be_interrupted_ends_the_run_which_names_it_and_resumes(project):
    stuck_app(project, "a runaway pattern")
    project.suite(APP, 6, timeout=0.5, concurrency=2)
    code, said = ended(project.start("run", "suite.yaml"))
    assert code == -signal.SIGKILL and "stuck in case 'c2'" in said and "truegate resume" in said
    project.cli("resume", "--output", "report.json", code=1)
    rows = project.read("report.json")["rows"]
    assert [row["case_id"] for row in rows if row["status"] != "pass"] == ["c2"]
    assert "stuck" in rows[2]["error"]


@pytest.mark.parametrize("how", ["a sleep on the loop", "a swallowed cancellation"])
def test_a_stuck_case_does_not_outlive_a_signal(project, how):
    stuck_app(project, how)
    project.suite(APP, 3, timeout=600, concurrency=1)
    process = project.start("run", "suite.yaml", "--output", "report.json")
    wait_for((project.folder / "begun").exists)
    process.terminate()
    code, said = ended(process)
    assert code == 128 + signal.SIGTERM and "truegate resume" in said, said
    report = project.read("report.json")
    assert (report["status"], report["summary"]["passed"]) == ("stopped", 2)


def test_a_thread_that_never_ends_does_not_keep_the_command(project):
    code = "import threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\n"
    project.write("app.py", code + "def answer(text): return 'wrong'")
    project.suite(APP)
    code, said = ended(project.start("run", "suite.yaml"))
    assert code == 1 and "BLOCKED" in said


def test_a_function_that_raises_stop_iteration_fails_its_row(project):
    report = truegate.run(
        Suite(cases=[Case("a", expected="a")], target=lambda _: next(iter(())), graders=["equals"])
    )
    assert "StopIteration" in report.rows[0].error


def test_slow_grading_counts_against_no_other_call(project, server):
    async def reply(seen):
        await asyncio.sleep(0 if seen.prompt == "q0" else 0.3)
        return echo(seen)

    echo, server.reply = server.reply, reply
    slow = "import time\nasync def check(case, outcome):\n time.sleep(1.5 * (case.id == 'c0'))\n return True"
    project.write("checks.py", slow)
    graders = ["equals", {"type": "python", "function": "checks:check"}]
    project.suite(server.model(timeout=1), 8, concurrency=8, graders=graders)
    assert project.run(code=0)["summary"]["passed"] == len(server.requests) == 8


def test_a_semaphore_serves_two_runs_from_inside_a_loop(project):
    limit = asyncio.Semaphore(2)

    async def answer(text):
        async with limit:
            await asyncio.sleep(0.001)
            return text

    async def notebook():
        suite = Suite(
            cases=[Case(f"q{n}", expected=f"q{n}") for n in range(12)],
            target=answer,
            graders=["equals"],
        )
        return [truegate.run(suite).summary.passed for _ in range(2)]

    assert asyncio.run(notebook()) == [12, 12]


def test_one_case_at_a_time_runs_on_the_thread_that_imported_it(project):
    project.write(
        "app.py",
        "import asyncio, atexit, sqlite3\n"
        "db = sqlite3.connect(':memory:')\natexit.register(db.close)\n"
        "async def same(text): return text\n"
        "def answer(text): return asyncio.run(same(db.execute('select ?', [text]).fetchone()[0]))",
    )
    project.suite(APP, concurrency=1)
    assert project.run(code=0)["summary"]["passed"] == 4


def test_a_target_that_reads_the_stores_files_loses_no_row(project, server):
    project.write(
        "app.py",
        "import pathlib, subprocess, sys, time, urllib.request\n"
        "def answer(text):\n"
        " for path in pathlib.Path('.truegate').rglob('*'):\n"
        "  path.is_file() and path.read_bytes()\n"
        " if text == 'q3': subprocess.run([sys.executable, '-m', 'truegate', 'runs'], check=True)\n"
        " with open('calls', 'a') as calls: calls.write(text + '\\n')\n"
        " if text == 'q15' and not pathlib.Path('begun').exists():\n"
        "  pathlib.Path('begun').touch(); time.sleep(600)\n"
        " return text",
    )
    project.suite(APP | {"paid": True}, 20, concurrency=1)
    process = project.start("run", "suite.yaml", "--confirm-paid")
    wait_for((project.folder / "begun").exists)
    process.kill()
    process.wait()
    assert "15/20" in project.cli("runs", code=0).stdout
    code, said = ended(project.start("resume", "--confirm-paid", "--output", "report.json"))
    calls = (project.folder / "calls").read_text().split()
    assert (code, len(calls), project.read("report.json")["spend"]["answer_calls"]) == (
        0,
        21,
        21,
    ), said


def test_a_lost_log_stops_spending(project):
    project.write(
        "app.py",
        "import os\ndef answer(text):\n"
        " open('calls', 'a').write('x')\n"
        " if text == 'q3': os.remove('.truegate/truegate.db-wal')\n"
        " return text",
    )
    project.suite(APP | {"paid": True}, 20, concurrency=1)
    code, said = ended(project.start("run", "suite.yaml", "--confirm-paid"))
    assert (code, (project.folder / "calls").read_text()) == (1, "xxxx"), said
    assert "spending stopped at once" in said


@pytest.mark.parametrize(("hard", "code"), [(4096, 0), (128, 2)])
def test_the_limit_on_open_files_is_raised_or_the_run_is_refused(project, server, hard, code):
    async def reply(seen):
        while len(server.requests) < 200:
            await asyncio.sleep(0.05)
        return echo(seen)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, hard))

    echo, server.reply = server.reply, reply
    project.suite(server.model(), 200, concurrency=200)
    found, said = ended(project.start("run", "suite.yaml", "--confirm-paid", preexec_fn=limit))
    assert (found, len(server.requests)) == (code, 0 if code else 200), said
    assert ("ulimit -n" in said) == bool(code)


@pytest.mark.parametrize(
    ("function", "options"), [(truegate.run, RunOptions), (truegate.resume, ResumeOptions)]
)
def test_the_librarys_keywords_are_the_commands_options(function, options):
    parameters = inspect.signature(function).parameters.values()
    keywords = {it.name for it in parameters if it.kind == it.KEYWORD_ONLY}
    assert keywords == {field.name for field in msgspec.structs.fields(options)}
