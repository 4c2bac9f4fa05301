"""The routes of runs: reports, rows, comparisons, reviews and rounds."""

from datetime import date
from typing import Literal

from litestar import Router
from litestar.params import FromPath, FromQuery
from litestar.response import Stream
from msgspec import Struct

from truegate.analysis.sweep import Sweep
from truegate.core import jsontext
from truegate.core.calibration import Calibration
from truegate.core.errors import Refused
from truegate.core.files import InMemory
from truegate.core.jsontext import Json
from truegate.core.records import RowStatus
from truegate.core.text import excerpt
from truegate.engine.spend.rounds import describe_round, list_rounds
from truegate.lab.comparing import Change, PairFilter, SideBySide
from truegate.lab.labels import Label
from truegate.lab.reviews import Answer
from truegate.lab.row_search import RowFilter
from truegate.lab.run_list import Listed, RunFilter
from truegate.lab.runs import Placed
from truegate.lab.spending import Spending
from truegate.lab.values import Page
from truegate.lab.web.api_datasets import MAX_IMPORT_BYTES, CaseFile
from truegate.lab.web.routing import TheLab, download, get, post, put
from truegate.render.formats import exported

Format = Literal["json", "html", "md", "xml", "csv"]


class Labelling(Struct, frozen=True):
    """Null takes the label back."""

    label: Label | None


class PlacedLabel(Labelling, frozen=True):
    position: int


class SeveralLabels(Struct, frozen=True):
    labels: list[PlacedLabel]


class LabelFile(Struct, frozen=True):
    file: CaseFile


@get("/runs")
def list_runs(
    lab: TheLab,
    suite: FromQuery[str] = "",
    since: FromQuery[date | None] = None,
    until: FromQuery[date | None] = None,
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
) -> Page[Listed]:
    return lab.run_list.page(RunFilter(suite, since, until), offset, limit)


@get("/runs/{id:str}")
def get_run(lab: TheLab, id: FromPath[str]) -> Listed:
    return lab.run_list.get(id)


@get("/runs/{id:str}/report")
def get_report(lab: TheLab, id: FromPath[str], format: FromQuery[Format] = "json") -> Stream:
    """The report, checked against its digest. `xml` is JUnit."""
    report = lab.runs.report(id)
    return download(report.run_id, f".{format}", exported(report, f".{format}"))


@get("/runs/{id:str}/rows")
def list_rows(
    lab: TheLab,
    id: FromPath[str],
    status: FromQuery[RowStatus | None] = None,
    search: FromQuery[str] = "",
    category: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
) -> Page[Placed]:
    return lab.rows.page(id, RowFilter(status, search, category), offset, limit)


@get("/runs/{id:str}/rows/{position:int}")
def get_row(lab: TheLab, id: FromPath[str], position: FromPath[int]) -> Placed:
    return lab.rows.row(id, position)


@get("/runs/{id:str}/sweep")
def get_sweep(lab: TheLab, id: FromPath[str]) -> Sweep:
    """False positives against misses at each review threshold."""
    return lab.runs.sweep(id)


@get("/runs/{id:str}/sample")
def get_sample(lab: TheLab, id: FromPath[str], size: FromQuery[int] = 100) -> list[Answer]:
    """A random sample of the answers, without their scores. A larger one starts with it."""
    return lab.reviews.sample(id, size)


@put("/runs/{id:str}/labels/{position:int}", status_code=204)
def put_label(lab: TheLab, id: FromPath[str], position: FromPath[int], data: Labelling) -> None:
    lab.reviews.label(id, {position: data.label})


@put("/runs/{id:str}/labels", status_code=204)
def put_labels(lab: TheLab, id: FromPath[str], data: SeveralLabels) -> None:
    """All of them, or none. The run's other labels stay."""
    lab.reviews.label(id, {it.position: it.label for it in data.labels})


@post("/runs/{id:str}/labels", request_max_body_size=MAX_IMPORT_BYTES)
def import_labels(lab: TheLab, id: FromPath[str], data: LabelFile) -> dict[str, int]:
    """From a file that `truegate calibrate --labels` reads."""
    file = data.file
    if (content := file.base64 if file.text is None else file.text.encode()) is None:
        raise Refused("file: give its `text`, or its bytes as `base64`.")
    return {"labels": lab.reviews.import_labels(id, InMemory(excerpt(file.name[-100:]), content))}


@get("/runs/{id:str}/labels")
def get_labels(lab: TheLab, id: FromPath[str]) -> Stream:
    """JSON lines for `truegate calibrate --labels`."""
    lines = [jsontext.encode(answer) + b"\n" for answer in lab.reviews.labelled(id)]
    return download(f"{id}-labels", ".jsonl", lines)


@get("/runs/{id:str}/calibration")
def get_calibration(
    lab: TheLab, id: FromPath[str], grader: FromQuery[str | None] = None
) -> Calibration:
    return lab.reviews.calibration(id, grader)


@get("/comparison")
def get_comparison(
    lab: TheLab, first: FromQuery[str], second: FromQuery[str], format: FromQuery[Format] = "json"
) -> Stream:
    """What `truegate compare --output` writes."""
    found = lab.comparisons.comparison(first, second)
    return download(f"{first}-to-{second}", f".{format}", exported(found, f".{format}"))


@get("/comparison/rows")
def get_side_by_side(
    lab: TheLab,
    first: FromQuery[str],
    second: FromQuery[str],
    change: FromQuery[Literal[Change, "less_strict"] | None] = None,
    search: FromQuery[str] = "",
    category: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
) -> SideBySide:
    """The cases of two runs in pairs, those that changed first."""
    wanted = PairFilter(change, search, category)
    return lab.comparisons.side_by_side((first, second), wanted, offset, limit)


@get("/spend")
def get_spend(lab: TheLab, offset: FromQuery[int] = 0, limit: FromQuery[int] = 50) -> Spending:
    """Every paid run, and the calls of the gateway and of Try it by the day."""
    return lab.spend.page(offset, limit)


@get("/rounds")
def get_rounds(lab: TheLab) -> list[dict[str, Json]]:
    """Each as `truegate round show --output` writes it."""
    return list(map(describe_round, list_rounds(lab.store)))


router = Router(
    "/api",
    tags=["Runs"],
    route_handlers=[
        list_runs,
        get_run,
        get_report,
        list_rows,
        get_row,
        get_sweep,
        get_sample,
        put_label,
        put_labels,
        import_labels,
        get_labels,
        get_calibration,
        get_comparison,
        get_side_by_side,
        get_spend,
        get_rounds,
    ],
)
