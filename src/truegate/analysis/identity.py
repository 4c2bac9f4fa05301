"""Which case of an earlier run a later row is of: by its id, or without one, by its content."""

from collections import deque
from collections.abc import Iterable

from truegate.core.digests import digest_value
from truegate.core.index import Index
from truegate.core.jsontext import as_text
from truegate.core.records import Row


class CaseIndex:
    """The cases of an earlier run, each with a place from 0. `add` all of its rows, then `find`.

    A case without an id is numbered by its position, which any insertion moves.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = rows
        self._places = Index()
        self._numbered = bytearray()
        self._any_numbered = False
        self._read: set[str] = set()
        self._contents: _Contents | None = None

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "tuple[CaseIndex, list[str]]":
        """The index, filled, and the id at each place."""
        index, ids = cls(rows), list[str]()
        for row in rows:
            if index.add(row) == len(ids):
                ids.append(row.case_id)
        return index, ids

    def add(self, row: Row) -> int:
        if (place := self._places.add(row.case_id, len(self._numbered))) is not None:
            return place
        self._numbered.append(bool(row.numbered))
        self._any_numbered |= bool(row.numbered)
        self._read.update(row.source_hashes or ())
        return len(self._numbered) - 1

    def by_id(self, case_id: str) -> int | None:
        return self._places.get(case_id)

    def find(self, row: Row) -> int | None:
        place = self._places.get(row.case_id)
        if not (row.numbered or (self._any_numbered if place is None else self._numbered[place])):
            return place
        if not self._contents:
            self._contents = _Contents(self._read)
            for earlier in self._rows:
                self._contents.add(earlier, self._places.get(earlier.case_id))
        return self._contents.find(row)


class _Contents:
    """Equal cases pair in their order. One that was edited is known by its input."""

    def __init__(self, read: set[str]) -> None:
        self._read = sorted(read)
        self._places = Index()
        self._taken = bytearray()
        self._twins: dict[int, deque[int]] = {}
        self._shared_inputs: set[int] = set()
        self._found = Index()

    def _keys(self, row: Row) -> tuple[str, str, str]:
        hashes, asked = row.source_hashes or {}, digest_value(as_text(row.input))
        whole = " ".join(["whole", row.case_hash, *(hashes.get(it, "") for it in self._read)])
        return whole, f"input {asked}", f"position {asked} {row.case_id}"

    def add(self, row: Row, place: int | None) -> None:
        if place != len(self._taken):  # Another trial of a case.
            return
        self._taken.append(False)
        whole, asked, at_position = self._keys(row)
        if (first := self._places.add(whole, place)) is not None:
            self._twins.setdefault(first, deque()).append(place)
        if (first := self._places.add(asked, place)) is not None:
            self._shared_inputs.add(first)
        self._places.add(at_position, place)

    def find(self, row: Row) -> int | None:
        if (place := self._found.get(row.case_id)) is not None:
            return place
        self._found.add(row.case_id, place := self._take(*self._keys(row)))
        return place

    def _take(self, whole: str, asked: str, at_position: str) -> int | None:
        if (first := self._places.get(whole)) is None:
            place = self._places.get(asked)
            return self._places.get(at_position) if place in self._shared_inputs else place
        if self._taken[first]:
            return twins.popleft() if (twins := self._twins.get(first)) else None
        self._taken[first] = True
        return first
