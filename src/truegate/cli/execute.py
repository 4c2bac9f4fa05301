"""Carrying a planned run through: preview, consent, progress, signals, outputs and exit code."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from rich.console import Console

from truegate.analysis.report_builder import RERUNS_CAPPED
from truegate.analysis.seeding import exit_code
from truegate.analysis.verdict import REPLAYED
from truegate.analysis.worse import can_rerun_more
from truegate.cli.runtime import interrupted, run_to_end, stopping_on_signals
from truegate.core.errors import Refused
from truegate.core.files import shown
from truegate.core.money import show_usd
from truegate.core.report import Report
from truegate.core.secrets import masked
from truegate.core.text import command_line, counted
from truegate.engine.plan.group import RunGroup
from truegate.engine.plan.savings import missed_saving
from truegate.engine.report.baseline_file import ENDING
from truegate.engine.report.finalize import UNANSWERED
from truegate.engine.run.execute import Watch, execute, require_consent
from truegate.engine.suite.loading import read_suite
from truegate.engine.suite.options import VerdictOptions
from truegate.queue.backends import backends_for
from truegate.render import terminal
from truegate.render.changes import accept_command
from truegate.render.flips import print_flips
from truegate.render.formats import after_spending, check_output, save_matrix, save_report
from truegate.render.matrix import print_matrix
from truegate.render.preview import print_plan
from truegate.render.progress import show_progress
from truegate.render.screen import print_report
from truegate.store.database import FAILURES


def preview(group: RunGroup, show: Callable[[Console], None], *, dry_run: bool) -> bool:
    """Show the plan where someone must see it first. True if that is all there is to do."""
    out = terminal.console()
    if dry_run or group.lacks_consent or any(planned.plan.matrix for planned in group.runs):
        show(out)
        out.print()
    if dry_run:
        out.print("Dry run: nothing was sent or written.")
    return dry_run


def carry_out(group: RunGroup, outputs: Sequence[Path], *, dry_run: bool) -> int:
    """Returns the exit code."""
    plans, options = [planned.plan for planned in group.runs], group.options
    for path in outputs:
        check_output(path, inputs=group.inputs())
    outputs = [path.absolute() for path in outputs]  # The user's code may change the folder.
    out = terminal.console()
    if preview(group, partial(print_plan, group=group), dry_run=dry_run):
        return 0
    ran, received = run_watched(group)
    reports = list(group.reports(ran).values())
    worst = max(reports, key=lambda it: (it.status == "stopped", it.verdict == "blocked"))
    try:
        with after_spending():
            for path in outputs:  # First, since a closed pipe ends the process.
                if plans[0].matrix:
                    save_matrix(reports, path)
                else:
                    save_report(reports[0], path)
    finally:
        if plans[0].matrix:
            print_matrix(out, reports)
        else:
            print_report(out, reports[0])
            print_flips(out, reports[0])
        _print_saving(group)
        print_next_step(worst, options.store)
        print_accepting(reports, options.store, _own_baseline(group))
    if received and worst.status == "stopped":
        return 128 + received[0]
    return exit_code(worst.verdict, [reason for it in reports for reason in it.reasons])


def run_watched(group: RunGroup) -> tuple[list[Report], list[int]]:
    """The reports, and the signals that came."""
    require_consent(group)
    user_code = any(planned.estimator.runs_user_code for planned in group.runs)
    return run_to_end(_watched(group), user_code=user_code)


async def _watched(group: RunGroup) -> tuple[list[Report], list[int]]:
    watch, run_ids = Watch(), [planned.run_id for planned in group.runs]

    def stop(name: str, grace: float) -> None:
        watch.stop(interrupted(name), grace)

    showing = show_progress(run_ids, group.rows, watch)
    progress = asyncio.create_task(showing)
    try:
        with stopping_on_signals(stop, watch.started.is_set) as received:
            return await execute(group, watch, backends_for=backends_for(group)), received
    finally:
        progress.cancel()
        await asyncio.wait([progress])


def _print_saving(group: RunGroup) -> None:
    if not any(planned.estimator.estimate.to_models for planned in group.runs):
        return
    with suppress(Refused, *FAILURES):  # The run is done, and this is only a hint.
        store = group.store()
        found = [missed_saving(store, planned) for planned in group.runs] if store else []
        if savings := [saving for saving in found if saving]:
            costs = [saving.cost_usd for saving in savings]
            cost = "" if None in costs else f" and {show_usd(sum(filter(None, costs)))}"
            about = "" if all(saving.exact for saving in savings) else "about "
            calls = counted(sum(saving.calls for saving in savings), "paid call")
            terminal.console().print(f"--reuse would have saved {about}{calls}{cost}.")


def _own_baseline(group: RunGroup) -> str | None:
    """The baseline file that the suite names. --no-baseline has taken it out of the settings."""
    options, suite = group.options, group.runs[0].suite
    name = suite.settings.baseline
    if suite.path and isinstance(options, VerdictOptions) and options.no_baseline:
        with suppress(Refused):
            name = str(read_suite(suite.path).data.get("baseline"))
    return shown(suite.workspace.folder / name) if name and name.endswith(ENDING) else None


def print_accepting(reports: Iterable[Report], store: str | None, own: str | None = None) -> None:
    """For each run whose baseline blocks it, is out of date, or is yet to be made."""
    out, store = terminal.console(), store and masked(store, "url")
    for command in filter(None, (accept_command(report, store, own) for report in reports)):
        terminal.print_command(out, "To accept this run as the baseline", command)


def print_next_step(report: Report, store: str | None) -> None:
    summary, spend, bound = report.summary, report.spend, report.plan.caps.bound
    paid = spend.answer_calls + spend.judge_calls + spend.reused_calls
    paid += bound.answer_calls + bound.judge_calls
    resume = ["resume", report.run_id, *(["--confirm-paid"] if paid else [])]
    codes = {reason.code for reason in report.reasons}
    if UNANSWERED in codes:
        purpose, words = (
            "Finish the answers first",
            ["resume", str(report.plan.parent), "--confirm-paid"],
        )
    elif report.status == "stopped":
        purpose = "With a higher cap, resume" if "cap" in codes else "Resume"
        words = resume + (["--retry-errors"] if "outage" in codes else [])
    elif can_rerun_more(report):
        purpose = "With a higher cap, rerun" if RERUNS_CAPPED in codes else "Rerun again"
        words = resume
    elif summary.indeterminate and REPLAYED in report.labels:
        purpose, words = "See what is not in the recording", ["show", report.run_id, "--failures"]
    elif summary.indeterminate:
        purpose, words = "Redo the indeterminate rows", [*resume, "--retry-errors"]
    elif summary.failed and not (report.comparison and report.comparison.blind_spot):
        purpose, words = "See every failure", ["show", report.run_id, "--failures"]
    else:
        return
    words += ["--store", masked(store, "url")] if store else []
    out = terminal.console()
    out.print()
    terminal.print_command(out, purpose, command_line("truegate", *words))
