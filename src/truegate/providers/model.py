"""A model behind an HTTP API: the one record that a target, a judge or a policy holds."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field, structs

from truegate.core.errors import suggest
from truegate.core.interfaces import (
    MAX_REPLY_BYTES,
    Charge,
    Destination,
    Name,
    Payable,
    Positive,
    Requirements,
)
from truegate.core.jsontext import MISSING, Json, encode_sorted
from truegate.core.paths import lookup
from truegate.core.plan import ModelPin
from truegate.core.records import Amount
from truegate.core.secrets import REFERENCE, masked, names_a_secret, without_keys
from truegate.providers.addresses import host_of, is_loopback
from truegate.providers.directory import PROVIDERS, Provider, provider_at, provider_named
from truegate.providers.prices import (
    OVERHEAD_TOKENS,
    OwnTariff,
    Price,
    Tariff,
    list_tariff,
    listing_at,
)
from truegate.providers.wire.chat_completions import ChatCompletions
from truegate.providers.wire.format import Asking, Body, Requests, Wire, schema_of
from truegate.providers.wire.gemini import Gemini
from truegate.providers.wire.messages import Messages
from truegate.providers.wire.responses import Responses
from truegate.providers.wire.typesafe import SystemOne

ModelType = Literal["openai", "anthropic", "gemini"]
Api = Annotated[Literal["chat", "responses"], Meta(description="Which of OpenAI's APIs.")]
# From a request and its size in bytes.
Charger = Callable[[Body, int], Charge | None]

# Narrower than what is redacted: a header such as X-Prompt-Key may well change the reply.
_CREDENTIAL_HEADER = re.compile(r"(authorization|auth|api[-_]?key|cookie)$", re.I)

_WIRES: dict[tuple[str | None, str], Wire] = {
    ("openai", "chat"): ChatCompletions(),
    ("openai", "responses"): Responses(),
    ("anthropic", "chat"): Messages(),
    ("gemini", "chat"): Gemini(),
    ("typesafe", "chat"): SystemOne(),
}


class Model(Payable, frozen=True, kw_only=True):
    """Its `type` is the wire format, which a `provider` may give."""

    type: ModelType | None = None
    provider: Name | None = None
    api: Api = "chat"
    model: Name
    base_url: Name | None = None
    api_key_env: Name | None = None
    max_tokens: Positive | None = None
    temperature: Amount | None = None
    reasoning_effort: str | None = None
    tools: list[Json] = field(default_factory=list)
    response_format: Body | None = None
    stream: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    extra_body: Body = field(default_factory=dict)
    price: Price | None = None
    paid: bool = True
    max_reply_bytes: Positive = MAX_REPLY_BYTES
    finished_reasons: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        if not (self.type or self.provider):
            raise ValueError("`type` is missing. Choose from: openai, anthropic, gemini.")
        if self.provider and not provider_named(self.provider):
            raise ValueError(
                f"no provider is named {self.provider!r}. {suggest(self.provider, PROVIDERS)}"
            )
        if self.type not in (None, self.vendor.type):
            raise ValueError(f"the provider {self.provider} takes `type: {self.vendor.type}`.")
        structs.force_setattr(self, "type", self.vendor.type)
        if (self.type, self.api) not in _WIRES:
            raise ValueError(f"`api: {self.api}` is OpenAI's. Remove it, or use `type: openai`.")
        if self.base_url:
            host_of(self.base_url)
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise ValueError("`api_key_env` takes the name of a variable, not the key itself.")
        if taken := self.extra_body.keys() & self.wire.own_keys:
            raise ValueError(f"`extra_body` may not set {min(taken)!r}. Remove it there.")
        if self.response_format is not None:
            self._check_format(self.response_format)

    def _check_format(self, shape: Body) -> None:
        named = shape.get("json_schema")
        has_schema = isinstance(named, dict) and isinstance(schema_of(shape), dict)
        if shape.get("type") not in ("text", "json_object", *["json_schema"] * has_schema):
            raise ValueError(
                "write `response_format` as {type: json_object}, or as "
                "{type: json_schema, json_schema: {name: NAME, schema: {...}}}."
            )
        if self.sets(self.wire.format_paths):
            raise ValueError("`extra_body` and `response_format` both set the format. Keep one.")

    @classmethod
    def of(cls, settings: Struct) -> Self:
        """From a block that has a model's settings among its own, and its type for a tag."""
        given: dict[str, Json] = structs.asdict(settings) | {"type": settings.__struct_config__.tag}
        return cls(**{name: given[name] for name in cls.__struct_fields__ if name in given})

    def sets(self, paths: tuple[str, ...]) -> bool:
        """Whether `extra_body` has any of these."""
        return any(lookup(self.extra_body, path) is not MISSING for path in paths)

    @property
    def wire(self) -> Wire:
        return _WIRES[self.type, self.api]

    @property
    def vendor(self) -> Provider:
        """Whose address and key it has, unless it names its own."""
        named = provider_named(self.provider or self.type or "")
        assert named
        return named

    @property
    def quirks(self) -> Provider:
        return self.vendor if self.provider else provider_at(self._host)

    @property
    def url(self) -> str:
        """With each `${NAME}` as it is written. Raises ValueError if there is no address."""
        return self.wire.url(self.base, Asking(model=self.model, stream=self.stream))

    @property
    def base(self) -> str:
        row = self.vendor
        base = self.base_url or os.environ.get(row.url_env or "", "").strip() or row.url
        if not base:
            raise ValueError(f"{self.provider} needs an address. Set `base_url` or {row.url_env}.")
        try:
            host_of(base)
        except ValueError as error:
            raise ValueError(f"{row.url_env}: {error}") from None
        if row.path and not urlsplit(filled := _filled(base)).path.strip("/") and "//" in filled:
            origin, mark, query = base.partition("?")
            return f"{origin.rstrip('/')}{row.path}{mark}{query}"
        return base

    @property
    def _host(self) -> str:
        try:
            return host_of(_filled(self.base))
        except ValueError:  # Opening it will say so.
            return ""

    def requests(self) -> Requests:
        """A function from messages to the body of a request."""
        quirks, shape = self.quirks, self.response_format
        if shape and shape["type"] == "json_schema":
            shape = shape | {"json_schema": {"name": "answer"} | shape["json_schema"]}
        asking = Asking(
            model=self.model,
            max_tokens=self.max_tokens,
            temperature=self.temperature,
            reasoning_effort=self.reasoning_effort,
            tools=self.tools,
            response_format=shape,
            stream=self.stream,
            extra_body=self.extra_body,
            limit_field=quirks.limit_field,
            takes_stream_options=quirks.takes_stream_options,
        )
        return self.wire.requests(asking)

    def answering_in(self, name: str, schema: Json) -> Self:
        """The model, asked for JSON of this shape; or for any, where a schema is not taken."""
        named = {"name": name, "strict": True, "schema": schema}
        shape: Body = {"type": "json_schema", "json_schema": named}
        shape = shape if self.quirks.takes_json_schema else {"type": "json_object"}
        return structs.replace(self, response_format=shape)

    def needs(self) -> Requirements:
        paths = ("temperature", "generationConfig.temperature")
        given = (lookup(self.extra_body, path) for path in paths)
        temperature = next((it for it in given if it is not MISSING), self.temperature)
        pin = ModelPin(
            source="configured",
            model=self.model,
            api_mode=self.wire.api_mode,
            reasoning_effort=self.reasoning_effort,
            temperature=temperature if isinstance(temperature, int | float) else "unpinned",
        )
        return Requirements(destination=masked(self.url, "url"), model=pin, calls_a_model=True)

    def destination(self, declared: Json = None) -> Destination:
        """Its identity covers what is `declared` to run behind it, and no key."""
        headers = {
            name.lower(): REFERENCE.sub(lambda it: os.environ.get(it[1], it[0]), value)
            for name, value in self.headers.items()
            if not _CREDENTIAL_HEADER.search(name)
        }
        url = without_keys({"url": _filled(self.url)})["url"]
        origin = urlsplit(url).netloc.rpartition("@")[2]
        return Destination(
            pace=f"{origin} {self.model}",
            identity=encode_sorted([url, headers, declared]),
            model=True,
            name=f"{self.wire.api_mode} {self.model}",
            finished_reasons=self.finished_reasons,
        )

    def charger(self) -> Charger:
        """A function from a request and its size in bytes to what it can cost."""
        declared = self.charge()
        if declared is None or not (tariff := self._tariff()):
            return lambda body, size: declared
        priced = Charge(declared.worst, tariff.cost)
        if declared.worst is not None or not self.quirks.limit_bounds_reasoning:
            return lambda body, size: priced
        demands_of = self.wire.demands

        def charge(body: Body, size: int) -> Charge:
            demands = demands_of(body)
            if demands.output is None or demands.open_ended:
                return priced
            return Charge(
                tariff.worst(size + OVERHEAD_TOKENS, demands.output, demands), tariff.cost
            )

        return charge

    @property
    def may_have_a_price(self) -> bool:
        """Whatever the model's name: a list price holds only at a provider's own address."""
        listed = self.price or (not is_loopback(self._host) and listing_at(self._host))
        return bool(listed) and self.quirks.limit_bounds_reasoning

    def _tariff(self) -> Tariff | None:
        if self.price:
            return OwnTariff(self.price)
        return None if is_loopback(host := self._host) else list_tariff(self.model, host)


def _filled(template: str) -> str:
    """With the value of each variable that is set, and is no secret."""
    return REFERENCE.sub(
        lambda it: (not names_a_secret(it[1]) and os.environ.get(it[1], "").strip()) or it[0],
        template,
    )
