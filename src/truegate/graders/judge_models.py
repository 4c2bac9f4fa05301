"""The model block of a grader that asks a model: with an output limit, and with no tools."""

from msgspec.structs import force_setattr

from truegate.core.interfaces import Positive
from truegate.providers.model import Model

# A verdict takes a few hundred. The rest is room for a model that reasons first.
DEFAULT_MAX_TOKENS = 4096

_NO_TOOLS = "a judge calls no tools"
_ONE_CHOICE = "only the first choice is read, and `votes` asks several times"
_OWN_INSTRUCTIONS = "it would replace the judge's instructions, and `rubric` adds to them"
_UNUSED_IN_BODY = {
    "n": _ONE_CHOICE,
    "generationConfig.candidateCount": _ONE_CHOICE,
    "system": _OWN_INSTRUCTIONS,
    "systemInstruction": _OWN_INSTRUCTIONS,
    "tools": _NO_TOOLS,
    "tool_choice": _NO_TOOLS,
}


class JudgeModel(Model, frozen=True, kw_only=True):
    max_tokens: Positive | None = DEFAULT_MAX_TOKENS

    def __post_init__(self) -> None:
        super().__post_init__()
        unused = {"tools": _NO_TOOLS} if self.tools else {}
        unused |= {
            f"extra_body.{at}": why for at, why in _UNUSED_IN_BODY.items() if self.sets((at,))
        }
        for name, why in unused.items():
            raise ValueError(f"`{name}` does not apply here: {why}. Remove it.")
        if self.sets(self.wire.limit_paths) and self.type != "anthropic":
            if self.max_tokens not in (None, DEFAULT_MAX_TOKENS):
                raise ValueError("`extra_body` and `max_tokens` both limit the output. Keep one.")
            # A server that wants the limit under one name may reject the other.
            force_setattr(self, "max_tokens", None)
        if not isinstance(self.extra_body.get("output_config", {}), dict):
            raise ValueError("`extra_body.output_config` must be a mapping.")

    @property
    def sets_format(self) -> bool:
        return self.response_format is not None or self.sets(self.wire.format_paths)
