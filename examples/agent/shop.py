"""A shop's support agent. It knows nothing of Truegate: it calls whatever OPENAI_BASE_URL names."""

import copy
import json
import os
import urllib.request

MODEL = "gpt-6-luna"
RULES = (
    "You help a shop's customers with their orders. Look an order up before you change it. Only "
    "a pending order can be changed. Ask before you cancel one."
)
ORDERS = {
    "A1": {"item": "kettle", "status": "pending", "city": "Leeds"},
    "B2": {"item": "lamp", "status": "shipped", "city": "York"},
}


def tool(name, description, *parameters):
    texts = {parameter: {"type": "string"} for parameter in parameters}
    schema = {"type": "object", "properties": texts, "required": list(parameters)}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("get_order", "Look an order up.", "order"),
    tool("cancel_order", "Cancel a pending order.", "order"),
    tool("change_city", "Send a pending order to another city.", "order", "city"),
]


def complete(messages):
    base = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1")
    key = os.environ["OPENAI_API_KEY"]
    request = urllib.request.Request(
        f"{base}/chat/completions",
        json.dumps({"model": MODEL, "tools": TOOLS, "messages": messages}).encode(),
        {"authorization": f"Bearer {key}", "content-type": "application/json"},
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)["choices"][0]["message"]


class Shop:
    """One conversation, with a copy of the orders that is its own."""

    def __init__(self, case):
        self.orders = copy.deepcopy(ORDERS)
        self.messages = [{"role": "system", "content": RULES}]

    def send(self, text):
        self.messages.append({"role": "user", "content": text})
        while True:
            self.messages.append(reply := complete(self.messages))
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                function = call["function"]
                result = json.dumps(self.use(function["name"], **json.loads(function["arguments"])))
                self.messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": result}
                )

    def use(self, name, order, city=None):
        if not (found := self.orders.get(order)):
            return {"error": "no such order"}
        if name != "get_order" and found["status"] != "pending":
            return {"error": "only a pending order can be changed"}
        if name == "cancel_order":
            found["status"] = "cancelled"
        elif name == "change_city":
            found["city"] = city
        return found

    def state(self):
        return {name: f"{it['status']}, {it['city']}" for name, it in self.orders.items()}
