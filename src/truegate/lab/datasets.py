"""Datasets: immutable versions, encrypted, and gone when they expire."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.clock import seconds_until, timestamp
from truegate.core.errors import Refused
from truegate.core.records import Case
from truegate.core.text import excerpt
from truegate.lab.errors import BadFile, NotFound
from truegate.lab.uploads import LabelWord, Reading, Upload
from truegate.lab.values import Page, check_page, is_id, random_id
from truegate.policy.scoring import ACTIONS
from truegate.store.database import Database, Locked
from truegate.store.encryption import Cipher, MasterKey
from truegate.store.keyring import Keyring
from truegate.store.schema import dataset_cases, datasets, runs
from truegate.store.store import Store

RETENTION_DAYS = (1, 7, 30)

_PREVIEW = 10
_LONGEST_NAME = 100
_decode_case = msgspec.json.Decoder(Case).decode


class Version(Struct, frozen=True, kw_only=True):
    """One import of a dataset. `expected` counts its cases by the action that they expect."""

    id: str
    name: str
    version: int
    created_at: str
    expires_at: str
    seconds_left: int
    cases: int
    expected: dict[str, int]


class Preview(Struct, frozen=True, kw_only=True):
    """What an import would store. With any of `problems`, it would store nothing.

    `columns` and `labels` are those of the file, for an import's `fields` and `labels` to map.
    """

    cases: int
    disabled: int
    expected: dict[str, int]
    first: list[Case]
    problems: list[str]
    columns: list[str]
    labels: list[LabelWord]


class Opened(NamedTuple):
    version: Version
    cipher: Cipher


def is_live() -> sa.ColumnElement[bool]:
    """Every read asks this, so that a dataset expires on time whether or not a sweep has run."""
    return (datasets.c.status == "live") & (datasets.c.expires_at > timestamp())


class Datasets:
    def __init__(self, database: Database, master: MasterKey) -> None:
        self.master = master
        self._database = database
        self._keyring = Keyring(database, master)
        self._changing = threading.Lock()

    def preview(self, upload: Upload) -> Preview:
        reading = Reading(upload)
        return Preview(
            cases=len(reading.cases),
            disabled=reading.disabled,
            expected=_expected(reading.cases),
            first=reading.cases[:_PREVIEW],
            problems=reading.problems,
            columns=list(reading.columns),
            labels=reading.labels,
        )

    def add(self, name: str, upload: Upload, retention_days: int) -> Version:
        """The next version of `name`. Raises BadFile, and then stores nothing."""
        if not (0 < len(name := name.strip()) <= _LONGEST_NAME and name.isprintable()):
            raise Refused(f"name: give the dataset one line of up to {_LONGEST_NAME} characters.")
        if retention_days not in RETENTION_DAYS:
            raise Refused("retention_days: choose 1, 7 or 30.")
        if (reading := Reading(upload)).problems:
            raise BadFile(reading.problems)
        dataset_id = random_id()
        latest = sa.select(sa.func.max(datasets.c.version)).where(datasets.c.name == name)
        with self._changing, self._database.writing() as connection:
            insert = datasets.insert().values(
                id=dataset_id,
                name=name,
                version=(connection.scalar(latest) or 0) + 1,
                created_at=timestamp(),
                expires_at=timestamp(retention_days),
                status="live",
                expected=jsontext.as_text(_expected(reading.cases)),
            )
            record = connection.execute(insert.returning(datasets)).one()
            seal = self._keyring.add(connection, dataset_id).seal
            cases = enumerate(map(jsontext.encode, reading.cases))
            values = [(dataset_id, at, seal(case)) for at, case in cases]
            self._database.upsert(connection, dataset_cases, values)
        return _version(record)

    def all(self) -> list[Version]:
        """Newest first."""
        order = datasets.c.created_at.desc(), datasets.c.name, datasets.c.version.desc()
        with self._database.engine.connect() as connection:
            found = connection.execute(sa.select(datasets).where(is_live()).order_by(*order))
            return list(map(_version, found))

    def get(self, dataset_id: str) -> Version:
        return self.open(dataset_id).version

    def open(self, dataset_id: str) -> Opened:
        """The only way to a dataset's key."""
        query = sa.select(datasets, is_live().label("live")).where(datasets.c.id == dataset_id)
        with self._database.engine.connect() as connection:
            record = connection.execute(query).first() if is_id(dataset_id) else None
            if not record:
                raise NotFound(f"There is no dataset {excerpt(dataset_id, 70)!r}.")
            if record.live and (cipher := self._keyring.cipher(connection, dataset_id)):
                return Opened(_version(record), cipher)
        fate = "was deleted" if record.live or record.status == "deleted" else "has expired"
        raise NotFound(
            f"Version {record.version} of the dataset {record.name!r} {fate}, and its reports with "
            "it. Import it again."
        )

    def store(self, dataset_id: str) -> Store:
        """The store as it holds this dataset's runs."""
        return Store(self._database, self.open(dataset_id).cipher, dataset_id)

    def cases(self, dataset_id: str, offset: int = 0, limit: int = 50) -> Page[Case]:
        check_page(offset, limit)
        opened = self.open(dataset_id)
        return Page.of(self._read(opened, offset, limit), offset, opened.version.cases)

    def every_case(self, dataset_id: str) -> Iterator[Case]:
        opened, size = self.open(dataset_id), 2000
        for offset in range(0, opened.version.cases, size):
            yield from self._read(opened, offset, size)
        self.open(dataset_id)  # If it was deleted meanwhile, those were not all.

    def _read(self, opened: Opened, offset: int, limit: int) -> list[Case]:
        columns = dataset_cases.c
        query = sa.select(columns.payload).where(
            columns.dataset == opened.version.id, columns.position >= offset
        )
        with self._database.engine.connect() as connection:
            stored = connection.scalars(query.order_by(columns.position).limit(limit)).all()
        return [_decode_case(opened.cipher.unseal(payload)) for payload in stored]

    def expired(self) -> list[str]:
        """Those that are past their time and still have a key."""
        query = sa.select(datasets.c.id).where(datasets.c.status == "live", ~is_live())
        with self._database.engine.connect() as connection:
            return list(connection.scalars(query))

    def destroy(self, dataset_id: str, status: str) -> None:
        """Destroy the key and remove the cases. `tidy` removes what the key left unreadable."""
        with self._changing, self._database.writing() as connection:
            self._keyring.destroy(connection, dataset_id)
            connection.execute(dataset_cases.delete().where(dataset_cases.c.dataset == dataset_id))
            gone = datasets.update().where(datasets.c.id == dataset_id)
            connection.execute(gone.values(status=status, expected="{}"))

    def tidy(self) -> None:
        """Remove the runs of destroyed datasets, and the old copies of their keys."""
        destroyed = sa.select(datasets.c.id).where(datasets.c.status != "live")
        with self._database.engine.connect() as connection:
            left = connection.scalars(sa.select(runs.c.id).where(runs.c.dataset_id.in_(destroyed)))
            run_ids = left.all()
        for run_id in run_ids:
            # Not under a worker that is still stopping: SQLite may give the run's key to another.
            with (
                suppress(Locked),
                self._database.lock(run_id, 0),
                self._database.writing() as connection,
            ):
                connection.execute(runs.delete().where(runs.c.id == run_id))
        with self._changing:
            self._keyring.scrub()


def _expected(cases: list[Case]) -> dict[str, int]:
    counts = Counter(case.expected for case in cases)
    return {action: counts[action] for action in ACTIONS}


def _version(record: sa.Row[Any]) -> Version:
    expected = jsontext.decode(record.expected)
    return Version(
        id=record.id,
        name=record.name,
        version=record.version,
        created_at=record.created_at,
        expires_at=record.expires_at,
        seconds_left=max(int(seconds_until(record.expires_at)), 0),
        cases=sum(expected.values()),
        expected=expected,
    )
