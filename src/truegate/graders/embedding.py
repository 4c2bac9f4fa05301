"""How near in meaning an answer is to some references: the cosine of their embeddings."""

from collections.abc import Sequence
from math import fsum, hypot
from operator import mul

from truegate.core.jsontext import Json
from truegate.core.records import Amount
from truegate.providers.model import Model
from truegate.providers.prices import Price
from truegate.providers.wire.embeddings import Embeddings, GeminiEmbeddings
from truegate.providers.wire.format import Wire

_WIRES: dict[str | None, Wire] = {"openai": Embeddings(), "gemini": GeminiEmbeddings()}
_OF_CHAT = ("max_tokens", "temperature", "reasoning_effort", "tools", "response_format", "stream")


class InputPrice(Price, frozen=True, kw_only=True):
    output: Amount = 0


class EmbeddingModel(Model, frozen=True, kw_only=True):
    price: InputPrice | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if given := [name for name in _OF_CHAT if getattr(self, name)] + ["api"] * (
            self.api != "chat"
        ):
            raise ValueError(f"`{given[0]}` does not apply to embeddings. Remove it.")

    @property
    def wire(self) -> Wire:
        if self.type not in _WIRES:
            raise ValueError("Anthropic has no embeddings. Use `type: openai` or `type: gemini`.")
        return _WIRES[self.type]


def nearest(vectors: Json, references: int) -> float:
    """The largest cosine of the first vector with another. ValueError if there is none to take."""
    answer, *others = vectors or [()]
    if len(others) != references or {len(it) for it in others} != {len(answer)}:
        raise ValueError("the model did not give one vector of one length for each text")
    return max(_cosine(answer, other) for other in others)


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    sizes = hypot(*one), hypot(*other)
    if not all(0 < size < 1e100 for size in sizes):
        raise ValueError("the model gave a vector with no direction")
    return min(round(fsum(map(mul, one, other)) / (sizes[0] * sizes[1]), 12), 1.0)
