"""How the proxy could pass a wrong answer, spend unseen, or lose work."""

import asyncio
import json
import socket
import sys
import urllib.error
import urllib.request

import psutil
import pytest
from aiohttp import ClientSession, web

from tests.apis import chunk, response
from tests.project import ROOT, wait_for
from tests.proxy.forecaster import CALL_COST, CLIENT, agent, forecast, proxy
from tests.server import Server, completion
from tests.streams import EVENT_STREAM

ECHO = "def answer(q): return say(q)"
STEPS = "def answer(q): return [say(f'{q} step {n}') for n in range(3)][0].split()[0]"


def codes(report):
    return [reason["code"] for reason in report["reasons"]]


def test_nothing_is_sent_without_consent_and_the_bound_is_every_trials_limit(project, server):
    agent(project, server, ECHO)
    assert "--confirm-paid" in project.refusal("run", "suite.yaml")
    assert "8 answer" in project.cli("run", "suite.yaml", "--dry-run", code=0).stdout
    assert not server.requests


@pytest.mark.parametrize(
    "code",
    [
        "while True: say(q)",
        "while True: quietly(lambda: say(q))",
        "[quietly(lambda: say(q)) for _ in range(9)]; return q",
    ],
)
def test_an_agent_that_loops_stops_at_max_calls_and_fails(project, server, code):
    agent(project, server, f"def answer(q):\n    {code}", cases=1)
    report = project.run(code=1)
    [row] = report["rows"]
    assert (row["status"], len(row["model_calls"]), len(server.requests)) == ("fail", 4, 4)
    assert "`max_calls`" in row["error"]
    assert "Model call 4" in project.cli("show", "report.json", "--failures").stdout
    project.cli("regrade", report["run_id"], "--output", "again.json", code=1)
    assert project.read("again.json")["rows"][0]["status"] == "fail"


def test_a_cap_leaves_the_trial_unfinished_even_if_the_agent_answers(project, server):
    agent(
        project,
        server,
        "def answer(q): [quietly(lambda: say(f'{q} {n}')) for n in range(3)]; return q",
    )
    report = project.run("--max-calls", "4", code=1)
    assert (report["status"], len(server.requests)) == ("stopped", 4)
    assert [row["error_kind"] for row in report["rows"]] == [None, "not_run"]
    project.cli("resume", "--max-calls", "6", "--confirm-paid", "--output", "report.json", code=0)
    assert len(server.requests) == 6
    assert len(project.read("report.json")["rows"][1]["model_calls"]) == 3


def test_a_dollar_cap_holds_across_a_kill_and_no_child_outlives_it(project, server):
    async def reply(seen):
        await asyncio.sleep(60 * (seen.number == 5))
        return completion(seen.prompt)

    server.reply = reply
    agent(
        project,
        server,
        "import subprocess; subprocess.Popen(['sleep', '99'], start_new_session=True)\n" + STEPS,
        cases=4,
        settings={"max_tokens": 5},
    )
    process = project.start("run", "suite.yaml", "--confirm-paid", "--max-cost", "2.33")
    wait_for(lambda: len(server.requests) == 5)
    children = psutil.Process(process.pid).children(recursive=True)
    assert "sleep" in [child.name() for child in children]
    process.kill()
    wait_for(lambda: all(not it.is_running() or it.status() == "zombie" for it in children), 10)

    project.cli("resume", "--confirm-paid", "--output", "report.json", code=1)
    report = project.read("report.json")
    # The lost call stays at its worst case of about $1.10, which each next call needs too.
    assert "cap" in codes(report) and report["spend"]["answer_calls"] == len(server.requests) < 13
    project.cli("resume", "--confirm-paid", "--max-cost", "3", code=0)
    asked = [seen.prompt for seen in server.requests]
    assert len(asked) == 13 and len(set(asked)) == 12 and asked.count("q1 step 1") == 2


def test_a_dollar_cap_needs_every_calls_worst_case(project, server):
    agent(project, server, ECHO)
    assert "`max_tokens`" in project.refusal(
        "run", "suite.yaml", "--confirm-paid", "--max-cost", "9"
    )
    hosted = "def answer(q): return quietly(lambda: say(q, tools=[{'type': 'web_search'}]))"
    agent(project, server, hosted, settings={"max_tokens": 5})
    assert codes(project.run("--max-cost", "9", code=1))[0] == "cap"
    assert not server.requests


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        ("post('/files')", "POST /v1/files is no call that the proxy can meter"),
        ("post('/../../chat/completions/x')", "is no call"),
        ("post('/messages')", "Give `proxy` the block `anthropic`"),
        ("post('/responses', background=True)", "`background`"),
        ("say(q, model=None)", "names no `model`"),
    ],
)
def test_what_cannot_be_metered_is_not_forwarded_and_is_no_pass(project, server, call, problem):
    agent(project, server, f"def answer(q): quietly(lambda: {call}); return q", cases=1)
    [row] = project.run(code=1)["rows"]
    assert row["status"] == "indeterminate" and problem in row["error"]
    assert not server.requests


def test_an_apology_for_an_outage_and_a_cut_reply_are_not_graded(project, server):
    server.reply = lambda seen: (
        web.Response(status=500) if seen.prompt == "q0" else completion("q1", finish="length")
    )
    agent(project, server, "def answer(q): quietly(lambda: say(q)); return q")
    lost, cut = project.run(code=1)["rows"]
    assert (lost["status"], lost["error_kind"]) == ("indeterminate", "transport")
    assert cut["status"] == "indeterminate" and "'length'" in cut["error"]


def test_a_run_with_no_call_blocks_and_a_row_with_none_is_counted(project, server):
    agent(project, server, "def answer(q): return say(q) if q == 'q0' else q")
    assert codes(project.run(code=0)) == ["rows_without_calls"]
    assert codes(project.run("--ids", "c1", code=1))[0] == "no_model_calls"
    project.cli("verify", "report.json", code=0)


def test_tools_that_the_proxy_cannot_see_are_not_taken_for_none(project, server):
    agent(project, server, ECHO, cases=1, graders=[{"type": "tools", "forbidden": ["delete"]}])
    assert project.run(code=1)["rows"][0]["status"] == "indeterminate"


def test_the_child_has_no_key_and_its_address_ends_with_its_trial(project, server, monkeypatch):
    key = "sk-real-0123456789abcdef"
    for name in ("OPENAI_API_KEY", "GROQ_API_KEY", "A_COPY"):
        monkeypatch.setenv(name, key)
    server.reply = lambda seen: completion(seen.headers["authorization"])
    project.write(
        "agent.py",
        CLIENT
        + """
old = os.path.exists("address") and open("address").read()
open("address", "w").write(os.environ["OPENAI_BASE_URL"])
bare = os.environ["OPENAI_BASE_URL"].split("/trial-")[0] + "/v1"
for base, headers in [(old, {}), (bare, {}), (None, {"origin": "http://a.test"})]:
    assert base is False or quietly(lambda: say("x", base=base, headers=headers)) == "fine"
print((say("x") + str(os.environ))[::-1])
""",
    )
    target = {"type": "command", "argv": [sys.executable, "agent.py"], "proxy": proxy(server)}
    project.suite(target, 2, concurrency=1)
    outputs = [row["output"][::-1] for row in project.run()["rows"]]
    assert all(it.startswith("Bearer [redacted]") and key not in it for it in outputs)
    assert [seen.headers["authorization"] for seen in server.requests] == [f"Bearer {key}"] * 2


def test_a_stream_passes_as_it_comes_and_is_priced_without_the_agent_asking(project, server):
    async def reply(seen):
        await (stream := web.StreamResponse(headers=EVENT_STREAM)).prepare(seen.raw)
        await stream.write(f"data: {json.dumps(chunk({'content': 'q0'}))}\n\n".encode())
        while not (project.folder / "heard").exists():
            await asyncio.sleep(0.01)
        assert seen.body["stream_options"] == {"include_usage": True}
        usage = chunk({}) | {"choices": [], "usage": completion("")["usage"]}
        for data in (json.dumps(chunk({}, "stop")), json.dumps(usage), "[DONE]"):
            await stream.write(f"data: {data}\n\n".encode())
        return stream

    server.reply = reply
    code = """
def answer(q):
    text = ""
    for line in post(messages=[], stream=True):
        open("heard", "w").close()
        if line.startswith(b"data: {"):
            text += json.loads(line[6:])["choices"][0]["delta"].get("content", "")
    return text
"""
    agent(project, server, code, cases=1, timeout=20)
    assert project.run(code=0)["spend"]["cost_usd"] == CALL_COST


def test_a_call_that_the_agent_walks_away_from_is_still_priced(project, server):
    async def reply(seen):
        project.write("sent", "")
        await asyncio.sleep(0.3)
        return completion("late")

    server.reply = reply
    code = """
import threading
def answer(q):
    threading.Thread(target=say, args=[q]).start()
    while not os.path.exists("sent"): time.sleep(0.01)
    return q
"""
    agent(project, server, code, cases=1)
    assert project.run(code=0)["rows"][0]["cost_usd"] == CALL_COST


def test_waiting_for_a_rate_limit_is_neither_a_timeout_nor_latency(project, server):
    limited = web.json_response(
        {"error": {"message": "slow down"}}, status=429, headers={"retry-after": "3"}
    )
    server.reply = lambda seen: limited if seen.number == 1 else completion(seen.prompt)
    agent(project, server, ECHO, cases=1, timeout=2)
    report = project.run(code=0)
    assert report["spend"]["answer_calls"] == 2 and report["rows"][0]["latency_ms"] < 2000


def test_calls_at_import_are_metered_and_belong_to_no_row(project, server):
    agent(project, server, "say('warm up')\n" + ECHO)
    report = project.run("--record", "calls.json", code=0)
    assert report["spend"]["answer_calls"] == 3
    assert [len(row["model_calls"]) for row in report["rows"]] == [1, 1]
    project.cli("run", "suite.yaml", "--replay", "calls.json", "--concurrency", "2", code=0)
    assert len(server.requests) == 3


def test_reuse_buys_only_the_calls_from_the_first_changed_step(project, server):
    chain = "def answer(q): say(say(say(q) + ' a') + ' b'); return q"
    agent(project, server, chain)
    project.run(code=0)
    agent(project, server, chain.replace("' a'", "' changed'"))
    report = project.run("--reuse", code=0)
    assert [seen.prompt for seen in server.requests[6:8]] == ["q0 changed", "q0 changed b"]
    assert (report["spend"]["answer_calls"], report["spend"]["reused_calls"]) == (4, 2)
    assert report["rows"][0]["cost_usd"] == 3 * CALL_COST and report["rows"][0]["reused"]


def test_embeddings_are_metered(project, server):
    usage = {"prompt_tokens": 10, "total_tokens": 10}
    server.reply = lambda seen: {"data": [{"index": 0, "embedding": "AACAPw=="}], "usage": usage}
    code = "def answer(q): return q * (json.load(post('/embeddings', input=q))['data'][0]['embedding'] == 'AACAPw==')"
    agent(project, server, code, cases=1, settings={"max_tokens": 5})
    assert project.run("--max-cost", "5", code=0)["spend"]["cost_usd"] == 0.01


@pytest.mark.parametrize(
    ("concurrency", "passes_header", "code"), [(1, False, 0), (4, True, 0), (4, False, 1)]
)
def test_a_server_of_the_users_needs_the_header_or_one_trial_at_a_time(
    project, server, concurrency, passes_header, code
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    async def serve(seen):
        headers = {"x-truegate-trial": seen.headers["x-truegate-trial"]} if passes_header else {}
        body = {"model": "mock-1", "messages": [{"role": "user", "content": seen.body["input"]}]}
        url = f"http://127.0.0.1:{port}/v1/chat/completions"
        async with ClientSession() as client, client.post(url, json=body, headers=headers):
            return {"answer": seen.body["input"]}

    app = Server()
    app.reply = serve
    target = {"type": "http", "url": app.url, "output": "answer", "proxy": proxy(server, port=port)}
    project.suite(target, concurrency=concurrency)
    report = project.run(code=code)
    app.close()
    assert report["spend"]["answer_calls"] == len(server.requests) == (0 if code else 4)
    for row in report["rows"]:
        assert (
            "x-truegate-trial" in row["error"]
            if code
            else [it["output"] for it in row["model_calls"]] == [row["input"]]
        )
    with pytest.raises(urllib.error.URLError):
        urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/responses", b"{}")


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ({"proxy": {"openai": {}}}, "`max_calls` is missing"),
        ({"proxy": {"max_calls": 1}}, "say which API"),
        ({"proxy": {"openai": {}, "max_calls": 1, "ignore": ["("]}}, "not a pattern"),
        (
            {"proxy": {"openai": {}, "max_calls": 1}},
            "needs the environment variable OPENAI_API_KEY",
        ),
        (
            {"proxy": {"openai": {"base_url": "http://127.0.0.1:9/v1"}, "port": 9, "max_calls": 1}},
            "its own port",
        ),
        ({"function": "agent:absent"}, "cannot load agent:absent"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(project, server, target, problem):
    agent(project, server, ECHO, target=target)
    assert problem in project.refusal("run", "suite.yaml", "--confirm-paid")


@pytest.mark.parametrize("bad", ["q0 0", "q0 1"])
@pytest.mark.parametrize("cut", [False, True])
def test_a_bad_call_counts_wherever_it_comes(project, server, bad, cut):
    def reply(seen):
        if seen.prompt != bad:
            return completion("fine")
        return completion("fi", finish="length") if cut else web.Response(status=500)

    server.reply = reply
    code = "def answer(q): [quietly(lambda: say(f'{q} {n}')) for n in range(3)]; return q"
    agent(project, server, code, cases=1, settings={"max_tokens": 5})
    assert project.run(code=1)["rows"][0]["status"] == "indeterminate"


def test_a_tool_that_raised_earns_no_credit(project, server):
    code = (ROOT / "tests/proxy/agents/with_openai_agents.py").read_text()
    server.reply = lambda seen: forecast(seen) if seen.number == 1 else response("Sorry.")
    cases = [{"input": "Weather in Oslo?", "expected": ["weather"]}]
    agent(
        project,
        server,
        code.replace('return f"sunny in {city}"', "raise OSError"),
        cases,
        graders=["tools"],
    )
    [row] = project.run(code=1)["rows"]
    assert (row["status"], row["tool_calls"][0]["ok"]) == ("fail", False)
