"""Assertions as graders. One that has no grader gets a stand-in that no row can pass."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import re2

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, as_text
from truegate.core.settings import Origin, convert
from truegate.graders import AnyGrader
from truegate.importers.promptfoo import javascript, judges, nunjucks, values
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed
from truegate.importers.promptfoo.subjects import Subject, subject_of
from truegate.importers.promptfoo.targets import ADAPTER, Variant
from truegate.importers.promptfoo.tests import Test

Grader = dict[str, Json]

UNPORTED = "unported:check"
# promptfoo's name for a reason, and each vendor's.
REASONS = {
    "stop": ["stop", "end_turn", "stop_sequence", "completed", "STOP"],
    "length": ["length", "max_tokens", "max_output_tokens", "MAX_TOKENS"],
    "tool_calls": ["tool_calls", "function_call", "tool_use"],
    "content_filter": ["content_filter", "refusal", "SAFETY"],
}
_CHECKS = "promptfoo_checks"
_PARSES = {"type": "json_schema", "value": {}, "name": "JSON.parse"}
_JUDGED = ("llm-rubric", "factuality", "model-graded-factuality", "model-graded-closedqa")
_OF_THE_CALL = ("latency", "cost", "finish-reason")
_KEYS = ("type", "value", "metric", "weight", "provider", "transform")
_OWN_KEYS = dict.fromkeys(
    ("latency", "cost", "similar", "similar:cosine", "levenshtein"), ("threshold",)
) | {"python": ("threshold", "config"), "context-faithfulness": ("threshold", "contextTransform")}


class _Assertion(NamedTuple):
    """One assertion of one test. Its `kind` is its type without `not-`."""

    kind: str
    given: dict[str, Json]
    test: Test
    subject: Subject

    def threshold(self, default: float | None = None) -> float:
        if not isinstance(found := self.given.get("threshold", default), int | float):
            raise Unsupported("it has no number for a `threshold`")
        return found


class Grading:
    """It makes the graders of each test, for the answers that these variants give.

    `context` is the path in an answer at which the graders expect the retrieved context.
    """

    def __init__(self, source: Source, variants: Sequence[Variant]) -> None:
        self.context: str | None = None
        self._source = source
        self._variants = variants
        self._answers = {it.answer for it in variants}
        self.has_tools = "calls" in self._answers
        self._transform = variants[0].provider.transform

    def graders(self, test: Test, given: Json) -> Iterator[Grader]:
        for entry in listed(given):
            assertion = entry if isinstance(entry, dict) else {"type": as_text(entry)}
            kind = as_text(assertion.get("type"))
            if kind == "assert-set" and not assertion.keys() - {"type", "assert", "metric"}:
                yield from self.graders(test, assertion.get("assert"))
                continue
            try:
                graders = self._graders(test, kind, assertion)
            except Unsupported as problem:
                why = f": {problem}" * bool(problem.args)
                self._source.lose(test.place, f"the assertion `{kind}`{why}")
                graders = [{"type": "python", "function": UNPORTED, "name": f"unported-{kind}"}]
            weight = {"report_only": True} if assertion.get("weight") == 0 else {}
            yield from (grader | weight for grader in graders)

    def _graders(self, test: Test, named: str, given: dict[str, Json]) -> list[Grader]:
        kind, options = named.removeprefix("not-"), test.options
        of_the_test = options.get("transform") or options.get("postprocess")
        transforms = [self._transform, of_the_test, given.get("transform")]
        subject = subject_of(self._variants, [] if kind in _OF_THE_CALL else transforms)
        grader = self._of_kind(_Assertion(kind, given, test, subject))
        if kind != named:
            heeds_case = grader["type"] in ("contains", "equals") and "ignore_case" not in grader
            grader |= {"negate": True} | ({"ignore_case": False} if heeds_case else {})
        # promptfoo reads an answer that is JSON as one text.
        if subject.steps or grader["type"] in ("contains", "regex", "similarity"):
            grader["output"] = f"${subject.steps}"
        grader["name"] = nunjucks.render(as_text(given.get("metric") or named), test.variables)
        _check(grader)
        for key in sorted(given.keys() - {*_KEYS, *_OWN_KEYS.get(kind, ())}):
            self._source.lose(test.place, f"the `{key}` of `{named}`")
        self._note_differences(grader, subject)
        return [grader, _PARSES] if subject.must_be_json and named != "is-json" else [grader]

    def _note_differences(self, grader: Grader, subject: Subject) -> None:
        kind, note = grader["type"], self._source.note
        if kind == "equals":
            note("`equals` ignores white space around the answer.")
        if kind in ("contains", "regex", "equals") and grader.get("negate"):
            note("A text that is forbidden is also found in other typography, or behind escapes.")
        if kind == "regex" and re.search(r"\\[bB]", grader["value"]):
            note("In a pattern, `\\b` knows the letters of every script, and not only ASCII.")
        if kind in ("contains", "regex") and (subject.parsed or "data" in self._answers):
            note("JSON data is searched with a space after each comma and colon.")
        if subject.steps:
            note("A transform's path is also followed into JSON that stands in a Markdown fence.")
        if self.has_tools:
            note("Checks of the text do not see tool calls. The `tools` grader does.")

    def _value(self, it: _Assertion) -> Json:
        return values.value_of(self._source, it.given.get("value"), it.test.variables)

    def _of_kind(self, it: _Assertion) -> Grader:
        if found := re.fullmatch(r"(i?)contains(?:-(all|any))?", it.kind):
            grader = {"type": "contains", "within_words": True}
            grader |= {"ignore_case": True} if found[1] else {}
            if found[2]:
                return grader | {"value": values.texts(self._value(it)), "match": found[2]}
            return grader | {"value": javascript.text(self._value(it))}
        match it.kind:
            case "equals":
                is_data = isinstance(value := self._value(it), dict | list)
                return {"type": "equals", "value": value if is_data else javascript.text(value)}
            case "regex":
                return {"type": "regex", "value": values.pattern(self._value(it))}
            case "starts-with":
                start = re2.escape(javascript.text(self._value(it)))
                return {"type": "regex", "value": f"^{start}"}
            case "is-json" | "contains-json":
                return self._of_json(it)
            case "finish-reason":
                reasons = REASONS.get(reason := as_text(self._value(it)).lower(), [reason])
                return {"type": "transport", "terminal_reasons": reasons, "allow_empty": True}
            case "latency":
                return {"type": "latency", "max_ms": it.threshold()}
            case "cost":
                self._source.note("`cost` needs the `prices` extra, or a `price` on the target.")
                return _checked_by("cost", max_usd=it.threshold())
            case "levenshtein":
                return _checked_by(
                    "levenshtein", value=as_text(self._value(it)), most=it.threshold(5)
                )
            case "word-count":
                return _checked_by("word_count", **_bounds(self._value(it)))
            case "python":
                return self._of_python(it)
        return self._by_a_model(it)

    def _of_json(self, it: _Assertion) -> Grader:
        schema = values.schema(self._value(it)) if it.given.get("value") else {}
        _check(grader := {"type": "json_schema", "value": schema})
        if it.kind == "is-json" and not it.subject.steps:
            return grader
        return _checked_by(it.kind.replace("-", "_"), schema=schema or None)

    def _of_python(self, it: _Assertion) -> Grader:
        if self.has_tools:
            raise Unsupported("it may read tool calls, which are no part of an answer here")
        if "parsed" in self._answers and not it.subject.parsed:
            raise Unsupported("promptfoo gives it data from some providers, and text from others")
        if not isinstance(value := it.given.get("value"), str) or value.startswith("package:"):
            raise Unsupported("its value is neither code nor a file")
        if value.startswith(FILE):
            options = self._source.script(value, "get_assert")
            text = self._source.text(self._source.scripts[options["file"]])
        else:
            options = {"code": (text := values.code(value, it.test.variables))}
        options |= {"config": self._source.loaded(it.given.get("config"))}
        options |= {"threshold": it.threshold()} if "threshold" in it.given else {}
        options |= {"parse": True} if it.subject.parsed and not it.subject.steps else {}
        options |= {"prompt": self._prompt_for(it.test, text)}
        options = {key: value for key, value in options.items() if value is not None}
        return {"type": "python", "function": f"{ADAPTER}:assertion", "options": options}

    def _prompt_for(self, test: Test, code: str) -> str | None:
        """The prompt, if the code reads it and the target does not hand it over."""
        read = set(re.findall(r"""\b(?:context|ctx)(?:\[|\.get\()\s*["'](\w+)""", code))
        if absent := read & {"provider", "logProbs", "trace"}:
            raise Unsupported(f"it reads `context['{min(absent)}']`")
        if "prompt" not in read or all(it.target.get("type") == "python" for it in self._variants):
            return None
        prompts = {it.prompt.text_for(test) for it in self._variants}
        if len(prompts) > 1:
            raise Unsupported("it reads `context['prompt']`, and there are several prompts")
        return prompts.pop()

    def _by_a_model(self, it: _Assertion) -> Grader:
        def model(use: str) -> dict[str, Json]:
            given = it.given.get("provider") or it.test.options.get("provider")
            return judges.grading_model(self._source, it.test.place, given, use)

        if it.kind in _JUDGED:
            return judges.judge(self._source, it.kind, as_text(self._value(it)), model("text"))
        if it.kind in ("similar", "similar:cosine"):
            grader = {
                "type": "similarity",
                "value": self._value(it),
                "threshold": it.threshold(0.75),
            }
            return grader | {"model": model("embedding")}
        if it.kind != "context-faithfulness":
            raise Unsupported
        grader = {"type": "faithfulness", "min": it.threshold(0.5), "model": model("text")}
        grader |= self._context_of(it)
        self._source.note(
            "`context-faithfulness` becomes `faithfulness`, which counts a claim only if the judge "
            "quotes its support, so a score may be lower."
        )
        return grader

    def _context_of(self, it: _Assertion) -> Grader:
        if not (transform := it.given.get("contextTransform")):
            if not it.test.variables.get("context"):
                raise Unsupported("its test has no `context`")
            return {"field": "input.context"}
        if self._answers != {"data"}:
            raise Unsupported("its `contextTransform` reads a model's answer")
        steps = subject_of(self._variants, [self._transform, transform]).steps
        if self.context not in (None, steps):
            raise Unsupported("its `contextTransform` is not that of the other assertions")
        self.context = steps
        return {}


def _checked_by(function: str, **options: Json) -> Grader:
    given = {name: value for name, value in options.items() if value is not None}
    grader = {"type": "python", "function": f"{_CHECKS}:{function}"}
    return grader | ({"options": given} if given else {})


def _bounds(value: Json) -> dict[str, Json]:
    value = int(value) if isinstance(value, str) and value.isdecimal() else value
    given = value if isinstance(value, dict) else {"min": value, "max": value}
    bounds = {"least": given.get("min"), "most": given.get("max")}
    if {type(it) for it in bounds.values()} - {type(None)} != {int}:
        raise Unsupported("its value is neither a count nor `min` and `max`")
    return bounds


def _check(grader: Grader) -> None:
    try:
        convert(grader, AnyGrader, Origin(""))
    except Refused as refusal:
        raise Unsupported(refusal.problem.removesuffix(".")) from None
