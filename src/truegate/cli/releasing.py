"""Carrying a planned gate through: its lanes, its checks, its bundle and its exit code."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from truegate.analysis.seeding import exit_code
from truegate.cli.execute import preview, print_accepting, print_next_step, run_watched
from truegate.core.errors import Refused
from truegate.core.files import shown
from truegate.core.release import Release
from truegate.engine.release.plan import ReleasePlan
from truegate.engine.release.result import close_gate, conclude_release, run_checks
from truegate.evidence.bundle import check_folder, why_not_evidence, write_bundle
from truegate.evidence.keys import read_signer
from truegate.render import terminal
from truegate.render.formats import after_spending, check_output, save_release, save_report
from truegate.render.release import print_release, print_release_plan

if TYPE_CHECKING:
    from securesystemslib.signer import CryptoSigner


def carry_out_gate(plan: ReleasePlan, outputs: Sequence[Path], *, dry_run: bool) -> int:
    """Returns the exit code."""
    outputs = [path.absolute() for path in outputs]  # The user's code may change the folder.
    bundle, key = (Path(it) if it else None for it in (plan.state.bundle, plan.state.key))
    _check_destinations(plan, outputs, bundle, key)
    out, signer = terminal.console(), read_signer(key) if key else None
    if preview(plan.group, lambda to: print_release_plan(to, plan), dry_run=dry_run):
        return 0
    release, received = _run(plan)
    gate, reports = release.gate, release.reports
    try:  # Files first, since a closed pipe ends the process.
        with after_spending():
            bundled = _bundle(release, bundle, signer) if bundle and not received else ""
            for path in outputs:
                save_release(release, path)
    finally:
        print_release(out, release)
    if not received:
        close_gate(plan)
    if bundled:
        out.print()
        out.print(terminal.text(bundled), soft_wrap=True)
    blocked = [it for name, it in reports.items() if gate.lanes[name].verdict == "blocked"]
    if blocked and not plan.state.seeded:
        print_next_step(
            max(blocked, key=lambda it: it.status == "stopped"), plan.group.options.store
        )
    ordinary = [it for name, it in reports.items() if not gate.lanes[name].critical]
    print_accepting(ordinary, plan.group.options.store)
    return 128 + received[0] if received else exit_code(gate.verdict, gate.reasons)


def _check_destinations(
    plan: ReleasePlan, outputs: Sequence[Path], bundle: Path | None, key: Path | None
) -> None:
    keys = [key] if key else []
    for path in outputs:
        check_output(path, inputs=[*plan.inputs(), *keys])
    if bundle:
        if any("diagnostic" in planned.plan.labels for planned in plan.runs.values()):
            raise Refused("A diagnostic run is not evidence, so it has no bundle. Drop --bundle.")
        check_folder(bundle, [*outputs, *keys, plan.group.database.folder])


def _run(plan: ReleasePlan) -> tuple[Release, list[int]]:
    """The result, and the signals that interrupted the lanes."""

    def starting(name: str) -> None:
        click.echo(f"Check {name}", err=True)

    reports, received = run_watched(plan.group) if plan.group.runs else ([], [])
    # As an exception, so that a check is ended and does not outlive the gate.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        checks = run_checks(plan.file, starting, interrupted=bool(received))
    finally:
        signal.signal(signal.SIGTERM, before)
    return conclude_release(plan, reports, checks), received


def _bundle(release: Release, folder: Path, signer: "CryptoSigner | None") -> str:
    if why := why_not_evidence(release.gate.labels):
        return f"No bundle was written, because {why}."
    write_bundle(folder, release, signer, save_report)
    signed = f"signed with the key {signer.public_key.keyid}" if signer else "not signed"
    return f"Wrote the bundle {shown(folder)}, {signed}."
