"""A bundle's folder: what is in it, and how it is written."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from truegate.analysis.verdict import NOT_EVIDENCE
from truegate.core import jsontext
from truegate.core.errors import Refused, TruegateError
from truegate.core.files import digest_file, replacing
from truegate.core.release import GATE_FILE, LANES_FOLDER, Release, lane_file
from truegate.core.report import Report
from truegate.evidence.envelope import seal
from truegate.evidence.statement import statement

if TYPE_CHECKING:
    from securesystemslib.signer import CryptoSigner

ENVELOPE = "attestation.json"

_OUR_START = re.compile(rb'\{\s*"format":\s*"truegate-(bundle|gate|report)/\d')


def entries(folder: Path) -> Iterator[str]:
    """All that is in the folder, but for the `lanes` folder itself. No link is followed."""
    for path in sorted(folder.iterdir()):
        if path.name == LANES_FOLDER and path.is_dir() and not path.is_symlink():
            yield from (f"{LANES_FOLDER}/{inner.name}" for inner in sorted(path.iterdir()))
        else:
            yield path.name


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def check_folder(folder: Path, others: Iterable[Path] = ()) -> None:
    """Refuse all but a new folder, an empty one, or an earlier bundle with nothing added.

    `others` are the other things that the command writes.
    """
    try:
        nearest = next(it for it in (folder, *folder.absolute().parents) if os.path.lexists(it))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise Refused(f"{folder}: cannot write a bundle there. Name a new folder.")
        names = list(entries(folder)) if folder.exists() else []
        foreign = [name for name in names if ENVELOPE not in names or not _is_ours(folder, name)]
    except OSError as error:
        raise Refused(f"{folder}: cannot use it: {error.strerror}. Name a new folder.") from None
    if foreign:
        raise Refused(
            f"{folder} holds {foreign[0]}, which is no part of an earlier bundle. "
            "Name a new or empty folder for --bundle."
        )
    for path in others:
        if path.resolve().is_relative_to(folder.resolve()):
            raise Refused(f"{path} would be inside the bundle, which takes no other file. Move it.")


def _is_ours(folder: Path, name: str) -> bool:
    placed = name in (ENVELOPE, GATE_FILE) or name == lane_file(Path(name).stem)
    if not (placed and is_plain_file(folder / name)):
        return False
    with (folder / name).open("rb") as stream:
        return _OUR_START.match(stream.read(100)) is not None


def why_not_evidence(labels: Iterable[str]) -> str | None:
    return next((f"a {it} run is not evidence" for it in labels if it in NOT_EVIDENCE), None)


def write_bundle(
    folder: Path,
    release: Release,
    signer: "CryptoSigner | None",
    save_report: Callable[[Report, Path], None],
) -> None:
    """The envelope is written last, so a bundle that was cut short does not verify."""
    if why := why_not_evidence(release.gate.labels):
        raise Refused(f"{folder}: no bundle is written, because {why}.")
    reports = {lane_file(name): report for name, report in release.reports.items()}
    try:
        check_folder(folder)  # Again: a check may have put something there.
        with replacing(folder / GATE_FILE) as stream:
            stream.write(jsontext.indented(release.gate))
        for stale in set(entries(folder)) - {ENVELOPE, GATE_FILE}:
            (folder / stale).unlink()
        for name, report in reports.items():
            save_report(report, folder / name)
        files = {name: digest_file(folder / name) for name in (GATE_FILE, *reports)}
        with replacing(folder / ENVELOPE) as stream:
            stream.write(seal(statement(release.gate, files), signer))
    except (OSError, Refused) as error:  # Not exit 2, which says that nothing was spent.
        raise TruegateError(f"{folder}: the bundle could not be written: {error}") from None
