"""From rows to summary, comparison and verdict. Writing a report and verifying one both use it."""

from collections.abc import Iterator

from msgspec import structs

from truegate.analysis.findings import edited, hidden_inputs, other_graders, other_rules
from truegate.analysis.metric_budgets import budget_notes
from truegate.analysis.pairing import Pairing
from truegate.analysis.regressions import Regressions
from truegate.analysis.stopping import StoppingRule
from truegate.analysis.summary import Tally
from truegate.analysis.verdict import PARTIAL, decide
from truegate.analysis.weights import Weights
from truegate.core.comparison import Comparison
from truegate.core.plan import Plan, Selection
from truegate.core.records import Row
from truegate.core.report import Head, Reason, Spend, Summary
from truegate.core.stopping import Settlement
from truegate.core.text import counted

RERUNS_CAPPED = "reruns_capped"
UNCALLED = "rows_without_calls"

_BYPASSED = Reason(
    "no_model_calls",
    "Indeterminate: no trial made a model call through the proxy, so its calls may have gone round "
    "it, unmetered. Have the agent take its address from the environment.",
)


class ReportBuilder:
    """`add` takes each row in planned order. `settled` says that the run stopped early."""

    def __init__(self, plan: Plan, *, settled: bool) -> None:
        self._plan = plan
        self._tally = Tally(plan)
        pin, self._pairing = plan.baseline, None
        self.regressions = Regressions(plan, pin) if pin and plan.gate.block_if_worse else None
        if pin:
            self._pairing = Pairing(plan, pin.new_graders, self.regressions, settled=settled)
        self._rule = StoppingRule(plan) if settled and plan.stop_early else None
        self._skipped_too_soon = False
        # Of the rows that went through the proxy, those with a model call, and those without.
        self._called = self._uncalled = 0
        is_plain = not (self._pairing or self._rule or plan.target.get("proxy"))
        self.add = self._tally.add if is_plain else self._add

    def _add(self, row: Row) -> None:
        self._called += bool(row.model_calls)
        self._uncalled += row.model_calls is not None and not (row.model_calls or row.error)
        self._tally.add(row)
        if self._pairing:
            self._pairing.add(row, row.baseline or None)
        if self._rule:
            self._skipped_too_soon |= row.status == "skipped" and not self._rule.settlement
            self._rule.add(row.status, row.baseline or None, row)

    def summary(self) -> Summary:
        summary = self._tally.summary()
        return self._rule.added_to(summary) if self._rule and summary.counted else summary

    def decided(self, head: Head, stopped: Reason | None) -> Head:
        """`head`, which has this summary, with its comparison, settlement and verdict.

        The verdict's reasons go before those that it has.
        """
        plan, summary = self._plan, head.summary
        settlement = self._settlement(head.spend)
        comparison = None
        if self._pairing and plan.baseline:
            comparison = self._pairing.comparison(plan.baseline, head)
        if comparison and self.regressions:
            comparison = _with_reruns(comparison, self.regressions, head)
        bypassed = [_BYPASSED] if self._uncalled and not self._called else []
        verdict, reasons = decide(
            plan.gate,
            summary,
            head.labels,
            stopped,
            comparison,
            settlement,
            _unsettled(head),
            bypassed,
        )
        if self._uncalled and self._called:
            rows = counted(self._uncalled, "row")
            reasons.append(Reason(UNCALLED, f"{rows} made no model call through the proxy."))
        reasons += [*budget_notes(plan.gate, comparison), *_coverage(plan.selection)]
        reasons += _disclosures(comparison) if comparison else ()
        if settlement and plan.stop_early:
            reasons.append(_saving(settlement, summary, plan.stop_early.error_rate))
        reasons += head.reasons
        return structs.replace(
            head, verdict=verdict, reasons=reasons, comparison=comparison, settlement=settlement
        )

    def _settlement(self, spend: Spend) -> Settlement | None:
        rule, planned = self._rule, self._plan.stop_early
        if not (rule and planned and rule.settlement) or self._skipped_too_soon:
            return None
        made = spend.answer_calls + spend.judge_calls - spend.retries
        return structs.replace(rule.settlement, calls_saved=max(planned.calls - made, 0))


def _with_reruns(comparison: Comparison, regressions: Regressions, head: Head) -> Comparison:
    regressions.count(head.reruns)
    found = regressions.found()
    return structs.replace(
        comparison,
        regressions=found,
        confirmed=[it.case_id for it in found if it.finding == "confirmed"],
        flaky=[it.case_id for it in found if it.finding == "flaky"],
        blind_spot=regressions.blind_spot(comparison.cases, comparison.detectable),
    )


def _unsettled(head: Head) -> str:
    allowance = head.plan.reruns.allowance if head.plan.reruns else 0
    if len(head.reruns) >= allowance:
        return f"the allowance of {counted(allowance, 'rerun')} is spent"
    if any(it.code == RERUNS_CAPPED for it in head.reasons):
        return "a cap left no room for more reruns"
    return "the reruns ended in errors"


def _coverage(selection: Selection) -> Iterator[Reason]:
    """How much of the suite a verdict is about, unless it is all of it."""
    if selection.of is None or selection.cases >= selection.of:
        return
    part = selection.share()
    weighted = f" Rates weigh each {selection.by} by its size." * bool(Weights(selection))
    if not selection.is_partial:
        yield Reason("sample", f"This is a sample: {part}.{weighted}")
        return
    stood_for = sum(stratum.cases for stratum in selection.strata)
    sampled = f", a sample of {stood_for:,}" * (stood_for > selection.cases)
    yield Reason(PARTIAL, f"Partial: {part}{sampled}. It says nothing of the rest.{weighted}")


def _disclosures(comparison: Comparison) -> Iterator[Reason]:
    """What a reader must know of the baseline. None of it blocks."""
    baseline = comparison.first
    if changed := comparison.changed.count:
        listed = f" ({edits})" if (edits := edited(comparison)) else ""
        yield Reason(
            "changed_cases", f"{counted(changed, 'case')} changed since the baseline{listed}."
        )
    if (new := comparison.only_in_second.count) > comparison.cases / 2:
        covered = f"{comparison.cases:,} of {counted(comparison.cases + new, 'case')}"
        yield Reason("baseline_partial", f"The comparison with the baseline covers only {covered}.")
    if note := other_graders(comparison):
        yield Reason("changed_graders", note)
    if note := hidden_inputs(comparison):
        yield Reason("baseline_hidden", note)
    if note := other_rules(comparison):
        yield Reason("baseline_rules", note)
    if "recorded" in baseline.labels:
        message = f"The baseline, {baseline.title}, is of recorded answers, not live ones."
        yield Reason("baseline_recorded", message)
    if baseline.indeterminate:
        errors = counted(baseline.indeterminate, "indeterminate row")
        yield Reason(
            "baseline_indeterminate",
            f"The baseline has {errors}. An error there excuses no failure here.",
        )


def _saving(settlement: Settlement, summary: Summary, error_rate: float) -> Reason:
    how = "for certain" if settlement.certain else f"at an error rate of {error_rate * 100:g}%"
    saved = f", which saved {settlement.calls_saved:,} paid calls" * bool(settlement.calls_saved)
    return Reason(
        "settled",
        f"The verdict was settled {how} after {settlement.cases:,} of {summary.cases:,} cases. "
        f"Rows skipped: {summary.skipped:,}{saved}. max_indeterminate covered only the rows that "
        f"ran ({summary.counted:,}).",
    )
