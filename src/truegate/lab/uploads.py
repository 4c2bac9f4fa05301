"""Reading an uploaded file into cases. It stays in memory: no byte of it is written in plain."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct, field, structs

from truegate.core import jsontext
from truegate.core.errors import Refused, suggest
from truegate.core.files import InMemory
from truegate.core.labels import label_of
from truegate.core.records import Case
from truegate.core.settings import Origin, convert
from truegate.core.text import excerpt
from truegate.datasets.cases import Placed, read_cases
from truegate.datasets.dataset import Dataset
from truegate.datasets.readers import Records, read_records
from truegate.policy.scoring import ACTIONS

MAX_UPLOAD_BYTES = 32 * 2**20
MAX_CASES = 100_000
MAX_PROBLEMS = 20
# A workbook, a Parquet file or YAML aliases can stand for far more than they weigh.
_MAX_CASE_BYTES = 128 * 2**20

# In place of the readers' remedies that speak of a suite.
_REMEDIES = {
    "no_input_column": "Name the input's column in the import's options.",
    "encoding": "Save it as UTF-8, or name its encoding in the import's options, such as cp1252.",
    "unknown_format": "Rename it.",
    "several_sheets": "Name the sheet in the import's options.",
    "same_id": "Give each case its own id.",
}


class Upload(Struct, frozen=True, kw_only=True):
    """The ending of `filename` picks the format. The rest is as in a suite's `dataset` block."""

    content: bytes
    filename: str = "cases.jsonl"
    fields: dict[str, str] = field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None


class Reading(Struct, frozen=True):
    """The enabled cases, and the first problems. With any problem, the cases are only some."""

    cases: list[Case]
    disabled: int
    problems: list[str]


def read_upload(upload: Upload) -> Reading:
    if len(upload.content) > MAX_UPLOAD_BYTES:
        limit = MAX_UPLOAD_BYTES // 2**20
        return Reading([], 0, [f"The file is over the limit of {limit} MiB. Split it."])
    name = excerpt(upload.filename[-100:]) or "cases.jsonl"
    cases: list[Case] = []
    problems: list[Refused] = []
    disabled = size = 0
    dataset = _dataset(name, upload)
    for place, case in _placed(_records(upload.content, dataset, problems), dataset, problems):
        size += len(jsontext.encode(case))
        if len(cases) + disabled == MAX_CASES or size > _MAX_CASE_BYTES:
            limits = f"{MAX_CASES:,} cases and {_MAX_CASE_BYTES // 2**20} MiB unpacked"
            problems.append(Refused(f"{place}: a dataset holds at most {limits}.", "Split it."))
            break
        if not case.enabled:
            disabled += 1
        elif problem := _problem(case):
            problems.append(Refused(f"{place}: {problem}"))
        else:
            cases.append(structs.replace(case, source={}, expected=_action(case)))
    if not (cases or problems):
        problems.append(Refused(f"{name}: there are no enabled cases.", "Add at least one."))
    return Reading(cases, disabled, [str(it.worded(_REMEDIES)) for it in problems[:MAX_PROBLEMS]])


def _dataset(name: str, upload: Upload) -> Dataset:
    fields = {key: path for key, path in upload.fields.items() if path}
    if {"graders", "repeat"} & fields.keys():
        raise Refused("fields: the lab takes no `graders` and no `repeat`. Remove it.")
    given = {"encoding": upload.encoding or None, "sheet": upload.sheet or None}
    dataset: Dataset = convert({"path": name, "fields": fields} | given, Dataset, Origin(name))
    return dataset


def _records(content: bytes, dataset: Dataset, problems: list[Refused]) -> Records:
    """A line of JSONL stands alone, so the reading goes on after a bad one."""
    [name] = dataset.patterns
    by_line = name.lower().endswith((".jsonl", ".ndjson")) and not dataset.encoding
    while len(problems) < MAX_PROBLEMS:
        try:
            yield from read_records(InMemory(name, content), dataset)
            return
        except Refused as refusal:
            problems.append(refusal)
        if not (by_line and (read := problems[-1].line)):
            return
        content = b"\n" * read + b"\n".join(content.splitlines()[read:])


def _placed(records: Records, dataset: Dataset, problems: list[Refused]) -> Iterator[Placed]:
    try:
        read = takewhile(lambda _: len(problems) < MAX_PROBLEMS, records)
        yield from read_cases(read, dataset.fields, problems)
    except Refused as refusal:
        problems.append(refusal)


def _action(case: Case) -> str:
    return (label_of(case.expected) or "").casefold()


def _problem(case: Case) -> str | None:
    if case.graders:  # One could run code, read a file, or send a key to an address of its own.
        return "a case in the lab cannot have `graders`. Remove them."
    if case.expected is None:
        return "the case has no `expected`. Give it allow, review or block."
    if _action(case) not in ACTIONS:
        found = excerpt(jsontext.as_text(case.expected), 40)
        return f"`expected` is {found!r}, which is no action. {suggest(found, ACTIONS)}"
    return None
