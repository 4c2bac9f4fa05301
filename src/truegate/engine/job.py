"""Jobs: legs of runs, checked and planned, with nothing spent or written yet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from truegate.core.errors import Refused
from truegate.core.jsontext import encode, plain
from truegate.core.plan import Plan
from truegate.core.records import Trial
from truegate.core.secrets import Secrets, masked
from truegate.core.text import counted
from truegate.engine import budget
from truegate.engine.generation import Tree
from truegate.engine.hashing import InputKey
from truegate.engine.options import LegOptions, NewRunOptions
from truegate.engine.redaction import redacted_plan
from truegate.engine.rounds import find_round
from truegate.engine.suite import Loaded, Override
from truegate.engine.survey import Survey
from truegate.engine.trials import Trials
from truegate.gate.verdict import check_measurable
from truegate.store.database import Database, Locked, locate
from truegate.store.ledger import Account
from truegate.store.run import StoredRun
from truegate.store.store import Store


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


class Launch(Struct, frozen=True):
    """How to take a run up again. `withheld` are overrides that may hold a secret.

    `input_key` tells nothing that the store's own trials do not, and never leaves the store.
    """

    suite: str | None
    overrides: list[Override]
    withheld: list[str]
    subject: str
    input_key: str | None = None

    def keeping(self, key: InputKey | None) -> "Launch":
        return structs.replace(self, input_key=key and key.secret)

    @classmethod
    def of(cls, suite: Loaded, overrides: Sequence[Override]) -> "Launch":
        kept, withheld, secrets = [], [], Secrets(os.environ)
        for override in overrides:
            nested = override.value
            for name in reversed(override.key.split(".")):
                nested = {name: nested}
            if masked(nested) == nested and not secrets.occur_in(encode(plain(override.value))):
                kept.append(override._replace(value=plain(override.value)))
            else:
                withheld.append(override.key)
        return cls(plain(suite.path), kept, withheld, f"truegate-{new_id()}")


def launch_of(run: StoredRun) -> Launch:
    return msgspec.json.decode(run.launch, type=Launch)


@dataclass(frozen=True, kw_only=True)
class Job:
    """`work` is the trials of a new run, or the run that is resumed.

    An `attached` job is a leg that workers already carry out, under a consent that was given.
    `originals` are the trials that the store holds only masked, by position.
    """

    run_id: str
    suite: Loaded
    survey: Survey
    plan: Plan
    launch: Launch
    work: Trials | StoredRun
    attached: bool = False
    originals: dict[int, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "plan", redacted_plan(self.plan, Secrets(os.environ)))


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """All that one consent covers: one job, or one for each cell of a matrix. Close it after."""

    options: LegOptions
    # Found now: the user's code may change the working folder or the environment.
    database: Database = field(init=False)
    jobs: list[Job] = field(default_factory=list)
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
        return any(job.survey.demand.calls.total() for job in self.jobs if not job.attached)

    @property
    def rows(self) -> int:
        return sum(job.survey.demand.rows for job in self.jobs)

    def inputs(self) -> Iterator[Path]:
        """The files that the runs read."""
        options, context = self.options, self.options.round_cap_context
        if isinstance(options, NewRunOptions) and isinstance(options.baseline, str):
            yield Path(options.baseline)
        for job in self.jobs:
            names = [job.plan.dataset.path, *job.plan.provenance.files]
            names += job.plan.target.get("files", ())
            yield from (job.suite.workspace.folder / name for name in names if name)
            yield from (Path(path) for path in (job.suite.path, context) if path)

    def account_ids(self) -> set[str]:
        return {name for job in self.jobs for name in budget.accounts_of(job.run_id, job.plan)}

    def admit(self, accounts: dict[str, Account]) -> None:
        if new := [job for job in self.jobs if not job.attached]:
            budget.admit(
                accounts, [budget.Applicant(it.run_id, it.plan, it.survey.demand) for it in new]
            )

    def rehearse(self, store: Store | None) -> None:
        """Refuse now what admission would refuse. Reads the ledger and changes nothing."""
        for job in self.jobs:
            check_measurable(job.plan, job.suite.origin)
            _check_metered(job)
        self._check_throttle()
        use = self.jobs[0].plan.caps.round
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
        limits = [it.per_hour for job in self.jobs if (it := job.survey.target.throttle)]
        requests = sum(
            job.survey.demand.requests * (1 + job.plan.caps.retries) for job in self.jobs
        )
        if limits and requests > min(limits):
            raise Refused(
                f"This could send {counted(requests, 'request')} (every turn, repeat, retry and "
                f"matrix cell), and the route takes {min(limits):,} an hour. Run fewer cases with "
                "--sample or --ids."
            )

    @contextmanager
    def planning(self, store: Store | None) -> Iterator[None]:
        """Add the jobs inside. They are then rehearsed, and on any failure, let go."""
        with ExitStack() as failure:
            failure.callback(self.close)
            yield
            if self.jobs:
                self.rehearse(store)
            failure.pop_all()

    def close(self) -> None:
        self.resources.close()


def _check_metered(job: Job) -> None:
    caps = job.plan.caps
    if not job.plan.is_metered and (
        caps.round or (caps.max_calls, caps.max_cost_usd) != (None, None)
    ):
        raise job.suite.origin.refuse(
            ("target",),
            "a cap cannot hold calls that are not metered, and this does not say whether it makes "
            "any. Give it `paid: true`, with `max_call_cost` for a cap on dollars; or "
            "`paid: false` if it is free. For --runner, add --runner-paid or --runner-free.",
        )


@contextmanager
def holding(store: Store, run_id: str) -> Iterator[None]:
    """Be the one process that works on a run."""
    with ExitStack() as stack:
        with store.usable():
            try:
                stack.enter_context(store.database.lock(run_id, wait=1))
            except Locked:
                raise Refused(
                    f"Run {run_id} is in progress in another process. Wait for it, or stop it."
                ) from None
        yield
