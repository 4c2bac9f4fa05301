"""A file of recorded model calls, made to be committed and read in a diff."""

import os
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.files import check_size, open_text, replacing, shown
from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.store.run import StoredRun

FORMAT = "truegate-calls/1"
MAX_BYTES = 256 * 2**20
TARGET = "target"

# So deep, each message of a request and each event of a reply has a line of its own.
_LEVELS = 7
_LONGEST_LINE = 100


class RecordedCall(Struct, frozen=True):
    """`by` is the target, a grader or the simulated user. `to` names the API and the model."""

    by: str
    to: str
    request: Json
    reply: dict[str, Json]

    @property
    def outcome(self) -> Outcome:
        """What the provider itself sent stands beside the rest, not under `details`."""
        known = Outcome.__struct_fields__
        more = {key: it for key, it in self.reply.items() if key not in known}
        return msgspec.convert({"details": more, **self.reply}, Outcome)


class RecordedTrial(Struct, frozen=True):
    """`suite` also names the lane or the cell. `run` is the one that made the calls."""

    suite: str
    case: str
    repeat: int
    run: str
    calls: list[RecordedCall]


class _File(Struct, frozen=True):
    format: str
    trials: list[RecordedTrial]


def reply_of(outcome: Outcome) -> dict[str, Json]:
    """The fields that say something."""
    blank, fields = jsontext.plain(Outcome()), jsontext.plain(outcome)
    fields |= {"latency_ms": round(outcome.latency_ms), "reused": False, "reused_from": None}
    details = fields.pop("details")
    apart = details.keys().isdisjoint(blank)
    said = {key: it for key, it in fields.items() if it != blank[key]}
    return said | (details if apart else {"details": details})


def read_recording(path: Path) -> list[RecordedTrial]:
    check_size(path, MAX_BYTES, "Record fewer cases.")
    with open_text(path) as stream:
        text = stream.read()
    try:
        file = msgspec.json.decode(text, type=_File)
        if file.format != FORMAT:
            raise ValueError(f"its format is {file.format!r}, and this version reads {FORMAT}")
        for trial in file.trials:
            for call in trial.calls:
                _ = call.outcome
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        problem = "it holds a merge conflict" if "\n<<<<<<< " in text else error
        raise Refused(
            f"{shown(path)}: not a file of recorded calls: {problem}.",
            "Name one that --record wrote, or a new one to record in.",
        ) from None
    return file.trials


def check_recordable(path: Path) -> None:
    """Before any call: no other file would be overwritten, and this one can be written."""
    if path.exists():
        read_recording(path)
    folder = next(it for it in path.parents if it.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise Refused(f"{shown(path)}: cannot write there.", "Name another file to record in.")


def write_recording(path: Path, run: StoredRun, *, whole: bool) -> None:
    """The run's calls take the place of those of its cases; if it is `whole`, of its suite's."""
    assert run.plan.recording
    scope = run.plan.recording.scope
    found: defaultdict[tuple[str, int], dict[bytes, RecordedCall]] = defaultdict(dict)
    for key, payload in run.calls.recorded():
        case, repeat, call = msgspec.json.decode(payload, type=tuple[str, int, RecordedCall])
        found[case, repeat].setdefault(key, call)
    cases = {case for case, _ in found}
    before = read_recording(path) if path.exists() else []
    trials = [it for it in before if it.suite != scope or not (whole or it.case in cases)]
    for (case, repeat), calls in found.items():
        ordered = sorted(calls.items(), key=lambda it: (it[1].by != TARGET, it[0]))
        trials.append(RecordedTrial(scope, case, repeat, run.id, _without_retried(ordered)))
    trials.sort(key=lambda it: (it.suite, it.case, it.repeat))
    with replacing(path) as stream:
        stream.write(_laid_out(msgspec.to_builtins(_File(FORMAT, trials))) + b"\n")


def _without_retried(keyed: list[tuple[bytes, RecordedCall]]) -> list[RecordedCall]:
    """A failure is of no use to a replay if the same request was answered in the end."""
    calls = [call for _, call in keyed]
    answered = [(it.by, it.to, it.request) for it in calls if "error" not in it.reply]
    return [
        it for it in calls if "error" not in it.reply or (it.by, it.to, it.request) not in answered
    ]


def _laid_out(value: Json, level: int = 0) -> bytes:
    if level >= _LEVELS or not isinstance(value, dict | list):
        return jsontext.encode(value)
    if level > 4 and len(line := jsontext.encode(value)) <= _LONGEST_LINE:
        return line
    if isinstance(value, dict):
        items = [
            jsontext.encode(key) + b": " + _laid_out(it, level + 1) for key, it in value.items()
        ]
    else:
        items = [_laid_out(item, level + 1) for item in value]
    (start, end), margin = (
        (b"{", b"}") if isinstance(value, dict) else (b"[", b"]"),
        b"\n" + b" " * level,
    )
    return start + b",".join(margin + b" " + item for item in items) + margin + end
