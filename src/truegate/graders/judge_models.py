"""The model blocks of a judge: a provider's own, with an output limit and structured output."""

from msgspec.structs import force_setattr

from truegate.core.interfaces import Positive
from truegate.core.jsontext import Json
from truegate.providers.chat import Body, ChatModel
from truegate.providers.wire.anthropic import AnthropicModel
from truegate.providers.wire.openai import OpenAIModel

# A verdict takes a few hundred. The rest is room for a model that reasons first.
DEFAULT_MAX_TOKENS = 4096

_NO_TOOLS = "a judge calls no tools"
_UNUSED = {
    "timeout": "a judge's calls take the suite's `timeout`",
    "declares": "it describes a target, and a judge's model is pinned as it is configured",
    "tools": _NO_TOOLS,
    "accept_cut": "a verdict in a cut reply may be a quotation",
}
_UNUSED_IN_BODY = {
    "n": "only the first choice is read, and `votes` asks several times",
    "system": "it would replace the judge's instructions, and `rubric` adds to them",
    "tools": _NO_TOOLS,
    "tool_choice": _NO_TOOLS,
}


def _refuse_unused(model: ChatModel) -> None:
    unused = [(name, why) for name, why in _UNUSED.items() if getattr(model, name)]
    unused += [
        (f"extra_body.{k}", why) for k, why in _UNUSED_IN_BODY.items() if k in model.extra_body
    ]
    for name, why in unused:
        raise ValueError(f"`{name}` does not apply here: {why}. Remove it.")


class OpenAIJudge(OpenAIModel, tag="openai", frozen=True, kw_only=True):
    max_tokens: Positive | None = DEFAULT_MAX_TOKENS

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_unused(self)
        if self.extra_body.keys() & {"max_tokens", "max_completion_tokens"}:
            if self.max_tokens not in (None, DEFAULT_MAX_TOKENS):
                raise ValueError("`extra_body` and `max_tokens` both limit the output. Keep one.")
            # A server that wants the limit under one name may reject the other.
            force_setattr(self, "max_tokens", None)

    def sets_format(self) -> bool:
        return "response_format" in self.extra_body

    def structured(self, body: Body, schema: Json) -> Body:
        named = {"name": "verdict", "strict": True, "schema": schema}
        return body | {"response_format": {"type": "json_schema", "json_schema": named}}


class AnthropicJudge(AnthropicModel, tag="anthropic", frozen=True, kw_only=True):
    max_tokens: Positive = DEFAULT_MAX_TOKENS

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_unused(self)
        config = self.extra_body.get("output_config", {})
        if not isinstance(config, dict):
            raise ValueError("`extra_body.output_config` must be a mapping.")
        if self.reasoning_effort and "output_config" in self.extra_body:
            raise ValueError(
                "`extra_body.output_config` would replace `reasoning_effort`. Keep one."
            )

    def sets_format(self) -> bool:
        return "format" in self.extra_body.get("output_config", {})

    def structured(self, body: Body, schema: Json) -> Body:
        # The reasoning effort travels in the same block.
        wanted = {"format": {"type": "json_schema", "schema": schema}}
        return body | {"output_config": body.get("output_config", {}) | wanted}
