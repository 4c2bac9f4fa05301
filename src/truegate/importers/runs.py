"""Cases from the rows of a run."""

from collections.abc import Collection, Iterator
from pathlib import Path

from truegate.analysis.seeding import SEEDED
from truegate.core.errors import Refused
from truegate.core.index import Index
from truegate.core.jsontext import Json, leaves, plain
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.core.text import some_of
from truegate.datasets.dataset import Fields
from truegate.engine.report.load import load_report
from truegate.engine.report.redaction import is_gradable
from truegate.importers.appending import CaseFile, Found, content_id
from truegate.importers.masking import Mask
from truegate.importers.tally import Tally
from truegate.store.store import Location

_OBSERVED = ("output", "tool_calls", "context", "usage", "latency_ms", "model")
_CASE_KEYS = frozenset(Fields.__struct_fields__) - {"repeat"}
_NOT_RUN = "the run stopped before it. Name it with --ids, or use --all"
_NO_ANSWER = "its row has no whole answer, so the case can only be run live"
_OWN_GRADERS = "it had graders of its own, which a row does not keep. Copy them from its dataset"
_HIDDEN_VALUE = "its record's {!r} was read, but a case has its own use for that key"


def import_run(
    run: str,
    into: Path,
    *,
    ids: Collection[str] | None = None,
    every: bool = False,
    policy: Path | None = None,
    store: Location = None,
) -> Tally:
    """Append the run's failed cases to a file; or those with these `ids`, or `every` one."""
    if ids is not None and every:
        raise Refused("--ids and --all both choose the rows.", "Keep one.")
    if ids is not None and not ids:
        raise Refused("--ids names no case.", "Name one, or leave it out for the failed rows.")
    mask, tally = Mask(policy) if policy else None, Tally()
    report = load_report(run, store=store)
    _check_importable(report)
    failed, read, unseen = Index(), set(_mapped_and_read(report.plan)), set(ids or ())
    for row in report.rows:
        unseen.discard(row.case_id)
        read.update(row.source or ())
        if _has_failed(row):
            failed.add(row.case_id, 0)
    if unseen:
        names = some_of([repr(name) for name in sorted(unseen)[:10]], len(unseen))
        raise Refused(f"Run {report.run_id} has no case {names}.", "Check --ids.")
    # A record's own `output` may be a reference answer, and its `context` part of a prompt.
    tally.paths = {key: f"observed_{key}" for key in _OBSERVED if key in read}
    rows = _chosen(report, failed, None if ids is None else set(ids), every, tally)
    records = _Records(report.plan, tally, mask)
    CaseFile(into, tally).append(map(records.of, rows), mask)
    return tally


def _check_importable(report: Report) -> None:
    if report.plan.target["type"] == "policy":
        raise Refused(
            f"Run {report.run_id} is of a policy, so its rows hold only a hash of each input.",
            "Copy the cases from its dataset. `truegate show RUN --failures` lists their ids.",
        )
    if SEEDED in report.plan.labels:
        raise Refused(
            f"Run {report.run_id} has a failure that --seed-failure planted.", "Import another run."
        )


def _has_failed(row: Row) -> bool:
    return row.status in ("fail", "indeterminate") and row.error_kind != "not_run"


def _chosen(
    report: Report, failed: Index, ids: set[str] | None, every: bool, tally: Tally
) -> Iterator[Row]:
    """One row for each case: the first that failed, or else its first."""
    seen = Index()
    for row in report.rows:
        has_failure = failed.get(row.case_id) is not None
        if (has_failure and not _has_failed(row)) or seen.add(row.case_id, 0) is not None:
            continue
        if every or (has_failure if ids is None else row.case_id in ids):
            yield row
        elif ids is None and row.error_kind == "not_run" and row.status != "skipped":
            tally.left_out.add(_NOT_RUN, f"case {row.case_id}")


def _mapped_and_read(plan: Plan) -> dict[str, str]:
    """The paths that the suite both maps to `input` or `expected` and reads by their own names.

    A row does not repeat such a value in its `source`.
    """
    read = [*plan.target.get("reads", ()), *leaves([it.get("field") for it in plan.graders])]
    mapped = {plan.dataset.fields.get(key, key): key for key in ("input", "expected")}
    return {path: key for path, key in mapped.items() if path in read and path != key}


class _Records:
    """Turns the rows of one run into records."""

    def __init__(self, plan: Plan, tally: Tally, mask: Mask | None) -> None:
        self._mapped = _mapped_and_read(plan)
        self._graders = {grader.get("name") for grader in plan.graders}
        self._tally = tally
        self._mask = mask

    def of(self, row: Row) -> Found:
        source = {path: value for path, value in (row.source or {}).items() if value is not None}
        # Masked, two ids could become one.
        renamed = row.numbered or (self._mask and self._mask.value(row.case_id) != row.case_id)
        named = source if row.numbered else {"id": row.case_id}
        case = {
            "id": content_id(row.input, row.expected, named) if renamed else row.case_id,
            "input": row.input,
            "expected": row.expected,
            "category": row.category or None,
            "tags": row.tags or None,
        }
        notes = [_HIDDEN_VALUE.format(path) for path in source if path in _CASE_KEYS]
        source |= {path: case[key] for path, key in self._mapped.items()}
        record = case | {path: value for path, value in source.items() if path not in _CASE_KEYS}
        if is_gradable(row) and row.status != "skipped":
            record |= {self._tally.path(key): value for key, value in _observed(row).items()}
        else:
            notes.append(_NO_ANSWER)
        if {*row.ungraded, *(score.grader for score in row.scores)} - self._graders:
            notes.append(_OWN_GRADERS)
        known = {key: value for key, value in record.items() if value is not None}
        return Found(f"case {case['id']}", known, notes)


def _observed(row: Row) -> dict[str, Json]:
    usage = row.usage
    return {
        "output": row.output,
        "tool_calls": plain(row.tool_calls) if row.reports_calls or row.tool_calls else None,
        "context": row.context,
        "usage": usage
        and {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
        "latency_ms": row.latency_ms or None,
        "model": row.model,
    }
