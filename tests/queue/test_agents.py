from tests.proxy.forecaster import CLIENT, proxy


def test_workers_run_an_agent_in_pools_behind_proxies_of_their_own(fleet):
    code = CLIENT + "def answer(q): return os._exit(0) if q == 'q1' else say(say(q))"
    settings = proxy(fleet.server)
    settings["openai"]["api_key_env"] = "MODEL_KEY"
    for folder in (fleet.project.folder, fleet.folder("a")):
        (folder / "agent.py").write_text(code)
    target = {"type": "python", "function": "agent:answer", "proxy": settings}
    fleet.project.suite(target, 4, concurrency=2)
    fleet.start("a")
    fleet.finished(fleet.submit("--record", "calls.json"), code=1)
    report = fleet.project.read("report.json")
    assert [row["status"] for row in report["rows"]] == ["pass", "indeterminate", "pass", "pass"]
    assert report["spend"]["answer_calls"] == fleet.callers()["a"] == 6
    assert len(fleet.project.read("calls.json")["trials"]) == 3
