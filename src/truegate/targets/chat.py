"""A chat model with a prompt."""

import re
from collections.abc import Awaitable, Callable, Sequence

from msgspec import field, structs

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.files import check_size, open_text, shown
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    Name,
    Positive,
    Recall,
    Requirements,
    Target,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json, as_text, builtins, leaves
from truegate.core.records import Amount, Case, Outcome
from truegate.providers.conversation import Messages, play, rehearse, replay, turns_of
from truegate.providers.model import Api, Model
from truegate.providers.prices import Price
from truegate.providers.templates import (
    check_names,
    compile_template,
    messages_of,
    names_in,
    variables_of,
)
from truegate.providers.wire.format import Body
from truegate.providers.wire.messages import DEFAULT_MAX_TOKENS

Prompt = str | list[dict[str, Json]] | None

_MAX_PROMPT_BYTES = 16 * 2**20


class Chat(Target, frozen=True, kw_only=True):
    """A prompt, and beside it in the same block, the settings of a Model."""

    prompt: Prompt = None
    system: str | None = None
    prompt_file: Name | None = None
    system_file: Name | None = None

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

    def __post_init__(self) -> None:
        Model.of(self)  # Which checks them.

    def plan(self, workspace: Workspace) -> Requirements:
        return _plan(self, workspace)

    def open(self, context: Context) -> Answer:
        return _open(self, context)


class OpenAI(Chat, tag="openai", frozen=True, kw_only=True):
    pass


class Anthropic(Chat, tag="anthropic", frozen=True, kw_only=True):
    max_tokens: Positive = DEFAULT_MAX_TOKENS


class Gemini(Chat, tag="gemini", frozen=True, kw_only=True):
    pass


def _with_files(target: Chat, workspace: Workspace) -> Chat:
    """The target with the text of `prompt_file` and `system_file` as its `prompt` and `system`."""
    for key in ("prompt", "system"):
        given, name = getattr(target, key), getattr(target, f"{key}_file")
        for text in leaves(given):
            if isinstance(text, str) and re.fullmatch(r"file://\S+\s*", text):
                raise ValueError(
                    f"{text.strip()!r} would be sent as it is. To send what the file holds, write "
                    f"`{key}_file: {text.strip().removeprefix('file://')}`."
                )
        if name and given is not None:
            raise ValueError(f"`{key}` and `{key}_file` both give the text. Keep one.")
        if name:
            check_size(path := workspace.folder / name, _MAX_PROMPT_BYTES, "Shorten it.")
            with open_text(path) as stream:
                text = stream.read().replace("\r\n", "\n").removesuffix("\n")
            if not text.strip():
                raise ValueError(f"{shown(path)} is empty. Write the {key} in it.")
            target = structs.replace(target, **{key: text})
    return target


def _requests(target: Chat, workspace: Workspace) -> Callable[[Case, Messages | None], Body]:
    """A function from a case, and the messages so far if it is being played, to a request."""
    request = Model.of(target).requests()
    if target.prompt is None and target.system is None:
        return lambda case, said: request(said or messages_of(case.input))
    prompt, system = compile_template(target.prompt), compile_template(target.system)

    def prompted(case: Case, said: Messages | None) -> Body:
        variables = variables_of(case, workspace.variables)
        messages = said or messages_of(case.input if target.prompt is None else prompt(variables))
        if target.system is not None:
            messages = [{"role": "system", "content": as_text(system(variables))}, *messages]
        return request(messages)

    return prompted


def _plan(target: Chat, workspace: Workspace) -> Requirements:
    files = [workspace.folder / it for it in (target.prompt_file, target.system_file) if it]
    target = _with_files(target, workspace)
    names = names_in([target.system, target.prompt])
    request, model = _requests(target, workspace), Model.of(target)
    charger, destination = model.charger(), model.destination(builtins(target.declares))
    plays = target.prompt is None  # A prompt makes one request of any input.

    # Unless it has a price, a call's worst case is the same whatever is sent.
    charge = charger({}, 0)
    needs_size, fixed = bool(charge and charge.price), [charge] if charge else []

    def charges(case: Case) -> Sequence[Charge]:
        if names:
            check_names(case, names, workspace.variables)
        if plays and type(case.input) is list:
            return played(case)
        if plays and target.system is None and not needs_size:
            return fixed
        body = request(case, None)
        charge = charger(body, len(jsontext.encode(body)))
        return [charge] if charge else []

    def played(case: Case) -> Sequence[Charge]:
        found = []
        for replies, messages in enumerate(rehearse(turns_of(case.input))):
            body = request(case, messages)
            # Each earlier reply comes back as input, and may have used all of its tokens.
            earlier = replies * (model.wire.demands(body).output or 0)
            found.append(charger(body, len(jsontext.encode(body)) + earlier))
        return [charge for charge in found if charge]

    def recalled(case: Case, _: Outcome | None, recall: Recall) -> Outcome | None:
        def ask(said: Messages | None) -> Outcome | None:
            return recall(destination, jsontext.encode(request(case, said)))

        return (
            replay(turns_of(case.input), ask) if plays and type(case.input) is list else ask(None)
        )

    pins = {"prompt_digest": digest_value([target.system, target.prompt])}
    return structs.replace(
        model.needs(), charges=charges, pins=pins, files=files, reads=names, rehearse=recalled
    )


def _open(target: Chat, context: Context) -> Answer:
    from truegate.providers.client import Client

    target = _with_files(target, context.workspace)
    request = _requests(target, context.workspace)
    ask = Client(Model.of(target), context, builtins(target.declares)).ask
    plays = target.prompt is None

    def answer(trial: TrialContext) -> Awaitable[Outcome]:
        if plays and type((case := trial.case).input) is list:
            turns = turns_of(case.input)
            return play(turns, lambda said: ask(trial, request(case, said), len(turns) == 1))
        return ask(trial, request(trial.case, None), True)

    return answer
