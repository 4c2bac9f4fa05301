"""A model that gives embeddings."""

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
