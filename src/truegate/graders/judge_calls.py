"""What every grader that asks a judge shares: its settings, its calls and their worst case."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Protocol

from msgspec import Meta, structs

from truegate.core import jsontext
from truegate.core.interfaces import (
    Charge,
    Context,
    Grade,
    Positive,
    Recall,
    Requirements,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Case, Outcome, Score
from truegate.core.secrets import Secrets
from truegate.core.trace import transcript
from truegate.graders.expectation import ExpectingGrader
from truegate.graders.fence import defused
from truegate.graders.judge_models import JudgeModel
from truegate.graders.judge_prompt import conversation_text, sent_size
from truegate.graders.judge_votes import Vote, read_vote
from truegate.providers.wire.format import Requests


class Question(Protocol):
    """What a judge is asked about one answer."""

    def messages(self) -> list[Json]: ...

    def read(self, reply: str) -> Any:
        """The finding of one vote. Raises Unreadable."""

    def decide(self, votes: Sequence[Vote[Any]]) -> Score: ...


class Judging(ExpectingGrader, frozen=True, kw_only=True):
    """The `max_` settings bound what is sent, and so what a call can cost."""

    model: JudgeModel
    votes: Annotated[int, Meta(ge=1, le=25)] = 1
    structured: bool = True
    max_answer_bytes: Positive = 32_000
    max_conversation_bytes: Positive = 64_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.structured and self.model.sets_format:
            raise ValueError("the model sets an output format. To use it, add `structured: false`.")

    @property
    def is_judge(self) -> bool:
        return True

    def schema(self) -> Json:
        raise NotImplementedError

    def pins(self) -> dict[str, Json]:
        """Whatever of its prompt decides how it grades."""
        raise NotImplementedError

    def foreseen(self, case: Case) -> tuple[Question, int]:
        """The question with no answer in it yet, and the most bytes that evidence can add. Raises
        ValueError if the case cannot be judged."""
        raise NotImplementedError

    def question(self, case: Case, outcome: Outcome, secrets: Secrets) -> Question | Score:
        """A score where no judge is needed. Raises ValueError if none can be asked."""
        raise NotImplementedError

    def plan(self, workspace: Workspace) -> Requirements:
        request, charger = self._requests(), self.model.charger()
        destination, secrets = self.model.destination(), cache(lambda: Secrets(os.environ))

        def charges(case: Case) -> Sequence[Charge]:
            question, unknown = self.foreseen(case)
            unknown += self.max_answer_bytes
            if workspace.transcripts or isinstance(case.input, list):
                unknown += self.max_conversation_bytes - sent_size(self.conversation(case))
            body = request(question.messages())
            charge = charger(body, len(jsontext.encode(body)) + unknown)
            return [charge] * self.votes if charge else []

        def rehearse(case: Case, outcome: Outcome | None, recall: Recall) -> None:
            assert outcome
            with suppress(ValueError):
                if not isinstance(question := self.question(case, outcome, secrets()), Score):
                    body = jsontext.encode(request(question.messages()))
                    all(recall(destination, body) for _ in range(self.votes))

        needs = self.model.needs()
        return structs.replace(needs, charges=charges, pins=self.pins(), rehearse=rehearse)

    def open(self, context: Context) -> Grade:
        from truegate.providers.client import Client

        request, client, secrets = self._requests(), Client(self.model, context), context.secrets
        ends = self.model.finished_reasons

        async def grade(trial: TrialContext, outcome: Outcome) -> Score:
            try:
                # Megabytes of tool results take a while, and other calls are being timed.
                question = await asyncio.to_thread(self.question, trial.case, outcome, secrets)
            except ValueError as error:
                return Score("indeterminate", reason=str(error))
            if isinstance(question, Score):
                return question
            body = request(question.messages())
            limit = self.model.wire.demands(body).output
            # One after another: the run's concurrency is the most calls that may be in flight.
            replies = [await client.ask(trial, body) for _ in range(self.votes)]
            read: Callable[[str], Any] = question.read
            return question.decide([read_vote(it, read, limit, secrets, ends) for it in replies])

        return grade

    def _requests(self) -> Requests:
        model = self.model
        return (
            model.answering_in("verdict", self.schema()) if self.structured else model
        ).requests()

    def conversation(
        self, case: Case, outcome: Outcome | None = None, secrets: Secrets | None = None
    ) -> str:
        """What the application was asked: as it was played, if there is an outcome that says."""
        if outcome and secrets and (played := transcript(outcome)):
            asked = played[:-1] if played[-1]["role"] == "assistant" else played
            return self.within("conversation", conversation_text(secrets.redact(asked)))
        return self.within("conversation", conversation_text(case.input))

    def answer(self, outcome: Outcome, secrets: Secrets) -> str:
        """A key that the app let slip is not passed on to the judge's provider."""
        return self.within("answer", as_text(secrets.redact(outcome.output)))

    def within(self, what: str, text: str) -> str:
        """Never cut: the part left out could hold the wrong claim."""
        text, setting = defused(text), f"max_{what}_bytes"
        if (size := sent_size(text)) > (limit := getattr(self, setting)):
            raise ValueError(
                f"the {what} is {size:,} bytes, over the {limit:,} that the judge reads. "
                f"Raise the judge's `{setting}`."
            )
        return text
