"""The trials of each case in two runs, side by side."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from truegate.analysis.identity import CaseIndex
from truegate.core.plan import Plan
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
    if _are_in_step(first.plan, second.plan):
        for at, (before, now) in enumerate(zip(first.rows, second.rows, strict=True)):
            yield [gists[0](at, before)], [gists[1](at, now)]
        return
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


def _are_in_step(*plans: Plan) -> bool:
    """Whether both ran the same cases once each and in one order, so that no index is needed."""
    pins = {(it.dataset.digest, it.selection.digest) for it in plans}
    return len(pins) == 1 and not any(it.selection.repeated or it.stop_early for it in plans)
