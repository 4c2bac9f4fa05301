"""An attempt at a run, with every key read and every function imported before any call."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from truegate.analysis.seeding import SEEDED
from truegate.core import jsontext
from truegate.core.cancelling import CancelToken
from truegate.core.errors import Refused
from truegate.core.interfaces import Answer, Context
from truegate.core.plan import Plan
from truegate.core.records import RowStatus
from truegate.core.secrets import Secrets
from truegate.engine.plan.estimator import Estimator
from truegate.engine.run.grading import Check
from truegate.engine.run.loop import Guard, Loop
from truegate.engine.run.seeding import seeded
from truegate.engine.spend.meter import LedgerMeter
from truegate.engine.suite.graders import GraderSet
from truegate.engine.suite.loading import LoadedSuite
from truegate.store.run import Work
from truegate.store.writer import Writer
from truegate.usercode.exits import hold_exits, release_exits


class RunAttempt:
    """`origins` are the servers that the environment named, which a plan alone cannot know."""

    def __init__(
        self,
        suite: LoadedSuite,
        estimator: Estimator,
        plan: Plan,
        subject: str,
        secrets: Secrets,
        stack: AsyncExitStack,
    ) -> None:
        caps, settings = plan.caps, suite.settings
        self.cancel = CancelToken()
        self.secrets = secrets
        self._concurrency = caps.concurrency
        self._target = settings.target
        self._meters = (
            LedgerMeter("answer", caps, settings.target.timeout or caps.timeout, self.cancel),
            LedgerMeter("judge", caps, caps.timeout, self.cancel),
        )
        self.origins: set[str] = set()
        shared: dict[str, Any] = {"origins": self.origins}
        answers, judges = (
            Context(suite.workspace, meter, secrets, stack, shared, subject)
            for meter in self._meters
        )
        secrets.keep_literals(jsontext.builtins([settings.target, settings.graders]))
        if estimator.runs_user_code:
            hold_exits()
            stack.callback(release_exits)
        try:
            self._answer = _open_target(suite, answers) if estimator.answering else None
            if self._answer and SEEDED in plan.labels:
                self._answer = seeded(self._answer)
            self._grader_set = GraderSet(
                suite, lambda grader: Check.open(grader, judges, plan.judging)
            )
            self._open_own_graders(estimator)
        except Refused as refusal:
            raise Refused(secrets.scan().redact_error(str(refusal))) from None
        secrets.scan()  # Importing the user's code may have loaded a dotenv file.

    def _open_own_graders(self, estimator: Estimator) -> None:
        for place, graders in estimator.own_graders.values():
            try:
                self._grader_set.of(graders)
            except ValueError as error:
                raise Refused(f"{place}: {error}") from None

    async def work(
        self,
        writer: Writer,
        work: Iterator[Work],
        rows: int,
        statuses: Counter[str],
        guards: Sequence[Guard] = (),
        finished: Callable[[Work, RowStatus], None] | None = None,
    ) -> None:
        """Run the loop over `work`, which has at most so many `rows`."""
        for meter in self._meters:
            meter.writer = writer
        loop = Loop(
            answer=self._answer,
            target=self._target,
            grader_set=self._grader_set,
            guards=guards,
            writer=writer,
            secrets=self.secrets,
            cancel=self.cancel,
            statuses=statuses,
            finished=finished,
        )
        await loop.run(work, min(self._concurrency, rows))


def _open_target(suite: LoadedSuite, context: Context) -> Answer:
    try:
        return suite.settings.target.open(context)
    except ValueError as error:
        raise suite.origin.refuse(("target",), str(error)) from None
