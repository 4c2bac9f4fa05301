"""What every wire format is: how it writes a request, and how it reads a reply."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from msgspec import Struct

from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.providers.reply import Reply

Body = dict[str, Json]
Requests = Callable[[list[Json]], Body]


class Asking(Struct, frozen=True, kw_only=True):
    """A model's settings, in the words of Chat Completions, and the quirks of its server."""

    model: str
    max_tokens: int | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    tools: Sequence[Json] = ()
    response_format: Body | None = None
    stream: bool = False
    extra_body: Body = {}
    limit_field: str = "max_tokens"
    takes_stream_options: bool = True


class Demands(Struct, frozen=True):
    """What a request allows a provider to bill for, beside its own text.

    `output` is the most tokens, if it sets a limit. It is `open_ended` if the server may add
    input or fees of its own: it runs tools, or fetches what the request only names.
    """

    output: int | None
    tier: str | None = None
    open_ended: bool = False
    writes_cache: bool = False


class Wire:
    api_mode: ClassVar[str]
    stream_reader: ClassVar[type[Reply]]
    # The keys of a request that `extra_body` may not set.
    own_keys: ClassVar[tuple[str, ...]]
    # The paths in a request at which it limits the output, and sets its format.
    limit_paths: ClassVar[tuple[str, ...]] = ()
    format_paths: ClassVar[tuple[str, ...]] = ()

    def url(self, base: str, asking: Asking) -> str:
        raise NotImplementedError

    def headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def requests(self, asking: Asking) -> Requests:
        """A function from messages to a request. Both raise ValueError for what it cannot say."""
        raise NotImplementedError

    def read(self, reply: Json) -> Outcome:
        """A reply that came whole. Raises ErrorEvent, or one of MISSHAPEN."""
        raise NotImplementedError

    def demands(self, body: Body) -> Demands:
        raise NotImplementedError


def given(**values: Json) -> Body:
    """The values that were set."""
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def merged(body: Body, extra: Body) -> Body:
    """With the keys of `extra`. A block that both have keeps the keys of both."""
    shared = {key for key in extra if type(extra[key]) is type(body.get(key)) is dict}
    return body | extra | {key: merged(body[key], extra[key]) for key in shared}


def most_output(limit: Json, choices: Json = None) -> int | None:
    choices = 1 if choices is None else choices
    return limit * choices if type(limit) is type(choices) is int and limit > 0 else None


def function_of(tool: Json) -> Body | None:
    """A tool's name, description and parameters, if it is written as for Chat Completions."""
    function = tool.get("function") if isinstance(tool, dict) else None
    return function if isinstance(function, dict) else None


def schema_of(response_format: Body | None) -> Json:
    return ((response_format or {}).get("json_schema") or {}).get("schema")


def mappings_in(value: Json) -> list[Body]:
    return [it for it in value if type(it) is dict] if type(value) is list else []


def parts_in(messages: Json, key: str = "content") -> list[Body]:
    """The blocks of those messages that are not plain text."""
    return [part for message in mappings_in(messages) for part in mappings_in(message.get(key))]


def is_fetched(url: Json) -> bool:
    return type(url) is str and not url.startswith("data:")
