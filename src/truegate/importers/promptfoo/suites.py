"""A suite for each provider with each prompt, all on one file of cases."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import NamedTuple

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.files import shown
from truegate.core.jsontext import Json, as_text
from truegate.core.text import excerpt, some_of
from truegate.core.yamltext import as_yaml
from truegate.engine.plan.dataset import plan_run
from truegate.engine.suite.options import RunOptions
from truegate.engine.suite.scaffolding import write_new
from truegate.importers.promptfoo.assertions import UNPORTED
from truegate.importers.promptfoo.cases import read_cases
from truegate.importers.promptfoo.prompts import read_prompts
from truegate.importers.promptfoo.providers import Provider, read_providers, target_of
from truegate.importers.promptfoo.source import Source, Unsupported, mapping

_CASES = "cases.jsonl"
_CARRIED = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios")
# These decide nothing of a result.
_IDLE = (
    "$schema",
    "assertionTemplates",
    "definitions",
    "outputPath",
    "sharing",
    "tags",
    "metadata",
)
_OPTIONS = {"maxConcurrency": "concurrency", "repeat": "repeats"}
_STAND_IN = '''"""A stand-in for the promptfoo assertions that have no grader in Truegate.

While it stands, their rows are indeterminate and the gate blocks. Write the check here, or give
the cases another grader. Each case keeps its assertions in `case.source["promptfoo_assert"]`.
"""

import truegate


def check(case: truegate.Case, outcome: truegate.Outcome) -> truegate.Score:
    return truegate.Score("indeterminate", reason="this check is still to write, in unported.py")
'''


class Imported(NamedTuple):
    """`lost` says what could not be carried over, and where it stood."""

    written: list[Path]
    suites: list[Path]
    lost: list[str]
    notes: list[str]


def import_promptfoo(config: Path, folder: Path) -> Imported:
    """No file is overwritten, and none of the configuration's code is run."""
    source = Source(config.absolute())
    source.lose_others("the top level", source.config, (*_CARRIED, *_IDLE, "evaluateOptions"))
    variables: set[str] = set()
    targets = dict(_targets(source, variables))
    cases, options = read_cases(source, variables), _options(source)
    files = {}
    if targets and cases:
        if any("promptfoo_assert" in case for case in cases):
            files[f"{UNPORTED}.py"] = _STAND_IN
        title = as_text(source.config.get("description") or source.folder.name)
        shared = {"dataset": _CASES, **_hoisted(cases), **options}
        files[_CASES] = "".join(jsontext.encode(case).decode() + "\n" for case in cases)
        for name, target in targets.items():
            suite = {"name": f"{excerpt(title, 60)} ({name})", "target": target} | shared
            files[f"{name}.yaml"] = as_yaml(suite)
    else:
        source.lose("the top level", "everything, since no provider, prompt or test is left")
    written = write_new(folder, {name: text.encode() for name, text in files.items()})
    suites = [folder / f"{name}.yaml" for name in targets if files]
    for path in suites:
        _rehearse(source, path)
    lost = [f"{what} ({_first(places)})" for what, places in source.lost.items()]
    return Imported(written, suites, lost, list(source.notes))


def _targets(source: Source, variables: set[str]) -> Iterator[tuple[str, dict[str, Json]]]:
    prompts, taken = read_prompts(source), set()
    for provider in read_providers(source):
        stem = _stem(provider)
        stem = next(it for n in count(1) if (it := f"{stem}-{n}" if n > 1 else stem) not in taken)
        taken.add(stem)
        for number, prompt in enumerate(prompts, 1):
            own = provider._replace(config=provider.config | prompt.config)
            try:
                target = target_of(source, own, prompt.template, variables)
            except Unsupported as problem:
                source.lose(provider.place, problem)
                continue
            variables |= prompt.variables
            yield (f"{stem}-prompt-{number}" if prompts[1:] else stem), target


def _stem(provider: Provider) -> str:
    name = provider.label or (
        "http" if provider.id.startswith("http") else provider.id.split(":")[-1]
    )
    return re.sub(r"[^a-z0-9.]+", "-", name.lower())[:60].strip("-.") or "provider"


def _options(source: Source) -> dict[str, Json]:
    try:
        given = mapping(source.config.get("evaluateOptions"), "`evaluateOptions`")
    except Unsupported as problem:
        source.lose("the top level", problem)
        return {}
    source.lose_others("evaluateOptions", given, (*_OPTIONS, "cache", "showProgressBar"))
    return {ours: given[theirs] for theirs, ours in _OPTIONS.items() if given.get(theirs)}


def _hoisted(cases: list[dict[str, Json]]) -> dict[str, Json]:
    """Move the graders that every case has into the suite, where one edit changes them."""
    common = [it for it in cases[0]["graders"] if all(it in case["graders"] for case in cases)]
    for case in cases:
        if own := [grader for grader in case.pop("graders") if grader not in common]:
            case["graders"] = own
    return {"graders": common} if common else {}


def _rehearse(source: Source, suite: Path) -> None:
    try:
        with closing(plan_run(suite, RunOptions(), dry_run=True)):
            pass
    except Refused as refusal:
        source.lose(shown(suite), f"a suite that runs as it is written: {refusal}")


def _first(places: list[str]) -> str:
    names = list(dict.fromkeys(places))
    return some_of(names[:3], len(names))
