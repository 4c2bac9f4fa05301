"""The way to any run in the store, the command line's too, and to its checked report."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec import Struct, structs

from truegate.analysis.sweep import Sweep, sweep
from truegate.core.errors import Refused
from truegate.core.files import shown
from truegate.core.records import Row
from truegate.core.report import Reason, Report
from truegate.core.text import excerpt
from truegate.engine.report.load import stored_report
from truegate.lab.datasets import Datasets, Version
from truegate.lab.errors import Conflict, NotFound
from truegate.lab.memo import Memo
from truegate.lab.values import is_id
from truegate.store.browsing import BrowsedRun
from truegate.store.codec import PLAIN, Codec
from truegate.store.schema import runs
from truegate.store.store import Store

T = TypeVar("T")


class _Quarantine(Struct):
    reason: Reason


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
            raise NotFound(
                f"There is no run {excerpt(run_id, 70)!r}. "
                "It may have been deleted, or have gone with its dataset."
            )
        codec: Codec = PLAIN
        dataset = None
        if record.dataset_id:
            dataset, codec = self._datasets.open(record.dataset_id)
        return Opened(BrowsedRun(self._store.database, codec, record), dataset)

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
        opened = self.unquarantined(run_id)
        if opened.stored.status == "running":
            raise Conflict(f"Run {run_id} has no report yet. Wait for it, or resume it.")
        return opened

    def quarantine(self, run: BrowsedRun) -> tuple[str, str | None]:
        """The file that a quarantined run left, and what that says had changed, if it is here."""
        path = self._store.database.folder / "quarantine" / f"{run.id}.json"
        with suppress(OSError, msgspec.DecodeError):
            found = msgspec.json.decode(path.read_bytes(), type=_Quarantine)
            return shown(path), found.reason.message
        return shown(path), None

    def unquarantined(self, run_id: str) -> Opened:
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
