"""Planning a release: each lane is a run like any other, and all of them are one group."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from truegate.analysis.verdict import needs_baseline
from truegate.core.errors import Refused, suggest
from truegate.core.files import shown
from truegate.core.interfaces import Name
from truegate.core.release import GATE_FILE, LaneResult, lane_file
from truegate.core.report import Reason
from truegate.engine.plan import generation
from truegate.engine.plan.dataset import plan_run
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.joint import join
from truegate.engine.run.seeding import EVERY_LANE
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.loading import LoadedSuite, Override, load_suites
from truegate.engine.suite.options import AttemptOptions, RunOptions
from truegate.engine.suite.release_file import Lane, ReleaseFile, load_release
from truegate.store.store import Store


class GateOptions(AttemptOptions, frozen=True, kw_only=True):
    """`baseline` is an earlier bundle. `seed_failure` is a lane's name or EVERY_LANE."""

    runner: Name | None = None
    runner_paid: bool | None = None
    seed_failure: Name | None = None
    require_live: bool = False
    baseline: Name | None = None
    no_judge: bool = False
    server_generation: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.runner_paid is not None and not self.runner:
            raise Refused(
                "--runner-paid and --runner-free describe the runner. Add --runner MODULE:NAME."
            )


class _LaneOptions(RunOptions, frozen=True, kw_only=True):
    """The lane's `own` overrides come first, so that a flag has the last word."""

    own: tuple[Override, ...] = ()

    def overrides(self) -> Iterator[Override]:
        yield from self.own
        yield from super().overrides()


@dataclass(frozen=True, kw_only=True)
class ReleasePlan:
    """`runs` and `absent` hold every lane between them. Close the group after."""

    file: ReleaseFile
    options: GateOptions
    group: RunGroup
    runs: dict[str, PlannedRun]
    absent: dict[str, LaneResult]
    commit: str | None
    dirty: bool | None

    def inputs(self) -> Iterator[Path]:
        yield self.file.path
        yield from self.group.inputs()
        for name in self.file.lanes:
            if baseline := baseline_of(self.file, name, self.options.baseline):
                yield Path(baseline)


def plan_release(source: str, options: GateOptions, *, dry_run: bool = False) -> ReleasePlan:
    file = load_release(source)
    if (seed := options.seed_failure) not in (None, EVERY_LANE, *file.lanes):
        raise Refused(f"There is no lane {seed!r} to seed. {suggest(seed or '', file.lanes)}")
    group, absent = RunGroup(options=options), {}
    runs: dict[str, PlannedRun] = {}
    with group.resources as resources:
        for name, lane in file.lanes.items():
            if why := _absence(file, name, options):
                absent[name] = _without_a_run(lane, why)
                continue
            alone = resources.enter_context(closing(_plan_lane(file, name, options, dry_run)))
            runs[name] = alone.runs[0]
            group = replace(group, tree=group.tree or alone.tree)
        if options.runner and not (absent or any(map(_has_runner, runs.values()))):
            raise Refused("--runner takes the place of recorded answers, and no lane has any.")
        join(group, runs.values(), "gate")
        if runs:
            shared = options.round or options.round_cap_context
            group.rehearse(Store.existing(options.store) if shared else None)
        group = replace(group, resources=resources.pop_all())
    commit = generation.commit(file.folder)
    return ReleasePlan(
        file=file,
        options=options,
        group=group,
        runs=dict(zip(runs, group.runs, strict=True)),
        absent=absent,
        commit=commit,
        dirty=generation.is_dirty(file.folder) if commit else None,
    )


def lane_overrides(file: ReleaseFile, name: str) -> list[Override]:
    return [
        Override(key, value, file.origin.place(("lanes", name, "set", key)))
        for key, value in file.lanes[name].set.items()
    ]


def load_lane(file: ReleaseFile, name: str, options: AttemptOptions) -> LoadedSuite:
    overrides = [*lane_overrides(file, name), *options.overrides()]
    suite, *others = load_suites(file.folder / file.lanes[name].suite, overrides)
    if others:
        raise file.origin.refuse(
            ("lanes", name),
            "its suite has a `matrix`, and a lane is one run. Give each cell a lane of its own, "
            "such as with `set: {matrix.model: [NAME]}`.",
        )
    return suite


def baseline_of(file: ReleaseFile, name: str, bundle: str | None) -> str | None:
    """The lane's report in an earlier bundle, or else the report file that the lane names."""
    if bundle and not (Path(bundle) / GATE_FILE).is_file():
        raise Refused(f"--baseline: {bundle} is not a bundle. Name a folder that --bundle wrote.")
    if bundle and (found := Path(bundle, lane_file(name))).is_file():
        return str(found)
    own = file.lanes[name].baseline
    return own and str(file.folder / own)


def _absence(file: ReleaseFile, name: str, options: GateOptions) -> Reason | None:
    """Why the lane has nothing to run. That is a finding of the gate, not a mistake in its use."""
    if not (path := file.folder / file.lanes[name].suite).exists():
        return Reason("missing_lane", f"Its suite {shown(path)} is missing.")
    cases = SuiteCases(load_lane(file, name, options))
    try:
        if any(placed.case.enabled for placed in cases.read()):
            return None
    except Refused as refusal:
        return Reason("no_cases", f"It has no case that can be read: {refusal}")
    return Reason("no_cases", f"{cases.name} has no enabled case.")


def _without_a_run(lane: Lane, why: Reason) -> LaneResult:
    return LaneResult(
        suite=lane.suite,
        critical=lane.critical,
        optional=lane.optional,
        simulated=False,
        verdict="blocked",
        reasons=[why],
    )


def _has_runner(planned: PlannedRun) -> bool:
    return any(override.flag == "--runner" for override in planned.launch.overrides)


def _plan_lane(file: ReleaseFile, name: str, options: GateOptions, dry_run: bool) -> RunGroup:
    settings, own = load_lane(file, name, options).settings, lane_overrides(file, name)
    if options.runner and not settings.target.live:
        runner = {"type": "python", "function": options.runner, "paid": options.runner_paid}
        own.append(Override("target", runner, "--runner"))
    shared = {key: getattr(options, key) for key in AttemptOptions.__struct_fields__}
    shared.update(max_calls=None, max_cost=None)  # These cap the lanes together.
    if not settings.target.may_retry:
        shared.update(retries=None)
    alone = _LaneOptions(
        **shared,
        own=tuple(own),
        no_judge=options.no_judge,
        server_generation=options.server_generation,
        seed_failure=options.seed_failure in (name, EVERY_LANE),
    )
    path = file.folder / file.lanes[name].suite
    baseline = None if options.no_judge else baseline_of(file, name, options.baseline)
    try:
        return plan_run(path, structs.replace(alone, baseline=baseline), dry_run=dry_run)
    except Refused as refusal:
        if not baseline or needs_baseline(settings.gate):
            raise
        # No budget rests on the comparison, so a change of graders need not stop the gate.
        planned = plan_run(path, alone, dry_run=dry_run)
        planned.runs[0].plan.provenance.warnings.append(f"Its baseline is left out. {refusal}")
        return planned
