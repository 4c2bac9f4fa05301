"""Quarantine: what is left of a run whose source changed under it. It is never a report."""

from pathlib import Path

import msgspec

from truegate.core import jsontext
from truegate.core.errors import Drift, Quarantined, Refused
from truegate.core.files import replacing, shown
from truegate.core.report import QUARANTINE_FORMAT, Spend
from truegate.engine.spend.admission import accounts_of
from truegate.store.database import FAILURES, Locked, describe_failure
from truegate.store.run import StoredRun
from truegate.store.store import Store


def impound(store: Store, run: StoredRun) -> str | None:
    """Mark the run and close its round, so that not even a kill undoes it. Says what failed."""
    try:
        if run.status != "quarantined":
            with store.opening(*accounts_of(run.id, run.plan)) as (connection, accounts):
                run.mark(connection, "quarantined")
                for account in accounts.values():
                    account.closed = account.closed or run.id
    except (*FAILURES, Locked) as error:
        return f"The store could not record it: {describe_failure(error)}."
    return None


def quarantine(store: Store, run: StoredRun, drift: Drift, spend: Spend) -> Quarantined:
    """Impound the run and write its file. Each is tried even if the other fails."""
    notes = [failure] if (failure := impound(store, run)) else []
    path = store.database.folder / "quarantine" / f"{run.id}.json"
    try:
        store.database.make_folder()
        _write(path, run, drift, spend)
        notes.append(f"For reconciling spend and debugging only: {shown(path)}")
    except (*FAILURES, Refused) as error:
        notes.append(f"{shown(path)} could not be written: {describe_failure(error)}.")
    use = run.plan.caps.round
    if use and use.id:
        notes.append(f"Round {use.id!r} takes no run until `truegate round open` reopens it.")
    lines = [
        f"Run {run.id} is quarantined and has no report. {drift}",
        f"Phase: {drift.phase}. Expected {drift.expected}, found {drift.observed or 'nothing'}.",
        f"Started and still counted: {spend.calls_in_words()}.",
    ]
    return Quarantined("\n".join(lines + notes))


def _write(path: Path, run: StoredRun, drift: Drift, spend: Spend) -> None:
    record = {
        "format": QUARANTINE_FORMAT,
        "run_id": run.id,
        "reason": {
            "code": drift.code,
            "message": jsontext.plain(str(drift)),
            "phase": drift.phase,
            "expected_generation": drift.expected,
            "observed_generation": drift.observed,
        },
        "spend": spend,
        "permitted_uses": ["reconciling spend", "debugging"],
        "infra_retry_authorized": False,
        "quarantined_meta": run.plan,
    }
    head = msgspec.json.format(jsontext.encode(record)).removesuffix(b"\n}")
    with replacing(path, mode=0o600) as stream:
        stream.write(head + b',\n  "quarantined_rows": [')
        for index, row in enumerate(run.encoded_rows()):
            stream.write((b",\n    " if index else b"\n    ") + row)
        stream.write(b"\n  ]\n}\n")
