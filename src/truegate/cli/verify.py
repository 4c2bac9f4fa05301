import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from truegate.cli import flags
from truegate.core.errors import Refused, TruegateError
from truegate.core.release import Release
from truegate.core.text import counted, for_a_log


@click.command("verify")
@click.argument("path")
@click.option(
    "--key", type=flags.PATH, metavar="FILE.pub", help="The key that must have signed it."
)
@click.option(
    "--artifact",
    "artifacts",
    multiple=True,
    type=flags.PATH,
    metavar="FILE",
    help="A file that must be one of the bundle's artifacts. May be repeated.",
)
@click.option(
    "--sigstore",
    type=flags.PATH,
    metavar="FILE",
    help="Write the signed attestation as `cosign --bundle` takes it.",
)
@flags.store
def command(
    path: str,
    key: Path | None,
    artifacts: tuple[Path, ...],
    sigstore: Path | None,
    store: str | None,
) -> None:
    """Check that a report or a bundle is as it was written.

    Checks digests and any signature, and recomputes each verdict from the rows. A whole bundle
    of a blocked gate exits 1. PATH is a bundle's folder, a report file or a run id.
    """
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        from truegate.evidence.keys import read_public_key
        from truegate.evidence.verifying import verify_bundle

        release, key_id = verify_bundle(Path(path), read_public_key(key) if key else None)
        lines = list(_bundle(release, key_id, key, artifacts))
        blocked = release.gate.verdict == "blocked"
        if sigstore:
            _write_sigstore(Path(path), sigstore, signed=bool(key_id))
    elif key or artifacts or sigstore:
        raise Refused(f"{path} is not a folder. Only a bundle has a signature and artifacts.")
    else:
        lines, blocked = list(_report(path, store)), False
    for line in lines:
        click.echo(for_a_log(line))
    if blocked:
        raise TruegateError("The bundle is whole, and its gate is blocked. Do not ship it.")


def _write_sigstore(folder: Path, file: Path, *, signed: bool) -> None:
    from truegate.evidence.bundle import ENVELOPE, check_folder
    from truegate.evidence.envelope import as_sigstore_bundle
    from truegate.render.formats import check_output, write_file

    if not signed:
        raise Refused(
            f"{folder} is not signed, so cosign has nothing to check.", "Gate with --key."
        )
    check_output(file, [".json"])
    check_folder(folder, [file])
    write_file(file, [as_sigstore_bundle((folder / ENVELOPE).read_bytes())])


def _report(path: str, store: str | None) -> Iterator[str]:
    from truegate.engine.report.load import load_report

    report = load_report(path, store=store)
    rows = counted(len(report.rows), "row")
    yield f"Verified: run {report.run_id}, {rows}, verdict {report.verdict}."
    yield report.digest


def _bundle(
    release: Release, key_id: str | None, key: Path | None, artifacts: Sequence[Path]
) -> Iterator[str]:
    from truegate.evidence.verifying import artifact_name

    gate, rows = release.gate, sum(len(report.rows) for report in release.reports.values())
    counts = f"{counted(len(gate.lanes), 'lane')}, {counted(rows, 'row')}"
    yield f"Verified: {gate.release}, {counts}, verdict {gate.verdict}."
    yield from (f"  - {reason.message}" for reason in gate.reasons)
    if gate.commit:
        yield f"Commit {gate.commit}{', with uncommitted changes' * bool(gate.dirty)}."
    for path in artifacts:
        yield f"{path} is the artifact {artifact_name(gate, path)}."
    if key:
        yield f"Signed with the key given ({key_id})."
    elif key_id:
        yield "It is signed, but anyone could have done that. To check who, add --key FILE.pub."
    else:
        yield "It is not signed: this shows no accident, but anyone could have written it."
