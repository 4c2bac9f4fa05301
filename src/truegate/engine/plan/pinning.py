"""Provenance: what a result belongs to, by hash."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec import structs

from truegate import __version__
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.files import digest_file, relative
from truegate.core.interfaces import Grader, Requirements, Target
from truegate.core.jsontext import Json, builtins, leaves
from truegate.core.plan import ModelPin, Plan, Provenance
from truegate.core.rules import FIRST_RULES, RULES
from truegate.core.secrets import masked, may_be_masked, without_keys
from truegate.core.settings import Settings
from truegate.core.spelling import Spelt
from truegate.engine.plan import generation
from truegate.engine.plan.estimator import Estimator
from truegate.engine.suite.loading import LoadedSuite

_LEDGER_LIMIT = (
    "The ledger counts the calls that Truegate makes. Calls made inside a target, such as an "
    "agent's own model calls and retries, are invisible to it."
)
_PROXY_LIMIT = (
    "The ledger counts the calls that the target makes through the proxy. Code that loads a key "
    "and an address of its own can go round it."
)
_MOVING_ALIAS = re.compile(r"(^|[-:@/_])(latest|preview|auto)$")


def describe_target(suite: LoadedSuite, estimator: Estimator) -> dict[str, Json]:
    needs = estimator.target
    if cell := suite.workspace.variables:
        needs = structs.replace(needs, pins=needs.pins | {"matrix": masked(dict(cell))})
    reads = {"reads": asked} if (asked := estimator.asked()) else {}
    return _describe(suite.settings.target, needs, suite.workspace.folder) | reads


def describe_graders(suite: LoadedSuite, estimator: Estimator) -> list[dict[str, Json]]:
    return [
        _describe(grader, needs, suite.workspace.folder)
        | ({"scores": True} if grader.scores else {})
        for grader, needs in estimator.grader_set.common
    ]


def changed_parts(plan: Plan, suite: LoadedSuite, estimator: Estimator) -> list[str]:
    target = plan.target if plan.parent else describe_target(suite, estimator)
    graders = describe_graders(suite, estimator)
    same = {
        "the target": is_same_part(plan.target, target, plan),
        "the graders": len(graders) == len(plan.graders)
        and all(is_same_part(*pair, plan) for pair in zip(plan.graders, graders, strict=True)),
    }
    return [name for name, unchanged in same.items() if not unchanged]


def check_destinations(plan: Plan, estimator: Estimator, run: str) -> None:
    """A model with no `base_url` is wherever the environment says."""
    before = plan.provenance.destinations
    for now in _destinations(estimator):
        if not any(may_be_masked(then, now) for then in before):
            raise Refused(
                f"{run} began against {', '.join(before)}, and the environment now names {now}.",
                "Set it back, or start a new run.",
            )


def _destinations(estimator: Estimator) -> list[str]:
    found = set[str | None]()
    for needs in estimator.parts():
        if not (estimator.replay and needs.model):
            found.add(needs.destination)
        found.update(() if estimator.replay else needs.model_destinations)
    return sorted(filter(None, found))


def is_same_part(then: dict[str, Json], now: dict[str, Json], plan: Plan) -> bool:
    """`then` is a part of the plan, which under the first rules pinned less of it."""
    former = plan.provenance.rules == FIRST_RULES and now.get("former_digest")
    return bool(then["digest"] == (former or now["digest"]))


def _describe(part: Target | Grader, needs: Requirements, folder: Path) -> dict[str, Json]:
    """A part's settings without credentials, and a digest that also covers its source.

    The digest leaves out settings at their defaults, so that a later version's new setting does
    not make the same part look like another. Where it covers more than it did under the first
    rules, `former_digest` is what it was then, so that stored runs still know their parts.
    """
    sources, further = (
        sorted(map(digest_file, set(it))) for it in (needs.files, needs.further_files)
    )
    identity = [without_keys(_chosen(part)), needs.pins, sources]
    described: dict[str, Json] = masked(builtins(part)) | needs.pins
    if paths := [*needs.files, *needs.further_files]:
        described["files"] = sorted(relative(path, folder) for path in paths)
    spelt = [it.text for it in leaves(getattr(part, "value", None)) if isinstance(it, Spelt)]
    if further or needs.further_pins or spelt:
        described["former_digest"] = digest_value(identity)
        identity += [further, needs.further_pins, spelt]
    return described | {"digest": digest_value(identity)}


def _chosen(value: object) -> Json:
    if not isinstance(value, Settings):
        return builtins(value)
    fields = [it for it in structs.fields(value) if not _is_default(getattr(value, it.name), it)]
    chosen = {field.name: _chosen(getattr(value, field.name)) for field in fields}
    return {"type": value.__struct_config__.tag} | chosen


def _is_default(value: object, field: structs.FieldInfo) -> bool:
    """A switch that is off is the same as one that is not set."""
    if field.default_factory is not msgspec.NODEFAULT:
        return bool(value == field.default_factory())
    return value == field.default or (value is False and field.type == bool | None)


def pinned_files(suite: LoadedSuite, sources: Iterable[Path]) -> dict[str, str]:
    """The digest of each source file, and of all that `pin:` names."""
    folder = suite.workspace.folder
    paths = {*sources, *_pins(suite)}
    return dict(sorted((relative(path, folder), digest_file(path)) for path in paths))


def named_by_pin(suite: LoadedSuite) -> list[str]:
    return sorted({relative(path, suite.workspace.folder) for path in _pins(suite)})


def _matches(pattern: str, folder: Path) -> list[Path]:
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (takes `..`)
    return [folder / name for name in names or [pattern] if os.path.lexists(folder / name)]


def _pins(suite: LoadedSuite) -> Iterator[Path]:
    for index, pattern in enumerate(suite.settings.pin):
        folder = suite.workspace.home_of(partial(_matches, pattern))
        found = _matches(pattern, folder)
        within = [path for match in found if match.is_dir() for path in match.rglob("*")]
        files = [
            path
            for path in found + within
            if path.is_file()
            and not {"__pycache__", ".truegate", ".git"} & set(path.parts[len(folder.parts) :])
        ]
        if not files:
            raise suite.origin.refuse(("pin", index), f"no file matches {pattern!r}. Check it.")
        record = suite.settings.record and relative(
            suite.workspace.folder / suite.settings.record, folder
        )
        yield from (path for path in files if relative(path, folder) != record)


def changed_files(suite: LoadedSuite, pinned: Mapping[str, str]) -> dict[str, str]:
    """Each pinned file that is no longer as it was, with its digest now or `missing`."""
    folder = suite.workspace.folder
    paths = [path for name in pinned if (path := folder / name).is_file()]
    try:
        now = pinned_files(suite, paths)
    except Refused:  # A pattern has lost its last file.
        now = {relative(path, folder): digest_file(path) for path in paths}
    names = sorted(now.keys() | pinned.keys())
    return {name: now.get(name, "missing") for name in names if now.get(name) != pinned.get(name)}


def provenance(suite: LoadedSuite, estimator: Estimator, asserted: str | None) -> Provenance:
    models = _models(suite.settings.target, estimator)
    settings = masked(builtins(suite.settings))
    return Provenance(
        truegate=__version__,
        truegate_digest=_own_digest(),
        rules=RULES,
        suite_digest=digest_value(settings),
        files=pinned_files(suite, estimator.files()),
        models=models,
        commit=(commit := generation.commit(root := suite.workspace.code_root)),
        changes=generation.uncommitted(root) if commit else None,
        generation=asserted,
        destinations=_destinations(estimator),
        warnings=[
            *alias_warnings(models),
            *_unused_variables(suite, estimator),
            *_unpinned(suite, estimator),
        ],
        limits=[
            _PROXY_LIMIT if estimator.target.model_destinations else _LEDGER_LIMIT,
            *([generation.LIMITS] if asserted else []),
        ],
    )


@cache
def _own_digest() -> str:
    """Of Truegate's source, so that a change to a built-in grader shows in the report."""
    package, digest = Path(__file__).parents[2], hashlib.sha256()
    for folder, folders, names in os.walk(package):
        folders[:] = sorted({*folders} - {"examples", "__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py")):
            digest.update(name.encode() + b"\0" + Path(folder, name).read_bytes())
    return f"sha256:{digest.hexdigest()}"


def alias_warnings(models: Iterable[ModelPin]) -> list[str]:
    names = {name for pin in models for name in (pin.model, *pin.fallbacks) if name}
    return [
        f"The model {name!r} is a moving alias: it may be another model tomorrow."
        for name in sorted(names)
        if _MOVING_ALIAS.search(name)
    ]


def _unpinned(suite: LoadedSuite, estimator: Estimator) -> list[str]:
    needs = estimator.target
    if not needs.user_code or needs.files or suite.settings.pin or needs.pins.get("source"):
        return []
    return ["No source of the target was found to pin. Name its files under `pin`."]


def _unused_variables(suite: LoadedSuite, estimator: Estimator) -> list[str]:
    used = (*suite.settings.target.__struct_fields__, *estimator.target.reads)
    return [
        f"The matrix's {name!r} changes nothing: no setting or template of the target has it."
        for name in suite.workspace.variables
        if estimator.answering and name not in used
    ]


def _models(target: Target, estimator: Estimator) -> list[ModelPin]:
    pins = [estimator.target.model] if estimator.target.model else []
    if target.declares:
        declared = structs.asdict(target.declares).items()
        pins.append(ModelPin(source="declared", **{k: v for k, v in declared if v is not None}))
    pins = [structs.replace(pin, used_by="target") for pin in pins or [ModelPin(source="unpinned")]]
    if (user := estimator.target.user) and user.model:
        pins.append(structs.replace(user.model, used_by="simulated user"))
    for grader, needs in estimator.graders:
        if needs.model:
            pins.append(structs.replace(needs.model, used_by=grader.name))
    return list(dict.fromkeys(pins))
