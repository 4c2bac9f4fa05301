"""A leg with every key read and every function imported, so none fails after money is spent."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.parts import Answer, Context
from truegate.core.plan import Plan
from truegate.core.records import RowStatus
from truegate.core.secrets import Secrets
from truegate.engine.grading import Check, Panel
from truegate.engine.halt import Halt
from truegate.engine.loop import Guard, Loop
from truegate.engine.meter import LedgerMeter
from truegate.engine.seeding import seeded
from truegate.engine.suite import Loaded
from truegate.engine.survey import Survey
from truegate.gate.seeding import SEEDED
from truegate.store.run import Work
from truegate.store.writer import Writer
from truegate.usercode.exits import hold_exits, release_exits


class Leg:
    """`origins` are the servers that the environment named, which a plan alone cannot know."""

    def __init__(
        self,
        suite: Loaded,
        survey: Survey,
        plan: Plan,
        subject: str,
        secrets: Secrets,
        stack: AsyncExitStack,
    ) -> None:
        caps, settings = plan.caps, suite.settings
        self.halt = Halt()
        self.secrets = secrets
        self._concurrency = caps.concurrency
        self._target = settings.target
        self._meters = (
            LedgerMeter("answer", caps, settings.target.timeout or caps.timeout, self.halt),
            LedgerMeter("judge", caps, caps.timeout, self.halt),
        )
        self.origins: set[str] = set()
        shared: dict[str, Any] = {"origins": self.origins}
        answers, judges = (
            Context(suite.workspace, meter, secrets, stack, shared, subject)
            for meter in self._meters
        )
        secrets.keep_literals(jsontext.builtins([settings.target, settings.graders]))
        if survey.runs_user_code:
            hold_exits()
            stack.callback(release_exits)
        try:
            self._answer = _open_target(suite, answers) if survey.answering else None
            if self._answer and SEEDED in plan.labels:
                self._answer = seeded(self._answer)
            self._panel = Panel(suite, lambda grader: Check.open(grader, judges, plan.judging))
            self._open_own_graders(survey)
        except Refused as refusal:
            raise Refused(secrets.scan().redact_error(str(refusal))) from None
        secrets.scan()  # Importing the user's code may have loaded a dotenv file.

    def _open_own_graders(self, survey: Survey) -> None:
        for place, graders in survey.own_graders.values():
            try:
                self._panel.of(graders)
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
            panel=self._panel,
            guards=guards,
            writer=writer,
            secrets=self.secrets,
            halt=self.halt,
            statuses=statuses,
            finished=finished,
        )
        await loop.run(work, min(self._concurrency, rows))


def _open_target(suite: Loaded, context: Context) -> Answer:
    try:
        return suite.settings.target.open(context)
    except ValueError as error:
        raise suite.origin.refuse(("target",), str(error)) from None
