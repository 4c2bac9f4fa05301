"""From the lanes' reports to the gate report: run the checks, hash the artifacts, and decide."""

import glob
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from truegate import __version__
from truegate.analysis.release import decide_release, lane_result, release_labels
from truegate.core.clock import timestamp
from truegate.core.errors import Refused
from truegate.core.files import digest_file, relative, shown
from truegate.core.jsontext import well_formed
from truegate.core.release import GATE_FORMAT, CheckResult, GateReport, LaneResult, Release
from truegate.core.report import Report
from truegate.core.rules import RULES
from truegate.core.secrets import Secrets
from truegate.engine.release.checks import not_run, run_check
from truegate.engine.release.plan import ReleasePlan
from truegate.engine.suite.release_file import ReleaseFile
from truegate.store.database import FAILURES
from truegate.store.groups import save_group


def run_checks(
    file: ReleaseFile, starting: Callable[[str], None], *, interrupted: bool
) -> dict[str, CheckResult]:
    """In the file's order, and all of them, so that one log shows every failure."""
    secrets, results = Secrets(os.environ), {}
    for name, command in file.checks.items():
        if interrupted:
            results[name] = not_run(command, secrets, "the gate was interrupted before it")
        else:
            starting(name)
            results[name] = run_check(command, file.folder, secrets)
    return results


def conclude_release(
    plan: ReleasePlan, ran: Sequence[Report], checks: dict[str, CheckResult]
) -> Release:
    """`ran` has the report of each of the plan's runs. A check may have built an artifact."""
    file, state, reports = plan.file, plan.state, plan.group.reports(ran)
    lanes: dict[str, LaneResult] = {
        name: state.absent.get(name)
        or lane_result(reports[name], it.suite, critical=it.critical, optional=it.optional)
        for name, it in file.lanes.items()
    }
    artifacts = dict(_artifacts(file))
    labels = release_labels(reports, seeded=state.seeded)
    require_live = state.require_live
    verdict, reasons = decide_release(lanes, checks, artifacts, labels, require_live=require_live)
    gate = GateReport(
        format=GATE_FORMAT,
        rules=RULES,
        verdict=verdict,
        reasons=reasons,
        labels=labels,
        release=well_formed(shown(file.path)),
        created_at=timestamp(),
        require_live=require_live,
        runner=state.runner,
        lanes=lanes,
        checks=checks,
        commit=state.commit,
        dirty=bool(state.changes) if state.commit else None,
        platform={
            "system": platform.platform(),
            "python": platform.python_version(),
            "truegate": __version__,
        },
        artifacts=artifacts,
        release_digest=file.digest,
    )
    return Release(gate, reports)


def close_gate(plan: ReleasePlan) -> None:
    """Note that the gate has had its checks and its bundle, so only lanes can have work left."""
    if (group := plan.group).members:
        with suppress(*FAILURES), group.database.writing() as connection:
            save_group(group.database, connection, group.stored(is_open=False))


def _artifacts(file: ReleaseFile) -> Iterator[tuple[str, str | None]]:
    for pattern in file.artifacts:
        names = glob.glob(pattern, root_dir=file.folder, recursive=True)  # noqa: PTH207 (takes `..`)
        paths = [path for name in sorted(names) if (path := file.folder / name).is_file()]
        if not paths:
            yield pattern, None
        for path in paths:
            digest = None
            with suppress(Refused):
                digest = digest_file(path)
            yield relative(path, file.folder), digest
