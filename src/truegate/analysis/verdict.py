"""The verdict: each budget of a gate is one function that yields the reasons to block."""

from collections.abc import Iterator, Sequence

from truegate.analysis.confusion import Labelling
from truegate.analysis.findings import points, signed, signed_span
from truegate.analysis.metric_budgets import broken_budgets
from truegate.analysis.seeding import SEEDED, seeded_reason
from truegate.analysis.worse import named, not_rerun, worse
from truegate.core.comparison import Comparison
from truegate.core.errors import suggest
from truegate.core.labels import label_of
from truegate.core.plan import Gate, Plan
from truegate.core.report import Reason, Summary, Verdict
from truegate.core.settings import Origin
from truegate.core.stopping import Settlement
from truegate.core.text import counted, percent

Reasons = Iterator[Reason]

# A run with one of these labels is advisory at best.
CAVEATS = {
    "recorded": "The answers are recorded, so this says nothing of the code as it is now.",
    "diagnostic": "This is a diagnostic run. It is not evidence.",
}
# A run or a gate with one of these is never a baseline, and never bundled.
NOT_EVIDENCE = ("diagnostic", SEEDED)

# The label of a run on part of its suite.
PARTIAL = "partial"
# And of one that took calls from other runs.
REUSED = "reused"
# And of one whose model calls were answered from a file.
REPLAYED = "replayed"

_ERROR_BUDGETS = ("max_false_positive_rate", "max_miss_rate")
BASELINE_BUDGETS = ("block_if_worse", "max_drop", "max_regressions")
# With none of these, every row must pass.
_QUALITY_BUDGETS = ("min_accuracy", "min_pass_hat_k", *_ERROR_BUDGETS, *BASELINE_BUDGETS)
_NEED_EVERY_ROW = (
    *("min_pass_hat_k", *_ERROR_BUDGETS),
    *("block_if_worse", "max_regressions", "max_p95_latency_ms", "metrics"),
)
_NO_PAIRS = "No case ran unchanged both here and in the baseline."


def check_measurable(plan: Plan, origin: Origin) -> None:
    """Refuse, before any call, a budget that no result of this plan could measure."""
    for name in _set(plan.gate, BASELINE_BUDGETS) if not plan.baseline else ():
        raise origin.refuse(
            ("gate", name),
            "this budget compares the run with an earlier one. Add --baseline RUN, give the suite "
            "a `baseline` file, or make the first run with --no-baseline.",
        )
    if plan.stop_early and least_accuracy(plan.gate) is None and plan.gate.max_drop is None:
        message = "--stop-early settles min_accuracy and max_drop. Set one, or run every case."
        raise origin.refuse(("gate",), message)
    labelling = Labelling.of(plan)
    negative = label_of(labelling.negative) if labelling else None
    for name in _ERROR_BUDGETS:
        if getattr(plan.gate, name) is not None and not negative:
            raise origin.refuse(
                ("gate", name),
                "this budget needs a `label` grader that names the benign label. "
                "Give the suite's `graders` one, such as {type: label, negative: allow}.",
            )
    labels = list(filter(None, map(label_of, labelling.labels))) if labelling else []
    if negative and labels and negative.casefold() not in map(str.casefold, labels):
        message = f"the negative label {negative!r} is not among the labels."
        raise origin.refuse(("graders",), f"{message} {suggest(negative, labels)}")


def _set(gate: Gate, names: Sequence[str]) -> list[str]:
    given = {name: getattr(gate, name) for name in names}
    return [name for name, it in given.items() if it is not None and it is not False and it != {}]


def needs_baseline(gate: Gate) -> bool:
    return bool(_set(gate, BASELINE_BUDGETS)) or any(it.is_relative for it in gate.metrics.values())


def need_every_row(plan: Plan) -> list[str]:
    """The budgets that no part of a run shows to be kept. With one, it can only block early."""
    names = (*_NEED_EVERY_ROW, "max_drop") if plan.cluster_by else _NEED_EVERY_ROW
    if plan.baseline and not plan.baseline.covers_all and plan.gate.min_accuracy is None:
        names = (*_NEED_EVERY_ROW, "max_drop")  # Any case that it is silent on must pass.
    return _set(plan.gate, names)


def decide(
    gate: Gate,
    summary: Summary,
    labels: Sequence[str],
    stopped: Reason | None,
    comparison: Comparison | None = None,
    settlement: Settlement | None = None,
    unsettled: str = "could not be rerun",
    others: Sequence[Reason] = (),
) -> tuple[Verdict, list[Reason]]:
    """`stopped` is why the run ended before its last row, if it did.

    A `settlement` speaks for `min_accuracy` and `max_drop`, since it is about all the cases.
    `unsettled` says why a regression that reruns have not settled had no more of them.
    `others` are further reasons to block.
    """
    blocking = [stopped, *others] if stopped else [*others]
    if not summary.rows:
        blocking.append(Reason("no_cases", "No case ran."))
    if gate.block_if_worse:
        blocking += worse(comparison) if comparison else [Reason("block_if_worse", _NO_PAIRS)]
    blocking += _indeterminate(gate, summary)
    if settlement:
        blocking += _settled(gate, summary, comparison, settlement)
    else:
        blocking += [*_accuracy(gate, summary), *_drop(gate, comparison)]
    blocking += [*_regressions(gate, comparison), *_unexcused(gate, comparison)]
    blocking += [reason for budget in _BUDGETS for reason in budget(gate, summary)]
    blocking += broken_budgets(gate, summary, comparison)
    if gate.require_live and "recorded" in labels:
        blocking.append(Reason("require_live", "The gate needs live answers; these are recorded."))
    elif gate.require_live and REUSED in labels:
        blocking.append(Reason("require_live", "The gate needs live calls, and some were reused."))
    elif gate.require_live and REPLAYED in labels:
        blocking.append(Reason("require_live", "The gate needs live calls; these were replayed."))
    if comparison and not blocking:  # Else the verdict was certain, and needed no reruns.
        blocking += not_rerun(comparison, unsettled)
    if SEEDED in labels:
        blocking.append(seeded_reason(blocking, summary))
    caveats = [Reason(label, CAVEATS[label]) for label in labels if label in CAVEATS]
    verdict: Verdict = "blocked" if blocking else "advisory" if caveats else "passed"
    return verdict, blocking + caveats


def _indeterminate(gate: Gate, summary: Summary) -> Reasons:
    errors, rate = summary.indeterminate, gate.max_indeterminate_rate
    found = f"{errors:,} of {counted(summary.counted, 'row')} could not be answered or graded"
    most = 0 if gate.max_indeterminate is None and rate is None else gate.max_indeterminate
    if most is not None and errors > most:
        yield Reason("max_indeterminate", f"{found}; the gate allows {most:,}.")
    if rate is not None and errors and errors / summary.counted > rate:
        yield Reason("max_indeterminate_rate", f"{found}; the gate allows {percent(rate)}.")


def least_accuracy(gate: Gate) -> float | None:
    return gate.min_accuracy if _set(gate, _QUALITY_BUDGETS) else 1.0


def _accuracy(gate: Gate, summary: Summary) -> Reasons:
    least = least_accuracy(gate)
    # Rows that no judge saw might all have passed. The rest can still break the budget.
    best = summary.passed + summary.ungraded
    if least is None or not summary.rows:
        return
    accuracy = best / summary.rows if summary.accuracy is None else summary.accuracy
    if accuracy < least:
        at_most = "at most " * bool(summary.ungraded)
        weighted = ", weighted" * (accuracy != best / summary.rows)
        yield Reason(
            "min_accuracy",
            f"Accuracy is {at_most}{percent(accuracy)} ({best:,} of {summary.rows:,}{weighted}); "
            f"the gate needs {percent(least)}.",
        )


def _settled(
    gate: Gate, summary: Summary, comparison: Comparison | None, settlement: Settlement
) -> Reasons:
    if "min_accuracy" in settlement.broken:
        yield Reason(
            "min_accuracy",
            f"Accuracy over all the cases is under the {percent(least_accuracy(gate) or 0)} that "
            f"the gate needs: {summary.passed:,} of {counted(summary.counted, 'row')} passed.",
        )
    if "max_drop" in settlement.broken:
        yield Reason(
            "max_drop",
            f"A regression: over all the cases, the drop from the baseline is more than the "
            f"{points(gate.max_drop or 0)} that the gate allows.{_unpaired(comparison)}",
        )


def _drop(gate: Gate, comparison: Comparison | None) -> Reasons:
    if (most := gate.max_drop) is None:
        return
    if not comparison:
        yield Reason("max_drop", _NO_PAIRS)
        return
    gated = comparison.gated
    if gated.interval[0] - gated.tolerated_drop >= -most:
        return
    found = (
        f"the change from the baseline is {signed(gated.difference)} points (95% interval "
        f"{signed_span(gated.interval)}), which does not rule out a drop of {points(most)}."
        f"{_unpaired(comparison)}"
    )
    if gated.interval[0] >= -most:
        lost = f"The baseline had already lost {points(gated.tolerated_drop)} on its own"
        yield Reason("max_drop", f"{lost}, and {found}")
    elif gated.interval[1] < 0:
        yield Reason("max_drop", f"A regression: {found}")
    else:
        yield Reason(
            "max_drop",
            f"Too few cases ({gated.cases:,}) to tell: {found} Add cases, or for a small suite "
            "use max_regressions.",
        )


def _regressions(gate: Gate, comparison: Comparison | None) -> Reasons:
    if (most := gate.max_regressions) is None:
        return
    if not comparison:
        yield Reason("max_regressions", _NO_PAIRS)
        return
    gated = comparison.gated
    earlier = max(gated.tolerated_regressions - comparison.improved, 0) if gated.regressed else 0
    if gated.regressed + earlier > most:
        also = f", which had itself lost {earlier:,}" * bool(earlier)
        yield Reason(
            "max_regressions",
            f"{counted(gated.regressed, 'case')} did worse than in the baseline{also}; the "
            f"gate allows {most:,}.{_unpaired(comparison)}",
        )


def _unexcused(gate: Gate, comparison: Comparison | None) -> Reasons:
    """A budget against the baseline lifts "every row must pass" only where it has a result."""
    if not (comparison and _set(gate, BASELINE_BUDGETS)) or gate.min_accuracy is not None:
        return
    if count := (cases := comparison.gated.unexcused).count:
        names = named(cases.ids, count)
        yield Reason(
            "not_in_baseline",
            f"{counted(count, 'case')} with no result in the baseline did not pass: {names}. A "
            "case that is new, edited or ended there in an error must pass, unless min_accuracy "
            "is set.",
        )
    if count := (cases := comparison.gated.failing_new_graders).count:
        yield Reason(
            "new_grader",
            f"{counted(count, 'case')} failed a grader that the baseline did not have "
            f"({named(comparison.new_graders)}): {named(cases.ids, count)}. A new or edited grader "
            "must pass, unless min_accuracy is set.",
        )


def _unpaired(comparison: Comparison | None) -> str:
    missing = comparison.only_in_first.count if comparison else 0
    changed = comparison.changed.count if comparison else 0
    lacking = f" This run lacks {counted(missing, 'baseline case')}, counted as failed."
    edited = f" Losses, but no gains, are counted in {counted(changed, 'changed case')}."
    return lacking * bool(missing) + edited * bool(changed)


def _reliability(gate: Gate, summary: Summary) -> Reasons:
    if gate.min_pass_hat_k is not None and summary.pass_hat_k:
        k = max(summary.pass_hat_k, key=int)
        if round(summary.pass_hat_k[k], 12) < gate.min_pass_hat_k:
            yield Reason(
                "min_pass_hat_k",
                f"pass^{k} is {percent(summary.pass_hat_k[k])}; "
                f"the gate needs {percent(gate.min_pass_hat_k)}.",
            )


def _errors(gate: Gate, summary: Summary) -> Reasons:
    found = summary.classifier
    for code, name, part, needed in (
        ("max_false_positive_rate", "false-positive", found and found.false_positives, "the"),
        ("max_miss_rate", "miss", found and found.misses, "any but the"),
    ):
        if (most := getattr(gate, code)) is None:
            continue
        if part and part.rate is not None:
            if part.rate > most:
                yield Reason(
                    code,
                    f"The {name} rate is {percent(part.rate)} ({part.count:,} of {part.of:,}); "
                    f"the gate allows {percent(most)}.",
                )
        elif found and found.negative:
            why = f"no case expects {needed} label {found.negative!r}"
            yield Reason(code, f"The {name} rate cannot be measured: {why}.")
        else:
            why = "no case or answer has the `negative` label. Correct it, or list it in `labels`"
            yield Reason(code, f"The {name} rate cannot be measured: {why}.")


def _latency(gate: Gate, summary: Summary) -> Reasons:
    most, p95 = gate.max_p95_latency_ms, summary.latency_ms.p95
    if most is not None and not 0 < p95 <= most:
        found = f"p95 latency is {p95:,.1f} ms" if p95 else "No latency was measured"
        yield Reason("max_p95_latency_ms", f"{found}; the gate allows {most:,.1f} ms.")


def _critical(gate: Gate, summary: Summary) -> Reasons:
    for name in gate.critical:
        if not (category := summary.categories.get(name)):
            yield Reason("critical", f"The critical category {name!r} has no case in this run.")
        elif missed := category.failed + category.indeterminate:
            yield Reason(
                "critical",
                f"{missed:,} of {counted(category.rows, 'row')} did not pass in the critical "
                f"category {name!r}.",
            )


_BUDGETS = (_reliability, _errors, _latency, _critical)
