"""A suite, from a YAML file or from Python, with overrides applied and every key checked."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

from msgspec import Meta, Struct, structs

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.files import read_yaml
from truegate.core.interfaces import Name, Seconds, Workspace
from truegate.core.jsontext import Json
from truegate.core.plan import Gate
from truegate.core.records import Case
from truegate.core.settings import KeyPath, Origin, Settings, convert
from truegate.core.spelling import unspelt
from truegate.datasets.dataset import Dataset
from truegate.datasets.selection import Sample
from truegate.graders import AnyGrader
from truegate.graders.text_checks import with_spellings
from truegate.providers.directory import Provider, provider_named
from truegate.targets import AnyTarget
from truegate.targets.python import Python
from truegate.targets.simulated_user import User

Part = Mapping[str, Any] | Callable[..., Any]
_Path = str | os.PathLike[str]
Matrix = dict[str, Annotated[list[Json], Meta(min_length=1)]]

MAX_CELLS = 100


class SuiteSettings(Settings, frozen=True, kw_only=True):
    """The keys of a suite file."""

    name: Name
    root: Name | None = None
    dataset: Dataset | None = None
    cases: list[Json] | None = None
    target: AnyTarget
    user: User | None = None
    graders: tuple[AnyGrader, ...] = ()
    baseline: Name | None = None
    gate: Gate = Gate()
    sample: Sample | None = None
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1
    cluster_by: Name | None = None
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] = 8
    retries: Annotated[int, Meta(ge=0, le=20)] | None = None
    reuse: bool = False
    reuse_days: Annotated[float, Meta(gt=0, le=3650)] = 7
    record: Name | None = None
    replay: Name | None = None
    timeout: Seconds = 120
    requests_per_minute: Annotated[float, Meta(ge=0.001, le=1e9)] | None = None
    require: tuple[Literal["server_generation", "round"], ...] = ()
    pin: tuple[Name, ...] = ()
    matrix: Matrix = {}  # noqa: RUF012 (msgspec copies it)

    def __post_init__(self) -> None:
        if (self.dataset is None) == (self.cases is None):
            raise ValueError("a suite takes its cases from `dataset` or from `cases`. Give one.")
        if self.dataset and self.dataset.fields.repeat and self.repeats > 1:
            raise ValueError("`fields.repeat` reads the trials from the file. Remove `repeats`.")
        if self.record and self.replay:
            raise ValueError("`record` and `replay` do not go together. Give one.")
        if self.user:  # It is part of how the target is asked, and is pinned with it.
            if not (isinstance(self.target, Python) and self.target.session):
                raise ValueError("a simulated `user` talks to a `session`. Give the target one.")
            structs.force_setattr(self, "target", structs.replace(self.target, user=self.user))


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A suite file's keys, from Python. A target or a grader may also be a plain function.

    Paths are relative to the working folder. What is left as None takes the file's default.
    """

    target: Part
    name: str = "suite"
    user: Mapping[str, Any] | None = None
    root: str | os.PathLike[str] | None = None
    dataset: _Path | Sequence[_Path] | Mapping[str, Any] | None = None
    cases: Iterable[Case | Mapping[str, Any]] | None = None
    graders: Sequence[Part] | None = None
    baseline: str | os.PathLike[str] | None = None
    gate: Mapping[str, Any] | None = None
    sample: Mapping[str, Any] | None = None
    repeats: int | None = None
    cluster_by: str | None = None
    concurrency: int | None = None
    retries: int | None = None
    reuse: bool | None = None
    reuse_days: float | None = None
    record: _Path | None = None
    replay: _Path | None = None
    timeout: float | None = None
    requests_per_minute: float | None = None
    require: Sequence[str] | None = None
    pin: Sequence[str | os.PathLike[str]] | None = None
    matrix: Mapping[str, Sequence[Any]] | None = None

    def __post_init__(self) -> None:
        if self.cases is not None:  # A generator would be empty for the second run.
            object.__setattr__(self, "cases", list(self.cases))


Source = Suite | str | os.PathLike[str]


class Override(NamedTuple):
    """A value for a dotted key, and the flag that gave it. None removes the key."""

    key: str
    value: Json
    flag: str


class LoadedSuite(Struct, frozen=True):
    settings: SuiteSettings
    origin: Origin
    workspace: Workspace
    path: Path | None
    overrides: Sequence[Override] = ()


class SuiteFile(NamedTuple):
    """A suite as it was read, with nothing checked yet."""

    data: dict[str, Json]
    origin: Origin
    workspace: Workspace
    path: Path | None

    def suites(self, overrides: Sequence[Override]) -> list[LoadedSuite]:
        """The suite; or with a `matrix`, one for each of its cells."""
        data = copy.deepcopy(self.data) if overrides else dict(self.data)
        places = dict(self.origin.places)
        _expand_short_forms(data)
        for override in overrides:
            path = _apply(data, override)
            places = {at: place for at, place in places.items() if at[: len(path)] != path}
            places[path] = override.flag
            _expand_short_forms(data)
        origin, loaded = Origin(self.origin.name, places), []
        for cell in _cells(data, origin):
            settings, own = _in_cell(data, origin, cell)
            workspace = structs.replace(
                self.workspace,
                variables=cell,
                transcripts=has_transcripts(settings),
                root=settings.root or ".",
            )
            if not workspace.code_root.is_dir():
                raise own.refuse(("root",), "no such folder. Name one, from the suite's folder.")
            loaded.append(LoadedSuite(settings, own, workspace, self.path, overrides))
        return loaded


def load_suites(source: Source, overrides: Sequence[Override] = ()) -> list[LoadedSuite]:
    return read_suite(source).suites(overrides)


def read_suite(source: Source) -> SuiteFile:
    if isinstance(source, Suite):
        functions: dict[str, Callable[..., Any]] = {}
        data = _from_python(source, functions)
        return SuiteFile(data, Origin("Suite"), Workspace(Path.cwd(), functions), None)
    path = Path(os.path.abspath(source))  # noqa: PTH100 (drops `..`, keeps links)
    data, origin = read_yaml(path, spelling=True)
    if not isinstance(data, dict):
        raise Refused(f"{origin.name}: not a suite.", "`truegate init` writes one to start from.")
    data = {key: it if key in ("cases", "graders") else unspelt(it) for key, it in data.items()}
    return SuiteFile({"name": path.stem} | data, origin, Workspace(path.parent), path)


def has_transcripts(settings: SuiteSettings) -> bool:
    return isinstance(settings.target, Python)


def _cells(data: dict[str, Json], origin: Origin) -> list[dict[str, Json]]:
    matrix: Matrix = convert(data.get("matrix", {}), Matrix, origin, ("matrix",))
    if (count := math.prod(map(len, matrix.values()))) > MAX_CELLS:
        raise origin.refuse(("matrix",), f"{count:,} cells is over the limit of {MAX_CELLS}.")
    for name, values in matrix.items():
        if not name.isidentifier() or name in ("input", "id", "messages"):
            raise origin.refuse(("matrix", name), "a template cannot use this name. Rename it.")
        if any(value in values[:index] for index, value in enumerate(values)):
            raise origin.refuse(("matrix", name), "a value appears twice. Remove one.")
        if (flag := origin.places.get(("target", name), "")).startswith("--"):
            raise Refused(f"{flag}: the matrix sets this. Use --set 'matrix.{name}=[...]'.")
    return [dict(zip(matrix, values, strict=True)) for values in product(*matrix.values())]


def _in_cell(
    data: dict[str, Json], origin: Origin, cell: dict[str, Json]
) -> tuple[SuiteSettings, Origin]:
    """A value of the cell also sets the target's setting of the same name, if it has one."""
    if cell and isinstance(target := data.get("target"), dict):
        kinds = (it for it in get_args(AnyTarget) if it.__struct_config__.tag == target.get("type"))
        settings = {
            name: cell[name] for it in kinds for name in it.__struct_fields__ if name in cell
        }
        data = data | {"target": target | settings}
        places = dict(origin.places)
        for name in settings:
            places["target", name] = origin.place(("matrix", name))
        origin = Origin(origin.name, places)
    return convert(data, SuiteSettings, origin), origin


def expand_grader(grader: Json) -> Json:
    """`contains` is short for `{type: contains}`. Only what is sought keeps a number's spelling."""
    if not isinstance(grader, dict):
        return {"type": grader} if isinstance(grader, str) else grader
    phrases = with_spellings(grader) if grader.get("type") == "text" else grader
    return {key: it if key == "value" else unspelt(it) for key, it in phrases.items()}


def _expand_short_forms(data: dict[str, Json]) -> None:
    if isinstance(data.get("dataset"), str | list):
        data["dataset"] = {"path": data["dataset"]}
    if isinstance(target := data.get("target"), dict) and target.get("provider"):
        named = provider_named(str(target["provider"])) or Provider()
        data["target"] = {"type": named.type, **target}
    if isinstance(data.get("graders"), list):
        data["graders"] = [expand_grader(grader) for grader in data["graders"]]
    if type(data.get("sample")) is int:
        data["sample"] = {"size": data["sample"]}
    for key in ("gate", "graders", "matrix"):
        if data.get(key, ()) is None:
            del data[key]


def _apply(data: Json, override: Override) -> KeyPath:
    path: list[str | int] = []
    names = override.key.split(".")
    for depth, name in enumerate(names, 1):
        step: str | int = name
        if isinstance(data, list) and name.isdecimal() and int(name) < len(data):
            step = int(name)
        elif not isinstance(data, dict):
            within = ".".join(map(str, path))
            raise Refused(f"{override.flag}: {within} has no {name!r}. Check the key.")
        path.append(step)
        if depth < len(names):
            if isinstance(data, dict) and data.get(step) is None:
                data[step] = {}
            data = data[step]
        elif override.value is None and isinstance(data, dict):
            data.pop(step, None)
        else:
            data[step] = _as_setting(override.value, override.key)
    return tuple(path)


def _from_python(suite: Suite, functions: dict[str, Callable[..., Any]]) -> dict[str, Json]:
    """The suite as a file would hold it, with each function under a name in `functions`."""

    def named(function: Callable[..., Any]) -> str:
        inner = getattr(function, "func", function)
        name = getattr(inner, "__qualname__", type(inner).__name__)
        reference = base = f"{getattr(inner, '__module__', None) or 'python'}:{name}"
        while functions.setdefault(reference, function) is not function:
            reference = f"{base}#{len(functions)}"
        return reference

    def part(given: Any) -> Json:
        if callable(given):
            given = {"function": given}
        for key in ("function", "session") if isinstance(given, Mapping) else ():
            if callable(given.get(key)):
                return {"type": "python", **given, key: named(given[key])}
        return given

    def parts(given: Any) -> Json:
        return [part(it) for it in given] if isinstance(given, list | tuple) else [part(given)]

    def record(case: Any) -> Json:
        if isinstance(case, Case):
            own = structs.asdict(case)
            del own["repeat"], own["numbered"], own["tabular"]
            case = own.pop("source") | own
        if isinstance(case, Mapping) and case.get("graders"):
            return {**case, "graders": parts(case["graders"])}
        return case

    data = {field.name: getattr(suite, field.name) for field in fields(suite)}
    data["target"] = part(suite.target)
    data["graders"] = parts(suite.graders or ())
    data["cases"] = None if suite.cases is None else [record(case) for case in suite.cases]
    return {key: _as_setting(value, key) for key, value in data.items() if value is not None}


def _as_setting(value: Any, key: str) -> Json:
    """Plain data, but for NaN: as null, it would lift a budget in place of being refused."""
    if isinstance(value, Mapping):
        return {str(name): _as_setting(item, f"{key}.{name}") for name, item in value.items()}
    try:
        return float(value) if isinstance(value, float) else jsontext.plain(value)
    except ValueError as error:
        raise Refused(f"Suite: {key}: {error}. Give text or JSON data.") from None
