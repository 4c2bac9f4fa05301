"""No lost work."""

import asyncio
import signal
from collections import Counter

import pytest
from aiohttp import web

import truegate
from tests.project import wait_for
from tests.server import completion
from truegate import Case, Refused, Suite


def stall_after(server, answered):
    """Answer so many requests and hold the rest, until `server.stalled` is cleared."""

    async def reply(seen):
        while seen.number > answered and server.stalled:
            await asyncio.sleep(0.01)
        return completion(seen.prompt)

    server.reply, server.stalled = reply, True


def killed_run(project, server, *flags):
    """Twenty cases: ten answered, and four in flight at the kill."""
    stall_after(server, 10)
    process = project.start("run", "suite.yaml", "--confirm-paid", "--concurrency", 4, *flags)
    wait_for(lambda: len(server.requests) == 14)
    process.kill()
    process.wait()
    server.stalled = False


def test_after_a_kill_only_the_calls_in_flight_are_repeated(project, server, store_location):
    project.suite(server.model(), 20)
    killed_run(project, server)
    assert "interrupted" in project.cli("runs", code=0).stdout
    project.cli("show", "--output", "report.json", code=0)
    partial = project.read("report.json")
    assert (partial["status"], partial["verdict"]) == ("stopped", "blocked")
    assert (partial["summary"]["accuracy"], partial["spend"]["answer_calls"]) == (0.5, 14)

    assert "at most 64 (10 answer + 4 crash" in project.cli("resume", code=2).stdout
    project.cli("resume", "--confirm-paid", "--output", "report.json", code=0)
    report = project.read("report.json")
    assert len(server.requests) == report["spend"]["answer_calls"] == 24
    assert [row["case_id"] for row in report["rows"]] == [f"c{n}" for n in range(20)]
    assert "is complete" in project.refusal("resume", report["run_id"], "--confirm-paid")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_answers_in_flight_and_says_how_to_resume(project, server, number):
    stall_after(server, 10)
    project.suite(server.model(), 20, concurrency=4)
    process = project.start("run", "suite.yaml", "--confirm-paid", "--output", "report.json")
    wait_for(lambda: len(server.requests) == 14)
    assert "in progress in another process" in project.refusal("resume", "--confirm-paid")
    process.send_signal(number)
    next(line for line in process.stdout if line.startswith("Stopping"))
    server.stalled = False
    said = process.stdout.read()
    assert (process.wait(), project.read("report.json")["summary"]["passed"]) == (128 + number, 14)
    project.cli(*said.rpartition("Resume: truegate")[2].split(), code=0)
    assert len(server.requests) == 20


def test_a_second_signal_abandons_the_calls_in_flight(project, server):
    stall_after(server, 0)
    project.suite(server.model(), 20, concurrency=4)
    process = project.start("run", "suite.yaml", "--confirm-paid", "--output", "report.json")
    wait_for(lambda: len(server.requests) == 4)
    process.send_signal(signal.SIGINT)
    next(line for line in process.stdout if line.startswith("Stopping"))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert project.read("report.json")["spend"]["answer_calls"] == 4


def test_an_answer_outlives_a_grader_that_kills_the_process(project, server):
    source = (
        "import os\ndef check(case, outcome):\n    return os.path.exists('mended') or os._exit(9)"
    )
    project.write("graders.py", source)
    project.suite(server.model(), 1, graders=[{"type": "python", "function": "graders:check"}])
    assert project.start("run", "suite.yaml", "--confirm-paid").wait(60) == 9
    project.write("mended", "")
    project.cli("resume", code=0)  # Nothing paid is left, so it needs no consent.
    assert len(server.requests) == 1


def test_resume_refuses_whatever_changed_under_it(project, server):
    project.write("helper.py", "LEAST = 1")
    project.write("graders.py", "import helper\ndef check(case, outcome): return True")
    project.write("prompt.txt", "one")
    graders = [{"type": "python", "function": "graders:check"}]
    project.suite(server.model(), 20, graders=graders, pin=["*.txt"])
    killed_run(project, server)
    edits = {
        "the dataset": ("suite.jsonl", b"q19", b"q99"),
        "the target": ("suite.yaml", b"mock-1", b"mock-2"),
        "the graders, helper.py": ("helper.py", b"1", b"2"),
        "prompt.txt": ("prompt.txt", b"one", b"two"),
    }
    for changed, (name, old, new) in edits.items():
        before = (project.folder / name).read_bytes()
        project.write(name, before.replace(old, new))
        assert f"since it began: {changed}." in project.refusal("resume", "--confirm-paid")
        project.write(name, before)
    assert len(server.requests) == 14
    project.cli("resume", "--confirm-paid", code=0)


def test_an_override_is_kept_for_resume_unless_it_may_be_a_secret(project, server):
    project.suite(server.model(), 20)
    header = "target.headers.X-Key=canary-0000"
    killed_run(project, server, "--set", "target.model=other", "--set", header)
    assert not any(b"canary" in content for content in project.files().values())
    assert "--set target.headers.X-Key=..." in project.refusal("resume", "--confirm-paid")
    project.cli("resume", "--confirm-paid", "--set", header, code=0)
    assert server.requests[-1].body["model"] == "other"


def test_retry_errors_redoes_only_what_was_indeterminate(project, server):
    replies = {"q0": web.Response(status=500), "q1": completion("wrong")}
    server.reply = lambda seen: replies.pop(seen.prompt, completion(seen.prompt))
    source = "import os\ndef check(case, outcome):\n    return case.id != 'c2' or bool(os.stat('mended'))"
    project.write("graders.py", source)
    project.suite(
        server.model(), graders=["equals", {"type": "python", "function": "graders:check"}]
    )
    assert project.run(code=1)["summary"]["indeterminate"] == 2
    project.write("mended", "")
    project.cli("resume", "--retry-errors", "--confirm-paid", "--output", "report.json", code=1)
    report = project.read("report.json")
    assert [row["status"] for row in report["rows"]] == ["pass", "fail", "pass", "pass"]
    assert Counter(seen.prompt for seen in server.requests) == {"q0": 2, "q1": 1, "q2": 1, "q3": 1}
    assert "2 indeterminate rows" in report["reasons"][-1]["message"]


def test_a_cancelled_python_run_is_resumed_with_its_suite(project):
    asked = []

    async def target(text):
        asked.append(text)
        if len(asked) == 3:
            running.cancel()
            await asyncio.sleep(999)
        return text

    async def main():
        nonlocal running
        running = asyncio.create_task(truegate.run_async(suite))
        await asyncio.wait([running])

    running = None
    suite = Suite(
        cases=[Case(it, it) for it in "abcd"], target=target, graders=["equals"], concurrency=1
    )
    asyncio.run(main())
    with pytest.raises(Refused, match="built in Python"):
        truegate.resume()
    assert truegate.resume(suite=suite).verdict == "passed"
    assert asked == list("abccd")


def test_resume_refuses_another_server_or_template(project, server, monkeypatch):
    monkeypatch.setenv("APP", server.url)
    project.suite(server.model(base_url="${APP}/v1", extra_body={"cache_key": "a"}), 20)
    killed_run(project, server)
    assert "the target" in project.refusal(
        "resume", "--confirm-paid", "--set", "target.extra_body.cache_key=b"
    )
    assert "was fixed" in project.refusal(
        "resume", "--confirm-paid", "--set", "gate.min_accuracy=0"
    )
    monkeypatch.setenv("APP", server.url.replace("127.0.0.1", "localhost"))
    assert f"began against {server.url}" in project.refusal("resume", "--confirm-paid")


def test_rows_that_always_fail_do_not_hold_up_the_rest(project, server):
    server.reply = lambda seen: (
        web.Response(status=400) if seen.prompt == "q0" else completion(seen.prompt)
    )
    project.suite(server.model(), 3, repeats=10, concurrency=1)
    assert project.run(code=1)["status"] == "stopped"
    project.cli("resume", "--confirm-paid", "--retry-errors", "--output", "report.json", code=1)
    assert (project.read("report.json")["summary"]["passed"], len(server.requests)) == (20, 40)


def test_a_redo_that_is_stopped_leaves_the_run_unfinished(project, server):
    echo, server.reply = (
        server.reply,
        lambda seen: web.Response(status=429, headers={"Retry-After": "0"}),
    )
    project.suite(
        server.model(),
        2,
        concurrency=1,
        retries=0,
        gate={"min_accuracy": 0, "max_indeterminate": 2},
    )
    project.run(code=0)
    server.reply = lambda seen: web.Response(status=429, headers={"Retry-After": "999"})
    assert "1 row to go" in project.cli("resume", "--confirm-paid", "--retry-errors", code=1).stdout
    server.reply = echo
    assert "1 passed" in project.cli("resume", "--confirm-paid", code=0).stdout
