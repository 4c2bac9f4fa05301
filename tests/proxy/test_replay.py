import asyncio
import json
from contextlib import closing

import pytest
from aiohttp import web

from tests.apis import saying
from tests.project import wait_for
from tests.proxy.forecaster import agent
from tests.server import Server, completion

ECHO = "def answer(q): return say(q)"
VERDICT = {"rationale": "", "missing_facts": [], "wrong_claims": [], "verdict": "correct"}


def replay(project, *flags, code):
    project.cli(
        "run", "suite.yaml", "--replay", "calls.json", "-o", "again.json", *flags, code=code
    )
    return project.read("again.json")


def test_an_agent_and_its_judge_replay_with_the_server_gone(project):
    with closing(Server()) as server:
        server.reply = lambda it: completion(
            json.dumps(VERDICT) if "response_format" in it.body else it.prompt
        )
        agent(project, server, ECHO, graders=[{"type": "judge", "model": server.model()}])
        first = project.run("--record", "calls.json", code=0)
    again = replay(project, code=0)
    assert again["spend"]["judge_calls"] == 0 and again["plan"]["provenance"]["destinations"] == []
    assert again["rows"][0]["cost_usd"] == first["rows"][0]["cost_usd"]
    assert replay(project, "--require-live", code=1)["reasons"][0]["code"] == "require_live"
    text = (project.folder / "calls.json").read_text()
    assert '"request": {"model":"mock-1","messages":[{"role":"user","content":"q0"}]}' in text

    project.write("calls.json", json.dumps(json.loads(text), sort_keys=True, indent=4))
    project.write(
        "release.yaml", {"lanes": {"one": {"suite": "suite.yaml"}}, "require_live": False}
    )
    assert "ADVISORY" in project.cli("gate", "release.yaml", "--replay", "calls.json").stdout
    project.cli("gate", "release.yaml", "--replay", "calls.json", "--require-live", code=1)


def test_a_changed_request_is_indeterminate_and_shows_the_difference(project, server):
    agent(project, server, "def answer(q): return say(q, user='be brief')")
    project.run("--record", "calls.json", code=0)
    agent(project, server, "def answer(q): quietly(lambda: say(q, user='be kind')); return q")
    row = replay(project, code=1)["rows"][0]
    assert row["status"] == "indeterminate"
    assert "differs at user: it had 'be brief', and this has 'be kind'" in row["error"]
    assert len(server.requests) == 2


def test_repeats_and_like_requests_never_collapse(project, server):
    server.reply = lambda seen: completion(str(seen.number))
    agent(project, server, "def answer(q): return say('x') + say('x')", repeats=2)
    first = project.run("--record", "calls.json")
    assert [row["output"] for row in replay(project, code=1)["rows"]] == ["12", "34", "56", "78"]
    assert [row["output"] for row in first["rows"]] == ["12", "34", "56", "78"]
    assert "recorded only 2 times" in replay(project, "--repeats", "3", code=1)["rows"][2]["error"]


def test_what_is_ignored_matches_only_within_a_case(project, server):
    code = "def answer(q): return say(q, user=str(time.time()))"
    agent(project, server, code, settings={"ignore": [r"\d+"]})
    project.run("--record", "calls.json", "--ids", "c0", code=0)
    assert [row["status"] for row in replay(project, code=1)["rows"]] == ["pass", "indeterminate"]
    assert project.run("--reuse", code=0)["spend"]["reused_calls"] == 1


def test_recording_keeps_other_cases_and_survives_a_stop(project, server):
    project.suite(server.model(), 3, concurrency=1)
    project.run("--record", "calls.json", "--max-calls", "3", code=0)
    project.run("--record", "calls.json", "--ids", "c1", code=0)
    assert len({trial["run"] for trial in project.read("calls.json")["trials"]}) == 2
    replay(project, code=0)

    agent(project, server, "def answer(q): say(q); return say(q)")
    before = project.read("calls.json")
    project.run("--record", "calls.json", "--max-calls", "3", code=1)
    assert project.read("calls.json") == before
    project.cli("resume", "--max-calls", "4", "--confirm-paid", code=0)
    assert [len(trial["calls"]) for trial in project.read("calls.json")["trials"]] == [2, 2]
    replay(project, code=0)


@pytest.mark.parametrize("flag", ["--record", "--replay"])
def test_another_file_is_neither_read_nor_overwritten(project, server, flag):
    project.suite(server.model())
    before = project.files()
    assert "not a file of recorded calls" in project.refusal(
        "run", "suite.yaml", "--confirm-paid", flag, "suite.jsonl"
    )
    assert project.files() == before and not server.requests


def test_a_target_whose_calls_are_unseen_cannot_pass_for_replayed(project):
    project.write("app.py", "def answer(q): return q")
    project.suite({"type": "python", "function": "app:answer"})
    assert "Give its target a `proxy`" in project.refusal(
        "run", "suite.yaml", "--replay", "calls.json"
    )


PARALLEL = """
from concurrent.futures import ThreadPoolExecutor
def answer(q):
    ask = lambda n: post(messages=[{"role": "user", "content": f"{q} {n}"}], stream=True).read()
    [*ThreadPoolExecutor(5).map(ask, range(5))]
    return q
"""


def test_slow_streams_in_parallel_keep_their_latency(project, server):
    async def reply(seen):
        await asyncio.sleep(0.5)
        return saying(seen, "fine")

    server.reply = reply
    agent(project, server, PARALLEL, cases=1, settings={"max_calls": 5})
    live = project.run("--record", "calls.json", code=0)["rows"][0]
    assert min(call["latency_ms"] for call in live["model_calls"]) >= 490
    for report in (replay(project, code=0), project.run("--reuse", code=0)):
        assert 490 <= report["rows"][0]["latency_ms"] < live["latency_ms"] + 1500
    shares = [
        call["reply"]["added_ms"] for call in project.read("calls.json")["trials"][0]["calls"]
    ]
    assert 490 <= sum(shares) <= live["latency_ms"] + 5


def test_a_fallback_after_a_providers_error_is_replayed(project, server):
    refused = {"error": {"message": "too long"}}
    server.reply = lambda it: (
        web.json_response(refused, status=400)
        if it.body["model"] == "big"
        else completion(it.prompt)
    )
    agent(
        project,
        server,
        "def answer(q): return quietly(lambda: say('long', model='big')) == 'fine' and say(q)",
    )
    project.run("--record", "calls.json", code=0)
    assert replay(project, code=0)["rows"][0]["model_calls"][0]["error"].startswith("HTTP 400")


def test_a_gate_that_is_killed_records_the_lanes_that_had_finished(project, server):
    async def reply(seen):
        await asyncio.sleep(60 * (seen.number == 2))
        return completion(seen.prompt)

    server.reply = reply
    project.suite(server.model(), 1, pin=["*.json*"])
    project.write("release.yaml", {"lanes": {"one": "suite.yaml", "two": "suite.yaml"}})
    project.write("calls.json", {"format": "truegate-calls/1", "trials": []})
    project.commit()
    process = project.start("gate", "release.yaml", "--confirm-paid", "--record", "calls.json")
    wait_for(lambda: len(server.requests) == 2)
    process.kill()
    process.wait()
    project.cli("resume", "--confirm-paid", code=0)
    assert [trial["suite"] for trial in project.read("calls.json")["trials"]] == ["one", "two"]


def test_a_report_cannot_take_the_place_of_the_recording(project, server):
    project.suite(server.model())
    project.refusal(
        "run", "suite.yaml", "--confirm-paid", "--record", "a.json", "--output", "a.json"
    )
    assert not server.requests


def test_calls_that_end_together_are_all_recorded(project, server):
    project.suite(server.model(), 200, concurrency=50)
    project.run("--record", "calls.json", code=0)
    assert len(project.read("calls.json")["trials"]) == 200
    replay(project, code=0)
