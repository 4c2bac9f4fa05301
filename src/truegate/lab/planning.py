"""An evaluation as the engine sees it: a run for each revision, under one consent and one cap."""

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.parts import Needs, Workspace
from truegate.core.plan import DatasetPin, Plan
from truegate.core.settings import Origin
from truegate.engine import pinning
from truegate.engine.hashing import Hashing
from truegate.engine.job import Invocation, Job, Launch, holding
from truegate.engine.options import ResumeOptions
from truegate.engine.planning import leg_caps
from truegate.engine.resuming import has_work, next_leg
from truegate.engine.suite import Loaded, SuiteSettings
from truegate.engine.survey import Survey
from truegate.engine.trials import Trials
from truegate.graders.label import Label
from truegate.lab.datasets import Datasets
from truegate.lab.docket import Entry, Subject
from truegate.lab.policies import Policies
from truegate.lab.providers import check_key
from truegate.lab.settings import LabSettings
from truegate.policy.policy import Policy
from truegate.store.store import Store
from truegate.targets.policy import PolicyTarget


class _RevisionTarget(PolicyTarget, tag="policy", frozen=True, kw_only=True):
    """A policy that is in the store and not in a file. `path` only names it."""

    policy: Policy
    revision: int

    def plan(self, workspace: Workspace) -> Needs:
        return structs.replace(super().plan(workspace), files=(), data=())

    def _policy(self, workspace: Workspace) -> Policy:
        return self.policy


class Planner:
    def __init__(self, settings: LabSettings, datasets: Datasets, policies: Policies) -> None:
        self._settings = settings
        self._datasets = datasets
        self._policies = policies

    def plan(self, entry: Entry, store: Store, *, hold: bool) -> Invocation:
        """What is left to do, which may be no job. With `hold`, it is ready to execute."""
        options = ResumeOptions(
            store=self._settings.store,
            confirm_paid=hold,
            max_calls=entry.consented_calls,
            retry_errors=entry.retry_errors,
        )
        invocation = Invocation(options=options, retry_errors=entry.retry_errors)
        with invocation.planning(store):
            for subject in entry.policies:
                suite = self._suite(entry, subject, store)
                if not (run := store.find(subject.run_id)):
                    invocation.jobs.append(self._first_leg(entry, subject, suite, invocation))
                elif has_work(run, options):
                    if hold:
                        invocation.resources.enter_context(holding(store, run.id))
                    invocation.jobs.append(next_leg(store, run, suite, run.plan.dataset, options))
        return invocation

    def _suite(self, entry: Entry, subject: Subject, store: Store) -> Loaded:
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
        return Loaded(settings, Origin("evaluation"), Workspace(store.database.folder), None)

    def _first_leg(
        self, entry: Entry, subject: Subject, suite: Loaded, invocation: Invocation
    ) -> Job:
        survey = Survey(suite)
        trials = Trials(survey, Hashing(hiding=self._datasets.master.digest), confidential=True)
        invocation.resources.callback(trials.close)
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
            target=pinning.describe_target(suite, survey) | {"application": entry.application},
            graders=pinning.describe_graders(suite, survey),
            gate=entry.gate,
            caps=leg_caps(suite, survey, entry.consented_calls, None, None),
            # The folder that the lab was started in says nothing of what is evaluated.
            provenance=structs.replace(pinning.provenance(suite, survey, None), commit=None),
            labels=[],
            joint_account=entry.account,
        )
        launch = Launch.of(suite, ())
        return Job(
            run_id=subject.run_id, suite=suite, survey=survey, plan=plan, launch=launch, work=trials
        )
