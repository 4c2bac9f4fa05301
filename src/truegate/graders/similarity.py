"""How like a reference an answer is: by the words that they share, or by a model's embeddings."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, structs

from truegate.core import jsontext
from truegate.core.errors import CannotTell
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
from truegate.core.text import counted, excerpt, percent
from truegate.graders.answer import final_text, prose
from truegate.graders.embedding import nearest
from truegate.graders.reference import ReferenceGrader
from truegate.graders.text_checks import Threshold
from truegate.matching.words import words
from truegate.providers.embedding_model import EmbeddingModel

Bag = Counter[tuple[str, ...]]


class Similarity(ReferenceGrader, tag="similarity", frozen=True, kw_only=True):
    """The F1 of shared runs of `ngram` words, or with a `model`, the cosine of the embeddings. Of
    a list of references, the closest counts."""

    reads_cells = True

    threshold: Threshold = 0.7
    ngram: Annotated[int, Meta(ge=1, le=4)] = 1
    model: EmbeddingModel | None = None
    max_answer_bytes: Positive = 32_000

    def __post_init__(self) -> None:
        if self.model and self.ngram > 1:
            raise ValueError("`ngram` counts words, and a `model` compares meaning. Keep one.")
        super().__post_init__()

    @property
    def scores(self) -> bool:
        return True

    @property
    def is_local(self) -> bool:
        return not self.model

    @property
    def is_judge(self) -> bool:
        return bool(self.model)

    def reference(self, value: Json) -> dict[str, Bag]:
        texts = value if isinstance(value, list) and value else [value]
        bags = {prose(text): self._bag(text) for text in texts}
        for text, bag in bags.items():
            if not bag:
                raise ValueError(
                    f"the reference {excerpt(as_text(text))!r} is too short to compare. "
                    f"Give it {counted(self.ngram, 'word')} or more."
                )
        return bags

    def compare(self, outcome: Outcome, reference: dict[str, Bag]) -> Score:
        answer = self._bag(final_text(outcome.output, self))
        size, bags = answer.total(), reference.values()
        score = max(2 * (bag & answer).total() / (bag.total() + size) for bag in bags)
        return self._scored("word overlap", score)

    def _bag(self, value: Json) -> Bag:
        found = words(prose(value))
        return Counter(zip(*(found[start:] for start in range(self.ngram)), strict=False))

    def _scored(self, measure: str, score: float) -> Score:
        reason = f"the {measure} is {percent(score)}"
        if score >= self.threshold:
            return Score("pass", score, reason)
        return Score("fail", score, f"{reason}, under {percent(self.threshold)}")

    def plan(self, workspace: Workspace) -> Requirements:
        if not (model := self.model):
            return super().plan(workspace)
        request, charger, destination = model.requests(), model.charger(), model.destination()

        def charges(case: Case) -> Sequence[Charge]:
            body = request([*self.reference_of(case)])
            charge = charger(body, len(jsontext.encode(body)) + self.max_answer_bytes)
            return [charge] if charge else []

        def rehearse(case: Case, outcome: Outcome | None, recall: Recall) -> None:
            assert outcome
            with suppress(CannotTell):
                recall(destination, jsontext.encode(request(self._texts(case, outcome))))

        return structs.replace(model.needs(), charges=charges, rehearse=rehearse)

    def open(self, context: Context) -> Grade:
        from truegate.providers.client import Client

        assert self.model
        request, client = self.model.requests(), Client(self.model, context)

        async def grade(trial: TrialContext, outcome: Outcome) -> Score:
            texts = context.secrets.redact(self._texts(trial.case, outcome))
            if not texts[0].strip():  # The APIs refuse an empty text.
                return self._scored("similarity", 0.0)
            reply = await client.ask(trial, request(texts))
            if reply.error is not None:
                raise CannotTell(f"the embedding call failed: {reply.error}")
            try:
                score = self._scored("similarity", max(nearest(reply.output, len(texts) - 1), 0.0))
            except ValueError as error:
                raise CannotTell(str(error)) from None
            return structs.replace(score, details={"model": reply.model} if reply.model else {})

        return grade

    def _texts(self, case: Case, outcome: Outcome) -> list[Json]:
        answer = final_text(outcome.output, self)
        if (size := len(answer.encode())) > self.max_answer_bytes:
            raise CannotTell(f"the answer is {size:,} bytes. Raise the grader's `max_answer_bytes`")
        return [answer, *self.reference_of(case)]
