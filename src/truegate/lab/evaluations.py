"""Evaluations: estimating, accepting, cancelling and resuming them."""

from collections import Counter
from contextlib import closing, suppress
from typing import Annotated

import sqlalchemy as sa
from msgspec import Meta, Struct, field, structs

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.digests import digest_value
from truegate.core.errors import ConsentRequired, Refused, Stop
from truegate.core.plan import Gate
from truegate.core.records import Count
from truegate.core.text import counted, excerpt
from truegate.engine.spend.admission import total_bound
from truegate.engine.suite.resume_info import new_id
from truegate.lab.applications import Applications
from truegate.lab.datasets import Datasets, is_live
from truegate.lab.errors import Conflict, NotFound, consent_required, not_as_agreed
from truegate.lab.evaluation_store import ACTIVE, EvaluationRecord, EvaluationStore, Status, Subject
from truegate.lab.evaluation_worker import EvaluationWorker
from truegate.lab.planning import Planner
from truegate.lab.policies import Policies
from truegate.lab.providers import destination, provider_of
from truegate.lab.runs import Runs
from truegate.lab.settings import LabSettings
from truegate.lab.values import MAX_NUMBER, Page, check_page, random_id
from truegate.queue.evaluations import enqueue
from truegate.store import schema
from truegate.store.store import Store

_RESUMABLE: tuple[Status, ...] = ("cancelled", "failed", "complete")
_ERRORS_READ = 200
_ERRED = schema.rows.c.status == "indeterminate"
_TWICE = "A call that was interrupted is sent again, and may be charged twice."


class Choice(Struct, frozen=True):
    id: str
    revision: int


class Consent(Struct, frozen=True, kw_only=True):
    """With `max_calls`, the consent covers no more than that, whatever the bound is by now.

    With the `agreed` of an estimate, it covers only the choices, addresses and bound of that one.
    """

    confirm_paid: bool = False
    max_calls: Count | None = None
    agreed: str | None = None


class Order(Consent, frozen=True, kw_only=True):
    dataset_id: str
    policies: Annotated[list[Choice], Meta(min_length=1, max_length=2)]
    application: str | None = None
    gate: Gate = field(default_factory=Gate)


class Resumption(Consent, frozen=True, kw_only=True):
    """Unless you say, the rows that ended in an error are redone, except after a cancel."""

    retry_errors: bool | None = None


class Estimate(Struct, frozen=True, kw_only=True):
    """`calls` is the most attempts that consent would cover: the planned ones and an allowance
    for those that a crash cuts off. `cost_usd` is their worst case, or null if it is unknown."""

    rows: int
    calls: int = 0
    planned_calls: int = 0
    crash_allowance: int = 0
    cost_usd: float | None = 0
    destinations: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    agreed: str = ""


class Evaluation(EvaluationRecord, frozen=True, kw_only=True):
    """`runs` are those that exist by now. While it is `working`, calls may still be in flight.

    Of the rows that are `done`, so many ended in `errors`.
    """

    done: int
    errors: int
    runs: list[str]
    calls: int
    working: bool


class Evaluations:
    def __init__(
        self,
        settings: LabSettings,
        store: Store,
        datasets: Datasets,
        policies: Policies,
        applications: Applications,
        runs: Runs,
    ) -> None:
        self._store = store
        self._datasets = datasets
        self._policies = policies
        self._applications = applications
        self._runs = runs
        self._planner = Planner(settings, datasets, policies)
        self._records = EvaluationStore(store.database, settings.queue_depth)
        self.worker = EvaluationWorker(self._records, self._planner, datasets, settings.deadline)

    def get(self, evaluation_id: str) -> Evaluation:
        return self._described(self._records.get(evaluation_id))

    def page(self, offset: int, limit: int) -> Page[Evaluation]:
        check_page(offset, limit)
        found = self._records.page(offset, limit)
        return Page(list(map(self._described, found.items)), found.total, found.more)

    def name_of_run(self, run_id: str) -> str | None:
        """For a run that has gone with its dataset."""
        if not (entry := self._records.of_run(run_id)):
            return None
        [subject] = (it for it in entry.policies if it.run_id == run_id)
        return f"{subject.id} revision {subject.revision} on {entry.dataset}"

    def failures(self, found: Evaluation) -> list[tuple[str, int]]:
        """Why the first of its rows that ended in an error did so, the commonest reason first."""
        reasons = Counter[str]()
        for run_id in found.runs if found.errors else ():
            with suppress(NotFound):
                run = self._runs.open(run_id).stored
                rows = run.rows_at(run.positions("indeterminate", 0, _ERRORS_READ)).values()
                reasons.update(
                    excerpt(it.problem, 300) for it in rows if it.error_kind != "not_run"
                )
        return reasons.most_common(5)

    def estimate(self, order: Order) -> Estimate:
        return self._estimate(self._snapshot(order))

    def create(self, order: Order) -> Evaluation:
        self._records.check_room()
        entry = self._snapshot(order)
        entry = structs.replace(entry, consented_calls=_agreed(self._estimate(entry), order))
        self._records.add(entry)
        enqueue(entry.id, entry.attempt)
        return self._described(entry)

    def cancel(self, evaluation_id: str) -> Evaluation:
        entry = self._records.get(evaluation_id)
        if not self._cancel(entry, Stop("interrupted", "It was cancelled."), None):
            raise Conflict(f"Evaluation {entry.id} is neither queued nor running.")
        return self.get(entry.id)

    def cancel_on(self, dataset_id: str, why: Stop) -> None:
        """Nobody will read the answers, so calls in flight are not waited for."""
        for entry in self._records.active():
            if entry.dataset_id == dataset_id:
                self._cancel(entry, why, 0)

    def estimate_resume(self, evaluation_id: str, retry_errors: bool | None) -> Estimate:
        entry = self._records.get(evaluation_id)
        return self._estimate_resume(entry, _retries(entry, retry_errors))

    def resume(self, evaluation_id: str, given: Resumption) -> Evaluation:
        entry = self._records.get(evaluation_id)
        retry_errors = _retries(entry, given.retry_errors)
        more = _agreed(self._estimate_resume(entry, retry_errors), given)
        resumed = self._records.change(
            entry,
            _RESUMABLE,
            status="queued",
            reason=None,
            attempt=entry.attempt + 1,
            retry_errors=retry_errors,
            consented_calls=self._calls(entry) + more,
        )
        if not resumed:
            raise Conflict(f"Evaluation {entry.id} has just been resumed.")
        enqueue(resumed.id, resumed.attempt)
        return self._described(resumed)

    def keep_queued(self) -> None:
        """The store says what is to be done. Mend the queue where it has come to differ."""
        for entry in self._records.active():
            fate = enqueue(entry.id, entry.attempt)
            if fate == "given up":
                reason = "The lab died in it again and again, so the queue has given it up."
                self._records.change(entry, ACTIVE, status="failed", reason=reason)
            elif fate == "performed" and self._records.change(
                entry, ACTIVE, status="queued", attempt=entry.attempt + 1
            ):
                enqueue(entry.id, entry.attempt + 1)

    def _cancel(self, entry: EvaluationRecord, why: Stop, grace: float | None) -> bool:
        if changed := self._records.change(entry, ACTIVE, status="cancelled", reason=str(why)):
            self.worker.stop(entry.id, why, grace)
        return bool(changed)

    def _snapshot(self, order: Order) -> EvaluationRecord:
        if len(set(order.policies)) < len(order.policies):
            raise Refused("policies: the same revision is named twice. Name another, or only one.")
        dataset = self._datasets.get(order.dataset_id)
        application = self._applications.get(order.application)
        return EvaluationRecord(
            id=random_id(),
            created_at=timestamp(),
            dataset_id=dataset.id,
            dataset=dataset.name,
            dataset_version=dataset.version,
            total=dataset.cases * len(order.policies),
            application=application.id,
            rules=application.rules,
            policies=list(map(self._subject, order.policies)),
            gate=order.gate,
        )

    def _subject(self, choice: Choice) -> Subject:
        revision = self._policies.revision(choice.id, choice.revision)
        if revision.status != "published":
            raise Conflict(f"Revision {choice.revision} of {choice.id!r} is a draft. Publish it.")
        policy = self._policies.compiled(revision.yaml)
        provider = provider_of(policy)
        return Subject(
            id=choice.id,
            revision=choice.revision,
            hash=policy.hash,
            model=provider.model if provider else None,
            destination=destination(policy),
            run_id=new_id(),
        )

    def _estimate_resume(self, entry: EvaluationRecord, retry_errors: bool) -> Estimate:
        has_errors_to_redo = retry_errors and self._described(entry).errors
        if entry.status in ACTIVE or (entry.status == "complete" and not has_errors_to_redo):
            raise Conflict(
                f"Evaluation {entry.id} is {entry.status}. Only one that was cancelled, has failed "
                "or has errors to redo can be resumed."
            )
        try:
            found = self._estimate(structs.replace(entry, retry_errors=retry_errors))
        except NotFound as gone:
            raise Conflict(str(gone)) from None
        twice = found.calls and entry.status != "complete"
        return structs.replace(found, warnings=(_TWICE,) * bool(twice) + found.warnings)

    def _estimate(self, entry: EvaluationRecord) -> Estimate:
        store = self._datasets.store(entry.dataset_id)
        uncapped = structs.replace(entry, consented_calls=MAX_NUMBER)
        with closing(self._planner.plan(uncapped, store, hold=False)) as group:
            if not (plans := [planned.plan for planned in group.runs]):
                return Estimate(rows=0)
        bound = total_bound(plans)
        warnings = [warning for plan in plans for warning in plan.provenance.warnings]
        if bound.cost_usd is None:
            warnings.append("The price is unknown, so only the number of calls is bounded.")
        found = Estimate(
            rows=group.rows,
            calls=bound.calls,
            planned_calls=bound.answer_calls,
            crash_allowance=bound.crash_allowance,
            cost_usd=bound.cost_usd,
            destinations=tuple(
                sorted({it for plan in plans for it in plan.provenance.destinations})
            ),
            warnings=tuple(dict.fromkeys(warnings)),
        )
        subjects = [(it.id, it.revision, it.hash) for it in entry.policies]
        choices = entry.dataset_id, subjects, entry.application, entry.rules, entry.gate
        terms = jsontext.plain([choices, entry.attempt, entry.retry_errors, found])
        return structs.replace(found, agreed=digest_value(terms))

    def _calls(self, entry: EvaluationRecord) -> int:
        account = self._store.account(entry.account)
        return account["calls"] if account else 0

    def _errors_of(self, run_id: str) -> int:
        """From its summary, since counting the rows of every listed evaluation would be slow."""
        with suppress(NotFound):
            if head := self._runs.open(run_id).stored.head:
                return head.summary.indeterminate
        return 0

    def _described(self, entry: EvaluationRecord) -> Evaluation:
        runs, rows, run_ids = schema.runs, schema.rows, [it.run_id for it in entry.policies]
        existing = (
            sa.select(runs.c.id, runs.c.key)
            .join(schema.datasets, schema.datasets.c.id == runs.c.dataset_id)
            .where(runs.c.id.in_(run_ids), runs.c.status != "planned", is_live())
        )
        # Asked first: once it is not working, the rest is final.
        working = self.worker.is_working_on(entry.id)
        with self._store.database.engine.connect() as connection:
            keys = dict(connection.execute(existing).all())
            if entry.status == "complete":
                done, errors = entry.total, sum(map(self._errors_of, keys))
            else:
                saved = sa.select(sa.func.count(), sa.func.count().filter(_ERRED))
                saved = saved.where(rows.c.run.in_(keys.values()), rows.c.final)
                done, errors = connection.execute(saved).one()
        return Evaluation(
            **structs.asdict(entry),
            done=done,
            errors=errors,
            runs=[run_id for run_id in run_ids if run_id in keys],
            calls=self._calls(entry),
            working=working and entry.status != "complete",
        )


def _retries(entry: EvaluationRecord, asked: bool | None) -> bool:
    return entry.status != "cancelled" if asked is None else asked


def _agreed(estimate: Estimate, consent: Consent) -> int:
    """How many calls may be made."""
    if consent.agreed not in (None, estimate.agreed):
        raise not_as_agreed("This is not what was shown and agreed to. Nothing was sent.")
    if estimate.calls and not consent.confirm_paid:
        said = [
            f"This would make up to {counted(estimate.calls, 'paid call')} and send the cases to "
            f"{', '.join(estimate.destinations)}.",
            *estimate.warnings,
            "Nothing was sent.",
        ]
        raise consent_required(" ".join(said))
    if consent.max_calls is None:
        return estimate.calls
    if consent.max_calls < estimate.planned_calls:
        raise ConsentRequired(
            f"This needs {counted(estimate.planned_calls, 'paid call')}, and the consent covers "
            f"{consent.max_calls:,}. Nothing was sent. Look at the estimate again."
        )
    return min(consent.max_calls, estimate.calls)
