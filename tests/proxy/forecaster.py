"""A model that asks for the weather tool, and then says what it was told; and agents for it."""

import json
import re

from tests.apis import generated, message, response, served
from tests.server import completion

PRICE = {"input": 1000, "output": 2000}
CALL_COST = 0.02
CITIES = ["Oslo", "Lima", "Pune", "Cork"]

# An agent with no framework, whose process starts quickly.
CLIENT = """
import json, os, sys, time, urllib.error, urllib.request

def post(path="/chat/completions", base=None, headers={}, **body):
    url = (base or os.environ["OPENAI_BASE_URL"]) + path
    headers = {"authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", ""), **headers}
    data = json.dumps({"model": "mock-1", **body}).encode()
    return urllib.request.urlopen(urllib.request.Request(url, data, headers))

def say(text, **more):
    reply = json.load(post(messages=[{"role": "user", "content": text}], **more))
    return reply["choices"][0]["message"]["content"]

def quietly(work):
    try:
        return work()
    except OSError:
        return "fine"
"""


def forecast(seen):
    text = seen.data.decode()
    if told := re.search(r"sunny in \w+", text):
        return served(seen, _in_format(seen, f"It is {told[0]}.", None))
    return served(seen, _in_format(seen, "", {"city": re.search(r"Weather in (\w+)", text)[1]}))


def _in_format(seen, text, arguments):
    function = {"name": "weather", "arguments": json.dumps(arguments)}
    if "/responses" in seen.path:
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed"}
        return response(text or call | function)
    if "/messages" in seen.path:
        use = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": arguments}
        return message(text or use, stop="end_turn" if text else "tool_use")
    if "enerateContent" in seen.path:
        return generated(text or {"functionCall": {"name": "weather", "args": arguments}})
    calls = [{"id": "call_1", "type": "function", "function": function}]
    return completion(text) if text else completion(None, finish="tool_calls", tool_calls=calls)


def proxy(server, kind="openai", **settings):
    url = f"{server.url}/v1" if kind == "openai" else server.url
    return {kind: {"base_url": url, "price": PRICE}, "max_calls": 4} | settings


def agent(project, server, code, cases=2, settings=None, target=None, **keys):
    """A suite whose target is `answer` in this code, behind the proxy."""
    project.write("agent.py", CLIENT + code)
    own = {"type": "python", "function": "agent:answer", "proxy": proxy(server, **settings or {})}
    return project.suite(own | (target or {}), cases, **{"concurrency": 1} | keys)
