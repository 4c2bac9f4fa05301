"""A configuration with the files that it refers to, and what there is to say of it."""

import glob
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
    """`lost` is what could not be carried over, each with its places. `notes` lose nothing."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.lost: dict[str, list[str]] = {}
        self.notes: dict[str, None] = {}
        self.has_tools = False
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

    def paths(self, reference: str) -> list[Path]:
        """The files of a path or a pattern. Raises Unsupported for code, which is never run."""
        name = reference.removeprefix(FILE)
        if "://" in name:
            raise Unsupported(f"{name.partition('?')[0]}, which is not a local file")
        if any(Path(it).suffix.lower() in _CODE for it in (name, name.rpartition(":")[0])):
            raise Unsupported(f"the code in {name}")
        found = sorted(glob.glob(name, root_dir=self.folder, recursive=True))  # noqa: PTH207 (takes `..`)
        return [self.folder / it for it in found or [name]]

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
            return self._resolved(target, depth - 1)
        return {key: self._resolved(item, depth - 1) for key, item in value.items()}


def _step(value: Json, key: str) -> Json:
    return value[int(key) if isinstance(value, list) else key]


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Json, what: str) -> dict[str, Json]:
    if not isinstance(value, dict | None):
        raise Unsupported(f"{what} that is not a mapping")
    return value or {}
