"""The pages that read runs: the list, one run, one row, two side by side, review, and spend."""

from collections import Counter
from datetime import date
from typing import Literal

from litestar.background_tasks import BackgroundTask
from litestar.params import FromPath, FromQuery

from truegate.core.comparison import regressed_ids
from truegate.core.errors import Refused
from truegate.core.records import RowStatus
from truegate.engine.spend.admission import spend_of
from truegate.engine.spend.rounds import list_rounds
from truegate.lab.comparing import Change, PairFilter
from truegate.lab.errors import Conflict
from truegate.lab.reviews import MAX_SAMPLE
from truegate.lab.row_search import NO_CATEGORY, RowFilter
from truegate.lab.run_list import RunFilter, trends
from truegate.lab.uploads import MAX_UPLOAD_BYTES
from truegate.lab.values import MAX_PAGE
from truegate.lab.web.access import AnyRequest
from truegate.lab.web.drawing import PAGE_SIZE, Html, draw, draw_part, get
from truegate.lab.web.routing import TheLab
from truegate.render import outline

_TABS: tuple[RowStatus, ...] = ("fail", "indeterminate", "pass", "ungraded", "skipped")


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Refused("That is not a date.", "Write it as 2026-01-31.") from None


@get("/")
def history(
    lab: TheLab,
    request: AnyRequest,
    suite: FromQuery[str] = "",
    since: FromQuery[str] = "",
    until: FromQuery[str] = "",
    id: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
) -> Html:
    wanted, every = RunFilter(suite, _day(since), _day(until), id), lab.run_list.recent(RunFilter())
    return draw(
        "runs",
        request,
        found=lab.run_list.page(wanted, offset, PAGE_SIZE),
        offset=offset,
        query={"suite": suite, "since": since, "until": until, "id": id},
        suites=sorted(filter(None, {suite, *(it.suite for it in every)})),
        trends=[]
        if id
        else trends(every if wanted == RunFilter() else lab.run_list.recent(wanted)),
    )


@get("/runs/{id:str}")
def run(
    lab: TheLab,
    request: AnyRequest,
    id: FromPath[str],
    status: FromQuery[Literal[RowStatus, "regressed", "all"] | None] = None,
    search: FromQuery[str] = "",
    category: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
) -> Html:
    """It reads the head and one page of rows. What needs every row is fetched after."""
    opened = lab.runs.open(id)
    listed, report = lab.run_list.listed(opened), opened.stored.report()
    values = {"run": listed, "dataset": opened.dataset, "plan": opened.stored.plan}
    if listed.status == "quarantined":
        file, change = lab.runs.quarantine(opened.stored)
        return draw("quarantine", request, **values, file=file, change=change)
    counts = opened.stored.counts()
    if not status:
        status = "all" if search or category else next((it for it in _TABS if counts[it]), "all")
    wanted = RowFilter(None if status == "all" else status, search, category)
    return draw(
        "run",
        request,
        **values,
        outline=report and outline.of_report(report),
        tabs={tab: counts[tab] for at, tab in enumerate(_TABS) if at < 3 or counts[tab]},
        regressed=set(regressed_ids(report.comparison if report else None)),
        categories=[it or NO_CATEGORY for it in opened.stored.plan.selection.categories],
        labels=lab.labels.of(opened) if report else {},
        query={"status": status, "search": search, "category": category},
        offset=offset,
        found=lab.rows.page(id, wanted, offset, PAGE_SIZE),
    )


@get("/parts/runs/{id:str}/progress")
def progressed(lab: TheLab, id: FromPath[str]) -> Html:
    return draw_part("run:progress", lab.run_list.get(id), True)


@get("/parts/runs/{id:str}/check")
def checked(lab: TheLab, id: FromPath[str]) -> Html:
    try:
        lab.runs.check(id)
    except Conflict as refusal:
        return draw_part("run:check", str(refusal))
    part = draw_part("run:check", None)
    part.background = BackgroundTask(lab.rows.prepare, id)
    return part


@get("/parts/runs/{id:str}/sweep")
def swept(lab: TheLab, id: FromPath[str]) -> Html:
    found = lab.runs.sweep(id)
    detectors = lab.runs.open(id).stored.plan.target["scoring"]["detectors"]
    fixed = [
        it["id"] for it in detectors if it["enabled"] and it["thresholds"]["review"] is not None
    ]
    return draw_part("run:sweep", found, fixed)


@get("/parts/runs/{id:str}/labels")
def labelled(lab: TheLab, id: FromPath[str]) -> Html:
    counts = Counter(lab.labels.of(lab.runs.ended(id)).values())
    return draw_part("run:labels", id, counts, lab.reviews.disagreements(id, None))


@get("/compare")
def compare(
    lab: TheLab,
    request: AnyRequest,
    first: FromQuery[str] = "",
    second: FromQuery[str] = "",
    change: FromQuery[Literal[Change, "less_strict"] | None] = None,
    search: FromQuery[str] = "",
    category: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
) -> Html:
    named = [lab.run_list.get(it) for it in (first, second) if it]
    newest = lab.run_list.page(RunFilter(), 0, MAX_PAGE).items
    unfinished, found = [it for it in named if not it.is_finished], None
    if first and second and not unfinished:
        wanted = PairFilter(change, search, category)
        found = lab.comparisons.side_by_side((first, second), wanted, offset, PAGE_SIZE)
    return draw(
        "compare",
        request,
        choices={it.id: it for it in (*newest, *named) if it.is_finished or it in named},
        named=named,
        unfinished=unfinished,
        both={"first": first, "second": second},
        query={"change": change, "search": search, "category": category},
        offset=offset,
        found=found,
        outline=found and found.comparison and outline.of_comparison(found.comparison),
    )


@get("/runs/{id:str}/review")
def review(lab: TheLab, request: AnyRequest, id: FromPath[str], size: FromQuery[int] = 100) -> Html:
    answers, opened = lab.reviews.blind_rows(id, size), lab.runs.open(id)
    head = opened.stored.head
    return draw(
        "review",
        request,
        run=lab.run_list.listed(opened),
        answers=answers,
        graders=list(head.summary.graders) if head else [],
        rubrics={it["name"]: it["rubric"] for it in opened.stored.plan.graders if it.get("rubric")},
        larger=min(size * 2, MAX_SAMPLE) if len(answers) == size < MAX_SAMPLE else None,
        most_bytes=MAX_UPLOAD_BYTES,
    )


@get("/parts/runs/{id:str}/calibration")
def calibrated(lab: TheLab, id: FromPath[str], grader: FromQuery[str] = "") -> Html:
    found = lab.reviews.calibration(id, grader)
    return draw_part("run:calibration", found, lab.reviews.disagreements(id, grader or None))


@get("/spend")
def spend(lab: TheLab, request: AnyRequest, offset: FromQuery[int] = 0) -> Html:
    return draw(
        "spend",
        request,
        rounds=[(account, spend_of(account.used)) for account in list_rounds(lab.store)],
        found=lab.spend.page(offset, PAGE_SIZE),
        offset=offset,
    )


handlers = [
    *(history, run, progressed, checked, swept, labelled),
    *(compare, review, calibrated, spend),
]
