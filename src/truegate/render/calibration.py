"""A calibration on one screen, and the sample that it asks to have labelled."""

import csv
import io
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from truegate.core import jsontext
from truegate.core.calibration import Calibration
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Row
from truegate.core.text import counted, excerpt, percent, visible
from truegate.render import wording
from truegate.render.spreadsheet import inert
from truegate.render.terminal import print_facts, text

_MOST_IDS = 10


def print_calibration(out: Console, found: Calibration) -> None:
    interval = f"  (95% interval {wording.span(found.interval)})"
    kappa = "n/a (one verdict throughout)"
    if found.kappa is not None and (span := found.kappa_interval):
        kappa = f"{found.kappa:.2f}  (95% interval {span[0]:.2f} to {span[1]:.2f})"
    names = [excerpt(name, 60) for name in found.disagreements[:_MOST_IDS]]
    facts = {
        "Run": found.run_id,
        "Grader": found.grader or "",
        "Labels": f"{found.labels:,} of {counted(found.rows, 'row')}",
        "Agreement": wording.proportion(found.agreement),
        "Kappa": kappa,
        "Sensitivity": wording.proportion(found.sensitivity),
        "Specificity": wording.proportion(found.specificity),
        "Disagreed on": ", ".join(names) + ", ..." * (len(found.disagreements) > len(names)),
        "Judged rate": percent(found.judged_rate),
    }
    corrected = Text.assemble((percent(found.corrected_rate), "bold"), interval)
    print_facts(out, [*facts.items(), ("Corrected rate", corrected)])
    for warning in found.warnings:
        out.print(text(f"Warning: {warning}", "yellow"))


def _record(row: Row) -> dict[str, Json]:
    """Without the judge's verdict, which would sway whoever labels it."""
    return {
        "id": row.case_id,
        "repeat": row.repeat,
        "label": "",
        "input": row.input,
        "expected": row.expected,
        "output": row.output,
        "tool_calls": jsontext.plain(row.tool_calls) or None,
    }


def _jsonl(rows: Iterable[Row]) -> Iterator[bytes]:
    return (jsontext.encode(_record(row)) + b"\n" for row in rows)


def _csv(rows: Iterable[Row]) -> Iterator[bytes]:
    records, sheet = [_record(row) for row in rows], io.StringIO()
    writer = csv.writer(sheet)
    writer.writerow(records[0])
    writer.writerows(map(_cell, record.values()) for record in records)
    yield sheet.getvalue().encode("utf-8-sig")


def _cell(value: Json) -> str:
    cell = "" if value is None else as_text(value)
    return inert(visible(cell), cell)


SAMPLE_FORMATS = {".csv": _csv, ".jsonl": _jsonl}
