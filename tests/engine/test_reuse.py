"""Kept calls: never bought twice by a resume, and with `reuse`, by a later run."""

import asyncio
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from aiohttp import web

from tests.project import wait_for
from tests.server import completion
from tests.streams import DONE, route, token, whole

PRICE = {"input": 1000, "output": 1000}


def verdict(word="correct"):
    return completion(
        json.dumps({"rationale": "", "missing_facts": [], "wrong_claims": [], "verdict": word})
    )


def is_vote(seen):
    return seen.body["model"] == "judge"


@pytest.fixture
def judged(project, server):
    """Writes a suite of an echo and a judge, and gives a function that runs it and counts calls."""
    server.reply = lambda seen: verdict() if is_vote(seen) else completion(seen.prompt)

    def write(cases=4, votes=1, target=None, **keys):
        judge = {"type": "judge", "model": server.model(model="judge", price=PRICE), "votes": votes}
        project.suite(target or server.model(price=PRICE), cases, graders=[judge], **keys)

    write()
    return write


def sent(project, server, *flags, code=0):
    before = len(server.requests)
    report = project.run(*flags, code=code)
    return len(server.requests) - before, report


def cases(*inputs):
    return [{"id": f"c{n}", "input": it, "expected": "x"} for n, it in enumerate(inputs)]


def sql(statement):
    with closing(sqlite3.connect(".truegate/truegate.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_only_an_edited_cases_calls_are_sent(project, server, judged, store_location):
    store = ["--store", store_location]
    judged(cases("a", "b", ["c", "d"]), votes=3)
    count, first = sent(project, server, *store)
    assert count == 13 and "reused" not in first["labels"]
    judged(cases("a", "B", ["c", "d"]), votes=3)
    assert (
        "expects to reuse 9 calls"
        in project.cli("run", "suite.yaml", "--reuse", "--dry-run", *store).stdout
    )
    count, report = sent(project, server, "--reuse", "--max-calls", 4, *store)
    spend, rows = report["spend"], report["rows"]
    assert (
        count,
        spend["answer_calls"],
        spend["judge_calls"],
        spend["reused_calls"],
        spend["cost_usd"],
    ) == (4, 1, 3, 9, 0.06)
    assert ([row["reused"] for row in rows], report["labels"]) == ([True, False, True], ["reused"])
    for key in ("latency_ms", "cost_usd", "usage", "output", "details", "scores"):
        assert [row[key] for row in rows[::2]] == [row[key] for row in first["rows"][::2]]
    project.cli(
        "run", "suite.yaml", "--reuse", "--max-calls", 0, *store, code=0
    )  # It needs no consent.
    assert len(server.requests) == 17


def test_every_format_says_so_and_a_live_gate_blocks(project, server, judged):
    project.run(code=0)
    outputs = [word for it in ("md", "html", "xml", "csv") for word in ("-o", f"out.{it}")]
    result = project.cli("run", "suite.yaml", "--reuse", "-o", "report.json", *outputs, code=0)
    for text in (
        result.stdout,
        *((project.folder / name).read_text("utf-8") for name in outputs[1::2]),
    ):
        assert "reused" in text.lower()
    project.cli("verify", "report.json", code=0)
    assert project.run("--reuse", "--require-live", code=1)["reasons"][0]["code"] == "require_live"


def test_a_run_that_could_have_reused_most_of_its_calls_says_so_once(project, server, judged):
    def run(*flags):
        return project.cli("run", "suite.yaml", "--confirm-paid", *flags, code=0).stdout

    assert "--reuse" not in run()
    assert "--reuse would have saved 8 paid calls and $0.12." in run()
    assert "would have saved" not in run("--reuse") + run("--set", "target.prompt=Say {{ input }}")


@pytest.mark.parametrize(
    "change",
    [
        "target.temperature=0.5",
        "target.system=Be brief.",
        "target.headers.x-variant=b",
        "target.headers.x-prompt-key=b",
        "target.declares.model=v2",
        "target.base_url={url}/v2",
        "target.base_url={url}/v1?deployment=b",
    ],
)
def test_any_change_to_a_request_is_bought(project, server, change):
    project.suite(server.model(), reuse=True)
    project.run(code=0)
    assert sent(project, server, "--set", change.format(url=server.url))[0] == 4


def test_a_variable_counts_unless_it_is_a_secret(project, server, monkeypatch):
    project.suite(
        server.model(headers={"x-variant": "${VARIANT}", "x-api-key": "${MY_KEY}"}), reuse=True
    )
    counts = []
    for variant, key in (("a", "first-secret"), ("a", "second-secret"), ("b", "second-secret")):
        monkeypatch.setenv("VARIANT", variant)
        monkeypatch.setenv("MY_KEY", key)
        counts.append(sent(project, server)[0])
    assert counts == [4, 0, 4]
    assert sent(project, server, "--no-reuse")[0] == 4


def test_repeats_votes_and_twin_cases_never_collapse(project, server, judged):
    server.reply = lambda seen: (
        verdict("correct" if seen.number % 3 else "incorrect")
        if is_vote(seen)
        else completion(f"answer {seen.number}")
    )
    judged(cases("a", "a"), votes=3, repeats=2, concurrency=1)
    _, first = sent(project, server)
    count, again = sent(project, server, "--reuse")
    assert count == 0
    assert [(row["output"], row["scores"]) for row in again["rows"]] == [
        (row["output"], row["scores"]) for row in first["rows"]
    ]
    judged(cases("a", "a", "a"), votes=3, repeats=3, concurrency=1)
    count, more = sent(project, server, "--reuse")
    assert (count, len({row["output"] for row in more["rows"]})) == (5 * 4, 9)
    judged(cases("a"), votes=5, concurrency=1)
    assert sent(project, server, "--reuse")[0] == 2


def test_a_case_that_has_moved_keeps_its_calls(project, server):
    project.suite(server.model(), [{"input": it, "expected": it} for it in "ab"], reuse=True)
    project.run(code=0)
    project.suite(server.model(), [{"input": it, "expected": it} for it in "cab"], reuse=True)
    assert sent(project, server)[0] == 1


def test_the_users_code_and_an_apps_route_always_run(project, server, judged):
    server.reply = lambda seen: verdict() if "model" in seen.body else whole(token("x"), DONE)
    judged(cases("a", ["b", "c"]), target=route(server))
    project.run(code=0)
    assert "and up to 2 more" in " ".join(
        project.cli("run", "suite.yaml", "--reuse", "--dry-run").stdout.split()
    )
    count, report = sent(project, server, "--reuse", "--max-calls", 3)
    assert (count, report["spend"]["reused_calls"], [row["reused"] for row in report["rows"]]) == (
        3,
        2,
        [False] * 2,
    )


def test_errors_cut_replies_and_secrets_are_not_kept(project, server, judged, monkeypatch):
    monkeypatch.setenv("MY_KEY", secret := "sk-0123456789abcdefghij")
    replies = {
        "error": web.Response(status=500),
        "cut": completion("x", finish="length"),
        "secret": completion(secret),
        "turn": completion(secret),
    }
    server.reply = lambda seen: (
        completion("Unsure.", finish="length")
        if is_vote(seen)
        else replies.pop(seen.prompt, None) or completion("x")
    )
    replies["error"] = {"error": "Broke."}
    judged(
        cases("error", "cut", "secret", "fine", ["turn", "last"]),
        target=server.model(accept_cut=True),
    )
    project.run(code=1)
    assert not any(secret.encode() in it for it in project.files().values())
    server.reply = lambda seen: verdict() if is_vote(seen) else completion("x")
    _, report = sent(project, server, "--reuse")
    assert (report["spend"]["reused_calls"], [row["reused"] for row in report["rows"]]) == (
        1,
        [False, False, False, True, False],
    )


def test_retrying_errors_calls_afresh(project, server, judged):
    server.reply = lambda seen: completion("Unsure." if is_vote(seen) else "x")
    judged(1, reuse=True)
    project.run(code=1)
    server.reply = lambda seen: verdict()
    assert sent(project, server, code=1)[0] == 0
    project.cli("resume", "last", "--confirm-paid", "--retry-errors", code=0)
    assert (len(server.requests), sent(project, server)[0]) == (3, 0)


def test_a_reused_failure_is_confirmed_by_fresh_calls(project, server):
    project.suite(server.model(), 4)
    project.run(code=0)
    project.cli("baseline", "last", "-o", "baseline.jsonl", code=0)
    server.reply = lambda seen: completion("wrong" if seen.number == 5 else seen.prompt)
    project.run("--concurrency", 1, code=1)
    for _ in range(2):
        count, report = sent(
            project, server, "--reuse", "--baseline", "baseline.jsonl", "--block-if-worse"
        )
        assert report["comparison"]["flaky"] == ["c0"] and count == len(report["reruns"]) > 0


def test_a_baseline_counts_a_reused_answer_once(project, server):
    project.suite(server.model(), 2)
    runs = [
        project.run(*flags, code=0)["run_id"]
        for flags in ([], ["--reuse"], ["--reuse", "--repeats", 2])
    ]
    for named, trials in ((runs[:2], 1), (runs[1:], 2), (runs, 2)):
        (project.folder / "b.jsonl").unlink(missing_ok=True)
        project.cli("baseline", *named, "-o", "b.jsonl", code=0)
        assert (
            json.loads((project.folder / "b.jsonl").read_text("utf-8").splitlines()[1])["trials"]
            == trials
        )


def test_old_quarantined_seeded_and_for_a_round_diagnostic_runs_serve_nothing(project, server):
    project.suite(server.model(), 2)
    project.run("--seed-failure", code=1)
    assert sent(project, server, "--reuse")[0] == 2
    sql("UPDATE runs SET created_at = '2020-01-01T00:00:00Z'")
    assert sent(project, server, "--reuse", "--set", "reuse_days=3650")[0] == 0
    assert sent(project, server, "--reuse")[0] == 2  # A call is no younger for having been reused.
    sql("UPDATE runs SET status = 'quarantined'")
    assert sent(project, server, "--reuse", "--no-judge")[0] == 2
    project.cli("round", "open", "r", "--max-answer-calls", 9, code=0)
    assert sent(project, server, "--reuse")[0] == 0
    assert sent(project, server, "--reuse", "--round", "r")[0] == 2


def test_a_gate_reuses_only_when_told_to_and_is_then_not_live(project, server):
    project.suite(server.model(), 2, reuse=True)
    project.write(
        "release.yaml", {"lanes": {"main": {"suite": "suite.yaml"}}, "require_live": False}
    )
    gate = ["gate", "release.yaml", "--confirm-paid", "-o", "gate.json"]
    for flags, verdict, calls in (
        ([], "passed", 2),
        ([], "passed", 4),
        (["--reuse"], "advisory", 4),
        (["--reuse", "--require-live"], "blocked", 4),
    ):
        project.cli(*gate, *flags)
        assert (project.read("gate.json")["verdict"], len(server.requests)) == (verdict, calls)


def test_a_plain_answer_is_stored_once_and_a_policys_reply_not_at_all(project, server):
    project.suite(server.model(), 2)
    project.run(code=0)
    project.write(
        "policy.yaml",
        {"id": "p", "provider": server.model(), "detectors": [{"id": "d", "question": "Is it?"}]},
    )
    project.suite(
        {"type": "policy", "path": "policy.yaml"}, [{"input": "x", "expected": "allow"}], reuse=True
    )
    server.reply = lambda seen: completion('{"d": 0}')
    assert [sent(project, server)[0] for _ in range(2)] == [1, 1]
    assert (sql("SELECT count(*) FROM calls"), sql("SELECT count(call) FROM rows")) == (
        [(0,)],
        [(2,)],
    )


@pytest.mark.parametrize("hangs_at", [3, 6])
@pytest.mark.parametrize("is_app", [False, True])
def test_a_resume_buys_no_finished_turn_or_vote_again(project, server, judged, hangs_at, is_app):
    async def reply(seen):
        if seen.number == hangs_at:
            await asyncio.Event().wait()
        if "model" not in seen.body:
            return whole(token(f"reply {seen.number}"), DONE)
        return verdict() if is_vote(seen) else completion(f"reply {seen.number}")

    server.reply = reply
    judged(cases(["a", "b", "c"]), votes=3, target=route(server) if is_app else None)
    process = project.start("run", "suite.yaml", "--confirm-paid")
    wait_for(lambda: len(server.requests) == hangs_at)
    process.kill()
    process.wait()
    project.cli("resume", "--confirm-paid", "--max-calls", 7, "-o", "report.json", code=0)
    report = project.read("report.json")
    assert (
        len(server.requests) == 7
        and server.requests[hangs_at - 1].data == server.requests[hangs_at].data
    )
    assert (
        report["labels"],
        report["rows"][0]["reused"],
        report["plan"]["caps"]["bound"]["crash_allowance"],
    ) == ([], False, 1 if hangs_at == 6 else 4)


def test_an_app_that_keeps_threads_begins_a_lost_conversation_again(project, server):
    body = {"thread": "{{ conversation_id }}", "text": "{{ message }}"}
    server.reply = lambda seen: whole(token("x"), DONE)
    allowances = []
    for target in (route(server), route(server, body=body)):
        project.suite(target, cases(["a", "b", "c"]), concurrency=1)
        allowances.append(project.run(code=0)["plan"]["caps"]["bound"]["crash_allowance"])
    assert allowances == [1, 3]
    assert Counter(it.body.get("thread") is None for it in server.requests) == {True: 3, False: 3}


@pytest.mark.parametrize("named", [True, False])
def test_a_new_case_takes_no_call_of_another(project, server, named):
    def write(*asked):
        records = [
            {"input": ["Hello", it], "expected": "x"} | ({"id": it} if named else {})
            for it in asked
        ]
        project.suite(
            server.model(), records, graders=[{"type": "regex", "value": "reply"}], reuse=True
        )

    server.reply = lambda seen: completion(f"reply {seen.number}")
    write(*"abc")
    project.run(code=0)
    write(*"zabc")
    assert sent(project, server)[0] == 2
