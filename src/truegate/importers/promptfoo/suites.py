"""A configuration as suites, all on one file of cases, with the files that they need."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from importlib.resources import files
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
from truegate.importers.promptfoo import scaffold
from truegate.importers.promptfoo.assertions import Grading
from truegate.importers.promptfoo.cases import cases_of
from truegate.importers.promptfoo.matrices import Grid, grids_of
from truegate.importers.promptfoo.source import Source, Unsupported, mapping
from truegate.importers.promptfoo.targets import ADAPTER, Variant, read_variants
from truegate.importers.promptfoo.templates import Fitter
from truegate.importers.promptfoo.tests import Test, read_tests

_CASES = "cases.jsonl"
_CARRIED = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios")
# These decide nothing of a result.
_IDLE = (
    *("$schema", "assertionTemplates", "definitions", "outputPath", "sharing", "tags", "metadata"),
    "writeLatestResults",
)
_OPTIONS = {"maxConcurrency": "concurrency", "repeat": "repeats"}


class Imported(NamedTuple):
    """What an import wrote. `runs` counts each suite's cells, and `lost` was not carried over."""

    written: list[Path]
    suites: list[Path]
    runs: list[int]
    lost: list[str]
    notes: list[str]


def import_promptfoo(config: Path, folder: Path) -> Imported:
    """Write a configuration's suites. No file is overwritten, and none of its code is run."""
    source = Source(config.absolute(), folder)
    source.lose_others("the top level", source.config, (*_CARRIED, *_IDLE, "evaluateOptions"))
    tests = read_tests(source)
    variants = list(read_variants(source, Fitter(source, tests))) if tests else []
    texts = _files(source, tests, variants) if variants else {}
    if not texts:
        source.lose("the top level", "everything, since no provider, prompt or test is left")
    written = write_new(folder, {name: text.encode() for name, text in texts.items()})
    suites = [folder / name for name in texts if name.endswith(".yaml")]
    for path in suites:
        _rehearse(source, path)
    lost = [f"{what} ({_first(places)})" for what, places in source.lost.items()]
    runs = [len(grid.variants) for grid in grids_of(variants)]
    return Imported(written, suites, runs, lost, list(source.notes))


def _files(source: Source, tests: Sequence[Test], variants: list[Variant]) -> dict[str, str]:
    grading = Grading(source, variants)
    cases = cases_of(source, tests, grading)
    if grading.context is not None:
        for target in (it.target for it in variants):
            target["context"] = target.get("output", "$") + grading.context
    callers = [*(it.target for it in variants), *(it for case in cases for it in case["graders"])]
    modules = sorted({it["function"].partition(":")[0] for it in callers if "function" in it})
    texts = {f"{it}.py": (files(scaffold) / f"{it}.py").read_text("utf-8") for it in modules}
    shared = {"dataset": _CASES, **_hoisted(cases), **_options(source)}
    shared |= {"pin": list(source.scripts)} if source.scripts else {}
    texts[_CASES] = "".join(jsontext.encode(case).decode() + "\n" for case in cases)
    title = excerpt(as_text(source.config.get("description") or source.folder.name), 60)
    for name, grid in _named(grids_of(variants)):
        suite = {"name": f"{title} ({name})"} | grid.settings | shared
        if any(it.target.get("function") == f"{ADAPTER}:provider" for it in grid.variants):
            suite["concurrency"] = 1  # promptfoo gives each call a process, so none is thread-safe.
        texts[f"{name}.yaml"] = as_yaml(suite)
    return texts


def _named(grids: list[Grid]) -> Iterator[tuple[str, Grid]]:
    taken = set()
    for grid in grids:
        stems = {_stem(it) for it in grid.variants}
        target = grid.settings["target"]
        stem = (target.get("provider") or target["type"]) if len(stems) > 1 else stems.pop()
        name = next(it for n in count(1) if (it := f"{stem}-{n}" if n > 1 else stem) not in taken)
        taken.add(name)
        yield name, grid


def _stem(variant: Variant) -> str:
    target = variant.target
    script = Path(target.get("options", {}).get("file", "echo")).stem
    name = target.get("model") or (script if target["type"] == "python" else "http")
    name = variant.provider.label or name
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
