"""Planning a new run. Free: it reads files and an existing store, and writes nothing."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from msgspec import structs

from truegate.analysis.seeding import SEEDED
from truegate.analysis.verdict import PARTIAL
from truegate.core.errors import Refused
from truegate.core.jsontext import plain
from truegate.core.plan import Caps, Cell, Plan, RoundUse
from truegate.core.text import name_of
from truegate.datasets.selection import Filter, Selector
from truegate.engine.plan import generation, pinning
from truegate.engine.plan.earlier import Priors
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.history import InfraRetries, failed_ids
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.plan.stopping import case_order, planned_rule
from truegate.engine.report.compare import find_baseline
from truegate.engine.spend import admission
from truegate.engine.spend.rounds import read_cap_context
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.loading import LoadedSuite, Source, load_suites
from truegate.engine.suite.options import AttemptOptions, RunOptions
from truegate.engine.suite.resume_info import ResumeInfo, new_id
from truegate.store.database import check_shared
from truegate.store.store import Store


def plan_run(source: Source, options: RunOptions, *, dry_run: bool = False) -> RunGroup:
    """Check everything that can be checked without a secret or the user's code."""
    overrides = list(options.overrides())
    suites = load_suites(source, overrides)
    first, use = suites[0], round_use(options)
    if options.infra_retry and use:
        use = structs.replace(use, allocation="infra-retry")
    asserted = _generation(options.server_generation)
    if not dry_run:
        check_required(first, {"round": use, "server_generation": asserted})
    hidden_baseline = options.baseline and first.settings.target.hides_inputs
    store = Store.existing(options.store) if use or options.failed_from or hidden_baseline else None
    retrying = bool(use and use.allocation == "infra-retry")
    wanted, launch = _filter(first, options), ResumeInfo.of(first, overrides)
    check_retries(first)
    group = RunGroup(options=options, tree=watched_tree(first, asserted, options.store))
    if options.distributed:
        check_shared(group.database, "--distributed")
    matrix_id, baseline = new_id(), find_baseline(options.baseline, options.store)
    with group.planning(store):
        for number, suite in enumerate(suites, 1):
            estimator, cases = Estimator(suite, judging=not options.no_judge), SuiteCases(suite)
            hashing = cases.hashing(estimator.read(estimator.asked()))
            if failed := options.failed_from:
                ids = failed_ids(failed, cases, hashing, store, transport_only=retrying)
                wanted = structs.replace(wanted, ids=ids)
            priors = Priors(baseline, cases, hashing, store) if baseline else None
            trials = TrialSpool(estimator, hashing, priors, case_order(suite, options))
            group.resources.enter_context(closing(trials))
            retries = InfraRetries(store, suite, estimator, cases) if retrying else None
            # The order of a sample by content would tell something of a hidden input.
            selector = Selector(
                cases.read,
                wanted,
                priors.was_drawn if priors else None,
                by_content=not hashing.hiding,
            )
            _add_cases(cases, selector, suite.settings.repeats, trials, retries)
            estimator.conclude(whole=wanted == Filter())
            selection = selector.described(
                trials.selection(_method(options, wanted), suite.settings.repeats, wanted.sample)
            )
            values = dict(suite.workspace.variables)
            plan = Plan(
                suite=suite.settings.name,
                dataset=cases.pin(),
                selection=selection,
                target=pinning.describe_target(suite, estimator),
                graders=pinning.describe_graders(suite, estimator),
                gate=suite.settings.gate,
                caps=attempt_caps(
                    suite,
                    estimator,
                    options.max_calls,
                    options.max_cost,
                    use,
                    distributed=options.distributed,
                ),
                provenance=pinning.provenance(suite, estimator, asserted),
                labels=labels(
                    recorded=not suite.settings.target.live, use=use, judging=estimator.judging
                )
                + [SEEDED] * options.seed_failure
                + [PARTIAL] * selection.is_partial,
                judging=estimator.judging,
                matrix=Cell(matrix_id, number, len(suites), values) if values else None,
                cluster_by=suite.settings.cluster_by,
                stop_early=planned_rule(suite, options, estimator),
            )
            plan = priors.pinned(plan) if priors else plan
            launch = launch.keeping(cases.input_key)
            planned = PlannedRun(
                run_id=new_id(),
                suite=suite,
                estimator=estimator,
                plan=plan,
                launch=launch,
                work=trials,
            )
            group.runs.append(planned)
    return group


def check_retries(suite: LoadedSuite) -> None:
    if suite.settings.retries and not suite.settings.target.may_retry:
        message = "a policy's call is sent once, as it is in production. Remove this."
        raise suite.origin.refuse(("retries",), message)


def round_use(options: AttemptOptions) -> RoundUse | None:
    if options.round_cap_context:
        return read_cap_context(Path(options.round_cap_context).absolute())
    return RoundUse(id=options.round, allocation="planned") if options.round else None


_REMEDIES = {
    "server_generation": "--server-generation with what `truegate generation` printed when the "
    "server started",
    "round": "--round ID or --round-cap-context FILE",
}


def check_required(suite: LoadedSuite, given: dict[str, object]) -> None:
    """Of what the suite requires, only the keys of `given` apply."""
    required: Collection[str] = suite.settings.require
    if missing := [
        _REMEDIES[name] for name, value in given.items() if name in required and not value
    ]:
        raise suite.origin.refuse(("require",), f"this suite needs {', and '.join(missing)}.")


def _generation(given: str | None) -> str | None:
    if given is None:
        return None
    if not re.fullmatch("[0-9a-f]{64}", asserted := given.strip().lower().removeprefix("sha256:")):
        raise Refused(
            "--server-generation takes the 64 hex digits that `truegate generation` prints."
        )
    return asserted


def watched_tree(
    suite: LoadedSuite, asserted: str | None, store: str | None
) -> generation.Tree | None:
    """The tree that the operator asserts the server to be, checked."""
    if not asserted:
        return None
    tree = generation.working_tree(store, suite.workspace.folder)
    generation.check_assertion(tree, asserted)
    return tree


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


def _add_cases(
    cases: SuiteCases,
    selector: Selector,
    repeats: int,
    trials: TrialSpool,
    retries: InfraRetries | None,
) -> None:
    seen: set[str] = set()
    for place, case in selector:
        trials.add(place, case, repeats, new_case=case.id not in seen)
        if cases.fields.repeat:
            seen.add(case.id)
        if retries:
            retries.check(place, case)
    if not cases.count:
        raise Refused(f"{cases.name}: there are no cases. Add at least one.")
    if not trials.rows:
        raise Refused(
            f"{cases.name}: none of its {cases.count:,} cases is enabled and selected. Check --tag."
        )


def _method(options: RunOptions, wanted: Filter) -> str:
    methods = [f"failed in {options.failed_from}"] if options.failed_from else []
    methods += ["by id"] if options.ids else []
    methods += [
        f"tag {key}{'=' * bool(it)}{'|'.join(sorted(it))}" for key, it in wanted.tags.items()
    ]
    methods += [f"sample by {wanted.sample.by}"] if wanted.sample else []
    return str(plain(", ".join(methods))) or "all"


def attempt_caps(
    suite: LoadedSuite,
    estimator: Estimator,
    max_calls: int | None,
    max_cost: float | None,
    use: RoundUse | None,
    spent: int = 0,
    distributed: bool = False,
) -> Caps:
    settings = suite.settings
    left = None if max_calls is None else max_calls - spent
    retries = settings.retries if settings.target.may_retry else 0
    in_flight = settings.concurrency * (admission.LOST_WORKERS if distributed else 1)
    return Caps(
        distributed=distributed,
        bound=admission.bound(estimator.estimate, in_flight, retries, left),
        max_calls=max_calls,
        max_cost_usd=max_cost,
        round=use,
        concurrency=settings.concurrency,
        retries=retries,
        timeout=settings.timeout,
        requests_per_minute=settings.requests_per_minute,
    )


def labels(*, recorded: bool, use: RoundUse | None, judging: bool = True) -> list[str]:
    applies = {"recorded": recorded, "diagnostic": not judging or (use and not use.id)}
    return [label for label in applies if applies[label]]
