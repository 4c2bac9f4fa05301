"""Reading an uploaded file into cases. It stays in memory: no byte of it is written in plain."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, field, structs

from truegate.core import jsontext
from truegate.core.errors import Refused, suggest
from truegate.core.files import InMemory
from truegate.core.jsontext import MISSING, Json
from truegate.core.labels import label_of
from truegate.core.paths import lookup
from truegate.core.records import Case
from truegate.core.settings import Origin, convert
from truegate.core.text import counted, excerpt
from truegate.datasets.cases import Placed, read_cases
from truegate.datasets.dataset import Dataset
from truegate.datasets.readers import Records, read_records
from truegate.datasets.tables import NoInputColumn
from truegate.lab.errors import TooLarge
from truegate.policy.scoring import ACTIONS, Action

MAX_UPLOAD_BYTES = 32 * 2**20
MAX_CASES = 100_000
MAX_PROBLEMS = 20
MAX_LABEL_WORDS = 50
_MAX_COLUMNS = 200
# A workbook, a Parquet file or YAML aliases can stand for far more than they weigh.
_MAX_CASE_BYTES = 128 * 2**20

# In place of the readers' remedies that speak of a suite.
_REMEDIES = {
    "encoding": "Save it as UTF-8, or name its encoding in the import's options, such as cp1252.",
    "unknown_format": "Rename it.",
    "several_sheets": "Name the sheet in the import's options.",
    "no_input_key": "Add it.",
    "same_id": "Give each case its own id.",
}


class Upload(Struct, frozen=True, kw_only=True):
    """The ending of `filename` picks the format. `labels` maps the file's own words to actions.

    The rest is as in a suite's `dataset` block.
    """

    content: bytes
    filename: str = "cases.jsonl"
    fields: dict[str, str] = field(default_factory=dict)
    labels: dict[str, Action] = field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None


class LabelWord(Struct, frozen=True):
    """A word of the expected column, in lower case, and the action that it stands for, if known."""

    word: str
    cases: int
    action: Action | None


def format_of(text: str) -> str:
    """The ending that a file of this pasted text would have."""
    first, _, rest = text.lstrip().partition("\n")
    if first.startswith("{"):
        return "jsonl" if first.rstrip().endswith("}") or rest.startswith("{") else "json"
    if first.startswith(("[", "- ", "---", "# ", "cases:")):
        return "json" if first.startswith("[") else "yaml"
    return "tsv" if "\t" in first else "csv"


class Reading:
    """The enabled cases of an upload, and its first problems. With any, the cases are only some.

    `columns` are the keys that its records have. Raises TooLarge.
    """

    def __init__(self, upload: Upload) -> None:
        if len(upload.content) > MAX_UPLOAD_BYTES:
            limit = MAX_UPLOAD_BYTES // 2**20
            raise TooLarge(f"The file is over the limit of {limit} MiB.", "Split it.")
        self.cases: list[Case] = []
        self.disabled = 0
        self.columns: dict[str, None] = {}
        self._dataset = _dataset(upload)
        self._actions = {it: it for it in ACTIONS} | {
            word.strip().casefold(): action for word, action in upload.labels.items()
        }
        self._words: Counter[str] = Counter()
        self._first_places: dict[str, str] = {}
        self._absent = {"input": True, "expected": True}
        self._faults: list[Refused] = []
        self._ended_early: Refused | None = None
        self._read(upload.content)
        self.labels = [
            LabelWord(word, count, self._actions.get(word))
            for word, count in self._words.most_common(MAX_LABEL_WORDS)
        ]
        self.problems = list(self._problems())

    def _read(self, content: bytes) -> None:
        size = 0
        for count, (place, case) in enumerate(self._placed(content), 1):
            size += len(jsontext.encode(case))
            if count > MAX_CASES or size > _MAX_CASE_BYTES:
                limits = f"{MAX_CASES:,} cases and {_MAX_CASE_BYTES // 2**20} MiB unpacked"
                raise TooLarge(f"{place}: a dataset holds at most {limits}.", "Split it.")
            if case.enabled:
                self._add(place, case)
            else:
                self.disabled += 1

    def _placed(self, content: bytes) -> Iterator[Placed]:
        try:
            yield from read_cases(self._records(content), self._dataset.fields, self._faults)
        except NoInputColumn as refusal:
            self.columns = dict.fromkeys(refusal.columns[:_MAX_COLUMNS])
            self._note_columns(self.columns)
            self._absent["input"] = True
        except Refused as refusal:  # A column that was chosen is in no record.
            self._faults.append(refusal)

    def _records(self, content: bytes) -> Records:
        file = InMemory(self._dataset.patterns[0], content)
        try:
            for count, (place, record) in enumerate(
                read_records(file, self._dataset, self._faults)
            ):
                if max(count, len(self._faults)) > 2 * MAX_CASES:
                    return
                if isinstance(record, dict) and not record.keys() <= self.columns.keys():
                    self.columns |= dict.fromkeys(list(record)[: _MAX_COLUMNS - len(self.columns)])
                self._note_columns(record)
                yield place, record
        except NoInputColumn:
            raise
        except Refused as refusal:
            self._ended_early = refusal

    def _note_columns(self, record: Json) -> None:
        for name, absent in self._absent.items():
            path = getattr(self._dataset.fields, name) or name
            self._absent[name] = absent and lookup(record, path) is MISSING

    def _add(self, place: str, case: Case) -> None:
        word = (label_of(case.expected) or "").casefold()
        if case.graders:  # One could run code, read a file, or send a key to an address of its own.
            problem = "a case in the lab cannot have `graders`. Remove them."
        elif case.expected is None:
            problem = "the case has no expected action. Give it allow, review or block."
        elif not word:
            found = excerpt(jsontext.as_text(case.expected), 40)
            problem = f"{found!r} is no action. Write allow, review or block."
        else:
            self._words[word] += 1
            self._first_places.setdefault(word, place)
            if action := self._actions.get(word):
                self.cases.append(structs.replace(case, source={}, expected=action))
            return
        self._faults.append(Refused(f"{place}: {problem}"))

    def _problems(self) -> Iterator[str]:
        """A column or a word that is wrong throughout is one problem, and not one for each row."""
        [name] = self._dataset.patterns
        if missing := [part for part, absent in self._absent.items() if absent and self.columns]:
            columns = excerpt(", ".join(self.columns), 300)
            for part in missing:
                holds = "inputs" if part == "input" else "expected actions"
                wanted = getattr(self._dataset.fields, part) or part
                advice = f"Say which of these holds the {holds}: {columns}."
                yield f"{name}: no column is named {wanted!r}. {advice}"
            return
        found = [str(it.worded(_REMEDIES)) for it in self._faults[:MAX_PROBLEMS]]
        unknown = [word for word in self._words if word not in self._actions]
        found += map(self._unknown_word, unknown[: MAX_PROBLEMS - len(found)])
        yield from found
        if more := len(self._faults) + len(unknown) - len(found):
            yield f"{name}: it has {counted(more, 'more fault')}."
        if self._ended_early:
            rest = " Nothing after it could be checked." * bool(self.columns)
            yield f"{self._ended_early.worded(_REMEDIES)}{rest}"
        elif not (self.cases or found):
            yield f"{name}: there are no enabled cases. Add at least one."

    def _unknown_word(self, word: str) -> str:
        return (
            f"{self._first_places[word]}: the label {excerpt(word, 40)!r}, of "
            f"{counted(self._words[word], 'case')}, is no action. Say which it stands for. "
            + suggest(word, ACTIONS)
        )


def _dataset(upload: Upload) -> Dataset:
    name = excerpt(upload.filename[-100:]) or "cases.jsonl"
    fields = {key: path for key, path in upload.fields.items() if path}
    if {"graders", "repeat"} & fields.keys():
        raise Refused("fields: the lab takes no `graders` and no `repeat`. Remove it.")
    given = {"encoding": upload.encoding or None, "sheet": upload.sheet or None}
    dataset: Dataset = convert({"path": name, "fields": fields} | given, Dataset, Origin(name))
    return dataset
