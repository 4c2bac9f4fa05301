"""A configuration with the files that it refers to, and what there is to say of it."""

import glob
import os
import re
from collections.abc import Collection
from functools import reduce
from pathlib import Path

from truegate.core.errors import Refused
from truegate.core.files import check_size, open_text, read_yaml, shown
from truegate.core.jsontext import MAX_DEPTH, Json
from truegate.core.yamltext import MAX_YAML_BYTES

FILE = "file://"
_DATA = (".yaml", ".yml", ".json")
_CODE = (".js", ".cjs", ".mjs", ".ts", ".cts", ".mts", ".py", ".rb", ".sh")
_MOST_REFERRED = 2_000_000


class Unsupported(Exception):
    """Its message says what could not be carried over."""


class Source:
    """The configuration that is being imported.

    `lost` is what could not be carried over, each with its places. `notes` say what came over with
    a difference. `scripts` are the Python files that the suites call.
    """

    def __init__(self, path: Path, into: Path) -> None:
        self.folder = path.parent
        self.scripts: dict[str, Path] = {}
        self._into = into
        self.lost: dict[str, list[str]] = {}
        self.notes: dict[str, None] = {}
        self._name = shown(path)
        self._referred = 0
        if path.suffix.lower() in _CODE:
            raise Refused(
                f"{self._name}: a configuration that is code is not run. Save it as YAML."
            )
        self._raw = read_yaml(path)[0]
        if not isinstance(self._raw, dict) or not self._raw.keys() & {"providers", "targets"}:
            raise Refused(f"{self._name}: it has no `providers`. Name a promptfoo configuration.")
        self.config: dict[str, Json] = self._resolved(self._raw, MAX_DEPTH)

    def lose(self, place: str, what: object) -> None:
        if place not in (places := self.lost.setdefault(str(what), []))[-1:]:
            places.append(place)

    def lose_others(self, place: str, given: dict[str, Json], known: Collection[str]) -> None:
        for key, value in given.items():
            if key not in known and value not in (None, {}, []):
                self.lose(place, f"the setting `{key}`")

    def note(self, text: str) -> None:
        self.notes[text] = None

    def paths(self, reference: str, folder: Path | None = None) -> list[Path]:
        """The files of a path or a pattern. Raises Unsupported for code, which is never run."""
        name, folder = reference.removeprefix(FILE), folder or self.folder
        if "://" in name:
            raise Unsupported(f"{name.partition('?')[0]}, which is not a local file")
        if "{{" in name:
            raise Unsupported(f"the path {name}, which is a template")
        if any(Path(it).suffix.lower() in _CODE for it in (name, name.rpartition(":")[0])):
            raise Unsupported(f"the code in {name}")
        if (folder / name).is_file():
            return [folder / name]
        found = {
            folder / it
            for pattern in _alternatives(name)
            for it in glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (takes `..`)
        }
        return sorted(filter(Path.is_file, found)) or [folder / name]

    def script(self, reference: str, function: str) -> dict[str, Json]:
        """The `file` and the `function` of `check.py` or `check.py:name`, for the adapter."""
        if not (found := re.fullmatch(r"(.+\.py)(?::([\w.]+))?", reference.removeprefix(FILE))):
            raise Unsupported(f"the code in {reference.removeprefix(FILE)}")
        if not (path := self.folder / found[1]).is_file():
            raise Unsupported(f"the file {found[1]}, which is not there")
        self.scripts[file := self._from_the_suites(path)] = path
        return {"file": file, "function": found[2] or function}

    def _from_the_suites(self, path: Path) -> str:
        """The path, as it is reached from the folder that is being written."""
        try:
            return Path(os.path.relpath(path.resolve(), self._into.resolve())).as_posix()
        except ValueError:  # It is on another drive.
            return path.resolve().as_posix()

    def text(self, path: Path) -> str:
        check_size(path, MAX_YAML_BYTES)
        with open_text(path) as stream:
            return stream.read().replace("\r\n", "\n")

    def data(self, path: Path) -> Json:
        """What a YAML or JSON file holds, or else its text."""
        if path.suffix.lower() not in _DATA:
            return self.text(path).strip()
        return self._resolved(read_yaml(path)[0], MAX_DEPTH)

    def loaded(self, value: Json, depth: int = MAX_DEPTH) -> Json:
        """The value, with each `file://` in it replaced by what the file holds."""
        if not depth:
            raise Refused(f"{self._name}: its files refer to each other in a circle. Break it.")
        if isinstance(value, dict):
            return {key: self.loaded(item, depth - 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.loaded(item, depth - 1) for item in value]
        if not (isinstance(value, str) and value.startswith(FILE)):
            return value
        found = [self.loaded(self.data(path), depth - 1) for path in self.paths(value)]
        return found if found[1:] else found[0]

    def _resolved(self, value: Json, depth: int) -> Json:
        """With each `$ref` into the configuration replaced by what it points to."""
        self._referred += 1
        if not depth or self._referred > _MOST_REFERRED:
            raise Refused(f"{self._name}: its `$ref`s expand without end. Write them out.")
        if isinstance(value, list):
            return [self._resolved(item, depth - 1) for item in value]
        if not isinstance(value, dict):
            return value
        if (pointer := str(value.get("$ref"))).startswith("#/"):
            try:
                target = reduce(_step, pointer.split("/")[1:], self._raw)
            except (LookupError, TypeError, ValueError):
                return value  # It is a JSON Schema's own.
            beside = {key: it for key, it in value.items() if key != "$ref"}
            return self._resolved(
                target | beside if isinstance(target, dict) else target, depth - 1
            )
        return {key: self._resolved(item, depth - 1) for key, item in value.items()}


def _alternatives(pattern: str) -> list[str]:
    """`*.{yaml,csv}` is two patterns."""
    if not (found := re.search(r"\{([^{}]*,[^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: found.start()], pattern[found.end() :]
    return [it for part in found[1].split(",") for it in _alternatives(before + part + after)]


def _step(value: Json, key: str) -> Json:
    return value[int(key) if isinstance(value, list) else key]


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Json, what: str) -> dict[str, Json]:
    if not isinstance(value, dict | None):
        raise Unsupported(f"{what} that is not a mapping")
    return value or {}
