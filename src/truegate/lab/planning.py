"""An evaluation as the engine sees it: a run for each revision, under one consent and one cap."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.interfaces import Requirements, Workspace
from truegate.core.plan import Plan
from truegate.core.settings import Origin
from truegate.datasets.cases import Placed
from truegate.engine.plan.builder import add_run
from truegate.engine.plan.dataset import DatasetSource
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import RunGroup
from truegate.engine.plan.resume import has_work, next_attempt
from truegate.engine.suite.cases import SuiteCases
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite, SuiteSettings
from truegate.engine.suite.options import ResumeOptions, RunOptions
from truegate.graders.label import Label
from truegate.lab.datasets import Datasets
from truegate.lab.evaluation_store import EvaluationRecord, Subject
from truegate.lab.policies import Policies
from truegate.lab.providers import check_key
from truegate.lab.settings import LabSettings
from truegate.policy.policy import Policy
from truegate.store.locking import holding
from truegate.store.store import Store
from truegate.targets.policy import PolicyTarget


class _RevisionTarget(PolicyTarget, tag="policy", frozen=True, kw_only=True):
    """A policy that is in the store and not in a file. `path` only names it."""

    policy: Policy
    revision: int

    def plan(self, workspace: Workspace) -> Requirements:
        return structs.replace(super().plan(workspace), files=(), data=())

    def _policy(self, workspace: Workspace) -> Policy:
        return self.policy


class Planner:
    def __init__(self, settings: LabSettings, datasets: Datasets, policies: Policies) -> None:
        self._settings = settings
        self._datasets = datasets
        self._policies = policies

    def plan(self, entry: EvaluationRecord, store: Store, *, hold: bool) -> RunGroup:
        """What is left to do, which may be no job. With `hold`, it is ready to execute."""
        options = ResumeOptions(
            store=self._settings.store,
            confirm_paid=hold,
            max_calls=entry.consented_calls,
            retry_errors=entry.retry_errors,
        )
        with RunGroup(options, "evaluation", entry.account, store=store).planning() as group:
            for subject in entry.policies:
                suite = self._suite(entry, subject, store)
                if not (run := store.find(subject.run_id)):
                    source = _Evaluation(suite, group, self._datasets, entry)
                    add_run(group, source, run_id=subject.run_id)
                elif has_work(run, options):
                    if hold:
                        group.resources.enter_context(holding(store, run.id))
                    group.add(next_attempt(store, run, suite, run.plan.dataset, options))
        return group

    def _suite(self, entry: EvaluationRecord, subject: Subject, store: Store) -> LoadedSuite:
        policy = self._policies.compiled(self._policies.revision(subject.id, subject.revision).yaml)
        if policy.hash != subject.hash:
            # The key that is set now may belong to another server than the one agreed to.
            raise Refused(
                f"The lab's settings for the provider of {subject.id!r} have changed since this "
                f"evaluation was made for {subject.destination}. Restore them, or start a new one."
            )
        check_key(policy)
        settings = SuiteSettings(
            name=f"{subject.id} on {entry.dataset}",
            cases=[],
            target=_RevisionTarget(
                path=f"{subject.id} revision {subject.revision}",
                policy=policy,
                revision=subject.revision,
                application_rules=entry.rules,
            ),
            graders=(Label(negative="allow"),),
            gate=entry.gate,
            concurrency=self._settings.concurrency,
        )
        return LoadedSuite(settings, Origin("evaluation"), Workspace(store.database.folder), None)


class _EncryptedCases(SuiteCases):
    """A dataset of the lab. Its hashes are under the lab's own key."""

    confidential = True

    def __init__(self, suite: LoadedSuite, datasets: Datasets, dataset_id: str) -> None:
        super().__init__(suite)
        self.input_key = None
        self._datasets = datasets
        self._dataset_id = dataset_id

    def read(self) -> Iterator[Placed]:
        for self.count, case in enumerate(self._datasets.every_case(self._dataset_id), 1):  # noqa: B020
            yield Placed(f"case {self.count}", case)

    def hashing(self, paths: Sequence[str]) -> Hashing:
        return Hashing(hiding=self._datasets.master.digest)


class _Evaluation(DatasetSource):
    kind = "evaluation"

    def __init__(
        self, suite: LoadedSuite, group: RunGroup, datasets: Datasets, entry: EvaluationRecord
    ) -> None:
        super().__init__(
            suite, RunOptions(), group, _EncryptedCases(suite, datasets, entry.dataset_id)
        )
        self._entry = entry

    def amended(self, plan: Plan, estimator: Estimator) -> Plan:
        entry, name = self._entry, f"{self._entry.dataset} version {self._entry.dataset_version}"
        return structs.replace(
            plan,
            dataset=structs.replace(plan.dataset, path=name, digest=plan.selection.digest),
            target=plan.target | {"application": entry.application},
            # The folder that the lab was started in says nothing of what is evaluated.
            provenance=structs.replace(plan.provenance, commit=None),
        )
