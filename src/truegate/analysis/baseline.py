"""The first run of a comparison, held as a few dozen bytes a case, and what may be one."""

from array import array
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from msgspec import structs

from truegate.analysis.identity import CaseIndex
from truegate.analysis.verdict import NOT_EVIDENCE
from truegate.core.baseline import BaselinePin, CaseCounts
from truegate.core.comparison import MOST_LISTED, Edit, Unpaired
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import as_text
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.report import Report, Spend, Summary
from truegate.core.rules import FIRST_RULES
from truegate.core.text import excerpt

_UNTRIED = CaseCounts(0, 0)
_MOST_EDITS = 20
_EDIT_CHARACTERS = 200


class Baseline:
    """Ask it for the `prior` of each of the second run's cases, and then for its `pin`.

    It is `blind` to a second run whose inputs are hidden under another key than its own.
    """

    def __init__(self, report: Report, *, blind: bool = False) -> None:
        check_usable(report)
        self.report = report
        self._blind = blind
        self._index = CaseIndex(report.rows)
        self._priors: list[CaseCounts] = []
        self._hashes = array("q")
        # Recorded trials of one case can differ in what they expect.
        self._other_hashes: set[tuple[int, int]] = set()
        self._sources: dict[str, dict[int, int]] = {}
        self._edited: dict[int | None, Row] = {}
        self._uncompared = 0
        self._paired = self._by_position = False
        for row in report.rows:
            self._add(row)
        self._asked = bytearray(len(self._priors))

    def _hash(self, row: Row) -> int:
        return hash(digest_value(row.expected) if self._blind else row.case_hash)

    def _add(self, row: Row) -> None:
        place, hashed = self._index.add(row), self._hash(row)
        if place == len(self._priors):
            self._priors.append(_UNTRIED)
            self._hashes.append(hashed)
            for path, digest in (row.source_hashes or {}).items():
                self._sources.setdefault(path, {})[place] = hash(digest)
        elif hashed != self._hashes[place]:
            self._other_hashes.add((place, hashed))
        self._priors[place] = with_row(self._priors[place], row.status)

    def place_of(self, row: Row) -> int | None:
        """Where the row's case stands among the baseline's."""
        self._by_position |= self._blind and bool(row.numbered)
        return self._index.by_id(row.case_id) if self._blind else self._index.find(row)

    def prior(self, row: Row) -> CaseCounts | None:
        if (place := self.place_of(row)) is None:
            self._uncompared += 1
            return None
        self._asked[place] = True
        prior = self._priors[place]
        if self._has_changed(place, row):
            prior = structs.replace(prior, changed=True)
            if len(self._edited) < _MOST_EDITS:
                self._edited.setdefault(place, row)
        self._paired |= not (prior.skipped or prior.changed)
        self._uncompared += not is_compared(prior)
        return prior

    def _has_changed(self, place: int, row: Row) -> bool:
        hashed = self._hash(row)
        if hashed != self._hashes[place] and (place, hashed) not in self._other_hashes:
            return True
        return not row.repeat and any(
            self._sources.get(path, {}).get(place, hash(digest)) != hash(digest)
            for path, digest in (row.source_hashes or {}).items()
        )

    def _check_graders(self, second: Plan) -> None:
        """Refuse a run whose rows were decided by another standard."""
        first = self.report.plan
        former = FIRST_RULES in (first.provenance.rules, second.provenance.rules)
        was, now = _deciding(first, former), _deciding(second, former)
        if sorted(was.values()) != sorted(now.values()):
            names = sorted(name for name in was | now if was.get(name) != now.get(name))
            raise Refused(
                f"Run {self.report.run_id} had other graders ({', '.join(names)}), so a "
                "difference might be theirs and not the target's. Grade its answers with these "
                f"first: truegate regrade {self.report.run_id} --suite FILE"
            )

    def pin(self, second: Plan) -> BaselinePin:
        """Refuses a second run that it would mislead to compare."""
        report = self.report
        self._check_graders(second)
        unchecked = self._blind and report.plan.dataset.digest != second.dataset.digest
        if unchecked and self._by_position:
            raise Refused(
                f"Run {report.run_id} hides its inputs, the dataset has changed since, and its "
                "cases have no ids to pair by. Give each an `id`, and make a new baseline."
            )
        if not self._paired:
            raise self.no_overlap()
        priors = Counter(it for at, it in enumerate(self._priors) if self._is_missing(at))
        return BaselinePin(
            run_id=report.run_id,
            digest=report.digest,
            suite=report.plan.suite,
            created_at=report.created_at,
            labels=report.labels,
            rules=report.plan.provenance.rules,
            cases=report.summary.cases,
            accuracy=report.summary.accuracy,
            cost_usd_per_row=cost_per_row(report.summary, report.spend),
            latency_p50_ms=report.summary.latency_ms.p50 or None,
            latency_p95_ms=report.summary.latency_ms.p95 or None,
            missing=Unpaired(priors.total(), self._missing_ids(min(priors.total(), MOST_LISTED))),
            missing_priors=list(priors.items()),
            edits=list(self._edits()),
            covers_all=not self._uncompared,
            inputs_compared=not unchecked,
        )

    def _is_missing(self, place: int | None) -> bool:
        return place is not None and not (self._asked[place] or self._priors[place].skipped)

    def _missing_ids(self, count: int) -> list[str]:
        """Read again, since the index keeps no id."""
        ids: dict[str, None] = {}
        for row in self.report.rows if count else ():
            if self._is_missing(self._index.by_id(row.case_id)):
                ids[row.case_id] = None
                if len(ids) == count:
                    break
        return list(ids)

    def _edits(self) -> Iterator[Edit]:
        left = dict(self._edited)
        hidden = self.report.plan.target["type"] == "policy"
        for before in self.report.rows if left else ():
            if after := left.pop(self._index.by_id(before.case_id), None):
                yield from _edits(before, after, hidden, with_input=not self._blind)

    def no_overlap(self) -> Refused:
        return Refused(
            f"Run {self.report.run_id} has no case in common with this one: cases pair by id, or "
            "without one by content, if all that they ask and expect is the same. Name a run of "
            "the same cases."
        )


def _edits(before: Row, after: Row, hidden: bool, *, with_input: bool) -> list[Edit]:
    if hidden and with_input and before.input != after.input:  # No hash of it is shown.
        return [Edit(after.case_id, "input", "", "")]
    then, now = (
        {**(it.source or {}), "input": with_input and it.input, "expected": it.expected}
        for it in (before, after)
    )
    return [
        Edit(after.case_id, name, *_around_the_change(as_text(then[name]), as_text(now[name])))
        for name in now
        if then.get(name, now[name]) != now[name]
    ] or [Edit(after.case_id, "graders", "", "")]


def _around_the_change(before: str, after: str) -> tuple[str, str]:
    pairs = enumerate(zip(before, after, strict=False))
    same = next((at for at, (one, other) in pairs if one != other), min(len(before), len(after)))
    if (start := same - 30) > 10:
        before, after = f"...{before[start:]}", f"...{after[start:]}"
    return excerpt(before, _EDIT_CHARACTERS), excerpt(after, _EDIT_CHARACTERS)


def is_compared(prior: CaseCounts | None) -> bool:
    """Whether the baseline has a result that a failure now can be held to."""
    if not prior or prior.skipped or prior.indeterminate == prior.rows:
        return False
    return not prior.changed or prior.passed == prior.rows - prior.indeterminate


@lru_cache(maxsize=4096)
def with_row(counts: CaseCounts, status: str) -> CaseCounts:
    """One more row of a case. Cached, so that the cases which did alike share one record."""
    return CaseCounts(
        passed=counts.passed + (status == "pass"),
        rows=counts.rows + 1,
        indeterminate=counts.indeterminate + (status == "indeterminate"),
        skipped=counts.skipped or status == "skipped",
    )


def cost_per_row(summary: Summary, spend: Spend) -> float | None:
    return None if spend.cost_usd is None else spend.cost_usd / summary.counted


def check_usable(report: Report) -> None:
    if labels := [label for label in report.labels if label in NOT_EVIDENCE]:
        raise Refused(
            f"Run {report.run_id} is labelled {labels[0]}, so it is not evidence and never a "
            "baseline. Name another run."
        )
    if report.status == "stopped":
        raise Refused(
            f"Run {report.run_id} stopped before its last row, so any run would look good beside "
            f"it. Finish it first: truegate resume {report.run_id}"
        )


def _deciding(plan: Plan, former: bool) -> dict[str, str]:
    graders = (it for it in plan.graders if not it.get("report_only"))
    return {it["name"]: (former and it.get("former_digest")) or it["digest"] for it in graders}
