"""The pages that read runs: history, one run, two side by side, review, and spend."""

from collections import defaultdict

from litestar.params import FromPath, FromQuery

from truegate.analysis.verdict import NOT_EVIDENCE
from truegate.core.errors import Refused
from truegate.core.records import RowStatus
from truegate.engine.spend.admission import spend_of
from truegate.engine.spend.rounds import list_rounds
from truegate.lab.errors import Conflict
from truegate.lab.reviews import MAX_SAMPLE
from truegate.lab.runs import Listed
from truegate.lab.values import MAX_PAGE
from truegate.lab.web.access import AnyRequest
from truegate.lab.web.drawing import PAGE_SIZE, Html, draw, draw_part, get
from truegate.lab.web.routing import TheLab
from truegate.render import outline

_TRENDS = 3
_TREND_RUNS = 60
_TABS: tuple[RowStatus, ...] = ("fail", "indeterminate", "pass", "ungraded", "skipped")


def _trends(runs: list[Listed]) -> dict[str, list[Listed]]:
    """Oldest first. A stopped run's rate is of rows that never ran, so it has no place here."""
    by_suite = defaultdict(list)
    for run in runs:
        whole = run.status != "stopped" and not set(run.labels).intersection(NOT_EVIDENCE)
        if whole and run.interval:
            by_suite[run.suite].append(run)
    return dict([(suite, own[::-1]) for suite, own in by_suite.items() if own[1:]][:_TRENDS])


@get("/")
def history(
    lab: TheLab, request: AnyRequest, suite: FromQuery[str] = "", offset: FromQuery[int] = 0
) -> Html:
    found = lab.runs.page(suite or None, offset, PAGE_SIZE)
    trends = _trends(lab.runs.page(suite or None, 0, _TREND_RUNS).items)
    return draw("runs", request, found=found, offset=offset, suite=suite, trends=trends)


@get("/runs/{id:str}")
def run(
    lab: TheLab,
    request: AnyRequest,
    id: FromPath[str],
    status: FromQuery[RowStatus | None] = None,
    search: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
) -> Html:
    """It reads the head and one page of rows. What needs every row is fetched after."""
    opened = lab.runs.open(id)
    listed, report = lab.runs.listed(opened), opened.stored.report()
    values = {"run": listed, "dataset": opened.dataset, "plan": opened.stored.plan}
    if listed.status == "quarantined":
        return draw("quarantine", request, **values)
    counts = opened.stored.counts()
    status = status or next((tab for tab in _TABS if counts[tab]), "fail")
    return draw(
        "run",
        request,
        **values,
        outline=report and outline.of_report(report),
        tabs={tab: counts[tab] for at, tab in enumerate(_TABS) if at < 3 or counts[tab]},
        status=status,
        search=search,
        offset=offset,
        found=lab.runs.rows(id, status, search, offset, PAGE_SIZE),
    )


@get("/parts/runs/{id:str}/check")
def checked(lab: TheLab, id: FromPath[str]) -> Html:
    try:
        lab.runs.check(id)
    except Conflict as refusal:
        return draw_part("run:check", str(refusal))
    return draw_part("run:check", None)


@get("/parts/runs/{id:str}/sweep")
def swept(lab: TheLab, id: FromPath[str]) -> Html:
    return draw_part("run:sweep", lab.runs.sweep(id))


@get("/compare")
def compare(
    lab: TheLab,
    request: AnyRequest,
    first: FromQuery[str] = "",
    second: FromQuery[str] = "",
    offset: FromQuery[int] = 0,
) -> Html:
    named = [lab.runs.listed(lab.runs.open(it)) for it in (first, second) if it]
    newest = lab.runs.page(None, 0, MAX_PAGE).items
    found = None
    if first and second:
        found = lab.comparisons.side_by_side(first, second, offset, PAGE_SIZE)
    return draw(
        "compare",
        request,
        choices={it.id: it for it in (*newest, *named) if it.verdict},
        named=named,
        first=first,
        second=second,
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
        run=lab.runs.listed(opened),
        answers=answers,
        graders=list(head.summary.graders) if head else [],
        larger=min(size * 2, MAX_SAMPLE) if len(answers) == size < MAX_SAMPLE else None,
    )


@get("/parts/runs/{id:str}/calibration")
def calibrated(lab: TheLab, id: FromPath[str], grader: FromQuery[str] = "") -> Html:
    if not lab.reviews.labelled(id):
        raise Refused("Label some answers first.")
    return draw_part("run:calibration", lab.reviews.calibration(id, grader))


@get("/spend")
def spend(lab: TheLab, request: AnyRequest) -> Html:
    runs = lab.runs.page(None, 0, MAX_PAGE).items
    return draw(
        "spend",
        request,
        rounds=[(account, spend_of(account.used)) for account in list_rounds(lab.store)],
        paid=[it for it in runs if it.spend.answer_calls + it.spend.judge_calls],
        among=len(runs),
    )


handlers = [history, run, checked, swept, compare, review, calibrated, spend]
