"""CSV for a spreadsheet. Every record carries its labels, so that no filter can lose them."""

import csv
import io
import re
from collections.abc import Iterator

from msgspec.structs import asdict

from truegate.analysis.verdict import PARTIAL
from truegate.core.comparison import CategoryChange, Comparison
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Row
from truegate.core.scores import number_of
from truegate.core.text import visible
from truegate.core.variants import Change, Variants
from truegate.render import facts
from truegate.render.outline import Outline, Section, marks

Record = dict[str, Json]

_ROW = ("case_id", "repeat", "category", "status", "problem", "input", "expected", "output")
_TRACE = (
    "scores",
    "tool_calls",
    "tags",
    "latency_ms",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "values",
    "context",
)
_RUN = ("baseline_rate", "run_id", "run_status")
_VERDICT = ("verdict", "reasons", "labels")
_CHANGE = ("cases", "first", "second", "difference", "low", "high", "p_value", "finding")
_COLUMNS = {
    "run": (*_ROW, *_TRACE, *_RUN, *_VERDICT),
    "matrix": ("run", *_ROW, *_TRACE, *_RUN, "run_verdict", *_VERDICT),
    "release": ("kind", "lane", *_ROW, *_TRACE, *_RUN, "lane_verdict", *_VERDICT),
    "variants": ("kind", "variant", "case_id", "passed", "rows", "cost_usd", *_CHANGE, "labels"),
    "comparison": ("kind", "case_id", "category", *_CHANGE, "labels"),
}

# Excel holds 32,767 UTF-16 units in a cell, and spills the rest into records of their own.
_LONGEST_CELL = 32_000
_FORMULA = re.compile(r"\t|[\s\u200b-\u200f\u2060\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def _cell(value: Json) -> str:
    if value is None or isinstance(value, int | float):
        return "" if value is None else as_text(value)
    whole = as_text(value)
    text = visible(whole[: 2 * _LONGEST_CELL + 2].replace("\r\n", "\n"))
    if (
        len(text) > _LONGEST_CELL // 2
        and len(units := text.encode("utf-16-le")) > 2 * _LONGEST_CELL
    ):
        start = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore")
        text = f"{start} [cut from {len(whole):,} characters]"
    return inert(text, whole)


def inert(text: str, original: str) -> str:
    """A spreadsheet takes what follows an apostrophe as text, never as a formula."""
    return f"'{text}" if _FORMULA.match(original) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def render(outline: Outline) -> Iterator[str]:
    """The last heading names the format. Without the BOM, Excel would guess the encoding."""
    columns = (*_COLUMNS[outline.kind], outline.format)
    yield "\ufeff" + ",".join(columns) + "\r\n"
    shared = {
        "verdict": outline.verdict,
        "reasons": " ".join(dict.fromkeys(reason.code for reason in outline.reasons)),
        "labels": ", ".join(outline.marks),
    }
    line = io.StringIO()
    writer = csv.writer(line)
    records = _variants(outline.variants) if outline.variants else _records(outline)
    for record in _changes(outline.comparison) if outline.comparison else records:
        whole = shared | record
        writer.writerow([_cell(whole.get(column)) for column in columns])
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _records(outline: Outline) -> Iterator[Record]:
    for section in outline.sections:
        report, shared = section.report, _section(outline, section)
        if report and report.rows:
            yield from (shared | _row(row) for row in report.rows)
        else:
            problem = " ".join(section.notes)
            yield shared | {"kind": "lane", "status": section.verdict, "problem": problem}
    for name, check in outline.checks.items():
        yield {
            "kind": "check",
            "lane": name,
            "status": "pass" if check.passed else "fail",
            "problem": None if check.passed else facts.ending(check),
            "input": check.argv,
            "output": check.output[-_LONGEST_CELL // 2 :],
            "latency_ms": round(check.seconds * 1000),
        }


def _section(outline: Outline, section: Section) -> Record:
    """One recorded lane does not make its neighbours so; one seeded lane spoils them all."""
    own = section.marks
    if section.report and (selection := section.report.plan.selection).is_partial:
        own = [f"{it} ({selection.share()})" if it == PARTIAL else it for it in own]
    spread = [it for it in outline.labels if it in ("seeded", "diagnostic")]
    return {
        "run": section.name,
        "lane": section.name,
        "run_id": section.report.run_id if section.report else None,
        "run_status": section.report.status if section.report else None,
        "run_verdict": section.verdict,
        "lane_verdict": section.verdict,
        "labels": ", ".join(dict.fromkeys([*own, *marks(spread)])),
    }


def _row(row: Row) -> Record:
    prior = row.baseline if row.baseline and not row.baseline.changed else None
    return {name: getattr(row, name) for name in (*_ROW, "cost_usd")} | {
        "kind": "row",
        "latency_ms": None if row.error_kind == "not_run" else row.latency_ms,
        "baseline_rate": prior.passed / prior.rows if prior and prior.rows else None,
        "scores": {score.grader: score.status for score in row.scores} or None,
        "tool_calls": [asdict(call) for call in row.tool_calls] or None,
        "tags": row.tags or None,
        "values": {it.grader: value for it in row.scores if (value := number_of(it)) is not None}
        or None,
        "context": row.context,
        "input_tokens": row.usage.input_tokens if row.usage else None,
        "output_tokens": row.usage.output_tokens if row.usage else None,
    }


def _variants(found: Variants) -> Iterator[Record]:
    first = found.variants[0].accuracy
    for it in found.variants:
        own = {
            "kind": "variant",
            "variant": it.name,
            "second": it.accuracy,
            "cost_usd": it.cost_usd,
        }
        yield own | (
            _change(it.change, first, it.accuracy, it.change.holm_p_value) if it.change else {}
        )
    for row in found.grid:
        for it, result in zip(found.variants, row.results, strict=True):
            counts = asdict(result) if result else {}
            yield {"kind": "case", "variant": it.name, "case_id": row.case_id} | counts


def _change(
    change: Comparison | CategoryChange | Change,
    first: float | None,
    second: float | None,
    p: float,
) -> Record:
    figures = (change.cases, first, second, change.difference, *change.interval, p, change.finding)
    return dict(zip(_CHANGE, figures, strict=True))


def _changes(found: Comparison) -> Iterator[Record]:
    yield {"kind": "overall"} | _change(found, found.first.rate, found.second.rate, found.p_value)
    for name, it in found.categories.items():
        figures = _change(it, it.first, it.second, it.holm_p_value)
        yield {"kind": "category", "category": name} | figures
    for kind, flips, count in (
        ("regressed", found.regressed_cases, found.regressed),
        ("improved", found.improved_cases, found.improved),
    ):
        for flip in flips:
            yield {"kind": kind, "difference": flip.second - flip.first} | asdict(flip)
        if count > len(flips):
            yield {"kind": f"{kind}, not listed", "cases": count - len(flips)}
    for kind in ("only_in_first", "only_in_second", "changed"):
        if count := getattr(found, kind).count:
            yield {"kind": kind, "cases": count}
    if found.skipped:
        yield {"kind": "skipped", "cases": found.skipped}
