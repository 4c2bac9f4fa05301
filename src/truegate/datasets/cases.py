"""Cases from records, by a suite's field mapping."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from truegate.core import jsontext
from truegate.core.cells import is_a_value, is_conversation, structured
from truegate.core.errors import Refused, note, suggest
from truegate.core.index import Index
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.paths import lookup
from truegate.core.records import Case
from truegate.core.text import excerpt, name_of
from truegate.datasets.dataset import Fields
from truegate.datasets.tables import Cells

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Placed(NamedTuple):
    """A case, and the `file:line` where it starts."""

    place: str
    case: Case


def read_cases(
    records: Iterable[tuple[str, Json]], fields: Fields, problems: list[Refused] | None = None
) -> Iterator[Placed]:
    """Every case, checked. A mapped path that no record has is refused at the end.

    With `problems`, a bad record is noted there and passed over.
    """
    mapping = _Mapping(fields)
    places = _FirstPlaces()
    categories: set[str] = set()
    spellings: dict[str, tuple[str, str]] = {}
    place = ""
    for position, (place, record) in enumerate(records, 1):
        try:
            case = mapping.case(record, place, position)
            key = f"{case.repeat} {case.id}" if fields.repeat else case.id
            if first := places.add(key, place):
                raise Refused(
                    f"{place}: the id {excerpt(case.id)!r} is also used at {first}.",
                    "Give each case its own id, or number recorded trials with `fields.repeat`.",
                    code="same_id",
                )
            if case.category not in categories:
                _check_spelling(Placed(place, case), spellings)
                categories.add(case.category)
        except (ValueError, Refused) as error:
            refusal = error if isinstance(error, Refused) else Refused(f"{place}: {error}")
            note(refusal, problems)
        else:
            yield Placed(place, case)
    if place and (unmet := mapping.unmet()):
        raise Refused(f"{place.rpartition(':')[0] or place}: {unmet}")


class _FirstPlaces:
    """Where each id was first used, kept as one number: its line, counted on through the files."""

    def __init__(self) -> None:
        self._numbers = Index()
        self._stems: list[str] = []
        self._starts: list[int] = []
        self._next = 0

    def add(self, key: str, place: str) -> str | None:
        """The place that the key already has, if any. Otherwise it now has this one."""
        stem = place.rstrip("0123456789")  # The places of one file differ only in a number.
        if not self._stems or stem != self._stems[-1]:
            self._stems.append(stem)
            self._starts.append(self._next)
        number = self._starts[-1] + int(place[len(stem) :] or 0)
        self._next = max(self._next, number + 1)
        if (first := self._numbers.add(key, number)) is None:
            return None
        file = bisect_right(self._starts, first) - 1
        return f"{self._stems[file]}{first - self._starts[file] or ''}"


def _check_spelling(placed: Placed, spellings: dict[str, tuple[str, str]]) -> None:
    """A case filed under `Safety` would slip past a gate on the critical category `safety`."""
    name = placed.case.category
    plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    other, place = spellings.setdefault(plain, (name, placed.place))
    if other != name:
        raise ValueError(f"the category {name!a} is {other!a} at {place}. Use one spelling.")


class _Mapping:
    def __init__(self, fields: Fields) -> None:
        given = {name: path for name, path in msgspec.structs.asdict(fields).items() if path}
        self._tags: dict[str, str] = given.pop("tags") if isinstance(fields.tags, dict) else {}
        self._unmet = {*given.values(), *self._tags.values()}
        self._paths = {name: name for name in Fields.__struct_fields__ if name != "repeat"} | given
        self._keys: tuple[str, ...] | None = None
        self._present: dict[str, str] = {}

    def unmet(self) -> str | None:
        for path in sorted(self._unmet):
            return f"no record has {path!r}, named in `fields`. {suggest(path, self._keys or ())}"
        return None

    def _learn(self, record: dict[str, Json]) -> None:
        """Find which paths can be in records with these keys. Most files have one such shape."""
        self._keys = tuple(record)
        self._present = {
            name: path
            for name, path in self._paths.items()
            if "." in path or lookup(record, path) is not MISSING
        }
        self._tag_paths = {
            key[5:]: key for key in record if key.casefold().startswith("tags.")
        } | self._tags

    def _read(self, record: dict[str, Json], paths: dict[str, str]) -> dict[str, Json]:
        values, tabular = {}, type(record) is Cells
        for name, path in paths.items():
            value = record[path] if path in record else lookup(record, path)
            if value is not MISSING:
                self._unmet.discard(path)
                if (value and type(value) is str and not tabular) or is_a_value(
                    value, tabular=tabular
                ):
                    values[name] = value
        return values

    def case(self, record: Json, place: str, position: int) -> Case:
        if not isinstance(record, dict):
            raise ValueError(
                f'a case is a mapping such as {{"input": ...}}, not {excerpt(as_text(record))!r}.'
            )
        if tuple(record) != self._keys:
            self._learn(record)
        values = self._read(record, self._present)
        if "input" not in values:
            raise self._no_input(record, place)
        tags = _tags(values["tags"]) if "tags" in values else {}
        if self._tag_paths:
            tags |= _tags(self._read(record, self._tag_paths))
        asked, tabular = values["input"], type(record) is Cells
        if tabular and is_conversation(messages := structured(asked)):
            asked = messages
        case_id = _name(values.get("id", ""), "id")
        return Case(
            input=asked,
            expected=values.get("expected"),
            id=case_id or str(position),
            numbered=not case_id,
            tabular=tabular,
            category=name_of(_name(values["category"], "category")) if "category" in values else "",
            tags=tags,
            enabled="enabled" not in values or _truth(values["enabled"]),
            graders=_graders(values["graders"]) if "graders" in values else (),
            source=record if type(record) is dict else dict(record),
            repeat=_repeat(values.get("repeat")) if "repeat" in self._paths else 0,
        )

    def _no_input(self, record: dict[str, Json], place: str) -> Refused:
        path = self._paths["input"]
        if lookup(record, path) is not MISSING:
            return Refused(f"{place}: {path!r} is empty.", "Give the case an input, or remove it.")
        return Refused(
            f"{place}: the record has no {path!r}.",
            "Add it, or set `fields: {input: KEY}` in the suite's `dataset` block. "
            + suggest(path, record),
            code="no_input_key",
        )


def _name(value: Json, field: str) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, dict | list):
        raise ValueError(f"the {field} must be text or a number, not {excerpt(as_text(value))}.")
    return as_text(int(value) if type(value) is float and value.is_integer() else value)


def _truth(value: Json) -> bool:
    if (truth := _TRUTH.get(_name(value, "`enabled`").lower())) is None:
        raise ValueError(f"`enabled` is {excerpt(as_text(value))!r}. Write true or false.")
    return truth


def _repeat(value: Json) -> int:
    if not (text := _name(value, "repeat")).isdecimal():
        raise ValueError(f"the repeat is {excerpt(text)!r}. Number trials with whole numbers.")
    return int(text)


def _embedded(value: Json, field: str) -> Json:
    """A table has only text, so a cell may hold JSON, or a list as pandas writes it."""
    value = structured(value)
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return jsontext.decode(value)
    except ValueError as error:
        raise ValueError(f"`{field}` is not valid JSON: {error}. Correct it.") from None


def _tags(value: Json) -> dict[str, str]:
    """From a mapping, a list, or text such as `lang=en; smoke`. A bare tag's value is `true`."""
    value = _embedded(value, "tags")
    if isinstance(value, dict):
        given = {key: tag for key, tag in value.items() if is_a_value(tag, tabular=False)}
        return {name_of(key): name_of(as_text(tag)) for key, tag in given.items()}
    items = value if isinstance(value, list) else re.split("[;,]", as_text(value))
    pairs = (as_text(item).partition("=") for item in items)
    return {name_of(key): name_of(tag) if has else "true" for key, has, tag in pairs if key.strip()}


def _graders(value: Json) -> list[Json]:
    value = _embedded(value, "graders")
    return value if isinstance(value, list) else [value]
