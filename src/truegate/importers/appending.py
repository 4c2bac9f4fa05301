"""Adding imported cases to a JSONL file: each one once, and all of them or none."""

import codecs
import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.files import open_text, replacing, shown
from truegate.core.index import Index
from truegate.core.jsontext import Json, as_text
from truegate.datasets.cases import read_cases
from truegate.datasets.dataset import MAX_RECORD_CHARACTERS, Dataset, Fields
from truegate.datasets.readers import read_records
from truegate.importers.masking import Mask
from truegate.importers.tally import Tally
from truegate.policy.inputs import Unreadable

_TAKEN = "the file has another input under its id. Import it into another file"
_TOO_LARGE = "it is too large or too deeply nested to be a case"
# Python's own names for these would write a byte order mark in the middle of the file.
_WITHOUT_MARK = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class Found(NamedTuple):
    """A record to import, where it came from, and what to tell the user if it is added."""

    place: str
    record: dict[str, Json]
    notes: Sequence[str] = ()


def content_id(asked: Json, expected: Json, source: dict[str, Json]) -> str:
    """An id for a case that has only its position, which means nothing in another file."""
    return f"case-{digest_value([asked, expected, source])[-16:]}"


class CaseFile:
    """The file that an import appends to. Making one reads and checks what it holds."""

    def __init__(self, path: Path, tally: Tally) -> None:
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise Refused(f"{shown(path)}: cases are added as JSON lines.", "Name a .jsonl file.")
        self._path = path
        self._tally = tally
        self._inputs = Index()  # For each id, a digest of its input.
        self._traces = Index()
        self._before = self._state()
        if self._before:
            self._read()

    def append(self, found: Iterable[Found], mask: Mask | None) -> None:
        """Add what is new. After an error, or with nothing new, the file is as it was."""
        lines = self._new_lines(found, mask)
        if (first := next(lines, None)) is None:
            return
        target = self._path.resolve()  # A link stays a link.
        try:
            mode = stat.S_IMODE(target.stat().st_mode) if self._before else 0o666
            with replacing(target, mode) as stream:
                encoding, ending = self._copy_to(stream) if self._before else ("utf-8", "\n")
                for line in chain([first], lines):
                    stream.write((line + ending).encode(encoding))
                if self._state() != self._before:
                    raise Refused(f"{shown(self._path)} changed meanwhile.", "Import again.")
            if self._before:
                target.chmod(mode)  # The umask may have taken some of it.
        except OSError as error:
            raise self._unwritable(error.strerror) from None

    def _state(self) -> tuple[int, int] | None:
        try:
            state = self._path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unwritable(error.strerror) from None
        return state.st_size, state.st_mtime_ns

    def _unwritable(self, why: str | None) -> Refused:
        return Refused(f"{shown(self._path)}: cannot write it: {why}.", "Name another file.")

    def _read(self) -> None:
        if not os.access(self._path, os.W_OK):
            raise self._unwritable("it is read-only")
        records = read_records(self._path, Dataset(path=self._path.name))
        try:
            for _, case in read_cases(records, Fields()):
                self._inputs.add(case.id, _short_digest(case.input))
                if case.numbered:
                    name = content_id(case.input, case.expected, {})
                    self._inputs.add(name, _short_digest(case.input))
                self._remember(case.source)
        except Refused as refusal:
            remedy = "Save it as UTF-8" if refusal.code == "encoding" else "Correct the file"
            raise Refused(
                refusal.problem, f"{remedy}, or import into another.", code=refusal.code
            ) from None

    def _remember(self, record: dict[str, Json]) -> None:
        tally = self._tally
        if trace := record.get("trace_id"):
            self._traces.add(as_text(trace), 0)
        if record.get(tally.path("output")) is not None or record.get(tally.path("tool_calls")):
            tally.answered += 1
            tally.keys.update(key for key, value in record.items() if value is not None)

    def _new_lines(self, found: Iterable[Found], mask: Mask | None) -> Iterator[str]:
        tally = self._tally
        for place, record, notes in found:
            # A trace is known by its own id, so its case may be renamed and edited.
            if (
                record.get("trace_id") == record["id"]
                and self._traces.get(record["id"]) is not None
            ):
                tally.known += 1
                continue
            try:
                written = mask.record(record) if mask else record
                line = _line(written)
            except (ValueError, Unreadable):
                tally.left_out.add(_TOO_LARGE, place)
                continue
            asked = _short_digest(written["input"])
            if (there := self._inputs.add(written["id"], asked)) is None:
                tally.added += 1
                tally.masked += written != record
                self._remember(written)
                for note in notes:
                    tally.notes.add(note, place)
                yield line
            elif there in (asked, _short_digest(record["input"])):
                tally.known += 1
            else:
                tally.left_out.add(_TAKEN, place)

    def _copy_to(self, stream: BinaryIO) -> tuple[str, str]:
        """Copy the file and end its last line. Return its encoding and its line ending."""
        with open_text(self._path) as text:
            first = text.readline()
        ending = "\r\n" if first.endswith("\r\n") else "\n"
        with self._path.open("rb") as old:
            start = old.read(4)
            marked = (name for mark, name in _WITHOUT_MARK.items() if start.startswith(mark))
            encoding = next(marked, json.detect_encoding(start))
            old.seek(0)
            shutil.copyfileobj(old, stream)
            old.seek(max(old.tell() - 4, 0))
            if first and not old.read().endswith("\n".encode(encoding)):
                stream.write(ending.encode(encoding))
        return encoding, ending


def _line(record: dict[str, Json]) -> str:
    """The record as JSON, or ValueError if a dataset's reader would refuse it."""
    line = jsontext.encode(record).decode()
    if len(line) + len("\r\n") > MAX_RECORD_CHARACTERS:
        raise ValueError(_TOO_LARGE)
    jsontext.decode(line)
    return line


def _short_digest(value: Json) -> int:
    return int(digest_value(value)[-10:], 16)
