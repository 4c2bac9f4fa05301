"""A target's `proxy` block, and what a plan can know of the calls that will go through it."""

from collections.abc import Callable
from functools import cache
from typing import Annotated

import re2
from msgspec import Meta, field, structs

from truegate.core.interfaces import Charge, Name, Payable, Positive, Requirements
from truegate.core.records import Case
from truegate.core.secrets import masked
from truegate.core.settings import Settings
from truegate.providers.model import Model, ModelType
from truegate.providers.prices import Price


class Upstream(Payable, frozen=True, kw_only=True):
    """Where the calls in one vendor's format go. Each key means what it does for a model."""

    provider: Name | None = None
    base_url: Name | None = None
    api_key_env: Name | None = None
    headers: dict[str, str] = field(default_factory=dict)
    price: Price | None = None
    paid: bool = True


class Proxy(Settings, frozen=True, kw_only=True):
    """`max_calls` is for each trial. `max_tokens` is added to a request that has no limit."""

    openai: Upstream | None = None
    anthropic: Upstream | None = None
    gemini: Upstream | None = None
    max_calls: Annotated[int, Meta(ge=1, le=10_000)]
    max_tokens: Positive | None = None
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    ignore: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        if not self.models():
            raise ValueError(
                "say which API the agent calls: add `openai: {}`, `anthropic: {}` or `gemini: {}`."
            )
        _ignoring(self.ignore)

    def models(self) -> dict[ModelType, Model]:
        """Each upstream as a model, whose name is left to the request."""
        given: dict[ModelType, Upstream | None]
        given = {"openai": self.openai, "anthropic": self.anthropic, "gemini": self.gemini}
        return {
            kind: Model(type=kind, model="any", **structs.asdict(upstream))
            for kind, upstream in given.items()
            if upstream
        }

    def matched(self, body: bytes) -> bytes:
        """A request as reuse and replay compare it."""
        return _ignoring(self.ignore)(body) if self.ignore else body

    def planned(self, needs: Requirements) -> Requirements:
        """What a target `needs`, with its model calls in place of its own."""
        models = self.models().values()
        paid = [charge for model in models if (charge := model.charge())]
        worst = [charge.worst for charge in paid if charge.worst is not None]
        each = Charge(max(worst) if paid and len(worst) == len(paid) else None)
        calls = [each] * self.max_calls if paid else []

        def charges(case: Case) -> list[Charge]:
            needs.charges(case)  # Which checks it.
            return calls

        return structs.replace(
            needs,
            charges=charges,
            rehearse=None,
            restarts=False,
            calls_a_model=True,
            may_call_less=True,
            bounded_when_sent=all(map(self._can_bound, models)),
            model_destinations=[masked(model.base, "url") for model in models],
        )

    def _can_bound(self, model: Model) -> bool:
        if not model.paid or model.max_call_cost is not None:
            return True
        has_a_limit = bool(self.max_tokens) or model.type == "anthropic"  # Whose API requires one.
        return has_a_limit and model.may_have_a_price


@cache
def _ignoring(patterns: tuple[str, ...]) -> Callable[[bytes], bytes]:
    options, compiled = re2.Options(), []
    options.log_errors = False
    for pattern in patterns:
        try:
            compiled.append(re2.compile(pattern, options))
        except re2.error:
            raise ValueError(
                f"`ignore` holds {pattern!r}, which is not a pattern in RE2's syntax. Correct it."
            ) from None

    def without(body: bytes) -> bytes:
        text = body.decode()
        for pattern in compiled:
            text = pattern.sub("", text)
        return text.encode()

    return without
