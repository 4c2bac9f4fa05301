"""An adapter that calls your promptfoo providers and assertions as promptfoo called them.

`truegate import promptfoo` wrote this file, and it is yours to change. The suites give each
function its keyword arguments, under `options`. A `file` is relative to this folder.
"""

import asyncio
import contextlib
import functools
import importlib.util
import inspect
import json
import sys
import textwrap
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from jinja2.sandbox import SandboxedEnvironment

import truegate

_loading = threading.RLock()
_jinja = SandboxedEnvironment(
    keep_trailing_newline=True, finalize=lambda it: "" if it is None else it
)
_jinja.filters["from_json"] = json.loads
_jinja.filters["to_json"] = functools.partial(json.dumps, ensure_ascii=False, separators=(",", ":"))
_template = functools.lru_cache(_jinja.from_string)


class _Context(dict[str, Any]):
    """promptfoo's `context`. Asking for a part that only promptfoo has is an error, not None."""

    def get(self, key: str, default: Any = None) -> Any:
        is_promptfoos = key in ("prompt", "provider", "logProbs", "trace", "traceparent", "test")
        return self[key] if is_promptfoos else super().get(key, default)

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"context[{key!r}] is not given by {Path(__file__).name}")


def render(prompt: Any, variables: dict[str, Any]) -> str:
    """The prompt's text. One that is a list or a mapping is given as JSON."""

    def fill(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: fill(item) for key, item in part.items()}
        if isinstance(part, list):
            return [fill(item) for item in part]
        return _template(part).render(input=variables) if isinstance(part, str) else part

    filled = fill(prompt)
    return filled if isinstance(filled, str) else json.dumps(filled, ensure_ascii=False, indent=2)


def echo(variables: dict[str, Any], prompt: Any) -> truegate.Outcome:
    """A target that answers with the prompt."""
    text = render(prompt, variables)
    return truegate.Outcome(text, cost_usd=0, details={"prompt": text}, reports_calls=False)


def provider(
    variables: dict[str, Any], prompt: Any, file: str, function: str, config: Any = None
) -> truegate.Outcome:
    """A target that calls `call_api(prompt, options, context)`."""
    text = render(prompt, variables)
    options = {"id": f"file://{file}", "config": json.loads(json.dumps(config or {}))}
    result = _call(_function(file, function), text, options, _Context(vars=_own(variables)))
    if not isinstance(result, dict) or not result.keys() & {"output", "error"}:
        raise TypeError(f"{function} in {file} must return a dict with `output` or `error`")
    if result.get("error"):
        raise RuntimeError(result["error"])
    tokens = result.get("tokenUsage") or {}
    usage = truegate.Usage(tokens.get("prompt") or 0, tokens.get("completion") or 0)
    return truegate.Outcome(
        result.get("output"),
        terminal_reason=result.get("finishReason"),
        usage=usage if tokens else None,
        cost_usd=result.get("cost"),
        details={"prompt": text, "metadata": result.get("metadata") or {}},
        reports_calls=False,
    )


def assertion(
    case: truegate.Case,
    outcome: truegate.Outcome,
    file: str = "",
    function: str = "",
    code: str = "",
    config: Any = None,
    threshold: float | None = None,
    parse: bool = False,
    prompt: str | None = None,
) -> truegate.Score:
    """A grader that calls `get_assert(output, context)`, or runs an assertion's own `code`."""
    output = outcome.output
    if parse and isinstance(output, str):
        with contextlib.suppress(ValueError):
            output = json.loads(output)
    variables, metadata = _own(case.input), outcome.details.get("metadata", {})
    test = {"vars": variables, "metadata": case.source.get("promptfoo_metadata", {})}
    context = _Context(vars=variables, test=test, metadata=metadata)
    context["providerResponse"] = _Context(output=output, metadata=metadata, cost=outcome.cost_usd)
    given = {"prompt": outcome.details.get("prompt", prompt), "config": config}
    context.update({key: value for key, value in given.items() if value is not None})
    check = _function(file, function) if file else _inline(code)
    return _score(_call(check, output, context), threshold)


def _score(result: Any, threshold: float | None) -> truegate.Score:
    """From a truth value, a number, a mapping with `pass` and `score`, or the text of one."""
    if isinstance(result, str):
        result = json.loads(result if result.startswith("{") else result.lower())
    if hasattr(result, "__dataclass_fields__"):
        result = vars(result)
    if isinstance(result, bool):
        return truegate.Score("pass" if result else "fail", float(result))
    if isinstance(result, dict):
        passed = result["pass"] if "pass" in result else result["pass_"]
        if not isinstance(passed, bool):
            raise TypeError("an assertion's `pass` must be True or False")
        score, reason = float(result.get("score", passed)), str(result.get("reason", ""))
        passed = passed and (threshold is None or score >= threshold)
    else:
        score, reason = float(result), f"it returned {result}"
        passed = score > 0 if threshold is None else score >= threshold
    return truegate.Score("pass" if passed else "fail", score, reason)


def as_function(code: str) -> str:
    """One line is an expression, and several are the body of a function."""
    body = code if "\n" in code else f"return {code}"
    return f"import json\ndef check(output, context):\n{textwrap.indent(body, '    ')}\n"


@functools.lru_cache
def _inline(code: str) -> Any:
    names: dict[str, Any] = {}
    exec(as_function(code), names)
    return names["check"]


def _function(file: str, name: str) -> Any:
    with _loading:
        return functools.reduce(getattr, name.split("."), _module(file))


@functools.cache
def _module(file: str) -> ModuleType:
    path = (Path(__file__).parent / file).resolve()
    if str(path.parent) not in sys.path:  # So that it can import the files beside it.
        sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(f"promptfoo_{path.stem}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    result = function(*arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _own(variables: dict[str, Any]) -> dict[str, Any]:
    """The test's variables, less the prompts that the import stored among them."""
    return {name: value for name, value in variables.items() if name != "_rendered"}
