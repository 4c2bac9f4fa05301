"""No surprise bill. Calls are counted where they arrive: at the server."""

import asyncio
import itertools
import resource
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

import truegate
from tests.server import completion
from truegate.engine.spend.outages import Streaks

# At its worst a call costs $0.10; as the server answers (5 tokens out), $0.05.
PRICED = {"price": {"input": 0, "output": 10_000}, "max_tokens": 10}


def failing(status, **headers):
    return lambda seen: web.Response(status=status, headers=headers)


def test_a_dry_run_shows_the_bound_and_has_no_effect(project, server):
    project.write("check.py", "open('imported', 'w').close()")
    target = server.model(api_key_env="UNSET_KEY", headers={"X-Key": "${ALSO_UNSET}"}, **PRICED)
    graders = [{"type": "python", "function": "check:ok"}]
    project.suite(target, 10, graders=graders, retries=1, concurrency=4, require=["round"])
    before = project.files()
    shown = project.cli("run", "suite.yaml", "--dry-run", "--output", "r.json", code=0).stdout
    assert "c0, c1, c2" in shown
    assert "at most 24 (10 answer + 10 retry + 4 crash allowance)" in shown
    assert "at most $2.40" in shown
    assert (project.files(), server.requests) == (before, [])


def test_without_consent_nothing_is_sent(project, server):
    project.suite(server.model())
    result = project.cli("run", "suite.yaml", code=2)
    assert "at most 52" in result.stdout and "unknown" in result.stdout
    assert (
        f"{server.url}/v1/chat/completions" in result.stderr and "--confirm-paid" in result.stderr
    )
    with pytest.raises(truegate.ConsentRequired):
        truegate.run("suite.yaml")
    assert not server.requests and not (project.folder / ".truegate").exists()
    project.cli("run", "suite.yaml", "--set", "target.paid=false", code=0)


def test_a_call_is_in_the_ledger_before_it_is_sent(project, server):
    def reply(seen):
        with closing(sqlite3.connect(project.folder / ".truegate/truegate.db")) as database:
            query = "SELECT json_extract(state, '$.used.calls') FROM accounts"
            counted.append(database.execute(query).fetchone()[0] >= seen.number)
        return completion(seen.prompt)

    counted, server.reply = [], reply
    project.suite(server.model(), 50)
    project.run(code=0)
    assert counted == [True] * 50


@pytest.mark.parametrize(
    "cap", ["--max-calls 0", "--max-calls 3", "--max-cost 0", "--max-cost 0.09"]
)
def test_a_run_that_cannot_fit_its_cap_is_refused(project, server, cap):
    project.suite(server.model(**PRICED))
    assert cap.split()[0] in project.refusal("run", "suite.yaml", "--confirm-paid", *cap.split())
    assert not server.requests


def test_retries_stop_at_the_cap_and_the_cap_covers_every_leg(project, server):
    server.reply = lambda seen: failing(500)(seen) if seen.number <= 3 else completion(seen.prompt)
    project.suite(server.model(), 6)
    report = project.run("--retries", 1, "--max-calls", 7, code=1)
    assert (report["status"], report["reasons"][0]["code"]) == ("stopped", "cap")
    assert len(server.requests) == report["spend"]["answer_calls"] == 7
    assert "--max-calls to 9" in project.refusal("resume", "--confirm-paid")
    project.cli("resume", "--confirm-paid", "--max-calls", 9, "--output", "report.json", code=0)
    spend = project.read("report.json")["spend"]
    assert (len(server.requests), spend["answer_calls"], spend["input_tokens"]) == (9, 9, 60)


def test_a_dollar_cap_waits_for_open_reservations_and_is_exact(project, server):
    project.suite(server.model(**PRICED), 20)
    report = project.run("--max-cost", "0.3", code=1)
    # Only three worst cases fit at once, but five calls do: the fifth reserves up to $0.30 exactly.
    assert (len(server.requests), report["spend"]["cost_usd"]) == (5, 0.25)
    assert report["summary"]["indeterminate"] == 15
    project.cli("resume", "--confirm-paid", "--max-cost", "1.05", "--output", "report.json", code=0)
    assert project.read("report.json")["spend"]["cost_usd"] == 1


def test_a_call_of_unknown_cost_stays_at_its_worst_case(project, server):
    server.reply = lambda seen: completion(seen.prompt, usage=(0, 0))
    project.suite(server.model(**PRICED), 20)
    spend = project.run("--max-cost", "0.3", code=1)["spend"]
    assert (len(server.requests), spend["cost_usd"], spend["calls_without_cost"]) == (3, None, 3)


def test_the_worst_case_counts_every_byte_and_every_choice(project, server):
    target = server.model(price={"input": 1e6, "output": 1e6}, max_tokens=10, extra_body={"n": 3})
    project.suite(target, [{"input": "é" * 500, "expected": "x"}])
    bound = project.run()["plan"]["caps"]["bound"]
    assert bound["cost_usd"] == 2 * (len(server.requests[0].data) + 1000 + 30)


@pytest.mark.parametrize("settings", [{"max_tokens": 9}, {"price": PRICED["price"]}])
def test_a_dollar_cap_needs_a_price_and_an_output_limit(project, server, settings):
    project.suite(server.model(**settings))
    message = project.refusal("run", "suite.yaml", "--confirm-paid", "--max-cost", 1)
    assert "price: {input" in message and "max_tokens" in message
    assert not server.requests


def test_an_unknown_price_is_never_zero(project, server):
    project.suite(server.model())
    assert "cost unknown for 4 calls" in project.cli("run", "suite.yaml", "--allow-paid").stdout
    spend = project.run()["spend"]
    assert (spend["cost_usd"], spend["estimated_cost_usd"], spend["input_tokens"]) == (
        None,
        None,
        40,
    )


def test_reported_estimated_and_unknown_costs_are_kept_apart(project, server):
    def reply(seen):
        made = completion(seen.prompt, usage=None if seen.prompt == "q2" else (1_000_000, 0))
        if seen.prompt == "q0":
            made["usage"]["cost"] = 0.5
        return made

    server.reply = reply
    project.suite(server.model(price={"input": 2.5, "output": 10}), 3)
    spend = project.run()["spend"]
    assert (spend["reported_cost_usd"], spend["estimated_cost_usd"]) == (0.5, 2.5)
    assert (spend["cost_usd"], spend["calls_without_cost"]) == (None, 1)


@pytest.mark.parametrize(
    ("status", "retries", "attempts"),
    [(500, 0, 1), (408, 1, 2), (429, 1, 2), (503, 2, 3), (400, 2, 1), (401, 2, 1)],
)
def test_only_lost_calls_are_retried_and_each_attempt_is_counted(
    project, server, status, retries, attempts
):
    server.reply = failing(status)
    project.suite(server.model(), 1, retries=retries)
    spend = project.run(code=1)["spend"]
    assert (len(server.requests), spend["answer_calls"], spend["retries"]) == (
        attempts,
        attempts,
        attempts - 1,
    )


def test_retry_after_is_honoured(project, server):
    def reply(seen):
        times.append(time.monotonic())
        return failing(429, **{"Retry-After": "1"})(seen) if seen.number == 1 else completion("q0")

    times, server.reply = [], reply
    project.suite(server.model(), 1, retries=1)
    project.run(code=0)
    assert times[1] - times[0] >= 0.99


@pytest.mark.parametrize(
    ("reply", "retries"),
    [
        (failing(429, **{"Retry-After": "86400"}), 0),
        (failing(429, **{"Retry-After": "86400"}), 3),
        (failing(401), 0),
    ],
)
def test_an_outage_stops_the_run_early_and_resumably(project, server, reply, retries):
    echo, server.reply = server.reply, reply
    project.suite(server.model(), 200, retries=retries, concurrency=2)
    report = project.run(code=1)
    assert (report["status"], report["reasons"][0]["code"]) == ("stopped", "outage")
    assert len({seen.prompt for seen in server.requests}) == len(server.requests) < 50
    server.reply = echo
    project.cli("resume", "--confirm-paid", "--retry-errors", code=0)


def test_quick_errors_among_slow_answers_are_no_outage(project, server):
    async def reply(seen):
        if int(seen.prompt[1:]) % 2:
            return web.Response(status=500)
        await asyncio.sleep(0.3)
        return completion(seen.prompt)

    server.reply = reply
    project.suite(server.model(), 120, concurrency=60)
    assert project.run(code=1)["summary"]["passed"] == 60


@given(st.lists(st.integers(1, 30), unique=True))
def test_streaks_are_found_in_any_order(numbers):
    streaks, seen = Streaks(), set()
    for number in numbers:
        seen.add(number)
        below = itertools.takewhile(seen.__contains__, itertools.count(number, -1))
        above = itertools.takewhile(seen.__contains__, itertools.count(number + 1))
        assert streaks.add(number) == len([*below, *above])


def test_requests_are_paced(project, server):
    project.suite(server.model(), 6, requests_per_minute=300)
    started = time.monotonic()
    project.run(code=0)
    assert time.monotonic() - started >= 0.99


def test_a_deleted_store_stops_spending_at_once(project, server):
    def reply(seen):
        if seen.number == 5:
            shutil.rmtree(project.folder / ".truegate")
        return completion(seen.prompt)

    server.reply = reply
    project.suite(server.model(), 100, concurrency=1)
    result = project.cli("run", "suite.yaml", "--confirm-paid", code=1)
    assert "spending stopped at once" in result.stderr and "5 answer calls" in result.stderr
    assert len(server.requests) == 5


def test_a_full_disk_stops_spending_and_loses_no_saved_row(project, server):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    server.reply = lambda seen: completion(seen.prompt + " " * 50_000)
    project.suite(server.model(), 100, concurrency=2)
    process = project.start("run", "suite.yaml", "--confirm-paid", preexec_fn=limit_files)
    said = process.communicate(timeout=60)[0]
    assert (
        process.returncode == 1 and "spending stopped at once" in said and "Traceback" not in said
    )
    assert len(server.requests) < 30
    project.cli("resume", "--confirm-paid", code=0)
    assert len(server.requests) <= 102


def test_a_cap_that_a_wrong_worst_case_let_through_is_reported(project):
    target = {
        "function": lambda text: truegate.Outcome(text, cost_usd=5),
        "paid": True,
        "max_call_cost": 1,
    }
    suite = truegate.Suite(cases=[truegate.Case("a", "a")], target=target, graders=["equals"])
    [reason] = truegate.run(suite, confirm_paid=True, max_cost=3).reasons
    assert "cost $5.00, over its cap of $3.00" in reason.message
