"""The pages that look closer at a run: one row of it, and the grid of its matrix."""

import sys

from litestar.params import FromPath, FromQuery

from truegate.analysis.variants import compare_variants
from truegate.core.comparison import regressed_ids
from truegate.core.errors import Refused
from truegate.core.report import Report
from truegate.core.variants import Variants
from truegate.lab.errors import Conflict, NotFound
from truegate.lab.rerunning import rerun_command
from truegate.lab.reviews import blind
from truegate.lab.web.access import AnyRequest
from truegate.lab.web.drawing import Html, draw, get
from truegate.lab.web.routing import TheLab
from truegate.render import outline
from truegate.render.transcript import transcript_of
from truegate.store.groups import find_group


@get("/runs/{id:str}/rows/{position:int}")
def row(
    lab: TheLab,
    request: AnyRequest,
    id: FromPath[str],
    position: FromPath[int],
    unscored: FromQuery[bool] = False,
) -> Html:
    """Whole. A reviewer comes to it `unscored`."""
    found, opened = lab.rows.row(id, position).row, lab.runs.open(id)
    head, repeated = opened.stored.head, opened.stored.plan.selection.repeated
    regressions = head.comparison.regressions if head and head.comparison else ()
    return draw(
        "row",
        request,
        run=lab.run_list.listed(opened),
        position=position,
        told=transcript_of(blind(found) if unscored else found, sys.maxsize, repeated=repeated),
        unscored=unscored,
        problem="" if unscored else found.error or "",
        regressed=head and found.case_id in regressed_ids(head.comparison),
        regression=next((it for it in regressions if it.case_id == found.case_id), None),
        reruns=[it for it in (head.reruns if head else ()) if it.case_id == found.case_id],
        label=head and lab.labels.of(opened).get(position),
        takes_a_label=bool(head) and found.error is None,
        command=None if opened.dataset else rerun_command(opened.stored, found),
    )


@get("/runs/{id:str}/variants")
def variants(lab: TheLab, request: AnyRequest, id: FromPath[str]) -> Html:
    plan = lab.runs.open(id).stored.plan
    if not (plan.matrix and (group := find_group(lab.store.database, plan.group_id or ""))):
        raise NotFound(f"Run {id} is not of a matrix.", "Compare it with another run instead.")
    cells = [lab.run_list.get(it) for it in group.members.values()]
    finished, found = [it.id for it in cells if it.is_finished], None
    if len(finished) == len(cells) > 1:
        found = lab.runs.derived(_compared, *finished)
    return draw(
        "matrix", request, cells=cells, outline=found and outline.of_comparison(found), here=id
    )


def _compared(*reports: Report) -> Variants:
    try:
        return compare_variants(reports)
    except Refused as refusal:
        raise Conflict(str(refusal)) from None


handlers = [row, variants]
