"""Runs that are checked and planned, with nothing spent or written yet, under one consent."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from msgspec import structs

from truegate.analysis.metric_budgets import check_budgets
from truegate.analysis.verdict import check_measurable
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.plan import Plan
from truegate.core.records import Trial
from truegate.core.report import Report
from truegate.core.secrets import Secrets
from truegate.core.text import counted
from truegate.engine.plan import generation
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.generation import Tree
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.report.redaction import redacted_plan
from truegate.engine.spend import admission
from truegate.engine.spend.rounds import find_round
from truegate.engine.suite.loading import LoadedSuite
from truegate.engine.suite.options import AttemptOptions, NewRunOptions, ResumeOptions
from truegate.engine.suite.resume_info import ResumeInfo, new_id, new_subject
from truegate.store.database import check_shared, locate
from truegate.store.groups import GroupKind, StoredGroup
from truegate.store.ledger import Account
from truegate.store.run import StoredRun
from truegate.store.store import Store


@dataclass(frozen=True)
class PlannedRun:
    """`work` is the trials of a new run, or the run that is resumed.

    An `attached` run is an attempt that workers already carry out, under a consent that was given.
    `originals` are the trials that the store holds only masked, by position.
    """

    run_id: str
    suite: LoadedSuite
    estimator: Estimator
    plan: Plan
    resume_info: ResumeInfo
    work: TrialSpool | StoredRun
    attached: bool = False
    originals: dict[int, Trial] = field(default_factory=dict)
    baseline: Report | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "plan", redacted_plan(self.plan, Secrets(os.environ)))


class RunGroup:
    """All that one consent covers. Close it after.

    With a `kind` it is stored, and its runs share their caps through the account `id`. `members`
    are their ids by name. In a resume, `runs` have work left, and the others are `finished`.
    `state` is what else its verdict needs.
    """

    def __init__(
        self,
        options: AttemptOptions,
        kind: GroupKind | None = None,
        group_id: str | None = None,
        *,
        dry_run: bool = False,
        distributed: bool = False,
        store: Store | None = None,
    ) -> None:
        self.options = options
        self.kind = kind
        self.id = group_id or (kind and f"{kind}:{new_id()}")
        self.subject = new_subject()
        self.dry_run = dry_run
        self.distributed = distributed
        # Found now: the user's code may change the working folder or the environment.
        self.database = locate(options.store)
        self.runs: list[PlannedRun] = []
        self.members: dict[str, str] = {}
        self.finished: list[Report] = []
        self.state: Json = None
        self.tree: Tree | None = None
        self.resources = ExitStack()
        self._store = store
        if distributed:
            check_shared(self.database, "--distributed")

    def store(self) -> Store | None:
        """The store, if it is there. It is opened only by a plan that needs it."""
        self._store = self._store or (Store(self.database) if self.database.exists() else None)
        return self._store

    def add(self, planned: PlannedRun, name: str | None = None) -> None:
        self.runs.append(planned)
        if planned.run_id not in self.members.values():
            self.members[name or planned.run_id] = planned.run_id

    def stored(self, *, is_open: bool) -> StoredGroup:
        assert self.id and self.kind
        return StoredGroup(self.id, self.kind, self.members, self.state, is_open)

    def reports(self, ran: Sequence[Report]) -> dict[str, Report]:
        """Of all its members, by name, given those of `runs`."""
        by_id = {report.run_id: report for report in (*self.finished, *ran)}
        return {name: by_id[run_id] for name, run_id in self.members.items()}

    def watch_tree(self, suite: LoadedSuite, asserted: str | None) -> None:
        """Check the tree that the operator asserts the server to be, and have the runs watch it."""
        if asserted and not self.tree:
            self.tree = generation.working_tree(self.options.store, suite.workspace.folder)
            generation.check_assertion(self.tree, asserted)

    @property
    def retry_errors(self) -> bool:
        return isinstance(self.options, ResumeOptions) and self.options.retry_errors

    @property
    def lacks_consent(self) -> bool:
        return self.paid and not self.options.confirm_paid

    @property
    def paid(self) -> bool:
        return any(
            planned.estimator.estimate.calls.total() + planned.plan.caps.bound.rerun_calls
            for planned in self.runs
            if not planned.attached
        )

    @property
    def rows(self) -> int:
        return sum(planned.estimator.estimate.rows for planned in self.runs)

    def inputs(self) -> Iterator[Path]:
        """The files that the runs read, or record their calls in."""
        options, context = self.options, self.options.round_cap_context
        if isinstance(options, NewRunOptions) and isinstance(options.baseline, str):
            yield Path(options.baseline)
        for planned in self.runs:
            names = [*planned.plan.dataset.paths, *planned.plan.provenance.files]
            names += [pin.path] if (pin := planned.plan.recording) else []
            yield from (planned.suite.workspace.folder / name for name in names)
            yield from (Path(path) for path in (planned.suite.path, context) if path)

    def account_ids(self) -> set[str]:
        return {
            name
            for planned in self.runs
            for name in admission.accounts_of(planned.run_id, planned.plan)
        }

    def admit(self, accounts: dict[str, Account]) -> None:
        if new := [planned for planned in self.runs if not planned.attached]:
            admission.admit(
                accounts,
                [admission.Applicant(it.run_id, it.plan, it.estimator.estimate) for it in new],
            )

    def _rehearse(self) -> None:
        """Refuse now what admission would refuse. Reads the ledger and changes nothing."""
        for planned in self.runs:
            check_measurable(planned.plan, planned.suite.origin)
            if planned.plan.legs == 1:
                check_budgets(planned.suite.settings.gate, planned.plan, planned.suite.origin)
            _check_metered(planned)
        self._check_throttle()
        use = self.runs[0].plan.caps.round
        store = self.store() if use or self._store else None
        if use and use.id and not use.context:
            find_round(store, use.id)
        context = use.context_digest if use else None
        if store and context and (burned := store.quarantine_under(context)):
            raise Refused(
                f"Run {burned.id} used this cap context and was quarantined, so it authorises "
                "nothing more. Reconcile the spend, and have a new context reviewed."
            )
        found = [store.account(name) for name in self.account_ids()] if store else []
        self.admit({account.id: account for account in found if account})

    def _check_throttle(self) -> None:
        limits = [it.per_hour for planned in self.runs if (it := planned.estimator.target.throttle)]
        requests = sum(
            planned.estimator.estimate.requests * (1 + planned.plan.caps.retries)
            for planned in self.runs
        )
        if limits and requests > min(limits):
            raise Refused(
                f"This could send {counted(requests, 'request')} (every turn, repeat, retry and "
                f"matrix cell), and the route takes {min(limits):,} an hour. Run fewer cases with "
                "--sample or --ids."
            )
        room = min(limits, default=0) - requests
        for at, planned in enumerate(self.runs):  # Reruns get what is left.
            if (reruns := planned.plan.reruns) and reruns.requests and planned.plan.legs == 1:
                each = reruns.requests * (1 + planned.plan.caps.retries)
                fitted = structs.replace(reruns, allowance=min(reruns.allowance, room // each))
                self.runs[at] = replace(planned, plan=structs.replace(planned.plan, reruns=fitted))
                room -= fitted.allowance * each

    @contextmanager
    def planning(self) -> Iterator[Self]:
        """Add the runs inside. They are then rehearsed, and on any failure, let go."""
        with ExitStack() as failure:
            failure.callback(self.close)
            yield self
            if self.runs:
                self._rehearse()
            failure.pop_all()

    def close(self) -> None:
        self.resources.close()


def _check_metered(planned: PlannedRun) -> None:
    caps = planned.plan.caps
    if not planned.plan.is_metered and (
        caps.round or (caps.max_calls, caps.max_cost_usd) != (None, None)
    ):
        raise planned.suite.origin.refuse(
            ("target",),
            "a cap cannot hold calls that are not metered, and this does not say whether it makes "
            "any. Give it `paid: true`, with `max_call_cost` for a cap on dollars; or "
            "`paid: false` if it is free. For --runner, add --runner-paid or --runner-free.",
        )
