"""How many words an answer shares with a reference. It knows nothing of meaning."""

from collections import Counter
from typing import Annotated

from msgspec import Meta

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Score
from truegate.core.text import counted, excerpt, percent
from truegate.graders.answer import final_text, prose
from truegate.graders.reference import ReferenceGrader
from truegate.graders.text_checks import Threshold
from truegate.matching.words import words

Bag = Counter[tuple[str, ...]]


class Similarity(ReferenceGrader, tag="similarity", frozen=True, kw_only=True):
    """The F1 of shared runs of `ngram` words. Of a list of references, the closest counts."""

    reads_cells = True

    threshold: Threshold = 0.7
    ngram: Annotated[int, Meta(ge=1, le=4)] = 1

    def reference(self, value: Json) -> list[Bag]:
        texts = value if isinstance(value, list) and value else [value]
        bags = [self._bag(text) for text in texts]
        for text, bag in zip(texts, bags, strict=True):
            if not bag:
                raise ValueError(
                    f"the reference {excerpt(as_text(text))!r} is too short to compare. "
                    f"Give it {counted(self.ngram, 'word')} or more."
                )
        return bags

    def compare(self, outcome: Outcome, reference: list[Bag]) -> Score:
        answer = self._bag(final_text(outcome.output, self))
        size = answer.total()
        score = max(2 * (bag & answer).total() / (bag.total() + size) for bag in reference)
        passed = score >= self.threshold
        reason = f"the word overlap is {percent(score)}"
        if not passed:
            reason += f", under {percent(self.threshold)}"
        return Score("pass" if passed else "fail", score, reason)

    def _bag(self, value: Json) -> Bag:
        found = words(prose(value))
        return Counter(zip(*(found[start:] for start in range(self.ngram)), strict=False))
