"""Reading reports, from a file or the store. Every reader comes here, so every reader verifies."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from truegate.analysis.report_builder import ReportBuilder
from truegate.core import jsontext
from truegate.core.digests import ReportDigest
from truegate.core.errors import Refused
from truegate.core.files import check_size, open_text, shown
from truegate.core.jsonstream import JsonStream
from truegate.core.records import Row
from truegate.core.release import GATE_FORMAT
from truegate.core.report import (
    MATRIX_FORMAT,
    QUARANTINE_FORMAT,
    REPORT_FORMAT,
    Head,
    Report,
    Rows,
    decode_row,
)
from truegate.core.rules import RULES
from truegate.engine.report.finalize import KILLED, finalize
from truegate.engine.spend.admission import spend_of
from truegate.engine.suite.resume_info import resume_info_of
from truegate.providers.reply import MISSHAPEN
from truegate.store.ledger import run_account
from truegate.store.locking import holding
from truegate.store.run import StoredRun
from truegate.store.store import Location, Store

_MAX_FILE_BYTES = 256 * 2**30
_MAX_VALUE_CHARACTERS = 512 * 2**20
_UNUSABLE = "It may be used only for reconciling spend and for debugging. Start a new run."


def load_report(run: str | os.PathLike[str], *, store: Location = None) -> Report:
    """The report in a file, or of a run in the store. Refused unless it matches its digest."""
    reference = os.fspath(run)
    opened = None if _names_a_file(reference) else Store.existing(store)
    return find_report(reference, opened, may_write=True)


def inputs_of(report: Report, store: Location) -> list[Path]:
    """The files that the run read, as far as its store or the working folder tells where."""
    plan, folders = report.plan, [Path.cwd()]
    with suppress(Refused):
        opened = Store.existing(store)
        if (run := opened and opened.find(report.run_id)) and (suite := resume_info_of(run).suite):
            folders.append(Path(suite).parent)
    names = [*plan.dataset.paths, *plan.provenance.files]
    return [folder / name for name in names for folder in folders]


def find_report(reference: str, store: Store | None, *, may_write: bool = False) -> Report:
    """With `may_write`, what a killed run saved is concluded as a stopped run."""
    if _names_a_file(reference):
        return _read_file(Path(reference).absolute())
    run = find_run(reference, store)
    assert store
    if run.status == "running":
        if not may_write:
            raise Refused(
                f"Run {run.id} is unfinished. Resume it, or close it with `truegate show`."
            )
        with holding(store, run.id), store.usable():
            if store.is_dispatched(run.id):
                raise Refused(f"Run {run.id} is with its workers. Attach: truegate resume {run.id}")
            if (run := find_run(run.id, store)).status == "running":
                with store.database.writing() as connection:
                    run.take_over(connection)  # Its process may only have lost the lock.
                account = store.account(run_account(run.id))
                spend = spend_of(account.used if account else {})
                return run.finish(*finalize(store, run, KILLED, spend))
    return stored_report(run, store)


def stored_report(run: StoredRun, store: Store) -> Report:
    """Of a run that has ended."""
    refuse_quarantined(run)
    try:
        report = run.report()
    except msgspec.DecodeError as error:
        raise Refused(f"Run {run.id}: not a whole report: {error}.") from None
    assert report
    with store.usable():
        _verify(report, f"Run {run.id}")
    return report


def _names_a_file(reference: str) -> bool:
    return Path(reference).name != reference or "." in reference or os.path.isfile(reference)  # noqa: PTH113 (never raises)


def find_run(reference: str, store: Store | None) -> StoredRun:
    run_id = (
        _read_file(Path(reference).absolute()).run_id if _names_a_file(reference) else reference
    )
    if not store:
        raise Refused(f"There is no store here to find {run_id!r} in. Name one with --store.")
    if not (run := store.find(run_id)):
        if gone := store.find_deleted(run_id):
            raise Refused(
                f"Run {gone.id} was deleted on {gone.remains.deleted_at[:10]}.",
                "`truegate runs` lists those that are left.",
            )
        raise Refused(f"{store.database.name} has no run {run_id!r}. `truegate runs` lists them.")
    return run


def refuse_quarantined(run: StoredRun) -> None:
    if run.status == "quarantined":
        raise Refused(f"Run {run.id} is quarantined: its source changed under it. {_UNUSABLE}")


def _read_file(path: Path) -> Report:
    check_size(path, _MAX_FILE_BYTES)
    name, mark = shown(path), _mark(path)
    values: dict[str, msgspec.Raw] = {}
    count = sum(1 for _ in _parts(path, values))
    digest = jsontext.decode(bytes(values.pop("digest", b"null")))
    if (kind := jsontext.decode(bytes(values.get("format", b"null")))) in (
        GATE_FORMAT,
        MATRIX_FORMAT,
    ):
        raise Refused(
            f"{name}: this lists several runs, and is not a {REPORT_FORMAT} file.",
            "Name a run's id, a lane's report in the bundle, or a cell's numbered report.",
        )
    if kind != REPORT_FORMAT:
        raise Refused(
            f"{name}: not a {REPORT_FORMAT} file. Name one that `--output` wrote as .json."
        )
    if values.pop("rows", None) is None or not isinstance(digest, str):
        raise Refused(f"{name}: its rows or its digest is missing. Export it again from its store.")

    def read() -> Iterator[bytes]:
        if _mark(path) != mark:
            raise Refused(f"{name} has changed since it was loaded. Load it again.")
        return _parts(path, {})

    try:
        report = Report._of(jsontext.encode(values), Rows(read, count), digest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused(
            f"{name}: not a whole report: {error}. Export it again from its store."
        ) from None
    _verify(report, name)
    return report


def _mark(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


def _parts(path: Path, others: dict[str, msgspec.Raw]) -> Iterator[bytes]:
    """Each row of a report file. Its other top-level values are put in `others`."""
    with open_text(path) as stream:
        document = JsonStream(stream, shown(path), _MAX_VALUE_CHARACTERS)
        for key in document.keys():  # noqa: SIM118 (not a dict)
            if key in others:
                raise document.invalid(f"The key {key!r} appears twice")
            if key == "rows":
                others[key] = msgspec.Raw(b"[]")
                yield from (document.value().encode() for _ in document.items())
                continue
            others[key] = msgspec.Raw(value := document.value())
            if key == "quarantined_rows" or value == f'"{QUARANTINE_FORMAT}"':
                raise Refused(f"{shown(path)} is a quarantine, not a report. {_UNUSABLE}")
        document.end()


def _verify(report: Report, name: str) -> None:
    """The digest shows an edit. The recount shows one that was given a new digest, unless whole."""
    try:
        check = _follows_from if report.rules == RULES else _counts_match
        digest = ReportDigest()
        follows = check(report, _digested(report.rows.encoded(), digest))
        matches = digest.finish(report._encoded_head) == report.digest
    except (msgspec.DecodeError, ArithmeticError, *MISSHAPEN) as error:
        raise Refused(
            f"{name}: not a whole report: {error}. Export it again from its store."
        ) from None
    if not matches:
        raise Refused(f"{name} does not match its digest: it was changed after it was written.")
    if not (follows and report.summary.rows == report.plan.selection.rows):
        raise Refused(f"{name}: its summary or verdict does not follow from its rows.")


def _digested(rows: Iterable[bytes], digest: ReportDigest) -> Iterator[Row]:
    for encoded in rows:
        digest.add(encoded)
        yield decode_row(encoded)


def _counts_match(head: Head, rows: Iterable[Row]) -> bool:
    """All that can be asked of a report that other rules decided."""
    summary = head.summary
    return Counter(row.status for row in rows) == Counter(
        {
            "pass": summary.passed,
            "fail": summary.failed,
            "indeterminate": summary.indeterminate,
            "ungraded": summary.ungraded,
            "skipped": summary.skipped,
        }
    )


def _follows_from(head: Head, rows: Iterable[Row]) -> bool:
    """Whether deciding the rows again gives what the report claims."""
    settled = head.status == "settled"
    builder = ReportBuilder(head.plan, settled=settled)
    for row in rows:
        builder.add(row)
    stopped = head.reasons[0] if head.status == "stopped" and head.reasons else None
    found = builder.decided(structs.replace(head, summary=builder.summary()), stopped)
    explained = settled == bool(found.summary.skipped) == bool(found.settlement)
    return explained and _claims(found) == _claims(head)


def _claims(head: Head) -> tuple[object, ...]:
    summary, compared = head.summary, head.comparison
    rows = summary.rows, summary.passed, summary.failed, summary.indeterminate, summary.skipped
    return (
        *rows,
        summary.accuracy,
        summary.false_positive_rate,
        summary.miss_rate,
        summary.confusion,
        {name: it.mean for name, it in summary.metrics.items() if name in head.plan.gate.metrics},
        head.verdict,
        head.settlement,
        compared and (compared.cases, compared.improved, compared.regressed, compared.finding),
        compared and (compared.difference, compared.confirmed, compared.flaky),
    )
