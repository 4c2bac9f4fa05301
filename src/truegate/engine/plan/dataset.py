"""A new run, whose trials are the cases that its suite's dataset and its flags select."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

from msgspec import structs

from truegate.analysis.seeding import SEEDED
from truegate.core.errors import Refused
from truegate.core.jsontext import plain
from truegate.core.plan import Cell, Kind, Plan, RoundUse, Selection
from truegate.core.text import name_of
from truegate.datasets.selection import Filter, Selector
from truegate.engine.plan.builder import Drawn, TrialSource, add_run, check_retries, round_use
from truegate.engine.plan.earlier import Priors
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import RunGroup
from truegate.engine.plan.history import InfraRetries, failed_ids
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.plan.stopping import case_order, planned_rule
from truegate.engine.report.compare import find_baselines, own_baseline
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite, Source, load_suites
from truegate.engine.suite.options import RunOptions
from truegate.store.groups import GroupKind


def plan_run(source: Source, options: RunOptions, *, dry_run: bool = False) -> RunGroup:
    """One run, or one for each cell of the suite's matrix. Free: it writes nothing."""
    suites = load_suites(source, list(options.overrides()))
    kind: GroupKind | None = "matrix" if suites[0].workspace.variables else None
    check_retries(suites[0])
    with RunGroup(
        options, kind, dry_run=dry_run, distributed=options.distributed
    ).planning() as group:
        named = options.baseline or own_baseline(suites[0], options)
        baselines = find_baselines(named, options.store, [it.workspace.variables for it in suites])
        for number, suite in enumerate(suites, 1):
            values, cell = dict(suite.workspace.variables), None
            if group.id:
                cell = Cell(group.id.removeprefix("matrix:"), number, len(suites), values)
            add_run(
                group,
                DatasetSource(suite, options, group),
                baseline=baselines[number - 1],
                cell=cell,
            )
    return group


class DatasetSource(TrialSource):
    kind: ClassVar[Kind] = "run"

    def __init__(
        self,
        suite: LoadedSuite,
        options: RunOptions,
        group: RunGroup,
        cases: SuiteCases | None = None,
    ) -> None:
        super().__init__(suite, cases or SuiteCases(suite), judging=not options.no_judge)
        self._options = options
        self._group = group
        self._wanted = _filter(suite, options)
        self.is_whole = self._wanted == Filter() and not options.failed_from
        self.order = case_order(suite, options)
        self.generation = _generation(options.server_generation)
        group.watch_tree(suite, self.generation)

    def trials(
        self, estimator: Estimator, hashing: Hashing, priors: Priors | None
    ) -> Iterator[Drawn]:
        cases, wanted, retries = self.cases, self._wanted, None
        use = self.round(round_use(self._options), paid=True)
        if use and use.allocation == "infra-retry":
            retries = InfraRetries(self._group.store(), self.suite, estimator, cases)
        if failed := self._options.failed_from:
            ids = failed_ids(
                failed, cases, hashing, self._group.store, transport_only=bool(retries)
            )
            wanted = structs.replace(wanted, ids=ids)
        # The order of a sample by content would tell something of a hidden input.
        self._selector = Selector(
            cases.read, wanted, priors.was_drawn if priors else None, by_content=not hashing.hiding
        )
        for place, case in self._selector:
            if retries:
                retries.check(place, case)
            yield Drawn(place, case, self.suite.settings.repeats)

    def selection(self, spool: TrialSpool) -> Selection:
        method, repeats = _method(self._options, self._wanted), self.suite.settings.repeats
        return self._selector.described(spool.selection(method, repeats, self._wanted.sample))

    def round(self, given: RoundUse | None, paid: bool) -> RoundUse | None:
        retrying = given and self._options.infra_retry
        return structs.replace(given, allocation="infra-retry") if given and retrying else given

    def amended(self, plan: Plan, estimator: Estimator) -> Plan:
        labels = plan.labels + [SEEDED] * self._options.seed_failure
        rule = planned_rule(self.suite, self._options, estimator)
        return structs.replace(plan, labels=labels, stop_early=rule)


def _generation(given: str | None) -> str | None:
    if given is None:
        return None
    if not re.fullmatch("[0-9a-f]{64}", asserted := given.strip().lower().removeprefix("sha256:")):
        raise Refused(
            "--server-generation takes the 64 hex digits that `truegate generation` prints."
        )
    return asserted


def _filter(suite: LoadedSuite, options: RunOptions) -> Filter:
    ids = None if options.ids is None else frozenset(map(str, options.ids))
    tags: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
    given = options.tags
    for tag in [f"{key}={it}" for key, it in given.items()] if isinstance(given, dict) else given:
        key, has_value, value = tag.partition("=")
        tags[name_of(key)] |= {name_of(value)} if has_value else set()
    sample = suite.settings.sample
    if options.seed is not None and (sample or not options.stop_early):
        if not sample:
            raise Refused("--seed chooses a sample, and this run takes none. Add --sample N.")
        sample = structs.replace(sample, seed=plain(options.seed))
    return Filter(ids=ids, tags=dict(tags), sample=sample)


def _method(options: RunOptions, wanted: Filter) -> str:
    methods = [f"failed in {options.failed_from}"] if options.failed_from else []
    methods += ["by id"] if options.ids else []
    methods += [
        f"tag {key}{'=' * bool(it)}{'|'.join(sorted(it))}" for key, it in wanted.tags.items()
    ]
    methods += [f"sample by {wanted.sample.by}"] if wanted.sample else []
    return str(plain(", ".join(methods))) or "all"
