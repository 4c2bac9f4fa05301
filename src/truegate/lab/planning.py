"""An evaluation as the engine sees it: a run for each revision, under one consent and one cap."""

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.interfaces import Requirements, Workspace
from truegate.core.plan import DatasetPin, Plan
from truegate.core.settings import Origin
from truegate.engine.plan import pinning
from truegate.engine.plan.dataset import attempt_caps
from truegate.engine.plan.estimator import Estimator
from truegate.engine.plan.group import PlannedRun, RunGroup
from truegate.engine.plan.resume import has_work, next_attempt
from truegate.engine.plan.spool import TrialSpool
from truegate.engine.suite.hashing import Hashing
from truegate.engine.suite.loading import LoadedSuite, SuiteSettings
from truegate.engine.suite.options import ResumeOptions
from truegate.engine.suite.resume_info import ResumeInfo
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
        group = RunGroup(options=options, retry_errors=entry.retry_errors)
        with group.planning(store):
            for subject in entry.policies:
                suite = self._suite(entry, subject, store)
                if not (run := store.find(subject.run_id)):
                    group.runs.append(self._first_attempt(entry, subject, suite, group))
                elif has_work(run, options):
                    if hold:
                        group.resources.enter_context(holding(store, run.id))
                    group.runs.append(next_attempt(store, run, suite, run.plan.dataset, options))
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

    def _first_attempt(
        self, entry: EvaluationRecord, subject: Subject, suite: LoadedSuite, group: RunGroup
    ) -> PlannedRun:
        estimator = Estimator(suite)
        trials = TrialSpool(
            estimator, Hashing(hiding=self._datasets.master.digest), confidential=True
        )
        group.resources.callback(trials.close)
        for number, case in enumerate(self._datasets.every_case(entry.dataset_id), 1):
            trials.add(f"case {number}", case, 1, new_case=True)
        selection = trials.selection("all", 1, None)
        plan = Plan(
            suite=suite.settings.name,
            dataset=DatasetPin(
                path=f"{entry.dataset} version {entry.dataset_version}",
                digest=selection.digest,
                cases=selection.cases,
                fields={},
            ),
            selection=selection,
            target=pinning.describe_target(suite, estimator) | {"application": entry.application},
            graders=pinning.describe_graders(suite, estimator),
            gate=entry.gate,
            caps=attempt_caps(suite, estimator, entry.consented_calls, None, None),
            # The folder that the lab was started in says nothing of what is evaluated.
            provenance=structs.replace(pinning.provenance(suite, estimator, None), commit=None),
            labels=[],
            joint_account=entry.account,
        )
        launch = ResumeInfo.of(suite, ())
        return PlannedRun(
            run_id=subject.run_id,
            suite=suite,
            estimator=estimator,
            plan=plan,
            launch=launch,
            work=trials,
        )
