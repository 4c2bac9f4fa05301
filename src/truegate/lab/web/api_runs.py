"""The routes of runs: reports, rows, comparisons, reviews and rounds."""

from typing import Literal

from litestar import Router
from litestar.params import FromPath, FromQuery
from litestar.response import Stream
from msgspec import Struct

from truegate.analysis.sweep import Sweep
from truegate.core import jsontext
from truegate.core.calibration import Calibration
from truegate.core.jsontext import Json
from truegate.core.records import RowStatus
from truegate.engine.spend.rounds import describe_round, list_rounds
from truegate.lab.comparing import SideBySide
from truegate.lab.reviews import Answer, Label
from truegate.lab.runs import Listed, Placed
from truegate.lab.values import Page
from truegate.lab.web.routing import TheLab, download, get, put
from truegate.render.formats import exported

Format = Literal["json", "html", "md", "xml", "csv"]


class Labelling(Struct, frozen=True):
    """Null takes the label back."""

    label: Label | None


@get("/runs")
def list_runs(
    lab: TheLab,
    suite: FromQuery[str | None] = None,
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
) -> Page[Listed]:
    return lab.runs.page(suite, offset, limit)


@get("/runs/{id:str}")
def get_run(lab: TheLab, id: FromPath[str]) -> Listed:
    return lab.runs.listed(lab.runs.open(id))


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
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
) -> Page[Placed]:
    return lab.runs.rows(id, status, search, offset, limit)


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
    lab.reviews.label(id, position, data.label)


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
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
) -> SideBySide:
    """The rows of two runs in pairs, those that changed first."""
    return lab.comparisons.side_by_side(first, second, offset, limit)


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
        get_sweep,
        get_sample,
        put_label,
        get_labels,
        get_calibration,
        get_comparison,
        get_side_by_side,
        get_rounds,
    ],
)
