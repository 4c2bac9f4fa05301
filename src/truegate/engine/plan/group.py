"""Jobs: attempts of runs, checked and planned, with nothing spent or written yet."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from truegate.analysis.verdict import check_measurable
from truegate.core.errors import Refused
from truegate.core.plan import Plan
from truegate.core.records import Trial
from truegate.core.secrets import Secrets
from truegate.core.text import counted
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.generation import Tree
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.report.redaction import redacted_plan
from truegate.engine.spend import admission
from truegate.engine.spend.rounds import find_round
from truegate.engine.suite.loading import LoadedSuite
from truegate.engine.suite.options import AttemptOptions, NewRunOptions
from truegate.engine.suite.resume_info import ResumeInfo
from truegate.store.database import Database, locate
from truegate.store.ledger import Account
from truegate.store.run import StoredRun
from truegate.store.store import Store


@dataclass(frozen=True, kw_only=True)
class PlannedRun:
    """`work` is the trials of a new run, or the run that is resumed.

    An `attached` run is an attempt that workers already carry out, under a consent that was given.
    `originals` are the trials that the store holds only masked, by position.
    """

    run_id: str
    suite: LoadedSuite
    estimator: Estimator
    plan: Plan
    launch: ResumeInfo
    work: TrialSpool | StoredRun
    attached: bool = False
    originals: dict[int, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "plan", redacted_plan(self.plan, Secrets(os.environ)))


@dataclass(frozen=True, kw_only=True)
class RunGroup:
    """All that one consent covers: one run, or one for each cell of a matrix. Close it after."""

    options: AttemptOptions
    # Found now: the user's code may change the working folder or the environment.
    database: Database = field(init=False)
    runs: list[PlannedRun] = field(default_factory=list)
    tree: Tree | None = None
    retry_errors: bool = False
    resources: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        object.__setattr__(self, "database", locate(self.options.store))

    @property
    def lacks_consent(self) -> bool:
        return self.paid and not self.options.confirm_paid

    @property
    def paid(self) -> bool:
        return any(
            planned.estimator.estimate.calls.total()
            for planned in self.runs
            if not planned.attached
        )

    @property
    def rows(self) -> int:
        return sum(planned.estimator.estimate.rows for planned in self.runs)

    def inputs(self) -> Iterator[Path]:
        """The files that the runs read."""
        options, context = self.options, self.options.round_cap_context
        if isinstance(options, NewRunOptions) and isinstance(options.baseline, str):
            yield Path(options.baseline)
        for planned in self.runs:
            names = [planned.plan.dataset.path, *planned.plan.provenance.files]
            names += planned.plan.target.get("files", ())
            yield from (planned.suite.workspace.folder / name for name in names if name)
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

    def rehearse(self, store: Store | None) -> None:
        """Refuse now what admission would refuse. Reads the ledger and changes nothing."""
        for planned in self.runs:
            check_measurable(planned.plan, planned.suite.origin)
            _check_metered(planned)
        self._check_throttle()
        use = self.runs[0].plan.caps.round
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

    @contextmanager
    def planning(self, store: Store | None) -> Iterator[None]:
        """Add the runs inside. They are then rehearsed, and on any failure, let go."""
        with ExitStack() as failure:
            failure.callback(self.close)
            yield
            if self.runs:
                self.rehearse(store)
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
