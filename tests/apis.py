"""One reply in each wire format, whole and streamed, as the vendors document them."""

import json

from aiohttp import web

from tests.server import completion
from tests.streams import EVENT_STREAM, whole


def named_events(*frames):
    body = "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in frames)
    return web.Response(text=body, headers=EVENT_STREAM)


def chunk(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "mock-1",
        "choices": [choice],
        **more,
    }


def message(*blocks, stop="end_turn", **usage):
    blocks = [{"type": "text", "text": it} if isinstance(it, str) else it for it in blocks]
    usage = {"input_tokens": 10, "output_tokens": 5} | usage
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "mock-1",
        "content": blocks,
        "stop_reason": stop,
        "stop_sequence": None,
        "usage": usage,
    }


def message_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for index, block in enumerate(reply["content"]):
        delta = None
        if block["type"] in ("text", "thinking"):
            kind = block["type"]
            block, delta = block | {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
        elif "input" in block:
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            block = block | {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from [{"type": "content_block_delta", "index": index, "delta": delta}] * bool(delta)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": reply["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": reply["usage"]}
    yield {"type": "message_stop"}


def said(text, **more):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "type": "message",
        "id": f"msg_{len(text)}",
        "role": "assistant",
        "status": "completed",
        "content": [part],
        **more,
    }


def response(*items, **more):
    usage = {
        "input_tokens": 10,
        "output_tokens": 5,
        "total_tokens": 15,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    output = [said(it) if isinstance(it, str) else it for it in items]
    about = {"id": "resp_1", "object": "response", "created_at": 1, "model": "mock-1"}
    unused = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    return about | unused | {"status": "completed", "output": output, "usage": usage} | more


def response_events(reply):
    begun = reply | {"status": "in_progress", "output": [], "usage": None, "error": None}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item["id"], "content_index": 0}
        is_message = item["type"] == "message"
        empty = item | ({"content": []} if is_message else {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": empty})
        for part in item["content"] if is_message else ():
            key = "text" if "text" in part else "refusal"
            events.append({"type": "response.content_part.added", "part": part | {key: ""}, **at})
            events.append(
                {"type": f"response.{part['type']}.delta", "delta": part[key], "logprobs": [], **at}
            )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{reply['status']}", "response": reply})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def generated(*parts, finish="STOP", **usage):
    parts = [{"text": it} if isinstance(it, str) else it for it in parts]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": finish}
    counts = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15} | usage
    return {"candidates": [candidate], "usageMetadata": counts, "modelVersion": "mock-1"}


def generated_chunks(reply):
    candidate = reply["candidates"][0]
    *first, last = candidate["content"]["parts"]
    for part in first:
        yield {
            "candidates": [{"content": {"role": "model", "parts": [part]}}],
            "usageMetadata": {"promptTokenCount": 10},
        }
    yield reply | {"candidates": [candidate | {"content": {"role": "model", "parts": [last]}}]}


def served(seen, reply):
    """A whole reply of any format, as a stream if that is what was asked for."""
    if "alt=sse" in seen.path:
        return whole(*generated_chunks(reply))
    if not seen.body.get("stream"):
        return reply
    if "choices" in reply:
        choice = reply["choices"][0]
        delta = dict(choice["message"])
        if calls := delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(calls)]
        more = {key: reply[key] for key in ("usage", "service_tier") if key in reply}
        return whole(chunk(delta), chunk({}, choice["finish_reason"], **more), "[DONE]")
    return named_events(*(response_events if "output" in reply else message_events)(reply))


def saying(seen, text):
    """This text, in the format of the route that was asked."""
    formats = {"/responses": response, "/messages": message, "enerateContent": generated}
    make = next((it for end, it in formats.items() if end in seen.path), completion)
    return served(seen, make(text))


def model_of(server, api, **settings):
    blocks = {
        "chat": server.model(),
        "responses": server.model(api="responses"),
        "messages": server.model(type="anthropic", base_url=server.url),
        "gemini": server.model(type="gemini", base_url=server.url),
    }
    return blocks[api] | settings


APIS = ["chat", "responses", "messages", "gemini"]
