"""A row of a CSV file as a test. Columns that start with two underscores are not variables."""

import re

from truegate.core.jsontext import Json

# In a cell, text that does not start with one of promptfoo's types is an answer to equal.
_TYPES = (
    r"i?contains(?:-all|-any)?|(?:contains|is)-(?:html|json|sql|xml)|equals|regex|starts-with|"
    r"is-refusal|is-valid-(?:function|openai-function|openai-tools)-call|finish-reason|latency|cost|"
    r"(?:llm|agent|search)-rubric|javascript|python|ruby|webhook|similar(?::cosine|:dot|:euclidean)?|"
    r"levenshtein|[bg]leu|meteor|rouge-[lns]|perplexity(?:-score)?|classifier|moderation|guardrails|"
    r"pi|factuality|g-eval|model-graded-(?:closedqa|factuality)|(?:answer|conversation)-relevance|"
    r"context-(?:faithfulness|recall|relevance)|word-count|tool-call-f1|skill-used|"
    r"trace-(?:error-spans|span-count|span-duration)|trajectory:[a-z-]+"
)
_CELL = re.compile(rf"(not-)?({_TYPES})(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.S)
_SHORT_NAMES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
# A cell has other default thresholds than the same assertion in YAML.
_THRESHOLDS = {"similar": 0.8} | dict.fromkeys(
    ("context-faithfulness", "cost", "latency", "levenshtein"), 0.75
)


def from_cells(cells: dict[str, str]) -> dict[str, Json]:
    test: dict[str, Json] = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    cells = {column.strip(): cell for column, cell in cells.items()}
    for column, cell in cells.items():
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            test["assert"].append(_assertion(cell.strip()) | {"metric": cells.get("__metric")})
        elif column.startswith("__metadata:"):
            name = column.removeprefix("__metadata:")
            parts = [it.strip().replace("\\,", ",") for it in re.split(r"(?<!\\),", cell)]
            test["metadata"][name.removesuffix("[]")] = parts if name.endswith("[]") else cell
        elif column in ("__prefix", "__suffix"):
            test["options"][column.removeprefix("__")] = cell
        elif column != "__metric":
            test["description" if column == "__description" else column] = cell
    return test


def _assertion(cell: str) -> dict[str, Json]:
    if cell.startswith("file://") and re.search(r"\.(py|[cm]?[jt]s)(:[\w.]+)?$", cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    start, colon, rest = cell.partition(":")
    if colon and start in _SHORT_NAMES:
        return {"type": _SHORT_NAMES[start], "value": rest.strip()}
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    negation, kind, given, value = found.groups("")
    threshold = float(given) if given else _THRESHOLDS.get(kind)
    limit = {} if threshold is None else {"threshold": threshold}
    return {"type": negation + kind, "value": value.strip() or None} | limit
