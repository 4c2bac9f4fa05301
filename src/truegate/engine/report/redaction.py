"""Rows, trials and plans as they are stored. Graders see an answer as it came, and a target gets a
case as it is; the store never sees a secret."""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import structs

from truegate.core import jsontext
from truegate.core.jsontext import Json
from truegate.core.plan import Plan
from truegate.core.records import Case, Row, Trial
from truegate.core.secrets import MASK, Secrets, masked
from truegate.core.spelling import decode_spelt, encode_spelt
from truegate.core.trace import was_redacted
from truegate.store.run import decode_trial

# All else is redacted, so that a new field is safe.
_IDENTIFIERS = {
    *("case_id", "case_hash", "category", "status", "error_kind", "ungraded", "source_hashes"),
    *("id", "grader", "name", "type", "digest", "former_digest"),
}
NOT_SAVED_WHOLE = "the answer held a secret, so it was not saved whole. Run the case again"
_ANSWER = ("output", "tool_calls", "details", "context", "state")


def encode_row(row: Row, secrets: Secrets) -> bytes:
    troubled = row.status != "pass" and (
        row.error or any(score.status == "indeterminate" for score in row.scores)
    )
    if troubled:
        secrets.scan()  # An exception may quote a key that the user's code has only just loaded.
    encoded = jsontext.encode(row)
    if not (troubled or secrets.occur_in(encoded)):
        return encoded
    data, held = msgspec.json.decode(encoded), secrets.found_in(encoded)
    scores = [_redacted_score(score, secrets, held) for score in data.pop("scores")]
    stored = _redacted(data, secrets)
    if row.error:  # The reply may break off inside a key.
        stored["output"] = secrets.redact_pieces(stored["output"])
        stored["error"] = secrets.redact_error(row.error, held)
    if any(stored.get(key) != data.get(key) for key in _ANSWER):
        stored["details"]["redacted"] = True
    return jsontext.encode(stored | {"scores": scores})


def _redacted_score(score: dict[str, Json], secrets: Secrets, held: list[str]) -> dict[str, Json]:
    """A grader quotes what it likes of an answer, so pieces of a secret are masked too."""
    mask = secrets.redact_error if score["status"] == "indeterminate" else secrets.redact_pieces
    return {key: it if key in _IDENTIFIERS else mask(it, held) for key, it in score.items()}


def _redacted(record: dict[str, Json], secrets: Secrets) -> dict[str, Json]:
    return {key: it if key in _IDENTIFIERS else secrets.redact(it) for key, it in record.items()}


def is_gradable(saved: Row) -> bool:
    """Whether the saved answer is the one that was given. A check for a leak would pass a mask."""
    return saved.error is None and not was_redacted(saved)


def redacted_trials(
    trials: Iterable[bytes], secrets: Secrets, originals: dict[int, Trial]
) -> Iterator[bytes]:
    """Each trial that holds a secret is marked `masked`, and kept whole in `originals`."""
    for position, encoded in enumerate(trials):
        if secrets.occur_in(encoded):
            trial = originals[position] = decode_trial(encoded)
            case, answer = (decode_spelt(encode_spelt(it)) for it in (trial.case, trial.answer))
            case, answer = _redacted(case, secrets), secrets.redact(answer)
            encoded = encode_spelt(structs.replace(trial, case=case, answer=answer, masked=True))
        yield encoded


def restored(trial: Trial, case: Case) -> Trial:
    """A masked trial, with its case as the dataset has it. A masked answer cannot be got back."""
    answer = trial.answer
    if answer and answer.error is None and MASK.encode() in jsontext.encode(answer):
        answer = structs.replace(answer, error=NOT_SAVED_WHOLE, error_kind="reply")
    return structs.replace(
        trial, case=structs.replace(case, repeat=trial.case.repeat), answer=answer
    )


def redacted_plan(plan: Plan, secrets: Secrets) -> Plan:
    """Its digests were taken before, so they are the same with and without the secrets known."""
    pins, cell, baseline = plan.provenance, plan.matrix, plan.baseline
    if baseline:
        edits = [
            structs.replace(
                it, before=secrets.redact_pieces(it.before), after=secrets.redact_pieces(it.after)
            )
            for it in baseline.edits
        ]
        baseline = structs.replace(baseline, edits=edits)
    return structs.replace(
        plan,
        target=_redacted(plan.target, secrets),
        graders=[_redacted(grader, secrets) for grader in plan.graders],
        matrix=cell and structs.replace(cell, values=secrets.redact(masked(cell.values))),
        provenance=structs.replace(pins, destinations=secrets.redact(pins.destinations)),
        baseline=baseline,
    )
