"""A chat model behind an HTTP API: the settings and the call that targets and judges share."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, ClassVar

from msgspec import field

from truegate.core import jsontext
from truegate.core.interfaces import (
    Charge,
    Context,
    ModelRequest,
    Name,
    Positive,
    Requirements,
    Target,
    TrialContext,
)
from truegate.core.jsontext import Json
from truegate.core.plan import ModelPin
from truegate.core.records import Amount, Outcome, Usage
from truegate.core.secrets import masked
from truegate.providers.addresses import host_of, joined
from truegate.providers.prices import OVERHEAD_TOKENS, Price, listed_pricing
from truegate.providers.reply import Reply

if TYPE_CHECKING:
    from aiohttp import ClientResponse


Body = dict[str, Json]
Complete = Callable[[TrialContext, Body], Awaitable[Outcome]]


class ChatModel(Target, frozen=True, kw_only=True):
    """A subclass gives one API's route, headers, request and reply."""

    vendor: ClassVar[str]
    vendor_url: ClassVar[str]
    key_name: ClassVar[str]
    api_mode: ClassVar[str]
    stream_reader: ClassVar[type[Reply]]

    model: Name
    base_url: Name | None = None
    api_key_env: Name | None = None
    max_tokens: Positive | None = None
    temperature: Amount | None = None
    reasoning_effort: str | None = None
    tools: list[Json] = field(default_factory=list)
    stream: bool = False
    headers: dict[str, str] = field(default_factory=dict)
    extra_body: Body = field(default_factory=dict)
    price: Price | None = None
    paid: bool = True

    def __post_init__(self) -> None:
        host_of(self.base_url or self.vendor_url)
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise ValueError("`api_key_env` takes the name of a variable, not the key itself.")
        if taken := {"model", "messages", "stream"} & self.extra_body.keys():
            raise ValueError(f"`extra_body` may not set {min(taken)!r}. Remove it there.")

    def route(self) -> str:
        raise NotImplementedError

    def auth_headers(self, key: str | None) -> dict[str, str]:
        raise NotImplementedError

    def request_builder(self) -> Callable[[list[Json]], Body]:
        """A function from messages to the body of a request."""
        raise NotImplementedError

    def outcome(self, reply: Json) -> Outcome:
        """Raises LookupError, TypeError, AttributeError or ValueError for another shape."""
        raise NotImplementedError

    @property
    def url(self) -> str:
        return joined(self.base_url or self.vendor_url, self.route())

    def needs(self) -> Requirements:
        temperature = self.extra_body.get("temperature", self.temperature)
        pin = ModelPin(
            source="configured",
            model=self.model,
            api_mode=self.api_mode,
            reasoning_effort=self.reasoning_effort,
            temperature=temperature if isinstance(temperature, int | float) else "unpinned",
        )
        return Requirements(destination=masked(self.url, "url"), model=pin)

    def charger(self) -> Callable[[Body, int], Charge | None]:
        """A function from a request and its size in bytes to what it can cost."""
        declared = self.charge()
        if declared is None:
            return lambda body, size: None
        if self.price:
            pricing = self.price.pricing()
        elif listed := listed_pricing(self.model, self.url, self.vendor):
            pricing = listed
        else:
            return lambda body, size: declared

        def charge(body: Body, size: int) -> Charge:
            limit = body.get("max_completion_tokens", body.get("max_tokens"))
            choices = body.get("n", 1)
            if declared.worst is not None or not (
                type(limit) is type(choices) is int and limit > 0
            ):
                return Charge(declared.worst, pricing)
            return Charge(pricing(Usage(size + OVERHEAD_TOKENS, limit * choices)), pricing)

        return charge

    def connect(self, context: Context) -> Complete:
        """Read the key, and return the function that makes one metered request."""
        from truegate.providers.http import Endpoint, Posting, resolve_url
        from truegate.providers.keys import api_key
        from truegate.providers.streaming import Streamer

        url, secrets = resolve_url(self.url, context.secrets), context.secrets
        key = api_key(url, self.vendor_url, self.key_name, self.api_key_env, secrets, self.model)
        headers = self.auth_headers(key.value) | self.headers
        endpoint = Endpoint(self.url, headers, self.max_reply_bytes, context)
        endpoint.advice_on_denial = key.withheld
        charge = self.charger()

        async def read(response: "ClientResponse") -> Outcome:
            reply = await endpoint.read_json(response)
            try:
                return self.outcome(reply)
            except (LookupError, TypeError, AttributeError, ValueError):
                problem = "holds no answer"
                raise endpoint.unreadable(
                    response.status, problem, jsontext.encode(reply)
                ) from None

        whole, streamer = Posting(endpoint, read), Streamer(endpoint, self.stream_reader)

        def complete(trial: TrialContext, body: Body) -> Awaitable[Outcome]:
            data = jsontext.encode(body)
            if self.stream:
                return streamer.call(trial, data, charge(body, len(data)))
            return trial.send(ModelRequest(whole, data, charge(body, len(data))))

        return complete


def given(**values: Json) -> Body:
    """The values that were set."""
    return {key: value for key, value in values.items() if value is not None and value != []}
