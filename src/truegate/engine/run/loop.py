"""The loop. Every kind of run is this, with other parts and guards plugged in."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from truegate.core.cancelling import GRACE_SECONDS, CancelToken
from truegate.core.errors import Drift, Stop
from truegate.core.interfaces import Answer, Meter, Target, TrialContext
from truegate.core.plan import Gate
from truegate.core.records import Outcome, RowStatus, Score
from truegate.core.secrets import Secrets
from truegate.engine.plan.saved import is_kept, kept_scores
from truegate.engine.report.redaction import encode_row, is_gradable
from truegate.engine.run.answers import read_answer
from truegate.engine.run.grading import Check, breaks_a_ban, scores_of_a_part
from truegate.engine.run.standing import row_status
from truegate.engine.suite.graders import GraderSet
from truegate.store.run import Saved, Work
from truegate.store.writer import Writer

# Called with the phase that a case has reached. Raises Stop to end the run.
Guard = Callable[[str], Awaitable[None]]

_BEGUN = Outcome(error="not run: the run stopped first", error_kind="not_run")


@dataclass(frozen=True, kw_only=True)
class Loop:
    answer: Answer | None  # None where every trial brings its own.
    answer_meter: Meter
    judge_meter: Meter
    target: Target
    gate: Gate
    grader_set: GraderSet[Check]
    guards: Sequence[Guard]
    writer: Writer
    secrets: Secrets
    cancel: CancelToken
    statuses: Counter[str]
    finished: Callable[[Work, RowStatus], None] | None = None
    # If not 0, each unfinished row says that its trial has been begun so often.
    tries: int = 0

    async def run(self, work: Iterator[Work], concurrency: int) -> None:
        async with self.cancel.abandoning(), asyncio.TaskGroup() as workers:
            for _ in range(concurrency):
                workers.create_task(self._worker(work))

    async def _worker(self, work: Iterator[Work]) -> None:
        try:
            while not self.cancel.stop and (item := next(work, None)):
                await self._evaluate(item)
        except Stop as stop:
            self.cancel.request(stop, GRACE_SECONDS if isinstance(stop, Drift) else None)

    async def _evaluate(self, item: Work) -> None:
        trial, saved = item.trial, item.saved
        case, checks = trial.case, self.grader_set.of(trial.case.graders)

        outcome, scores, whole = trial.answer, {}, True
        if self.tries:
            await self._secure(
                item,
                saved.outcome if saved else _BEGUN,
                checks,
                kept_scores(saved) if saved else {},
            )
        if saved and is_kept(saved, checks):
            outcome, scores, whole = saved.outcome, kept_scores(saved), is_gradable(saved)
        elif outcome is None:
            assert self.answer
            for guard in self.guards:
                await guard("before_answer")
            asked = TrialContext(case, self.answer_meter, item.redo, item.position)
            outcome = await self.answer(asked)
            item.call = call[1] if (call := asked.answered) and call[0] is outcome else None
        outcome = read_answer(outcome, self.target, checks)
        if whole and outcome.error is None:
            # Local graders go first, so that a failure which they see is saved with the answer.
            for check in checks:
                if check.is_local and check.grader.name not in scores:
                    scores[check.grader.name] = check.score_locally(case, outcome)
            if self.guards or len(scores) < len(checks):
                await self._grade(item, outcome, checks, scores)
            status = row_status(checks, scores, self.gate, trial.prior)
        else:
            status, scores = scores_of_a_part(case, outcome, checks, scores)

        self.statuses[status] += 1
        if self.finished:
            self.finished(item, status)
        forbidden = False
        if status == "fail" and trial.prior:
            forbidden = breaks_a_ban(case, outcome, checks, trial.prior.failed)
        if self._save(item, outcome, checks, scores, status, forbidden):
            await self.writer.flush()

    async def _grade(
        self, item: Work, outcome: Outcome, checks: list[Check], scores: dict[str, Score]
    ) -> None:
        for guard in self.guards:
            await self._secure(item, outcome, checks, scores)
            await guard("after_answer")
        case, meter = item.trial.case, self.judge_meter
        for check in [it for it in checks if it.grade and it.grader.name not in scores]:
            await self._secure(item, outcome, checks, scores)
            trial = TrialContext(case, meter, item.redo, item.position, check.grader.name)
            scores[trial.grader] = await check.score(trial, outcome)

    async def _secure(
        self, item: Work, outcome: Outcome, checks: list[Check], scores: dict[str, Score]
    ) -> None:
        """Make all that was bought durable, before a step that could be slow or fail."""
        self._save(item, outcome, checks, scores, None)
        await self.writer.flush()

    def _save(
        self,
        item: Work,
        outcome: Outcome,
        checks: list[Check],
        scores: dict[str, Score],
        status: RowStatus | None,
        forbidden: bool = False,
    ) -> bool:
        """A row with no status is not final. True if the writer is far behind."""
        found, missing = [], []
        for grader, *_ in checks:
            if score := scores.get(grader.name):
                found.append(score)
            else:
                missing.append(grader.name)
        row = item.trial.row(outcome, status or "indeterminate", found, tuple(missing))
        if self.tries and not status:
            row = structs.replace(row, tries=self.tries)
        if forbidden:
            row = structs.replace(row, forbidden=True)
        payload = encode_row(row, self.secrets)
        final = status is not None
        return self.writer.save(Saved(item.position, final, row.status, payload, item.call))
