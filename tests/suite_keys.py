"""docs/keys.md, from the records that read a suite. `make docs` writes it, and a test holds it."""

import json
from typing import get_args

import msgspec
from msgspec import inspect

from truegate.core.interfaces import Grader, Target
from truegate.engine.suite.loading import SuiteSettings
from truegate.graders import AnyGrader
from truegate.providers.model import Model
from truegate.targets import AnyTarget

HEAD = """# Every key of a suite

<!-- Written by `make docs`. -->

This page lists the values that each key takes, and its default. Each block links to the page that
says what its keys mean. A grader may also be written as its type alone, `dataset` as its path, and
`sample` as its size.
"""
# The title of each record's section, and the page that explains it.
BLOCKS = {
    "SuiteSettings": ("The suite", "suites.md"),
    "Dataset": ("dataset", "suites.md#cases"),
    "Fields": ("dataset.fields", "suites.md#cases"),
    "Sample": ("sample", "suites.md#selection"),
    "Gate": ("gate", "reports.md#the-gate"),
    "Budget": ("A metric's budget", "scores.md#budgets"),
    "Target": ("Every target", "targets.md"),
    "Declaration": ("declares", "provenance.md#what-a-report-pins"),
    "Proxy": ("proxy", "agents.md#the-proxy"),
    "Upstream": ("An API of the proxy", "agents.md#the-proxy"),
    "User": ("user", "agents.md#a-simulated-user"),
    "Model": ("A model", "models.md"),
    "Price": ("price", "models.md#prices"),
    "Cookie": ("cookie", "streaming.md#the-cookie"),
    "FrameMap": ("dialect", "streaming.md#your-own-frames"),
    "Grader": ("Every grader", "graders.md"),
}
PAGES = {
    "Target": {"sse": "streaming.md", "policy": "policies.md#evaluating"},
    "Grader": {
        "judge": "judges.md",
        "faithfulness": "scores.md#faithfulness",
        "tools": "trajectories.md#tools",
        "tool_plan": "trajectories.md#tool_plan",
        "label": "policies.md#the-label-grader",
        "transport": "streaming.md#the-transport-grader",
    },
}
PLAIN = {
    inspect.StrType: "text",
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.AnyType: "any value",
}


def link(record):
    name = next(it.__name__ for it in record.__mro__ if it.__name__ in BLOCKS)
    title = BLOCKS[name][0]
    return f"[{title.lower()}](#{title.lower().translate({32: '-', 39: None, 46: None})})"


def value(kind):
    match kind:
        case inspect.Metadata():
            return value(kind.type)
        case inspect.UnionType():
            found = (value(it) for it in kind.types if not isinstance(it, inspect.NoneType))
            return ", or ".join(dict.fromkeys(found))
        case inspect.LiteralType():
            return ", ".join(f"`{it}`" for it in kind.values if it)
        case inspect.StructType():
            if any(it.__name__ in BLOCKS for it in kind.cls.__mro__):
                return f"see {link(kind.cls)}"
            return f"a mapping with {', '.join(f'`{it.encode_name}`' for it in kind.fields)}"
        case inspect.DictType():
            return f"a mapping (each: {value(kind.value_type)})".removesuffix(" (each: any value)")
        case inspect.CollectionType():
            return f"a list (each: {value(kind.item_type)})".removesuffix(" (each: any value)")
    return PLAIN[type(kind)]


def default(field, record):
    if (record, field.name) == (SuiteSettings, "name"):
        return "the file's name"
    if field.required:
        return "required"
    given = None if field.default is msgspec.NODEFAULT else field.default
    is_plain = isinstance(given, str | int | float) and given != ""
    return f"`{json.dumps(given).strip(chr(34))}`" if is_plain else ""


def section(title, page, record, base=None, level=2):
    fields = inspect.type_info(record).fields
    common = {it.name: default(it, base) for it in inspect.type_info(base).fields} if base else {}
    own = [it for it in fields if common.get(it.name) != default(it, record)]
    rows = "".join(
        f"| `{it.encode_name}` | {value(it.type)} | {default(it, record)} |\n" for it in own
    )
    table = f"\n| Key | Value | Default |\n|---|---|---|\n{rows}" if own else ""
    return f"\n{'#' * level} {title}\n\nSee [{page.partition('#')[0]}]({page}).\n{table}"


def records(kind, found):
    if isinstance(kind, inspect.StructType):
        found[kind.cls.__name__] = kind.cls
        for field in kind.fields:
            records(field.type, found)
    for inner in (
        *getattr(kind, "types", ()),
        *(getattr(kind, it, None) for it in ("type", "item_type", "value_type")),
    ):
        if inner:
            records(inner, found)
    return found


def kinds(name, base, union):
    """Types with the same keys share a section."""
    by_keys = {}
    for record in get_args(union):
        tag = record.__struct_config__.tag
        is_model = "model" in record.__struct_fields__ and name == "Target"
        page = PAGES[name].get(tag, "models.md" if is_model else BLOCKS[name][1])
        by_keys.setdefault(section("{}", page, record, base, 3), []).append(tag)
    for text, tags in by_keys.items():
        yield text.replace("{}", f"{name}: {', '.join(f'`{tag}`' for tag in tags)}", 1)


def page():
    found = records(
        inspect.type_info(SuiteSettings), {"Target": Target, "Grader": Grader, "Model": Model}
    )
    parts = [HEAD]
    for name, (title, explained) in BLOCKS.items():
        parts.append(section(title, explained, found[name]))
        if union := {"Target": AnyTarget, "Grader": AnyGrader}.get(name):
            parts += kinds(name, found[name], union)
    return "".join(parts)


if __name__ == "__main__":
    print(page(), end="")
