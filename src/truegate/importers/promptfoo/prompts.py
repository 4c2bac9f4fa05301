"""Prompts: inline or in files, as text or as messages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from truegate.core import jsontext
from truegate.core.cells import is_conversation
from truegate.core.errors import Refused
from truegate.core.jsontext import Json, as_text
from truegate.core.yamltext import parse_yaml
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed, mapping
from truegate.importers.promptfoo.templates import translated

_PATH = re.compile(r"\w+://\S+|[^\s{]+\.(txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|sh)(:[\w.]+)?")


class Prompt(NamedTuple):
    """`config` adds to each provider's."""

    template: Json
    variables: set[str]
    config: dict[str, Json]


def read_prompts(source: Source) -> list[Prompt]:
    given = source.config.get("prompts") or ["{{prompt}}"]
    prompts = []
    for index, entry in enumerate(list(given) if isinstance(given, dict) else listed(given)):
        place, config = f"prompts.{index}", {}
        try:
            if isinstance(entry, dict):
                source.lose_others(place, entry, ("id", "label", "display", "raw", "config"))
                config = mapping(entry.get("config"), "a `config`")
                entry = entry.get("raw") or entry.get("id")
            for template in _templates(source, entry):
                used: set[str] = set()
                try:
                    prompts.append(Prompt(translated(_shaped(template), used), used, config))
                except Unsupported as problem:
                    source.lose(place, problem)
        except Unsupported as problem:
            source.lose(place, problem)
    return prompts


def _templates(source: Source, entry: Json) -> Iterator[Json]:
    if isinstance(entry, str) and entry.startswith("exec:"):
        raise Unsupported("a prompt that a program makes")
    if isinstance(entry, str) and (entry.startswith(FILE) or _PATH.fullmatch(entry)):
        for path in source.paths(entry):
            yield from _in_file(source, path)
    else:
        yield entry


def _in_file(source: Source, path: Path) -> list[Json]:
    match path.suffix.lower():
        case ".txt":
            parts = re.split(r"(?m)^[ \t]*---[ \t]*$", source.text(path))
            return [part.strip() for part in parts if part.strip()]
        case ".jsonl":
            return [line for line in source.text(path).split("\n") if line.strip()]
        case ".yaml" | ".yml" | ".json":
            with suppress(Refused):
                return [source.loaded(source.data(path))]
        case ".csv":
            raise Unsupported("prompts in a CSV file")
    return [source.text(path)]


def _shaped(template: Json) -> Json:
    """Text that is a list of messages is sent as one."""
    if isinstance(template, str) and re.match(r'\s*(\[\s*\{\s*"|- role:)', template):
        try:
            is_json = template.lstrip().startswith("[")
            template = jsontext.decode(template) if is_json else parse_yaml(template, "")[0]
        except (ValueError, Refused):
            raise Unsupported("a list of messages that a template builds") from None
    if template is None:
        raise Unsupported("an empty prompt")
    return template if is_conversation(template) else as_text(template)
