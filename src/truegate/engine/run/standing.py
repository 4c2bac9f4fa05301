"""The status that a row's scores give it, where a budget on a mean may stand in for a grader."""

from collections.abc import Sequence

from msgspec import structs

from truegate.core.baseline import CaseCounts
from truegate.core.plan import Gate
from truegate.core.records import RowStatus, Score
from truegate.core.scores import ONLY_SCORED, criterion_statuses
from truegate.engine.run.grading import Check

_UNCHECKED = (
    "it gave a number, and nothing decides this case. Give the grader `min` or `max`, or give it a "
    "budget in `gate.metrics`"
)


def row_status(
    checks: Sequence[Check], scores: dict[str, Score], gate: Gate, prior: CaseCounts | None
) -> RowStatus:
    """A row that nothing could have failed gets indeterminate scores in place of its numbers."""
    found, idle, left_out = set[str](), [], False
    for grader, grade, local in checks:
        if grader.report_only or not (grade or local):
            left_out |= not grader.report_only
            continue
        score = scores[grader.name]
        if score.details and ONLY_SCORED in score.details and grader.name not in gate.metrics:
            idle.append(score)
        elif score.status == "fail" and gate.metrics and _is_stood_in_for(score, gate, prior):
            found.add("pass")
        else:
            found.add(score.status)
    if idle and not (found or left_out):
        for score in idle:
            scores[score.grader] = structs.replace(score, status="indeterminate", reason=_UNCHECKED)
        return "indeterminate"
    if "indeterminate" in found:
        return "indeterminate"
    return "fail" if "fail" in found else "pass" if found else "ungraded"


def _is_stood_in_for(score: Score, gate: Gate, prior: CaseCounts | None) -> bool:
    """A budget on the change from a baseline speaks only for the cases that it compares."""

    def has_a_budget(name: str) -> bool:
        if not (budget := gate.metrics.get(name)):
            return False
        compared = prior is not None and not prior.changed and name in dict(prior.means)
        return budget.is_absolute or (budget.is_relative and compared)

    failed = [name for name, status in criterion_statuses(score).items() if status != "pass"]
    return has_a_budget(score.grader) or (bool(failed) and all(map(has_a_budget, failed)))
