"""Every run in the store, the command line's too, as a reader pages through them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple, TypeVar

import sqlalchemy as sa
from msgspec import Struct, structs

from truegate.analysis.sweep import Sweep, sweep
from truegate.core.errors import Refused
from truegate.core.jsontext import as_text
from truegate.core.records import Row, RowStatus
from truegate.core.report import Head, Interval, Report, Spend, Verdict, decode_row
from truegate.core.text import excerpt
from truegate.engine.report.load import stored_report
from truegate.engine.spend.admission import spend_of
from truegate.lab.datasets import Datasets, Version, is_live
from truegate.lab.errors import Conflict, NotFound
from truegate.lab.memo import Memo
from truegate.lab.values import MAX_PAGE, Page, check_page, is_id
from truegate.render import wording
from truegate.render.wording import cell_name
from truegate.store.browsing import BrowsedRun
from truegate.store.codec import PLAIN, Codec
from truegate.store.ledger import run_account
from truegate.store.schema import datasets, runs
from truegate.store.store import Store

T = TypeVar("T")
State = Literal["running", "interrupted", "complete", "stopped", "settled", "quarantined"]


class Listed(Struct, frozen=True, kw_only=True):
    """A run in a line. Without a report, as in a quarantine, it has no verdict and no scores."""

    id: str
    created_at: str
    suite: str
    target: str
    status: State
    rows: int
    spend: Spend
    round: str | None
    labels: list[str]
    expires_at: str | None
    verdict: Verdict | None = None
    accuracy: float | None = None
    interval: Interval | None = None
    indeterminate: int | None = None


class Placed(Struct, frozen=True):
    position: int
    row: Row


class Opened(NamedTuple):
    stored: BrowsedRun
    dataset: Version | None


class Runs:
    def __init__(self, store: Store, known: Datasets) -> None:
        self._store = store
        self._datasets = known
        self.memo = Memo()

    def open(self, run_id: str) -> Opened:
        """The only way to a run, so that one whose dataset has expired is never read."""
        wanted = runs.c.id == run_id, runs.c.status != "planned"
        with self._store.database.engine.connect() as connection:
            record = is_id(run_id) and connection.execute(sa.select(runs).where(*wanted)).first()
        if not record:
            raise NotFound(f"There is no run {excerpt(run_id, 70)!r}, or it went with its dataset.")
        codec: Codec = PLAIN
        dataset = None
        if record.dataset_id:
            dataset, codec = self._datasets.open(record.dataset_id)
        return Opened(BrowsedRun(self._store.database, codec, record), dataset)

    def page(self, suite: str | None, offset: int, limit: int) -> Page[Listed]:
        """Newest first."""
        check_page(offset, limit)
        matching = (it for it in self._all() if suite in (None, it.stored.plan.suite))
        found = list(islice(matching, offset, offset + limit + 1))
        return Page.cut([self.listed(it) for it in found], offset, limit)

    def of_dataset(self, dataset_id: str) -> list[Listed]:
        return list(map(self.listed, islice(self._all(runs.c.dataset_id == dataset_id), MAX_PAGE)))

    def _all(self, *conditions: sa.ColumnElement[bool]) -> Iterator[Opened]:
        readable = runs.c.dataset_id.is_(None) | is_live()
        query = (
            sa.select(runs.c.id)
            .outerjoin(datasets, datasets.c.id == runs.c.dataset_id)
            .where(runs.c.status != "planned", readable, *conditions)
        )
        with self._store.database.engine.connect() as connection:
            run_ids = connection.scalars(query.order_by(runs.c.key.desc())).all()
        for run_id in run_ids:
            try:
                yield self.open(run_id)
            except NotFound:  # It went while the others were read.
                continue

    def listed(self, opened: Opened) -> Listed:
        run, plan, head = opened.stored, opened.stored.plan, opened.stored.head
        account = None if head else self._store.account(run_account(run.id))
        assert run.status != "planned"
        killed = run.status == "running" and not self._store.is_live(run.id)
        line = Listed(
            id=run.id,
            created_at=run.created_at,
            suite=plan.suite,
            target=cell_name(plan.matrix) if plan.matrix else wording.target_name(plan),
            status="interrupted" if killed else run.status,
            rows=plan.selection.rows,
            spend=head.spend if head else spend_of(account.used if account else {}),
            round=plan.caps.round.id if plan.caps.round else None,
            labels=head.labels if head else plan.labels,
            expires_at=opened.dataset.expires_at if opened.dataset else None,
        )
        return _scored(line, head) if head else line

    def report(self, run_id: str) -> Report:
        """Checked against its digest, which reads every row."""
        run = self.ended(run_id).stored
        try:
            return stored_report(run, self._store)
        except Refused as refusal:
            raise Conflict(str(refusal)) from None

    def derived(self, find: Callable[..., T], *run_ids: str) -> T:
        """What `find` makes of the runs' checked reports, or made of them a moment ago."""
        reports = [self.ended(run_id).stored.report() for run_id in run_ids]
        key = find, *((it.run_id, it.digest, it._encoded_head) for it in reports if it)
        return self.memo.get(key, lambda: find(*map(self.report, run_ids)))

    def check(self, run_id: str) -> None:
        self.derived(repr, run_id)

    def sweep(self, run_id: str) -> Sweep:
        return self.derived(_swept, run_id)

    def ended(self, run_id: str) -> Opened:
        opened = self._unquarantined(run_id)
        if opened.stored.status == "running":
            raise Conflict(f"Run {run_id} has no report yet. Wait for it, or resume it.")
        return opened

    def rows(
        self, run_id: str, status: RowStatus | None, search: str, offset: int, limit: int
    ) -> Page[Placed]:
        check_page(offset, limit)
        opened = self._unquarantined(run_id)
        if needle := search.strip().casefold():
            positions = list(islice(_search(opened, status, needle), offset, offset + limit + 1))
        else:
            positions = opened.stored.positions(status, offset, limit + 1)
        return Page.cut(readable_rows(opened, positions), offset, limit)

    def _unquarantined(self, run_id: str) -> Opened:
        if (opened := self.open(run_id)).stored.status == "quarantined":
            raise Conflict(f"Run {run_id} is quarantined, so it has no scores. Start a new run.")
        return opened


def readable_rows(opened: Opened, positions: Sequence[int]) -> list[Placed]:
    """A row of the lab's holds a hash. Here it has its input, which the dataset shows anyway."""
    found = opened.stored.rows_at(positions)
    if opened.dataset:
        trials = opened.stored.trials_at(list(found))
        found = {at: structs.replace(row, input=trials[at].case.input) for at, row in found.items()}
    return [Placed(at, found[at]) for at in positions if at in found]


def _swept(report: Report) -> Sweep:
    return sweep(report, report.rows)


def _scored(line: Listed, head: Head) -> Listed:
    summary = head.summary
    return structs.replace(
        line,
        verdict=head.verdict,
        accuracy=summary.accuracy,
        interval=summary.interval,
        indeterminate=summary.indeterminate,
    )


def _search(opened: Opened, status: RowStatus | None, needle: str) -> Iterator[int]:
    for position, encoded, trial in opened.stored.encoded_with_trials(status):
        row = decode_row(encoded)
        texts = [row.case_id, row.category, row.expected, row.output, row.error]
        texts += [trial().case.input if opened.dataset else row.input, *row.tags.values()]
        texts += [part for it in row.tool_calls for part in (it.name, it.arguments, it.result)]
        texts += [part for it in row.scores for part in (it.reason, *it.details.values())]
        texts += row.details.values()
        if any(needle in as_text(text).casefold() for text in texts if text):
            yield position
