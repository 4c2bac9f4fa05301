"""The trials of each case in two runs, side by side."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from truegate.analysis.identity import CaseIndex
from truegate.core.records import Row
from truegate.core.report import Report

T = TypeVar("T")
# What is kept of a row, from its position and the row.
Gist = Callable[[int, Row], T]


def paired_cases(
    first: Report, second: Report, gists: tuple[Gist[T], Gist[T]], *, blind: bool
) -> Iterator[tuple[list[T], list[T]]]:
    """In the second run's order. A case that one run lacks has no trials on that side.

    Runs that are `blind` to each other's inputs pair by id alone.
    """
    index, earlier = CaseIndex(first.rows), dict[int | None, list[T]]()
    for at, row in enumerate(first.rows):
        earlier.setdefault(index.add(row), []).append(gists[0](at, row))
    pairs: dict[str, tuple[list[T], list[T]]] = {}
    for at, row in enumerate(second.rows):
        if row.case_id not in pairs:
            place = index.by_id(row.case_id) if blind else index.find(row)
            pairs[row.case_id] = earlier.pop(place, []), []
        pairs[row.case_id][1].append(gists[1](at, row))
    yield from pairs.values()
    yield from ((trials, []) for trials in earlier.values())
