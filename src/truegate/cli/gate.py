import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from truegate.cli import flags
from truegate.core.errors import Refused

if TYPE_CHECKING:
    from securesystemslib.signer import CryptoSigner

    from truegate.core.release import Release
    from truegate.engine.release.plan import ReleasePlan


@click.command("gate")
@click.argument("release")
@click.option("--runner", metavar="MODULE:NAME", help="Call this in place of recorded answers.")
@click.option(
    "--runner-paid/--runner-free", default=None, help="Whether each call of the runner is paid."
)
@click.option("--require-live", is_flag=True, help="Block if a lane is on recorded answers.")
@click.option(
    "--seed-failure",
    is_flag=False,
    flag_value="*",
    metavar="[LANE]",
    help="Corrupt the answers of every lane, or of one. Exit 1 shows that the gate noticed.",
)
@click.option("--baseline", metavar="DIR", help="Compare each lane with its run in this bundle.")
@click.option("--bundle", type=flags.PATH, metavar="DIR", help="Write the evidence to this folder.")
@click.option(
    "--key", type=flags.PATH, metavar="FILE", help="Sign the bundle with this private key."
)
@click.option("--no-judge", is_flag=True, help="Skip judges. The gate is diagnostic.")
@click.option("--server-generation", metavar="SHA", help="Assert which tree the server runs.")
@flags.spending
@flags.rounds
@flags.output
@flags.store
def command(
    release: str,
    dry_run: bool,
    outputs: tuple[Path, ...],
    bundle: Path | None,
    key: Path | None,
    **given: Any,
) -> None:
    """Run a release's lanes and checks, and give one verdict."""
    from truegate.engine.release.plan import GateOptions, plan_release
    from truegate.engine.run.seeding import seed_in_environment
    from truegate.engine.suite.options import read_options

    if key and not bundle:
        raise Refused("--key signs the bundle. Add --bundle DIR.")
    given["seed_failure"] = given["seed_failure"] or seed_in_environment()
    options = read_options(GateOptions, given)
    if options.runner:  # After the suite's own folder, which is where any function is sought first.
        sys.path += [str(Path(release).absolute().parent), str(Path.cwd())]
    plan = plan_release(release, options, dry_run=dry_run)
    with closing(plan.group):
        # The user's code may change the working folder.
        bundle, files = bundle and bundle.absolute(), [path.absolute() for path in outputs]
        _check_destinations(plan, files, bundle, key)
        sys.exit(_carry_out(plan, files, bundle, key, dry_run=dry_run))


def _check_destinations(
    plan: "ReleasePlan", outputs: Sequence[Path], bundle: Path | None, key: Path | None
) -> None:
    from truegate.evidence.bundle import check_folder
    from truegate.render.formats import check_output

    keys = [key] if key else []
    for path in outputs:
        check_output(path, inputs=[*plan.inputs(), *keys])
    if bundle:
        if any("diagnostic" in planned.plan.labels for planned in plan.runs.values()):
            raise Refused("A diagnostic run is not evidence, so it has no bundle. Drop --bundle.")
        check_folder(bundle, [*outputs, *keys, plan.group.database.folder])


def _carry_out(
    plan: "ReleasePlan",
    outputs: Sequence[Path],
    bundle: Path | None,
    key: Path | None,
    *,
    dry_run: bool,
) -> int:
    from truegate.analysis.seeding import exit_code
    from truegate.cli.execute import preview, print_next_step
    from truegate.evidence.keys import read_signer
    from truegate.render import terminal
    from truegate.render.formats import save_release
    from truegate.render.release import print_release, print_release_plan

    out, signer = terminal.console(), read_signer(key) if key else None
    if preview(plan.group, lambda to: print_release_plan(to, plan), dry_run=dry_run):
        return 0
    release, received = _run(plan)
    gate = release.gate
    try:  # Files first, since a closed pipe ends the process.
        bundled = _bundle(release, bundle, signer) if bundle and not received else ""
        for path in outputs:
            save_release(release, path)
    finally:
        print_release(out, release)
    if bundled:
        out.print()
        out.print(terminal.text(bundled), soft_wrap=True)
    blocked = [it for name, it in release.reports.items() if gate.lanes[name].verdict == "blocked"]
    if blocked and not plan.options.seed_failure:
        print_next_step(blocked[0], plan.options.store)
    return 128 + received[0] if received else exit_code(gate.verdict, gate.reasons)


def _run(plan: "ReleasePlan") -> tuple["Release", list[int]]:
    """The result, and the signals that interrupted the lanes."""
    from truegate.cli.execute import run_watched
    from truegate.engine.release.result import conclude_release, run_checks

    def starting(name: str) -> None:
        click.echo(f"Check {name}", err=True)

    reports, received = run_watched(plan.group) if plan.runs else ([], [])
    # As an exception, so that a check is ended and does not outlive the gate.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        checks = run_checks(plan.file, starting, interrupted=bool(received))
    finally:
        signal.signal(signal.SIGTERM, before)
    return conclude_release(plan, reports, checks), received


def _bundle(release: "Release", folder: Path, signer: "CryptoSigner | None") -> str:
    from truegate.core.files import shown
    from truegate.evidence.bundle import why_not_evidence, write_bundle
    from truegate.render.formats import save_report

    if why := why_not_evidence(release.gate.labels):
        return f"No bundle was written, because {why}."
    write_bundle(folder, release, signer, save_report)
    signed = f"signed with the key {signer.public_key.keyid}" if signer else "not signed"
    return f"Wrote the bundle {shown(folder)}, {signed}."
