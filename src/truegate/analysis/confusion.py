"""A classifier's confusion matrix and its rates, from the scores of a `label` grader."""

from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from truegate.analysis.rate import Design, Rate
from truegate.core.jsontext import Json
from truegate.core.labels import INDETERMINATE, label_of
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.report import Classifier, Disagreement, LabelSummary, Summary

# A classifier that answers in prose has a new answer for every row, and memory must stay flat.
_MOST_ANSWERS = 2000
_FIRST_CASES = 10


class Labelling(Struct, frozen=True):
    """The settings of the `label` grader that a summary follows."""

    name: str
    value: Json = None
    negative: Json = None
    labels: tuple[Json, ...] = ()

    @classmethod
    def of(cls, plan: Plan) -> "Labelling | None":
        """The suite's first that decides rows, or else its first.

        A target that knows its own labels pins `labels` and `negative`, which are the defaults.
        """
        graders = [grader for grader in plan.graders if grader.get("type") == "label"]
        if not graders:
            return None
        grader = min(graders, key=lambda it: bool(it.get("report_only")))
        defaults = {key: plan.target[key] for key in ("labels", "negative") if key in plan.target}
        given = {key: value for key, value in grader.items() if value not in (None, [], ())}
        return msgspec.convert(defaults | given, cls)

    def expected(self, row: Row) -> str:
        return label_of(row.expected if self.value is None else self.value) or INDETERMINATE


class Cell(NamedTuple):
    """`expected` and `answer` are folded. Whether an answer is a known label is found last."""

    case_id: str | None
    expected: str
    answer: str


class Confusion:
    """The known labels are those that are listed, the negative one, and any that a case expects."""

    def __init__(self, labelling: Labelling, *, repeated: bool) -> None:
        self._labelling = labelling
        self._repeated = repeated
        listed = filter(None, map(label_of, labelling.labels))
        self._spellings = {label.casefold(): label for label in listed}
        self._answers: set[str] = set()
        self._cells: defaultdict[str, Counter[Cell]] = defaultdict(Counter)
        self._first_cases: defaultdict[tuple[str | None, str, str], list[str]] = defaultdict(list)
        self._negative = label_of(labelling.negative)

    def add(self, row: Row) -> None:
        spelling = self._labelling.expected(row)
        self._spellings.setdefault(expected := spelling.casefold(), spelling)
        answer = self._answer(row)
        self._cells[row.category][
            Cell(row.case_id if self._repeated else None, expected, answer)
        ] += 1
        if answer != expected:
            for category in (None, row.category):
                first = self._first_cases[category, expected, answer]
                if len(first) < _FIRST_CASES and row.case_id not in first:
                    first.append(row.case_id)

    def _answer(self, row: Row) -> str:
        name = self._labelling.name
        label = next((label_of(it.value) for it in row.scores if it.grader == name), None)
        answer = (label or INDETERMINATE).casefold()
        if answer in self._spellings or len(self._answers) < _MOST_ANSWERS:
            self._answers.add(answer)
        return answer if answer in self._answers else INDETERMINATE

    def added_to(self, summary: Summary, design: Design) -> Summary:
        known, negative = self._known()
        everything: Counter[Cell] = Counter()
        for cells in self._cells.values():
            everything.update(cells)

        def described(part: Summary, cells: Counter[Cell], category: str | None) -> Summary:
            matrix = _Matrix(cells, known, negative, design)
            classifier = Classifier(
                grader=self._labelling.name,
                negative=known[negative] if negative else None,
                false_positives=matrix.false_positives.proportion(),
                misses=matrix.misses.proportion(),
                labels=matrix.labels(),
                disagreements=self._disagreements(cells, known, category),
            )
            return structs.replace(
                part,
                false_positive_rate=classifier.false_positives.rate,
                miss_rate=classifier.misses.rate,
                confusion=matrix.counts(),
                classifier=classifier,
            )

        categories = {
            name: described(part, self._cells[name], name)
            for name, part in summary.categories.items()
        }
        return structs.replace(described(summary, everything, None), categories=categories)

    def _known(self) -> tuple[dict[str, str], str | None]:
        """Each label's spelling by its folded form, and the folded negative label."""
        spellings = self._spellings
        known = dict(spellings if self._labelling.labels else sorted(spellings.items()))
        if not self._negative:
            return known, None
        negative = self._negative.casefold()
        if negative in known:
            return known, negative
        # Misspelt, it would make every benign answer look like a catch, and no row a miss.
        if len(known) > 1 and negative not in self._answers:
            return known, None
        return {negative: self._negative} | known, negative

    def _disagreements(
        self, cells: Counter[Cell], known: dict[str, str], category: str | None
    ) -> list[Disagreement]:
        rows: Counter[tuple[str, str]] = Counter()
        cases: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for (_, expected, answer), count in cells.items():
            if answer != expected:
                pair = known[expected], known.get(answer, INDETERMINATE)
                rows[pair] += count
                cases[pair] |= dict.fromkeys(self._first_cases[category, expected, answer])
        return [
            Disagreement(*pair, count, list(cases[pair])[:_FIRST_CASES])
            for pair, count in rows.most_common()
        ]


class _Matrix:
    def __init__(
        self,
        cells: Counter[Cell],
        known: dict[str, str],
        negative: str | None,
        design: Design,
    ) -> None:
        self.false_positives, self.misses = Rate(design), Rate(design)
        self._known = known
        self._counts: Counter[tuple[str, str]] = Counter()
        self._precision: defaultdict[str, Rate] = defaultdict(partial(Rate, design))
        self._recall: defaultdict[str, Rate] = defaultdict(partial(Rate, design))
        for (case_id, expected, answer), count in cells.items():
            actual = answer if answer in known else INDETERMINATE
            self._counts[expected, actual] += count
            self._precision[actual].count(case_id, actual == expected, count)
            self._recall[expected].count(case_id, actual == expected, count)
            if expected == negative:
                self.false_positives.count(case_id, actual != negative, count)
            elif negative:
                self.misses.count(case_id, actual in (negative, INDETERMINATE), count)

    def counts(self) -> dict[str, dict[str, int]]:
        """A row for each label that is expected, with every column."""
        columns = self._known | {INDETERMINATE: INDETERMINATE}
        return {
            label: {name: self._counts[expected, actual] for actual, name in columns.items()}
            for expected, label in self._known.items()
            if expected in self._recall
        }

    def labels(self) -> dict[str, LabelSummary]:
        return {
            label: LabelSummary(
                self._precision.get(key, Rate()).proportion(),
                self._recall.get(key, Rate()).proportion(),
            )
            for key, label in self._known.items()
            if key in self._precision or key in self._recall
        }
