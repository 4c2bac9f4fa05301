"""The records of an export, streamed out of whatever its tool wrapped them in."""

from collections.abc import Iterator
from pathlib import Path

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.files import check_size, open_text, shown
from truegate.core.jsonstream import JsonStream
from truegate.core.jsontext import Json

_MAX_FILE_BYTES = 256 * 2**30
_MAX_SPAN_CHARACTERS = 64 * 2**20
_MAX_WRAPPERS = 20
_NOT_TEXT = "Export the traces as JSON in UTF-8, not as protobuf, and unpack a compressed file."

# Keys as `folded` spells them. The items of these lists are read whole, which is fastest.
_LISTS_OF_RECORDS = frozenset({"spans", "logrecords"})
_WRAPPERS = _LISTS_OF_RECORDS | {
    *("resourcespans", "scopespans", "instrumentationlibraryspans", "resourcelogs", "scopelogs"),
    *("batches", "trace", "traces", "data", "result"),
}

Records = Iterator[tuple[str, Json]]


def folded(key: str) -> str:
    """One spelling for `traceId`, `traceID` and `trace_id`."""
    return key.replace("_", "").lower()


def read_export(path: Path) -> Records:
    """Each value that may be a span or a log record, with its `file:line`.

    The file holds any number of JSON documents, one after another.
    """
    check_size(path, _MAX_FILE_BYTES)
    with open_text(path, remedy=_NOT_TEXT) as stream:
        export = _Export(JsonStream(stream, shown(path), _MAX_SPAN_CHARACTERS), shown(path))
        yield from export.documents()


class _Export:
    def __init__(self, stream: JsonStream, name: str) -> None:
        self._stream = stream
        self._name = name

    def documents(self) -> Records:
        while start := self._stream.peek():
            if start not in "[{":
                raise Refused(
                    f"{self._place()}: this is not a JSON object or array.",
                    "Name an export of traces in JSON, with nothing else printed in it.",
                )
            yield from self._records(0)

    def _place(self) -> str:
        return f"{self._name}:{self._stream.line}"

    def _records(self, depth: int, *, whole: bool = False) -> Records:
        stream = self._stream
        start, place = stream.peek(), self._place()
        if depth > _MAX_WRAPPERS:
            raise Refused(f"{place}: nested more deeply than an export of traces.", "Check it.")
        if start == "[":
            for _ in stream.items():
                yield from self._records(depth + 1, whole=whole)
        elif start == "{" and not whole:
            record, wraps = {}, False
            for key in stream.keys():  # noqa: SIM118 (not a dict)
                if (name := folded(key)) in _WRAPPERS and stream.peek() in ("[", "{"):
                    wraps = True
                    yield from self._records(depth + 1, whole=name in _LISTS_OF_RECORDS)
                else:
                    record[jsontext.well_formed(key)] = self._value()
            if record and not wraps:
                yield place, record
        else:
            yield place, self._value()

    def _value(self) -> Json:
        place = self._place()
        try:
            return jsontext.decode(self._stream.value())
        except ValueError as error:
            raise Refused(f"{place}: {error}.", "Take this span out of the export.") from None
