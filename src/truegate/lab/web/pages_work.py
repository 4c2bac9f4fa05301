"""The pages where work is set up: datasets and evaluations."""

from litestar.params import FromPath, FromQuery

from truegate.lab.evaluations import Order
from truegate.lab.uploads import MAX_CASES, MAX_UPLOAD_BYTES
from truegate.lab.values import MAX_PAGE
from truegate.lab.web.access import AnyRequest
from truegate.lab.web.api_datasets import MAX_IMPORT_BYTES, Cases
from truegate.lab.web.drawing import PAGE_SIZE, Html, draw, draw_part, get, post
from truegate.lab.web.routing import TheLab


@get("/datasets")
def datasets(lab: TheLab, request: AnyRequest) -> Html:
    return draw("datasets", request, versions=lab.datasets.all())


@get("/new/dataset")
def new_dataset(request: AnyRequest, name: FromQuery[str] = "") -> Html:
    return draw(
        "dataset_new", request, name=name, most_cases=MAX_CASES, most_bytes=MAX_UPLOAD_BYTES
    )


@post("/parts/preview", request_max_body_size=MAX_IMPORT_BYTES)
def previewed(lab: TheLab, data: Cases) -> Html:
    is_empty = data.file and data.file.text is None and data.file.base64 is None
    found = None if is_empty else lab.datasets.preview(data.upload())
    return draw_part("work:preview", found, data.fields)


@get("/datasets/{id:str}")
def dataset(
    lab: TheLab, request: AnyRequest, id: FromPath[str], offset: FromQuery[int] = 0
) -> Html:
    return draw(
        "dataset",
        request,
        version=lab.datasets.get(id),
        found=lab.datasets.cases(id, offset, PAGE_SIZE),
        offset=offset,
        runs=lab.run_list.of_dataset(id),
    )


@get("/evaluations")
def evaluations(lab: TheLab, request: AnyRequest, offset: FromQuery[int] = 0) -> Html:
    found = lab.evaluations.page(offset, PAGE_SIZE)
    return draw("evaluations", request, found=found, offset=offset, settings=lab.settings)


@get("/parts/evaluations")
def listed_evaluations(lab: TheLab, offset: FromQuery[int] = 0) -> Html:
    return draw_part("evaluation:listing", lab.evaluations.page(offset, PAGE_SIZE), offset)


@get("/new/evaluation")
def new_evaluation(
    lab: TheLab,
    request: AnyRequest,
    dataset: FromQuery[str] = "",
    policy: FromQuery[str] = "",
    revision: FromQuery[int] = 0,
) -> Html:
    revisions = [it for history in lab.policies.all() for it in history.revisions]
    published = [it for it in revisions if it.status == "published"]
    return draw(
        "evaluation_new",
        request,
        versions=lab.datasets.all()[:MAX_PAGE],
        published=sorted(
            published, key=lambda it: (it.id != policy, (it.id, it.revision) != (policy, revision))
        ),
        applications=lab.applications.all(),
        dataset=dataset,
    )


@post("/parts/estimate")
def estimated(lab: TheLab, data: Order) -> Html:
    return draw_part("evaluation:consent", lab.evaluations.estimate(data), "Start")


@get("/evaluations/{id:str}")
def evaluation(lab: TheLab, request: AnyRequest, id: FromPath[str]) -> Html:
    found = lab.evaluations.get(id)
    runs = list(map(lab.run_list.get, found.runs))
    kept = next((it for it in lab.datasets.all() if it.id == found.dataset_id), None)
    return draw(
        "evaluation",
        request,
        evaluation=found,
        runs=runs,
        dataset=kept,
        failures=lab.evaluations.failures(found),
    )


@get("/parts/evaluations/{id:str}")
def progressed(lab: TheLab, id: FromPath[str]) -> Html:
    return draw_part("evaluation:progress", lab.evaluations.get(id), True)


@get("/parts/evaluations/{id:str}/estimate")
def estimated_resume(lab: TheLab, id: FromPath[str], retry_errors: FromQuery[bool] = False) -> Html:
    estimate = lab.evaluations.estimate_resume(id, retry_errors)
    is_complete = lab.evaluations.get(id).status == "complete"
    return draw_part(
        "evaluation:consent", estimate, "Redo the failed calls" if is_complete else "Resume"
    )


handlers = [
    *(datasets, new_dataset, previewed, dataset),
    *(evaluations, listed_evaluations, new_evaluation, estimated, evaluation),
    *(progressed, estimated_resume),
]
