"""Prompts: inline or in files, and the text or the messages that each makes of a test."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from truegate.core import jsontext
from truegate.core.cells import is_conversation
from truegate.core.errors import Refused
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.yamltext import parse_yaml
from truegate.importers.promptfoo import javascript, nunjucks
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed, mapping
from truegate.importers.promptfoo.templates import strings
from truegate.importers.promptfoo.tests import READS_THE_ENVIRONMENT, Test

_PATH = re.compile(r"\w+://\S+|[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh)(:[\w.]+)?")
_ROLE = re.compile(r"^\s*(system|user|assistant|thinking):", re.M)


class Prompt(NamedTuple):
    """A Nunjucks template. A provider picks it by its `names`, and `config` adds to its own."""

    place: str
    template: str
    names: tuple[str, ...]
    config: dict[str, Json]

    @property
    def shape(self) -> Json:
        """The template; or if it is JSON, its data, in which each text is a template."""
        return self.template if (data := json_in(self.template)) is MISSING else data

    def text_for(self, test: Test) -> str:
        if (data := json_in(self.template)) is not MISSING:
            filled = strings(data, lambda it: nunjucks.render(it, test.variables))
            text = javascript.stringify(filled, 2)
        elif nunjucks.is_left_as_text(self.template):
            text = self.template
        else:
            text = nunjucks.render(self.template, _rendered(test.variables))
        before, after = (as_text(test.options.get(it) or "") for it in ("prefix", "suffix"))
        if nunjucks.has_tags(before + after):
            raise Unsupported("a `prefix` or a `suffix` that is a template")
        return before + text + after

    def is_named(self, name: str) -> bool:
        start = name[:-1] if name.endswith("*") else f"{name}:"
        return any(it == name or it.startswith(start) for it in self.names)


def _rendered(variables: dict[str, Json]) -> dict[str, Json]:
    """In a prompt that is not JSON, a variable is itself a template if it names only variables."""

    def render(value: Json) -> Json:
        if not (isinstance(value, str) and nunjucks.has_tags(value)):
            return value
        if READS_THE_ENVIRONMENT.search(value):
            raise Unsupported("a variable that reads the environment")
        try:
            is_text = nunjucks.is_left_as_text(value) or nunjucks.names_in(value) - variables.keys()
        except Unsupported:
            return value
        return value if is_text else nunjucks.render(value, variables)

    return {name: render(value) for name, value in variables.items()}


def json_in(text: str) -> Json:
    """The list or the mapping that a text spells, or MISSING."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return jsontext.decode(text, strict=True)
    return MISSING


def read_prompts(source: Source) -> list[Prompt]:
    given = source.config.get("prompts") or ["{{prompt}}"]
    if isinstance(given, dict):
        given = [{"id": path, "label": label} for path, label in given.items()]
    prompts = []
    for index, entry in enumerate(listed(given)):
        place = f"prompts.{index}"
        try:
            entry = entry if isinstance(entry, dict) else {"raw": entry}
            source.lose_others(place, entry, ("id", "label", "display", "raw", "config"))
            config = mapping(entry.get("config"), "a `config`")
            raw = entry.get("raw") or entry.get("id")
            names = (entry.get("label") or entry.get("display") or raw, entry.get("id") or "")
            for template in _templates(source, raw):
                prompts.append(Prompt(place, template, tuple(map(as_text, names)), config))
        except Unsupported as problem:
            source.lose(place, problem)
    return prompts


def _templates(source: Source, entry: Json) -> Iterator[str]:
    if entry is None:
        raise Unsupported("an empty prompt")
    if not isinstance(entry, str):
        yield javascript.stringify(entry)
    elif entry.startswith(("exec:", "package:")):
        raise Unsupported("a prompt that a program makes")
    elif entry.startswith(FILE) or _PATH.fullmatch(entry):
        for path in source.paths(entry):
            yield from _in_file(source, path)
    else:
        yield entry


def _in_file(source: Source, path: Path) -> list[str]:
    match path.suffix.lower():
        case ".txt":
            parts = re.split(r"(?m)^[ \t]*---[ \t]*$", source.text(path))
            return [part.strip() for part in parts if part.strip()]
        case ".jsonl":
            return [line for line in source.text(path).split("\n") if line.strip()]
        case ".json" if json_in(source.text(path)) is MISSING:
            pass
        case ".yaml" | ".yml" | ".json":
            with suppress(Refused):
                return [javascript.stringify(source.loaded(source.data(path)))]
        case ".csv":
            raise Unsupported("prompts in a CSV file")
    return [source.text(path)]


def messages_in(text: str, *, takes_yaml: bool) -> Json:
    """The list of messages that a text spells, or else the text."""
    data = json_in(text)
    if takes_yaml and text.lstrip().startswith("- role:"):
        with suppress(Refused):
            data = parse_yaml(text, "")[0]
    return data if is_conversation(data) else text


def said_to(model: dict[str, Json], text: str) -> Json:
    """What promptfoo sends to this model for a rendered prompt: messages, or one text."""
    kind = model.get("api") or model.get("type")
    said = messages_in(text, takes_yaml=kind not in ("anthropic", "responses"))
    if not isinstance(said, str):
        _check_messages(kind, said)
    elif re.match(r'\s*(\[\s*\{\s*"role"|- role:)', text):
        raise Unsupported("a list of messages that promptfoo cannot read either")
    elif kind == "anthropic" and _ROLE.search(text):
        raise Unsupported("a prompt for Anthropic with lines that start with a role, as `user:`")
    elif kind == "gemini" and json_in(text) is not MISSING:
        raise Unsupported("a prompt in Gemini's own format")
    return said


def _check_messages(kind: str | None, messages: list[Json]) -> None:
    for message in messages:
        parts = [it for it in listed(message.get("content")) if isinstance(it, dict)]
        kinds = {as_text(it.get("type")) for it in parts}
        if kind == "gemini" and ("parts" in message or kinds - {"text"}):
            raise Unsupported("a prompt for Gemini with more than text in its messages")
        is_foreign = message["role"] in ("tool", "developer") or "image_url" in kinds
        if kind == "anthropic" and (is_foreign or message.keys() - {"role", "content"}):
            raise Unsupported("a prompt for Anthropic with messages in OpenAI's format")
