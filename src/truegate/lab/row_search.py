"""A run's rows as a reader finds them: by status, by category, by id or by any text."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from truegate.core.comparison import regressed_ids
from truegate.core.errors import Refused
from truegate.core.jsontext import as_text
from truegate.core.records import RowStatus
from truegate.core.report import decode_row
from truegate.lab.errors import NotFound
from truegate.lab.runs import Opened, Placed, Runs, readable_rows
from truegate.lab.values import MAX_NUMBER, Page, check_page

NO_CATEGORY = "(none)"


class RowFilter(Struct, frozen=True):
    """`regressed` are the rows that did not pass, of the cases that did worse than the baseline."""

    status: RowStatus | Literal["regressed"] | None = None
    search: str = ""
    category: str = ""


class _Entry(Struct, gc=False):
    case_id: str
    category: str
    status: str


_decode_entry = msgspec.json.Decoder(_Entry).decode


class _Wanted(NamedTuple):
    status: str | None
    category: str
    cases: set[str] | None

    def takes(self, it: _Entry) -> bool:
        return (
            self.status in (None, it.status)
            and self.category in ("", it.category or NO_CATEGORY)
            and (self.cases is None or (it.case_id in self.cases and it.status != "pass"))
        )


class RowSearch:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def row(self, run_id: str, position: int) -> Placed:
        opened = self._runs.unquarantined(run_id)
        if not (found := 0 <= position <= MAX_NUMBER and readable_rows(opened, [position])):
            raise NotFound(f"Run {run_id} has no row at position {position}.")
        return found[0]

    def page(self, run_id: str, wanted: RowFilter, offset: int, limit: int) -> Page[Placed]:
        check_page(offset, limit)
        opened = self._runs.unquarantined(run_id)
        if wanted.search.strip() or wanted.category or wanted.status == "regressed":
            positions = list(islice(self.matching(opened, wanted), offset, offset + limit + 1))
        else:
            positions = opened.stored.positions(wanted.status, offset, limit + 1)
        return Page.cut(readable_rows(opened, positions), offset, limit)

    def prepare(self, run_id: str) -> None:
        """Read ahead what a first search of a large run would wait for."""
        with suppress(Refused):
            self._entries(self._runs.ended(run_id))

    def matching(self, opened: Opened, given: RowFilter) -> Iterator[int]:
        """Positions. The rows of the case whose id is the search come first."""
        entries, needle = self._entries(opened), given.search.strip().casefold()
        wanted = _Wanted(given.status, given.category, None)
        if given.status == "regressed":
            head = opened.stored.head
            wanted = _Wanted(
                None, given.category, set(regressed_ids(head.comparison if head else None))
            )
        if not needle:
            return (at for at, it in entries.items() if wanted.takes(it))
        named = [at for at, it in entries.items() if it.case_id.casefold() == needle]
        others = (at for at in _holding(opened, wanted.status, needle) if at not in named)
        return (at for at in chain(named, others) if at in entries and wanted.takes(entries[at]))

    def _entries(self, opened: Opened) -> dict[int, _Entry]:
        def read() -> dict[int, _Entry]:
            return {at: _decode_entry(row) for at, row in opened.stored.encoded()}

        report = opened.stored.report()
        return self._runs.memo.get((_Entry, report.digest), read) if report else read()


def _holding(opened: Opened, status: str | None, needle: str) -> Iterator[int]:
    for position, encoded, trial in opened.stored.encoded_with_trials(status):
        row = decode_row(encoded)
        texts = [row.case_id, row.category, row.expected, row.output, row.error]
        texts += [trial().case.input if opened.dataset else row.input, *row.tags.values()]
        texts += [part for it in row.tool_calls for part in (it.name, it.arguments, it.result)]
        texts += [part for it in row.scores for part in (it.reason, *it.details.values())]
        texts += row.details.values()
        if any(needle in as_text(text).casefold() for text in texts if text):
            yield position
