"""Checking a bundle: its signature, then its files' hashes, then every verdict from the rows."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec import structs

from truegate.analysis.release import decide_release, lane_result, release_labels
from truegate.core.errors import Refused
from truegate.core.files import check_size, digest_file
from truegate.core.release import GATE_FILE, GATE_FORMAT, GateReport, LaneResult, Release, lane_file
from truegate.core.report import Report
from truegate.core.rules import RULES
from truegate.engine.report.load import load_report
from truegate.evidence import bundle
from truegate.evidence.bundle import ENVELOPE
from truegate.evidence.envelope import unseal
from truegate.evidence.statement import statement, subjects

if TYPE_CHECKING:
    from securesystemslib.signer import SSlibKey

_MAX_BYTES = 256 * 2**20


class Verified(NamedTuple):
    release: Release
    key_id: str | None


def verify_bundle(folder: Path, trusted: "SSlibKey | None" = None) -> Verified:
    """Refused unless the bundle is whole and, given a `trusted` key, was signed with it."""
    try:
        return _verify(folder, trusted)
    except OSError as error:
        raise Refused(f"{folder}: cannot read the bundle: {error.strerror}.") from None
    except ValueError as error:
        raise Refused(f"{folder} does not verify: {error}.") from None


def artifact_name(gate: GateReport, path: Path) -> str:
    """The name under which the gate hashed a file with this content, or Refused."""
    digest = digest_file(path)
    if name := next((name for name, it in gate.artifacts.items() if it == digest), None):
        return name
    raise Refused(f"{path} is none of the bundle's artifacts: no hash there matches it.")


def _verify(folder: Path, trusted: "SSlibKey | None") -> Verified:
    envelope = _read(folder, ENVELOPE)
    try:
        payload, signer = unseal(envelope)
        attested = subjects(payload)
    except ValueError as error:
        raise ValueError(f"{ENVELOPE}: {error}") from None
    if trusted and not signer:
        raise ValueError("it is not signed, and a key was given")
    if trusted and signer and signer.keyval != trusted.keyval:
        raise ValueError(f"it was signed with the key {signer.keyid}, not with the one given")
    files = _files(folder, attested)
    gate = _gate(folder)
    ran = [name for name, lane in gate.lanes.items() if lane.run_id]
    for name in sorted(files.keys() ^ {GATE_FILE, *map(lane_file, ran)}):
        raise ValueError(f"{name} {'was added' if name in files else 'is missing'}")
    if statement(gate, files) != payload:
        raise ValueError(f"the statement in {ENVELOPE} does not follow from {GATE_FILE}")
    release = Release(gate, {name: load_report(folder / lane_file(name)) for name in ran})
    _recompute(release)
    return Verified(release, signer.keyid if signer else None)


def _read(folder: Path, name: str) -> bytes:
    if not bundle.is_plain_file(folder / name):
        raise ValueError(f"{name} is missing")
    check_size(folder / name, _MAX_BYTES, "No bundle has one so large.")
    return (folder / name).read_bytes()


def _files(folder: Path, attested: set[tuple[str, str]]) -> dict[str, str]:
    """The digest of each file beside the envelope, if every one is attested."""
    files, names = {}, {name for name, _ in attested}
    for name in (name for name in bundle.entries(folder) if name != ENVELOPE):
        if name not in names or not bundle.is_plain_file(folder / name):
            raise ValueError(f"{name} was added")
        files[name] = digest_file(folder / name)
        if (name, files[name]) not in attested:
            raise ValueError(f"{name} does not match its hash in {ENVELOPE}")
    return files


def _gate(folder: Path) -> GateReport:
    try:
        gate = msgspec.json.decode(_read(folder, GATE_FILE), type=GateReport)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{GATE_FILE} is not a whole gate report: {error}") from None
    if gate.format != GATE_FORMAT:
        raise ValueError(f"{GATE_FILE} is not a {GATE_FORMAT} file")
    return gate


def _recompute(release: Release) -> None:
    """Loading a report has checked it against its rows. Other rules' verdicts are kept."""
    gate, labels = release.gate, release_labels(release.reports)
    if why := bundle.why_not_evidence(labels):
        raise ValueError(why)
    for name, lane in gate.lanes.items():
        if not _follows(lane, release.reports.get(name), gate.rules):
            raise ValueError(
                f"what {GATE_FILE} says of the lane {name} does not follow from its rows"
            )
    verdict, _ = decide_release(
        gate.lanes, gate.checks, gate.artifacts, labels, require_live=gate.require_live
    )
    if labels != gate.labels or (gate.rules == RULES and verdict != gate.verdict):
        raise ValueError(f"the verdict in {GATE_FILE} does not follow from its lanes and checks")


def _follows(lane: LaneResult, report: Report | None, rules: int) -> bool:
    if report is None:
        return lane.verdict == "blocked"
    found = lane_result(report, lane.suite, critical=lane.critical, optional=lane.optional)
    if report.rules != rules:
        return False
    if rules != RULES:
        found = structs.replace(found, verdict=lane.verdict)
    # A later version may word the reasons differently.
    return structs.replace(found, reasons=lane.reasons) == lane
