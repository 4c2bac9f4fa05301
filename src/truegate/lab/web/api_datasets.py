"""The routes of datasets."""

from typing import Literal

from litestar import Router
from litestar.params import FromPath, FromQuery
from msgspec import Struct, field

from truegate.core.errors import Refused
from truegate.core.records import Case
from truegate.lab.datasets import Preview, Version
from truegate.lab.uploads import MAX_UPLOAD_BYTES, Upload, format_of
from truegate.lab.values import Page
from truegate.lab.web.routing import MAX_BODY_BYTES, TheLab, create, delete, get, post
from truegate.policy.scoring import Action

MAX_IMPORT_BYTES = MAX_UPLOAD_BYTES * 4 // 3 + MAX_BODY_BYTES


class CaseFile(Struct, frozen=True):
    """The ending of `name` picks the format. Give its `text`, or its bytes as `base64`.

    The format of a `text` whose name has no ending is told from its first line.
    """

    name: str
    text: str | None = None
    base64: bytes | None = None


class Cases(Struct, frozen=True, kw_only=True):
    """Give `jsonl` or `file`. `labels` maps the file's own words to actions.

    The rest is as in a suite's `dataset` block.
    """

    jsonl: str | None = None
    file: CaseFile | None = None
    fields: dict[str, str] = field(default_factory=dict)
    labels: dict[str, Action] = field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None

    def upload(self) -> Upload:
        file = self.file or CaseFile("cases.jsonl")
        given = [it for it in (self.jsonl, file.text, file.base64) if it is not None]
        if len(given) != 1:
            raise Refused("Give the cases once: as `jsonl`, or as a file, chosen or pasted.")
        content, name, encoding = given[0], file.name, self.encoding
        if isinstance(content, str):
            name = name if "." in name else f"{name}.{format_of(content)}"
            content, encoding = content.encode(), None
        return Upload(
            content=content,
            filename=name,
            fields=self.fields,
            labels=self.labels,
            encoding=encoding,
            sheet=self.sheet,
        )


class Import(Cases, frozen=True, kw_only=True):
    name: str
    retention_days: Literal[1, 7, 30]


@create(request_max_body_size=MAX_IMPORT_BYTES)
def import_dataset(lab: TheLab, data: Import) -> Version:
    """Store the next version of a dataset. Do not import production secrets."""
    return lab.datasets.add(data.name, data.upload(), data.retention_days)


@post("/preview", request_max_body_size=MAX_IMPORT_BYTES)
def preview_dataset(lab: TheLab, data: Cases) -> Preview:
    """Read the cases and store nothing."""
    return lab.datasets.preview(data.upload())


@get()
def list_datasets(lab: TheLab) -> list[Version]:
    return lab.datasets.all()


@get("/{id:str}")
def get_dataset(lab: TheLab, id: FromPath[str]) -> Version:
    return lab.datasets.get(id)


@get("/{id:str}/cases")
def list_cases(
    lab: TheLab, id: FromPath[str], offset: FromQuery[int] = 0, limit: FromQuery[int] = 50
) -> Page[Case]:
    return lab.datasets.cases(id, offset, limit)


@delete("/{id:str}")
def delete_dataset(lab: TheLab, id: FromPath[str]) -> None:
    """Remove its cases and reports, destroy its key, and cancel its active evaluations."""
    lab.delete_dataset(id)


router = Router(
    "/api/datasets",
    tags=["Datasets"],
    route_handlers=[
        import_dataset,
        preview_dataset,
        list_datasets,
        get_dataset,
        list_cases,
        delete_dataset,
    ],
)
