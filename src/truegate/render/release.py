"""A release gate in the terminal: before it runs, and its verdict on one screen."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from truegate.core.release import CheckResult, LaneResult, Release
from truegate.core.report import Report
from truegate.core.secrets import masked
from truegate.core.text import command_line, counted, excerpt
from truegate.engine.release.plan import ReleasePlan
from truegate.render import changes, wording
from truegate.render.preview import print_spending, reusing
from truegate.render.screen import print_first_failures, print_regressions
from truegate.render.terminal import VERDICT_STYLES, Cell, print_columns, print_facts, text

_FIRST_FAILURES = 2
_LAST_LINES = 10


def print_release_plan(out: Console, plan: ReleasePlan) -> None:
    rows: list[Sequence[Cell]] = []
    for name in plan.file.lanes:
        if not (planned := plan.runs.get(name)):
            absent = plan.state.absent.get(name)
            rows.append(
                (name, "0", "0", text(absent.reasons[0].message, "red") if absent else "finished")
            )
            continue
        marks = ["simulated" if it == "recorded" else it for it in planned.plan.labels]
        marks += ["not metered"] * (not planned.plan.is_metered)
        marks += [f"baseline {pin.path or pin.run_id}"] if (pin := planned.plan.baseline) else []
        target = ", ".join([excerpt(wording.target_name(planned.plan), 80), *marks])
        estimate = planned.estimator.estimate
        rows.append((name, f"{estimate.rows:,}", f"{estimate.calls.total():,}", target))
    print_columns(out, ("Lane", "Rows", "Paid calls", "Target"), rows, right=(1, 2))
    out.print()
    facts = [
        (f"Check {name}", command_line(*masked(command.argv)))
        for name, command in plan.file.checks.items()
    ]
    facts.append(("Artifacts", ", ".join(plan.file.artifacts)))
    for name, planned in plan.runs.items():
        facts += [("Warning", f"{name}: {it}") for it in planned.plan.provenance.warnings]
    print_spending(
        out, [*facts, *reusing(plan.group)], [planned.plan for planned in plan.runs.values()]
    )


def print_release(out: Console, release: Release) -> None:
    gate = release.gate
    badge = Text(f" {gate.verdict.upper()} ", f"bold reverse {VERDICT_STYLES[gate.verdict]}")
    out.print(Text.assemble(badge, " ", text(gate.release, "bold")))
    notes = [reason.message for reason in gate.reasons]
    for name, report in release.reports.items():
        notes += [f"Lane {name}: {warning}" for warning in report.plan.provenance.warnings]
    for note in notes:
        out.print(Text.assemble("  - ", text(note)))
    out.print()
    rows = [_lane(name, lane, release.reports.get(name)) for name, lane in gate.lanes.items()]
    print_columns(out, ("Lane", "Verdict", "Passed", "95% interval", "Run", ""), rows, right=(2,))
    out.print()
    print_facts(out, _facts(release))
    for name, report in release.reports.items():
        blocked = gate.lanes[name].verdict == "blocked"
        if blocked and not print_regressions(out, report, _FIRST_FAILURES, f"{name}: "):
            print_first_failures(out, report, _FIRST_FAILURES, f"{name}: first")
    for name, check in gate.checks.items():
        if not check.passed and (lines := check.output.splitlines()[-_LAST_LINES:]):
            out.print()
            out.print(text(f"The end of the output of {name}", "dim"))
            for line in lines:
                out.print(text(f"    {line[:300]}"))


def _lane(name: str, lane: LaneResult, report: Report | None) -> Sequence[Cell]:
    labels = report.labels if report else []
    marks = ["critical"] * lane.critical + ["optional"] * lane.optional
    marks += ["simulated" if label == "recorded" else label for label in labels]
    summary = lane.summary
    return (
        name,
        text(lane.verdict, VERDICT_STYLES[lane.verdict]),
        wording.passed(summary) if summary else "not run",
        wording.span(summary.interval) if summary else "",
        (lane.run_id or "")[-6:],
        ", ".join(marks),
    )


def _facts(release: Release) -> Iterator[tuple[str, Cell]]:
    gate = release.gate
    for name, check in gate.checks.items():
        yield f"Check {name}", _check(check)
    if hashed := [name for name, digest in gate.artifacts.items() if digest]:
        yield "Artifacts", excerpt(f"{counted(len(hashed), 'file')}: {', '.join(hashed)}", 200)
    yield "Runner", gate.runner or ""
    yield "Commit", (gate.commit or "")[:12] + ", with uncommitted changes" * bool(gate.dirty)
    for name, report in release.reports.items():
        if (found := report.comparison) and found.blind_spot:
            yield from ((label, f"{name}: {it}") for label, it in changes.cases(found))
            yield "Limit", f"{name}: {found.blind_spot}"
        elif found:
            yield "Baseline", f"{name}: {found.sentence}"
    paid = {
        name: report.spend
        for name, report in release.reports.items()
        if report.spend.answer_calls + report.spend.judge_calls + report.spend.reused_calls
        or not report.spend.metered
    }
    for name, spend in paid.items():
        yield "Spend", f"{name}: {wording.spending(spend)}"
    if not paid:
        yield "Spend", "no paid calls"


def _check(check: CheckResult) -> Text:
    if check.passed:
        return Text.assemble(("passed", "green"), f" in {wording.duration(check.seconds * 1000)}")
    return text(check.error or f"failed with exit code {check.exit_code}", "red")
