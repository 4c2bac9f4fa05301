"""The routes of evaluations."""

from litestar import Router
from litestar.params import FromPath, FromQuery

from truegate.lab.evaluations import Estimate, Evaluation, Order, Resumption
from truegate.lab.values import Page
from truegate.lab.web.routing import TheLab, get, post

_NO_CONSENT = Resumption()


@post(status_code=202)
def create_evaluation(lab: TheLab, data: Order) -> Evaluation:
    """Queue an evaluation of one or two published revisions."""
    return lab.evaluations.create(data)


@post("/estimate")
def estimate_evaluation(lab: TheLab, data: Order) -> Estimate:
    """What consent would cover. Nothing is sent or stored."""
    return lab.evaluations.estimate(data)


@get()
def list_evaluations(
    lab: TheLab, offset: FromQuery[int] = 0, limit: FromQuery[int] = 50
) -> Page[Evaluation]:
    return lab.evaluations.page(offset, limit)


@get("/{id:str}")
def get_evaluation(lab: TheLab, id: FromPath[str]) -> Evaluation:
    return lab.evaluations.get(id)


@post("/{id:str}/cancel")
def cancel_evaluation(lab: TheLab, id: FromPath[str]) -> Evaluation:
    """Start no more calls. Those in flight finish, and are saved."""
    return lab.evaluations.cancel(id)


@get("/{id:str}/estimate")
def estimate_resume(
    lab: TheLab, id: FromPath[str], retry_errors: FromQuery[bool | None] = None
) -> Estimate:
    """What consent to a resume would cover."""
    return lab.evaluations.estimate_resume(id, retry_errors)


@post("/{id:str}/resume", status_code=202)
def resume_evaluation(lab: TheLab, id: FromPath[str], data: Resumption = _NO_CONSENT) -> Evaluation:
    """Go on from the saved rows, or redo those with errors. A call may be charged twice."""
    return lab.evaluations.resume(id, data)


router = Router(
    "/api/evaluations",
    tags=["Evaluations"],
    route_handlers=[
        create_evaluation,
        estimate_evaluation,
        list_evaluations,
        get_evaluation,
        cancel_evaluation,
        estimate_resume,
        resume_evaluation,
    ],
)
