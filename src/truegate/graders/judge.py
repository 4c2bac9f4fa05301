"""A model grades the answer against a golden or a rubric, with the tool results as evidence."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated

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
from truegate.core.jsontext import as_text
from truegate.core.records import Case, Outcome, Score
from truegate.core.secrets import Secrets
from truegate.core.trace import transcript
from truegate.graders import evidence_pack
from truegate.graders.expectation import ExpectingGrader
from truegate.graders.fence import defused
from truegate.graders.golden import BESIDE, Golden, golden_of, read_golden
from truegate.graders.judge_models import JudgeModel
from truegate.graders.judge_prompt import (
    RUBRIC_VERSION,
    Exhibits,
    conversation_text,
    prompt_digest,
    sent_size,
)
from truegate.graders.judge_reply import SCHEMA
from truegate.graders.judge_votes import decide, read_vote
from truegate.providers.wire.format import Body


class Judge(ExpectingGrader, tag="judge", frozen=True, kw_only=True):
    """The three `max_` settings bound what is sent, and so what a call can cost."""

    is_judge = True

    model: JudgeModel
    rubric: str | None = None
    use_golden: bool = True
    votes: Annotated[int, Meta(ge=1, le=25)] = 1
    accept_partial: bool = False
    structured: bool = True
    max_answer_bytes: Positive = 32_000
    max_conversation_bytes: Positive = 64_000
    max_evidence_chars: Annotated[int, Meta(ge=0, le=1_000_000)] = 12_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rubric is not None and not self.rubric.strip():
            raise ValueError("`rubric` is empty. Say what a good answer does, or remove it.")
        if not self.use_golden and (not self.rubric or self.value is not None or self.field):
            raise ValueError("`use_golden: false` needs a `rubric`, and no `value` or `field`.")
        if self.structured and self.model.sets_format:
            raise ValueError("the model sets an output format. To use it, add `structured: false`.")
        if 0 < self.max_evidence_chars < evidence_pack.SMALLEST_BUDGET:
            raise ValueError(
                f"no passage fits in {self.max_evidence_chars} characters. Set "
                f"`max_evidence_chars` to {evidence_pack.SMALLEST_BUDGET:,} or more, or to 0."
            )
        if self.value is not None:
            self._known(Case(""))

    def plan(self, workspace: Workspace) -> Requirements:
        request, charger = self._requests(), self.model.charger()

        def charges(case: Case) -> Sequence[Charge]:
            known = self._known(case)
            unknown = self.max_answer_bytes
            unknown += self.max_evidence_chars * evidence_pack.MAX_BYTES_A_CHARACTER
            if workspace.transcripts or isinstance(case.input, list):
                unknown += self.max_conversation_bytes - sent_size(known.conversation)
            body = request(known)
            charge = charger(body, len(jsontext.encode(body)) + unknown)
            return [charge] * self.votes if charge else []

        destination = self.model.destination()

        def rehearse(case: Case, outcome: Outcome | None, recall: Recall) -> None:
            assert outcome
            with suppress(ValueError):
                body = jsontext.encode(request(self._exhibits(case, outcome, secrets())))
                all(recall(destination, body) for _ in range(self.votes))

        secrets = cache(lambda: Secrets(os.environ))
        pins = {
            "rubric_version": RUBRIC_VERSION,
            "pack_version": evidence_pack.VERSION,
            "prompt_digest": prompt_digest(),
        }
        return structs.replace(self.model.needs(), charges=charges, pins=pins, rehearse=rehearse)

    def open(self, context: Context) -> Grade:
        from truegate.providers.client import Client

        request, client = self._requests(), Client(self.model, context)
        ends = self.model.finished_reasons
        passing = ("correct", "partial") if self.accept_partial else ("correct",)

        async def grade(trial: TrialContext, outcome: Outcome) -> Score:
            try:
                # Megabytes of tool results take a while, and other calls are being timed.
                shown = await asyncio.to_thread(
                    self._exhibits, trial.case, outcome, context.secrets
                )
            except ValueError as error:
                return Score("indeterminate", reason=str(error))
            body = request(shown)
            limit = self.model.wire.demands(body).output
            # One after another: the run's concurrency is the most calls that may be in flight.
            votes = [
                read_vote(
                    await client.ask(trial, body), shown.untrusted, limit, context.secrets, ends
                )
                for _ in range(self.votes)
            ]
            return decide(votes, passing, {"evidence_chars": len(shown.evidence)})

        return grade

    def record_paths(self) -> Sequence[str]:
        beside = self.use_golden and self.value is None and not self.field
        return BESIDE if beside else super().record_paths()

    def _requests(self) -> Callable[[Exhibits], Body]:
        model = self.model.answering_in("verdict", SCHEMA) if self.structured else self.model
        build = model.requests()
        return lambda exhibits: build(exhibits.messages())

    def _golden(self, case: Case) -> Golden:
        named = self.value is not None or self.field
        return read_golden(self.expectation(case)) if named else golden_of(case)

    def _known(self, case: Case) -> Exhibits:
        """What is known before there is an answer, or ValueError if the case cannot be judged."""
        golden = self._golden(case).text() if self.use_golden else ""
        if not (golden or self.rubric):
            raise ValueError(
                "there is nothing to judge by. Give the case a golden in `expected`, "
                "or the grader a `rubric`."
            )
        conversation = self._within("conversation", conversation_text(case.input))
        return Exhibits(defused(self.rubric or "").strip(), defused(golden), conversation)

    def _exhibits(self, case: Case, outcome: Outcome, secrets: Secrets) -> Exhibits:
        """A key that the app let slip is not passed on to the judge's provider."""
        known = self._known(case)
        answer = self._within("answer", as_text(secrets.redact(outcome.output)))
        conversation = known.conversation
        if played := transcript(outcome):
            asked = played[:-1] if played[-1]["role"] == "assistant" else played
            conversation = self._within("conversation", conversation_text(secrets.redact(asked)))
        calls = outcome.tool_calls if (budget := self.max_evidence_chars) else ()
        about = f"{conversation}\n{known.golden}"
        evidence = evidence_pack.evidence_pack(calls, answer, about, budget, secrets)
        return known._replace(conversation=conversation, evidence=evidence, answer=answer)

    def _within(self, what: str, text: str) -> str:
        """Never cut: the part left out could hold the wrong claim."""
        text, setting = defused(text), f"max_{what}_bytes"
        if (size := sent_size(text)) > (limit := getattr(self, setting)):
            raise ValueError(
                f"the {what} is {size:,} bytes, over the {limit:,} that the judge reads. "
                f"Raise the judge's `{setting}`."
            )
        return text
