"""The first run of a comparison, held as a few dozen bytes a case, and what may be one."""

from array import array
from collections import Counter
from functools import lru_cache

from msgspec import structs

from truegate.core.baseline import BaselinePin, Prior
from truegate.core.comparison import MOST_LISTED, Unpaired
from truegate.core.errors import Refused
from truegate.core.index import Index
from truegate.core.plan import Plan
from truegate.core.records import Row
from truegate.core.report import Report, Spend, Summary
from truegate.gate.verdict import NOT_EVIDENCE

_UNTRIED = Prior(0, 0)


class Baseline:
    """Ask it for the `prior` of each of the second run's cases, and then for its `pin`."""

    def __init__(self, report: Report) -> None:
        _check_usable(report)
        self._report = report
        self._places = Index()
        self._priors: list[Prior] = []
        self._hashes = array("q")
        # Recorded trials of one case can differ in what they expect.
        self._other_hashes: set[tuple[int, int]] = set()
        self._paired = False
        for row in report.rows:
            self._add(row)
        self._asked = bytearray(len(self._priors))

    def _add(self, row: Row) -> None:
        place, hashed = self._places.add(row.case_id, len(self._priors)), hash(row.case_hash)
        if place is None:
            place = len(self._priors)
            self._priors.append(_UNTRIED)
            self._hashes.append(hashed)
        elif hashed != self._hashes[place]:
            self._other_hashes.add((place, hashed))
        self._priors[place] = with_row(self._priors[place], row.status)

    def prior(self, case_id: str, case_hash: str) -> Prior | None:
        if (place := self._places.get(case_id)) is None:
            return None
        self._asked[place] = True
        prior, hashed = self._priors[place], hash(case_hash)
        if hashed != self._hashes[place] and (place, hashed) not in self._other_hashes:
            return structs.replace(prior, changed=True)
        self._paired |= not prior.skipped
        return prior

    def _check_graders(self, second: Plan) -> None:
        """Refuse a run whose rows were decided by another standard."""
        was, now = _deciding(self._report.plan), _deciding(second)
        if sorted(was.values()) != sorted(now.values()):
            names = sorted(name for name in was | now if was.get(name) != now.get(name))
            raise Refused(
                f"Run {self._report.run_id} had other graders ({', '.join(names)}), so a "
                "difference might be theirs and not the target's. Grade its answers with these "
                f"first: truegate regrade {self._report.run_id} --suite FILE"
            )

    def pin(self, second: Plan) -> BaselinePin:
        """Refuses a second run that it would mislead to compare."""
        report = self._report
        self._check_graders(second)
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
        )

    def _is_missing(self, place: int | None) -> bool:
        return place is not None and not (self._asked[place] or self._priors[place].skipped)

    def _missing_ids(self, count: int) -> list[str]:
        """Read again, since the index keeps no id."""
        ids: dict[str, None] = {}
        for row in self._report.rows if count else ():
            if self._is_missing(self._places.get(row.case_id)):
                ids[row.case_id] = None
                if len(ids) == count:
                    break
        return list(ids)

    def no_overlap(self) -> Refused:
        return Refused(
            f"Run {self._report.run_id} has no case in common with this one: cases pair by id, "
            "if their input, expected value and own graders are the same. Name a run of the same "
            "cases."
        )


@lru_cache(maxsize=4096)
def with_row(counts: Prior, status: str) -> Prior:
    """One more row of a case. Cached, so that the cases which did alike share one record."""
    return Prior(
        passed=counts.passed + (status == "pass"),
        rows=counts.rows + 1,
        indeterminate=counts.indeterminate + (status == "indeterminate"),
        skipped=counts.skipped or status == "skipped",
    )


def cost_per_row(summary: Summary, spend: Spend) -> float | None:
    return None if spend.cost_usd is None else spend.cost_usd / summary.counted


def _check_usable(report: Report) -> None:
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


def _deciding(plan: Plan) -> dict[str, str]:
    return {it["name"]: it["digest"] for it in plan.graders if not it.get("report_only")}
