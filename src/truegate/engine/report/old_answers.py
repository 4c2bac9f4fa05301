"""The baseline's answers to the cases that regressed, so that a report can show both."""

from contextlib import suppress
from itertools import takewhile

from truegate.core.comparison import regressed_ids
from truegate.core.errors import Refused
from truegate.core.jsontext import as_text
from truegate.core.records import Row
from truegate.core.report import Head, Report, decode_row
from truegate.store.run import StoredRun
from truegate.store.store import Store

_MOST_CASES = 20
_CHARACTERS = 1000


def old_answers(
    store: Store, run: StoredRun, head: Head, baseline: Report | None
) -> dict[str, str]:
    """A baseline file holds no answer, but the store may still have the run that it was made of."""
    wanted, found = set(regressed_ids(head.comparison)[:_MOST_CASES]), dict[str, str]()
    if not (wanted and (pin := head.plan.baseline)):
        return found
    ids: dict[tuple[str, str], str] = {}
    for row in takewhile(lambda _: wanted, map(decode_row, run.encoded_rows())):
        if row.case_id in wanted:
            ids[_identity(row)] = row.case_id
            wanted.remove(row.case_id)
    with suppress(Refused):  # It has changed or gone since the run began.
        if not baseline and pin.run_id and (stored := store.find(pin.run_id)):
            baseline = stored.report()
        for row in takewhile(lambda _: ids, baseline.rows if baseline else ()):
            if row.status == "pass" and (case_id := ids.pop(_identity(row), None)):
                text = as_text(row.output)
                found[case_id] = text[:_CHARACTERS] + "..." * (len(text) > _CHARACTERS)
    return found


def _identity(row: Row) -> tuple[str, str]:
    return "" if row.numbered else row.case_id, row.case_hash
