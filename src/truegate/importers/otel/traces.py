"""Importing exports of traces into a file of cases."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.files import shown
from truegate.importers.appending import CaseFile, Found
from truegate.importers.masking import Mask
from truegate.importers.otel.cases import case_of
from truegate.importers.otel.exports import read_export
from truegate.importers.otel.spans import span_of
from truegate.importers.otel.spool import MAX_TRACE_BYTES, SpanSpool, span_spool
from truegate.importers.tally import Tally

_NO_SPAN = "the record is no span or GenAI event with a trace id and a span id"
_TOO_LARGE = f"the trace is over the limit of {MAX_TRACE_BYTES // 2**20} MiB"


def import_traces(exports: Sequence[Path], into: Path, *, policy: Path | None = None) -> Tally:
    """Append a case for each trace. Every export is read before anything is written."""
    if any(export.resolve() == into.resolve() for export in exports):
        raise Refused(f"{shown(into)} is one of the exports.", "Import into another file.")
    mask, tally = Mask(policy) if policy else None, Tally()
    file = CaseFile(into, tally)
    with span_spool() as spool:
        for number, export in enumerate(exports):
            _read(export, number, spool, tally)
        file.append(_cases(spool, tally), mask)
    return tally


def _read(export: Path, number: int, spool: SpanSpool, tally: Tally) -> None:
    has_spans = False
    for place, record in read_export(export):
        if span := span_of(record):
            has_spans = True
            spool.add(place, structs.replace(span, export=number))
        else:
            tally.left_out.add(_NO_SPAN, place)
    if not has_spans:
        raise Refused(
            f"{shown(export)}: it holds no span with a trace id and a span id.",
            "Name traces in OTLP's JSON, or as the Python SDK, Jaeger, Tempo or Phoenix exports "
            "them. Write a data frame with orient='records'.",
        )


def _cases(spool: SpanSpool, tally: Tally) -> Iterator[Found]:
    for trace in spool.traces():
        if not trace.spans:
            tally.left_out.add(_TOO_LARGE, trace.place)
            continue
        try:
            yield case_of(trace)
        except ValueError as error:
            tally.left_out.add(str(error), trace.place)
