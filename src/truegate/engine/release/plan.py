"""Planning a release: each lane is a run like any other, and all of them are one group."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from truegate.core.errors import Refused, suggest
from truegate.core.files import shown
from truegate.core.interfaces import Name
from truegate.core.jsontext import Json, plain
from truegate.core.release import GATE_FILE, LaneResult, lane_file
from truegate.core.report import Reason
from truegate.engine.plan import generation
from truegate.engine.plan.builder import add_run, check_retries, leave_out_baseline
from truegate.engine.plan.dataset import DatasetSource
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.report.compare import find_baseline, own_baseline
from truegate.engine.run.seeding import EVERY_LANE
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.loading import LoadedSuite, Override, read_suite
from truegate.engine.suite.options import (
    AttemptOptions,
    RunOptions,
    VerdictOptions,
    recording_overrides,
)
from truegate.engine.suite.release_file import Lane, ReleaseFile, load_release


class GateOptions(VerdictOptions, frozen=True, kw_only=True):
    """`baseline` is an earlier bundle. `seed_failure` is a lane's name or EVERY_LANE."""

    runner: Name | None = None
    runner_paid: bool | None = None
    seed_failure: Name | None = None
    require_live: bool = False
    baseline: Name | None = None
    server_generation: str | None = None
    bundle: Name | None = None
    key: Name | None = None
    record: Name | None = None
    replay: Name | None = None

    def overrides(self) -> Iterator[Override]:
        yield from super().overrides()
        yield from recording_overrides(self.record, self.replay)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.key and not self.bundle:
            raise Refused("--key signs the bundle.", "Add --bundle DIR.")
        if self.runner_paid is not None and not self.runner:
            raise Refused(
                "--runner-paid and --runner-free describe the runner. Add --runner MODULE:NAME."
            )


class GateState(Struct, frozen=True, kw_only=True):
    """What a gate's verdict rests on beside its runs. It is stored, so that the gate can resume.

    Its paths are absolute. `changes` is a digest of how the tracked files differ from `commit`.
    """

    release: str
    release_digest: str
    working_folder: str
    runner: str | None
    require_live: bool
    seeded: bool
    bundle: str | None
    key: str | None
    absent: dict[str, LaneResult]
    commit: str | None
    changes: str | None
    record: str | None = None


@dataclass(frozen=True)
class ReleasePlan:
    """The group's members and `state.absent` hold every lane. Close the group after."""

    file: ReleaseFile
    state: GateState
    group: RunGroup
    baselines: tuple[str, ...] = ()

    @property
    def runs(self) -> dict[str, PlannedRun]:
        """The lanes that have work left."""
        by_id = {planned.run_id: planned for planned in self.group.runs}
        return {name: by_id[it] for name, it in self.group.members.items() if it in by_id}

    def inputs(self) -> Iterator[Path]:
        yield from (self.file.path, *self.group.inputs(), *map(Path, self.baselines))


def plan_release(source: str, options: GateOptions, *, dry_run: bool = False) -> ReleasePlan:
    file = load_release(source)
    if (seed := options.seed_failure) not in (None, EVERY_LANE, *file.lanes):
        raise Refused(f"There is no lane {seed!r} to seed.", suggest(seed or "", file.lanes))
    _find_runner(options.runner, file, str(Path.cwd()))
    absent, baselines = {}, {name: baseline_of(file, name, options.baseline) for name in file.lanes}
    with RunGroup(options, "gate", dry_run=dry_run).planning() as group:
        for name, lane in file.lanes.items():
            if why := _add_lane(group, file, name, options, baselines[name]):
                absent[name] = _without_a_run(lane, why)
        overrides = (it for planned in group.runs for it in planned.suite.overrides)
        if options.runner and not (absent or any(it.flag == "--runner" for it in overrides)):
            raise Refused("--runner takes the place of recorded answers, and no lane has any.")
    state = GateState(
        release=str(file.path),
        release_digest=file.digest,
        working_folder=str(Path.cwd()),
        runner=options.runner,
        require_live=file.require_live or options.require_live,
        seeded=bool(options.seed_failure),
        bundle=options.bundle and str(Path(options.bundle).absolute()),
        key=options.key and str(Path(options.key).absolute()),
        absent=absent,
        commit=generation.commit(file.folder),
        record=(record := options.record and str(Path(options.record).absolute())),
        changes=generation.changes(file.folder, but=record),
    )
    group.state = plain(state)
    return ReleasePlan(file, state, group, tuple(filter(None, baselines.values())))


def reopen_release(stored: Json) -> tuple[ReleaseFile, GateState]:
    """The release of a stored gate, if it and its code are what they were."""
    state = msgspec.convert(stored, GateState)
    file = load_release(state.release)
    same = {
        "its release file": file.digest == state.release_digest,
        "the commit": generation.commit(file.folder) == state.commit,
        "the uncommitted changes": generation.changes(file.folder, state.record) == state.changes,
    }
    if changed := [name for name, is_same in same.items() if not is_same]:
        raise Refused(
            "The gate cannot be resumed, because its lanes and checks would not be of one release. "
            f"Changed since it began: {', '.join(changed)}.",
            "Undo that, or run the gate again.",
        )
    _find_runner(state.runner, file, state.working_folder)
    return file, state


def _find_runner(runner: str | None, file: ReleaseFile, working_folder: str) -> None:
    if runner:  # After the suite's own folder, which is where any function is sought first.
        sys.path += [str(file.folder), working_folder]


def load_lane(
    file: ReleaseFile, name: str, options: AttemptOptions, runner: Override | None = None
) -> LoadedSuite:
    """The lane's own overrides come first, so that a flag has the last word."""
    lane, flags = file.lanes[name], list(options.overrides())
    own = [
        Override(key, it, file.origin.place(("lanes", name, "set", key)))
        for key, it in lane.set.items()
    ]
    if lane.critical:  # Every row must pass, so no rerun could change the verdict.
        flags.append(Override("gate.confirm", 0, "critical"))
    for key in ("reuse", "record", "replay"):  # A release is live, unless a flag says not.
        if not any(it.key == key for it in flags):
            flags.append(Override(key, None, f"--{key}"))
    read = read_suite(file.folder / lane.suite)
    suite, *others = read.suites([*own, *flags])
    if others:
        raise file.origin.refuse(
            ("lanes", name),
            "its suite has a `matrix`, and a lane is one run. Give each cell a lane of its own, "
            "such as with `set: {matrix.model: [NAME]}`.",
        )
    return (
        read.suites([*own, runner, *flags])[0]
        if runner and not suite.settings.target.live
        else suite
    )


def baseline_of(file: ReleaseFile, name: str, bundle: str | None) -> str | None:
    """The lane's report in an earlier bundle, or else the report file that the lane names."""
    if bundle and not (Path(bundle) / GATE_FILE).is_file():
        raise Refused(f"--baseline: {bundle} is not a bundle. Name a folder that --bundle wrote.")
    if bundle and (found := Path(bundle, lane_file(name))).is_file():
        return str(found)
    own = file.lanes[name].baseline
    return own and str(file.folder / own)


def _add_lane(
    group: RunGroup, file: ReleaseFile, name: str, options: GateOptions, baseline: str | None
) -> Reason | None:
    """Returns why the lane has nothing to run: a finding of the gate, not a mistake in its use."""
    if not (path := file.folder / file.lanes[name].suite).exists():
        return Reason("missing_lane", f"Its suite {shown(path)} is missing.")
    target = {"type": "python", "function": options.runner, "paid": options.runner_paid}
    suite = load_lane(
        file, name, options, Override("target", target, "--runner") if options.runner else None
    )
    cases, warnings, report = SuiteCases(suite), list[str](), None
    try:
        if not any(placed.case.enabled for placed in cases.read()):
            return Reason("no_cases", f"{cases.name} has no enabled case.")
    except Refused as refusal:
        return Reason("no_cases", f"It has no case that can be read: {refusal}")
    if options.retries is None:  # The flag is for the other lanes.
        check_retries(suite)
    try:
        if not (options.no_judge or options.no_baseline):
            baseline = baseline or own_baseline(suite)
            fallback = None if baseline else baseline_of(file, name, options.fallback_baseline)
            report = find_baseline(baseline or fallback, options.store)
    except Refused as refusal:
        leave_out_baseline(group, suite, refusal, warnings)
    own = RunOptions(
        round=options.round,
        round_cap_context=options.round_cap_context,
        no_judge=options.no_judge,
        server_generation=options.server_generation,
        seed_failure=options.seed_failure in (name, EVERY_LANE),
    )
    add_run(group, DatasetSource(suite, own, group, cases), name=name, baseline=report)
    group.runs[-1].plan.provenance.warnings.extend(warnings)
    return None


def _without_a_run(lane: Lane, why: Reason) -> LaneResult:
    return LaneResult(
        suite=lane.suite,
        critical=lane.critical,
        optional=lane.optional,
        simulated=False,
        verdict="blocked",
        reasons=[why],
    )
