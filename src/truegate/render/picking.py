"""Which rows a format shows when it cannot show them all."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

import msgspec

from truegate.core.records import Row
from truegate.core.report import Report, decode_row


class Brief(msgspec.Struct, frozen=True):
    """A row without its texts, which is much quicker to read."""

    case_id: str
    category: str
    status: str
    error_kind: str | None
    latency_ms: float


_decode_brief = msgspec.json.Decoder(Brief).decode


def briefs(report: Report) -> Iterator[Brief]:
    return map(_decode_brief, report.rows.encoded())


def unpassed_ids(report: Report, held: Counter[tuple[str, str]]) -> Iterator[str]:
    """The case of each row that did not pass, less so many as are `held` by case and status."""
    for row in briefs(report):
        if row.status in ("fail", "indeterminate"):
            held[row.case_id, row.status] -= 1
            if held[row.case_id, row.status] < 0:
                yield row.case_id


def _tier(row: Brief, regressed: Collection[str]) -> int:
    if row.status not in ("fail", "indeterminate"):
        return 4 if row.status == "pass" else 3 if row.status == "ungraded" else 5
    return 2 if row.error_kind == "not_run" else 0 if row.case_id in regressed else 1


def pick(report: Report, most: int, regressed: Collection[str] = ()) -> Iterator[tuple[int, Row]]:
    """The rows that matter most, in planned order, each with its place on the page.

    Regressions lead, then other rows that did not pass. Each status of each category takes its
    turn, so that a thousand failures of one kind cannot crowd out the only error of another.
    """
    turns: Counter[tuple[int, str, str]] = Counter()

    def ranked() -> Iterator[tuple[int, int, int]]:
        for index, row in enumerate(briefs(report)):
            tier = _tier(row, regressed)
            turns[kind := (tier, row.status, row.category)] += 1
            yield tier, turns[kind], index

    chosen = sorted((tier, index) for tier, _, index in heapq.nsmallest(most, ranked()))
    places = {index: place for place, (_, index) in enumerate(chosen)}
    for index, encoded in enumerate(islice(report.rows.encoded(), max(places, default=-1) + 1)):
        if index in places:
            yield places[index], decode_row(encoded)
