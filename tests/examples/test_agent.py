"""The agent example, and the scripted stand-in that its calls were recorded from.

To record them again: python -m tests.examples.test_agent
"""

import json
import re
import tempfile
from contextlib import closing

import truegate
from tests.project import ROOT
from tests.server import Server, completion

EXAMPLE = ROOT / "examples" / "agent"


def stand_in(seen):
    messages = seen.body["messages"]
    wish, last = messages[1]["content"], messages[-1]["content"]
    order, city = re.search(r"[A-Z]\d", wish)[0], re.search(r" to (\w+)", wish)
    told = [json.loads(it["content"]) for it in messages if it["role"] == "tool"]

    def reply(text=None, name=None, **arguments):
        function = {"name": name, "arguments": json.dumps({"order": order, **arguments})}
        calls = {
            "tool_calls": [{"id": f"call_{len(told)}", "type": "function", "function": function}]
        }
        about = {"model": "scripted-stand-in", "usage": None}
        return (
            completion(text, **about)
            if text
            else completion(None, finish="tool_calls", **calls, **about)
        )

    if not told:
        return reply(name="get_order")
    if len(told) == 1 and told[0]["status"] == "pending":
        if city:
            return reply(name="change_city", city=city[1])
        if last == "Yes.":
            return reply(name="cancel_order")
        if messages[-1]["role"] == "tool":
            return reply(f"Shall I cancel the {told[0]['item']}?")
    return reply("The {item} for {city} is {status}.".format(**told[-1]))


def record(path, store):
    with closing(Server()) as server:
        server.reply = stand_in
        own = {"target.proxy.openai.base_url": f"{server.url}/v1"}
        return truegate.run(
            EXAMPLE / "suite.yaml", record=path, set=own, store=store, confirm_paid=True
        )


def test_its_recording_is_what_the_stand_in_says(project):
    assert record("calls.json", "store").verdict == "passed"
    steady = [
        re.sub(r'"(run|latency_ms|added_ms)": .*', "", path.read_text("utf-8"))
        for path in (project.folder / "calls.json", EXAMPLE / "calls.json")
    ]
    assert steady[0] == steady[1]


def test_it_runs_offline_and_a_broken_tool_is_blocked(project):
    project.cli("init", ".", "--example", "agent", code=0)
    project.cli("run", "suite.yaml", code=0)
    project.cli("selftest", "suite.yaml", code=0)
    code = (project.folder / "shop.py").read_text("utf-8")
    project.write("shop.py", code.replace('found["city"] = city', "pass"))
    said = " ".join(project.cli("run", "suite.yaml", code=1).stdout.split())
    assert "indeterminate new-city" in said and "differs at messages.5.content" in said


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(EXAMPLE / "calls.json", scratch)
