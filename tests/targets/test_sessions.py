import pytest
from aiohttp import web

from tests.server import completion

SHOP = """
import threading

class Shop:
    def __init__(self, case):
        self.own = threading.local()  # Like a database connection, only its thread can use it.
        self.own.basket = []
        self.name = case.id

    def send(self, text):
        self.own.basket.append(text)
        if text == "bomb":
            raise ConnectionError("boom")
        return f"added {text}"

    def state(self):
        return self.own.basket

    async def close(self):
        with open(f"closed-{self.name}", "a") as mark:
            mark.write("x")
"""
STATE = {"type": "equals", "source": "state"}


def shop(project, cases, process=False, **keys):
    project.write("shop.py", SHOP)
    target = {"type": "python", "session": "shop:Shop", "process": process, "paid": False}
    project.suite(target, cases, graders=[STATE], **keys)


def with_user(project, server, *replies, **settings):
    server.reply = lambda seen: replies[seen.number - 1]
    user = {"model": server.model(), "prompt": "You are {{ persona }}.", **settings}
    shop(
        project,
        [{"id": "a", "input": "tea", "persona": "Ann", "expected": ["tea", "jam"]}],
        user=user,
    )


@pytest.mark.parametrize("process", [False, True])
def test_each_trial_has_a_new_session_whose_state_is_graded(project, process):
    cases = [
        {"id": "a", "input": ["tea", "jam"], "expected": ["tea", "jam"]},
        {"id": "b", "input": "tea", "expected": ["jam"]},
        {"id": "c", "input": ["tea", "bomb", "jam"], "expected": ["tea"]},
    ]
    shop(project, cases, process, repeats=2, retries=2, concurrency=2)
    report = project.run(code=1)
    rows = report["rows"][::2]
    assert [row["status"] for row in report["rows"]] == ["pass"] * 2 + ["fail"] * 2 + [
        "indeterminate"
    ] * 2
    assert [it["content"] for it in rows[0]["details"]["transcript"]] == [
        "tea",
        "added tea",
        "jam",
        "added jam",
    ]
    assert rows[2]["error"].startswith("turn 2 of 3: ConnectionError: boom")
    assert report["plan"]["target"]["session"] == "shop:Shop"

    cases[1]["expected"] = ["tea"]
    shop(project, cases, process, repeats=2)
    project.cli("regrade", report["run_id"], "--ids", "a,b", code=0)
    assert [(project.folder / f"closed-{name}").read_text() for name in "abc"] == ["xx"] * 3


def test_a_simulated_user_talks_until_it_stops_and_is_replayed(project, server):
    with_user(project, server, completion("jam"), completion("Thanks. ###STOP###"))
    assert "--confirm-paid" in project.refusal("run", "suite.yaml")
    report = project.run("--record", "calls.json", "--max-calls", "2", code=0)
    assert (report["spend"]["judge_calls"], report["spend"]["answer_calls"]) == (2, 0)
    system, _, *said = server.requests[1].body["messages"]
    assert system["content"].startswith("You are Ann.")
    assert [(it["role"], it["content"]) for it in said[-2:]] == [
        ("assistant", "jam"),
        ("user", "added jam"),
    ]
    project.cli("run", "suite.yaml", "--replay", "calls.json", code=0)


@pytest.mark.parametrize(
    "failure", [completion(" "), completion("###STOP###", finish="length"), None]
)
def test_a_user_that_fails_is_not_the_agents_pass(project, server, failure):
    with_user(project, server, completion("jam"), failure or web.Response(status=500))
    [row] = project.run(code=1)["rows"]
    assert row["status"] == "indeterminate" and "the simulated user failed" in row["error"]


def test_reaching_max_turns_fails_though_the_state_is_right(project, server):
    with_user(project, server, completion("jam"), completion("more"), max_turns=2)
    [row] = project.run(code=1)["rows"]
    assert (row["status"], row["state"]) == ("fail", ["tea", "jam"])


def test_a_history_that_a_session_could_not_be_given_is_refused(project):
    said = [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "tea"}]
    shop(project, [{"input": said, "expected": ["tea"]}])
    assert "keeps its own history" in project.refusal("run", "suite.yaml")
