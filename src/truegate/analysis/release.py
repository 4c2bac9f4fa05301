"""The verdict on a release, from its lanes and checks. `verify` calls the same two functions."""

from collections.abc import Iterator, Mapping

from truegate.analysis.metric_budgets import NOT_COMPARED, WITHIN_NOISE
from truegate.analysis.report_builder import UNCALLED
from truegate.analysis.seeding import NOT_CAUGHT, SEEDED, seeded_reason, slipped_through
from truegate.analysis.verdict import CAVEATS, PARTIAL, REPLAYED, REUSED
from truegate.core.release import CheckResult, LaneResult
from truegate.core.report import Reason, Report, Verdict
from truegate.core.text import counted

Lanes = Mapping[str, LaneResult]
Reasons = Iterator[Reason]

# Reasons that describe a run, and block nothing.
_NOTES = {"recorded", "diagnostic", "retried_errors", "cap_exceeded", "earlier_rules", "settled"}
_NOTES |= {"baseline_recorded", "baseline_indeterminate", "baseline_rules", "baseline_hidden"}
# And those of them that the gate's verdict repeats, since they say what it covers.
_COVERAGE = {PARTIAL, "sample", "changed_cases", "changed_graders", "baseline_partial"}
_COVERAGE |= {WITHIN_NOISE, NOT_COMPARED, UNCALLED}
_NOTES |= {*_COVERAGE, REUSED, REPLAYED}


def lane_result(report: Report, suite: str, *, critical: bool, optional: bool) -> LaneResult:
    summary, verdict = report.summary, report.verdict
    reasons = [it for it in report.reasons if it.code not in (SEEDED, NOT_CAUGHT)]
    if critical and (missed := summary.failed + summary.indeterminate):
        message = f"{missed:,} of {counted(summary.rows, 'row')} did not pass in a critical lane."
        verdict, reasons = "blocked", [Reason("critical", message), *reasons]
    if SEEDED in report.labels:  # Asked again, since `critical` can catch what the suite allows.
        reasons.append(seeded_reason([it for it in reasons if it.code not in _NOTES], summary))
    return LaneResult(
        suite=suite,
        critical=critical,
        optional=optional,
        simulated="recorded" in report.labels,
        verdict=verdict,
        reasons=reasons,
        run_id=report.run_id,
        summary=summary,
        spend=report.spend,
        digest=report.digest,
    )


def release_labels(reports: Mapping[str, Report], *, seeded: bool = False) -> list[str]:
    """A gate is `seeded` even where the lane to be seeded could not run."""
    labels = {label for report in reports.values() for label in report.labels}
    labels |= {REUSED for report in reports.values() if report.plan.reuse_days}
    return sorted(labels | {SEEDED} if seeded else labels)


def decide_release(
    lanes: Lanes,
    checks: Mapping[str, CheckResult],
    artifacts: Mapping[str, str | None],
    labels: list[str],
    *,
    require_live: bool,
) -> tuple[Verdict, list[Reason]]:
    """The reasons that block come first, then those that make it advisory, then the rest."""
    required = {name: lane for name, lane in lanes.items() if not lane.optional}
    blocking = [*_seeding(required)] if SEEDED in labels else []
    blocking += [*_blocked(required), *_failed(checks), *_missing(artifacts)]
    if not blocking and any(it.code == "interrupted" for at in lanes.values() for it in at.reasons):
        blocking.append(Reason("interrupted", "The gate was interrupted."))
    if not blocking and not any(lane.run_id for lane in lanes.values()):
        blocking.append(Reason("no_cases", "No lane ran."))
    if require_live and (names := [name for name, lane in required.items() if lane.simulated]):
        message = (
            f"The gate needs live answers, and these lanes are simulated: {', '.join(names)}. Add "
            "--runner MODULE:NAME; or for an advisory verdict, give the release file "
            "`require_live: false`, without --require-live."
        )
        blocking.append(Reason("require_live", message))
    elif require_live and (REUSED in labels or REPLAYED in labels):
        flag = "--reuse" if REUSED in labels else "--replay"
        message = (
            f"The gate needs live calls. Remove {flag}; or for an advisory verdict, give the "
            "release file `require_live: false`, without --require-live."
        )
        blocking.append(Reason("require_live", message))
    caveats = [*_caveats(lanes, labels)]
    notes = [
        Reason("optional_lane", f"The optional lane {name} did not pass: {_why(lane)}")
        for name, lane in lanes.items()
        if lane.optional and lane.verdict == "blocked"
    ]
    for name, lane in lanes.items():
        own = (it for it in lane.reasons if it.code in _COVERAGE)
        notes += [Reason(it.code, f"Lane {name}: {it.message}") for it in own]
    verdict: Verdict = "blocked" if blocking else "advisory" if caveats else "passed"
    return verdict, blocking + caveats + notes


def _why(lane: LaneResult) -> str:
    return lane.reasons[0].message if lane.reasons else "it is blocked."


def _seeding(required: Lanes) -> Reasons:
    missed = [name for name, lane in required.items() if slipped_through(lane.reasons)]
    caught = [name for name, it in required.items() if SEEDED in (why.code for why in it.reasons)]
    if missed or not caught:
        where = f" in {', '.join(missed)}" if missed else ": no seeded lane can block the release"
        yield Reason(NOT_CAUGHT, f"THE SEEDED FAILURE WAS NOT CAUGHT{where}.")
    else:
        where = ", ".join(caught)
        yield Reason(SEEDED, f"The seeded failure was caught in {where}. This is not evidence.")


def _blocked(required: Lanes) -> Reasons:
    """With the lane's own codes, so that an outage can still be told from a regression."""
    for name, lane in required.items():
        if lane.verdict == "blocked":
            own = [it for it in lane.reasons if it.code not in {*_NOTES, SEEDED}]
            for reason in own or [Reason("lane", "It is blocked.")]:
                yield Reason(reason.code, f"Lane {name}: {reason.message}")


def _failed(checks: Mapping[str, CheckResult]) -> Reasons:
    for name, check in checks.items():
        if not check.passed:
            yield Reason("check", f"Check {name}: {check.error or f'exit code {check.exit_code}'}.")


def _missing(artifacts: Mapping[str, str | None]) -> Reasons:
    for pattern, digest in artifacts.items():
        if digest is None:
            yield Reason("artifact", f"No readable file matches the artifact {pattern!r}.")


def _caveats(lanes: Lanes, labels: list[str]) -> Reasons:
    if names := [name for name, lane in lanes.items() if lane.simulated]:
        yield Reason(
            "recorded",
            f"Simulated: {', '.join(names)}. The answers are recorded, so they say nothing of the "
            "code as it is now.",
        )
    if REUSED in labels:
        yield Reason(REUSED, "It ran with --reuse, so its calls need not have been made now.")
    if REPLAYED in labels:
        yield Reason(REPLAYED, "It ran with --replay, so no model was called.")
    if "diagnostic" in labels:
        yield Reason("diagnostic", CAVEATS["diagnostic"])
    if all(lane.optional for lane in lanes.values()):
        yield Reason("all_optional", "Every lane is optional, so no answer could block this.")
