"""The first run of a comparison, held as a few dozen bytes a case, and what may be one."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec import structs

from truegate.analysis import graders_in_common
from truegate.analysis.graders_in_common import GraderChanges, Graders, deciding
from truegate.analysis.identity import CaseIndex
from truegate.analysis.metrics import CaseMeans, Metrics, scores_of, stood_in_for
from truegate.analysis.verdict import NOT_EVIDENCE
from truegate.core.baseline import BaselinePin, CaseCounts
from truegate.core.comparison import MOST_LISTED, Edit, Unpaired
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import as_text
from truegate.core.plan import Gate, Plan
from truegate.core.records import Row
from truegate.core.report import Report, Spend, Summary
from truegate.core.rules import FIRST_RULES, RULES
from truegate.core.text import excerpt

_UNTRIED = CaseCounts(0, 0)
_MOST_EDITS = 20
_EDIT_CHARACTERS = 200


class Baseline:
    """Ask it for the `prior` of each of the second run's cases, and then for its `pin`.

    `priors` are how its own cases did, on the graders that the second run has too.
    """

    def __init__(
        self, name: str, priors: list[CaseCounts], graders: GraderChanges, *, sampled: bool
    ) -> None:
        self.name = name
        self.sampled = sampled
        self._priors = priors
        self.graders = graders
        self._asked = bytearray(len(priors))
        self._spared: set[int] = set()
        self._measured: set[str] = set()
        self._uncompared = 0
        self._paired = False

    def place_of(self, row: Row) -> int | None:
        """Where the row's case stands among the baseline's."""
        raise NotImplementedError

    def _has_changed(self, place: int, row: Row) -> bool:
        raise NotImplementedError

    def _means(self, place: int) -> Mapping[str, float]:
        """Of the metrics that the second run has too."""
        raise NotImplementedError

    def _ids(self) -> Iterator[tuple[int | None, str]]:
        """The place and id of each of its cases, at least once."""
        raise NotImplementedError

    def _described(self, second: Plan) -> BaselinePin:
        """All of its pin that does not depend on which cases were asked for."""
        raise NotImplementedError

    def prior(self, row: Row) -> CaseCounts | None:
        if (place := self.place_of(row)) is None:
            self._uncompared += 1
            return None
        self._asked[place] = True
        prior = self._priors[place]
        if self._has_changed(place, row):
            prior = structs.replace(prior, changed=True)
        self._paired |= not (prior.skipped or prior.changed)
        self._uncompared += not is_compared(prior)
        if not (means := self._means(place)):
            return prior
        self._measured.update(means)
        return structs.replace(prior, means=tuple(means.items()))

    def spare(self, row: Row) -> None:
        """Note a case that the suite still has. If the run leaves it out, it is not missed."""
        if (place := self.place_of(row)) is not None and not self._asked[place]:
            self._spared.add(place)

    def spare_all(self) -> None:
        self._spared = {place for place, asked in enumerate(self._asked) if not asked}

    def pin(self, second: Plan) -> BaselinePin:
        """Refuses a second run that it would mislead to compare."""
        described = self._described(second)
        if not self._paired:
            raise self.no_overlap()
        missing = Counter(it for at, it in enumerate(self._priors) if self._is_missing(at))
        counts, trials = Counter(self._priors), Counter[int]()
        for prior, count in counts.items():
            trials[prior.rows] += count
        return structs.replace(
            described,
            cases=len(self._priors) - len(self._spared),
            left_out=len(self._spared),
            missing=Unpaired(missing.total(), self._missing_ids(min(missing.total(), MOST_LISTED))),
            missing_priors=list(missing.items()),
            covers_all=not (self._uncompared or self.graders.new),
            new_graders=self.graders.new,
            dropped_graders=self.graders.dropped,
            unsteady=sum(count for it, count in counts.items() if it.passed and not it.is_steady),
            trials=trials.most_common(1)[0][0],
            metrics=sorted(self._measured),
        )

    def _is_missing(self, place: int | None) -> bool:
        if place is None or place in self._spared:
            return False
        return not (self._asked[place] or self._priors[place].skipped)

    def _missing_ids(self, count: int) -> list[str]:
        ids: dict[str, None] = {}
        for place, case_id in self._ids() if count else ():
            if self._is_missing(place):
                ids[case_id] = None
                if len(ids) == count:
                    break
        return list(ids)

    def no_overlap(self) -> Refused:
        return Refused(
            f"{self.name} has no case in common with this one: cases pair by id, or without one by "
            "content, if all that they ask and expect is the same.",
            "Name a run of the same cases, or start afresh with --no-baseline.",
        )


class RunBaseline(Baseline):
    """A report as the baseline of a run with these `graders`, which began under these `rules`.

    It is `blind` to a second run whose inputs are hidden under another key than its own.
    """

    def __init__(
        self,
        report: Report,
        graders: Graders,
        gate: Gate,
        rules: int = RULES,
        *,
        blind: bool = False,
    ) -> None:
        check_usable(report)
        name, first = f"Run {report.run_id}", report.plan
        former = FIRST_RULES in (first.provenance.rules, rules)
        remedy = (
            f"Grade its answers with these first: truegate regrade {report.run_id} --suite FILE"
        )
        was, now = (deciding(it, former=former) for it in (first.graders, graders))
        changes = graders_in_common.changes(was, now, name, remedy)
        self._report = report
        self._blind = blind
        self._index = CaseIndex(report.rows)
        self._hashes = array("q")
        # Recorded trials of one case can differ in what they expect.
        self._other_hashes: set[tuple[int, int]] = set()
        self._sources: dict[str, dict[int, int]] = {}
        self._edited: dict[int | None, Row] = {}
        self._by_position = False
        then = {
            it["name"]: (former and it.get("former_digest")) or it["digest"] for it in first.graders
        }
        scores = scores_of(graders, gate, former=former)
        shared = [
            it
            for it in scores
            if it.digest in (then.get(it.name), then.get(it.name.rpartition(".")[0]))
        ]
        self._case_means = CaseMeans(Metrics(shared))
        priors = list[CaseCounts]()
        dropped = graders_in_common.left_out([*changes.dropped, *stood_in_for(gate)], first.graders)
        for row in report.rows:
            if (place := self._add(row)) == len(priors):
                priors.append(_UNTRIED)
            priors[place] = with_row(priors[place], graders_in_common.status_without(row, dropped))
            self._case_means.add(place, row)
            if row.status == "fail":
                names = (it.grader for it in row.scores if it.status == "fail")
                priors[place] = _failed_by(priors[place], *names)
        super().__init__(name, priors, changes, sampled=first.selection.seed is not None)

    def _means(self, place: int) -> Mapping[str, float]:
        return self._case_means.of(place)

    def _hash(self, row: Row) -> int:
        return hash(digest_value(row.expected) if self._blind else row.case_hash)

    def _add(self, row: Row) -> int:
        place, hashed = self._index.add(row), self._hash(row)
        if place == len(self._hashes):
            self._hashes.append(hashed)
            for path, digest in (row.source_hashes or {}).items():
                self._sources.setdefault(path, {})[place] = hash(digest)
        elif hashed != self._hashes[place]:
            self._other_hashes.add((place, hashed))
        return place

    def place_of(self, row: Row) -> int | None:
        self._by_position |= self._blind and bool(row.numbered)
        return self._index.by_id(row.case_id) if self._blind else self._index.find(row)

    def _has_changed(self, place: int, row: Row) -> bool:
        hashed = self._hash(row)
        changed = hashed != self._hashes[place] and (place, hashed) not in self._other_hashes
        changed |= not row.repeat and any(
            self._sources.get(path, {}).get(place, hash(digest)) != hash(digest)
            for path, digest in (row.source_hashes or {}).items()
        )
        if changed and len(self._edited) < _MOST_EDITS:
            self._edited.setdefault(place, row)
        return changed

    def _ids(self) -> Iterator[tuple[int | None, str]]:
        """Read again, since the index keeps no id."""
        return ((self._index.by_id(row.case_id), row.case_id) for row in self._report.rows)

    def _described(self, second: Plan) -> BaselinePin:
        report = self._report
        unchecked = self._blind and report.plan.dataset.digest != second.dataset.digest
        if unchecked and self._by_position:
            raise Refused(
                f"Run {report.run_id} hides its inputs, the dataset has changed since, and its "
                "cases have no ids to pair by.",
                "Give each an `id`, and make a new baseline.",
            )
        regressions, drop = _tolerated(report)
        return BaselinePin(
            run_id=report.run_id,
            digest=report.digest,
            suite=report.plan.suite,
            name=report.plan.name,
            created_at=report.created_at,
            labels=report.labels,
            rules=report.plan.provenance.rules,
            accuracy=report.summary.accuracy,
            cost_usd_per_row=cost_per_row(report.summary, report.spend),
            latency_p50_ms=report.summary.latency_ms.p50 or None,
            latency_p95_ms=report.summary.latency_ms.p95 or None,
            edits=list(self._edits()),
            inputs_compared=not unchecked,
            tolerated_regressions=regressions,
            tolerated_drop=drop,
        )

    def _edits(self) -> Iterator[Edit]:
        left = dict(self._edited)
        hidden = self._report.plan.target["type"] == "policy"
        for before in self._report.rows if left else ():
            if after := left.pop(self._index.by_id(before.case_id), None):
                yield from _edits(before, after, hidden, with_input=not self._blind)


def _tolerated(report: Report) -> tuple[int, float]:
    """The cases and the points that its budgets let it lose, and that it has not won back.

    To name a blocked run as a baseline is to accept what it lost.
    """
    found, gate = report.comparison, report.plan.gate
    if not found or report.verdict == "blocked":
        return 0, 0
    gated = found.gated
    cases = gated.tolerated_regressions + gated.regressed if gate.max_regressions else 0
    drop = gated.tolerated_drop - gated.difference if gate.max_drop else 0
    return max(cases - found.improved, 0), max(drop, 0)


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
        failed=counts.failed,
    )


@lru_cache(maxsize=4096)
def _failed_by(counts: CaseCounts, *graders: str) -> CaseCounts:
    return structs.replace(counts, failed=tuple(sorted({*counts.failed, *graders})))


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
