"""The cases that a classifier now treats more mildly. From `review` to `allow` may be from one
failure to another, which a count of regressions does not see."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from msgspec import structs

from truegate.analysis.case_pairs import paired_cases
from truegate.core.comparison import MOST_LISTED
from truegate.core.jsontext import Json
from truegate.core.labels import LabelValue, label_of
from truegate.core.records import Row
from truegate.core.report import Report
from truegate.core.strictness import Flagging, Loosened, Mistakes, Strictness
from truegate.core.text import counted, percent
from truegate.policy.scoring import ACTIONS


class Treatment(NamedTuple):
    """The label that a row got, and how strict that is. The benign label is 0."""

    label: str
    level: int


def treatment(report: Report, row: Row) -> Treatment | None:
    if not ((classifier := report.summary.classifier) and classifier.negative):
        return None
    for score in row.scores if row.status in ("pass", "fail") else ():
        if score.grader == classifier.grader and isinstance(score.value, LabelValue):
            return _treatment(score.value, classifier.negative)
    return None


@lru_cache(maxsize=1024, typed=True)
def _treatment(value: LabelValue, negative: str) -> Treatment | None:
    if not (word := (label_of(value) or "").casefold()):
        return None
    if word == negative.casefold():
        return Treatment(word, 0)
    return Treatment(word, ACTIONS.index(word) if word in ACTIONS else 1)


def is_less_strict(first: Sequence[Treatment | None], second: Sequence[Treatment | None]) -> bool:
    if first == second:
        return False
    before, now = ([it.level for it in trials if it] for trials in (first, second))
    return bool(before and now) and fmean(now) < fmean(before)


def strictness(first: Report, second: Report, *, blind: bool) -> Strictness | None:
    if not ((before := _flagging(first)) and (now := _flagging(second))):
        return None

    def gist(report: Report, row: Row) -> tuple[str, Json, Treatment | None]:
        return row.case_id, row.expected, treatment(report, row)

    loosened = []
    gists = (lambda _, row: gist(first, row)), (lambda _, row: gist(second, row))
    for pair in paired_cases(first, second, gists, blind=blind):
        sides = [[it[2] for it in trials] for trials in pair]
        if is_less_strict(*sides):
            labels = ("/".join(dict.fromkeys(it.label for it in side if it)) for side in sides)
            case_id, expected, _ = pair[1][0]
            loosened.append(Loosened(case_id, label_of(expected) or "", *labels))
    loosened.sort(key=lambda it: it.second == it.expected.casefold())
    return Strictness(before, now, len(loosened), loosened[:MOST_LISTED])


def caveats(found: Strictness | None) -> list[str]:
    """What a comparison's closing sentence must add."""
    if not found:
        return []
    rates = (percent(it.misses.rate or 0) for it in (found.first, found.second))
    said = ["Misses rose from {} to {}.".format(*rates)] * found.misses_more
    return said + [f"{counted(found.less_strict, 'case')} became less strict."] * bool(
        found.less_strict
    )


def _flagging(report: Report) -> Flagging | None:
    if not ((classifier := report.summary.classifier) and classifier.negative):
        return None
    parts = classifier.false_positives, classifier.misses
    false_positives, misses = (Mistakes(*structs.astuple(it)) for it in parts)
    return Flagging(false_positives, misses, report.summary.confusion)
