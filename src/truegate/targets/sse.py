"""A chat app's own route: a POST that answers with server-sent events."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING
from uuid import uuid4

from msgspec import field

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.errors import suggest
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    Destination,
    Name,
    Positive,
    Probe,
    Recall,
    Requirements,
    Throttle,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome
from truegate.core.secrets import REFERENCE, masked, names_a_secret
from truegate.providers.addresses import host_of
from truegate.providers.conversation import Messages, play, rehearse, replay, turns_of
from truegate.providers.routes import DIALECTS
from truegate.providers.routes.cookie import Cookie, Mint, require_loopback
from truegate.providers.routes.mapping import FrameMap, MappedReply
from truegate.providers.templates import check_names, compile_template, names_in, variables_of
from truegate.targets.proxied import AppRoute

if TYPE_CHECKING:
    from truegate.providers.http import Endpoint

_PREFLIGHT_SECONDS = 30
_OF_A_THREAD = ("ui_messages", "conversation_id", "turn_id")
_OF_A_TURN = ("message", *_OF_A_THREAD)
# A turn is kept only for its own run, in which the route is always the same.
_KEPT = Destination(identity=b"sse")


class Sse(AppRoute, tag="sse", frozen=True, kw_only=True):
    url: Name
    headers: dict[str, str] = field(default_factory=dict)
    body: Json = None
    dialect: str | FrameMap = "playground"
    cookie: Cookie | None = None
    max_per_hour: Positive | None = None
    paid: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        host = host_of(self.url)
        if self.cookie and not REFERENCE.search(self.url):  # Else it is checked once filled in.
            require_loopback(host)
        if isinstance(self.dialect, str) and self.dialect not in DIALECTS:
            raise ValueError(
                f"no dialect is named {self.dialect!r}. {suggest(self.dialect, DIALECTS)}"
            )
        if isinstance(self.body, str) and self.body.lstrip().startswith(('{"', "{ ", "{\n")):
            raise ValueError(
                "write `body` as a mapping, not as JSON text, so that inputs are escaped."
            )

    def plan(self, workspace: Workspace) -> Requirements:
        bodies = _bodies(self.body, workspace)
        names = [name for name in names_in(self.body) if name not in _OF_A_TURN]

        def charges(case: Case) -> Sequence[Charge]:
            check_names(case, names, workspace.variables)
            turns = turns_of(case.input)
            body = bodies(case, len(turns))
            for messages in rehearse(turns):
                body(messages)
            return [*self.charges(case)] * len(turns)

        def recalled(case: Case, _: Outcome | None, recall: Recall) -> Outcome | None:
            body = bodies(case, len(turns := turns_of(case.input)))
            return replay(turns, lambda said: recall(_KEPT, jsontext.encode(body(said))))

        limit, restarts = self.max_per_hour, self._has_threads()
        needs = Requirements(
            charges=charges,
            pins={"prompt_digest": digest_value(self.body)},
            reads=names,
            rehearse=None if restarts else recalled,
            restarts=restarts,
            destination=masked(self.url, "url"),
            throttle=Throttle(limit, lambda case: len(turns_of(case.input))) if limit else None,
        )
        return self.with_proxy(needs)

    def open(self, context: Context) -> Answer:
        from truegate.providers.streaming import Streamer

        endpoint = self._endpoint(self.url, self.headers, context)
        named = self.dialect
        dialect = DIALECTS[named] if isinstance(named, str) else partial(MappedReply, named)
        sign_in = self._signer(endpoint, context)
        streamer = Streamer(endpoint, dialect, sign_in)
        bodies, charge = _bodies(self.body, context.workspace), self.charge()
        keeps = not (self._has_threads() or self.proxy)

        def answer(trial: TrialContext) -> Awaitable[Outcome]:
            turns = turns_of(trial.case.input)
            body = bodies(trial.case, len(turns))
            to = _KEPT if keeps and len(turns) > 1 else Destination()

            async def ask(said: Messages) -> Outcome:
                reply = await streamer.call(trial, jsontext.encode(body(said)), charge, to)
                trial.turn += 1
                return reply

            return play(turns, ask)

        return self.served(answer, context)

    def _has_threads(self) -> bool:
        """Whether the app may keep the conversation itself. It may have lost one that a crash cut
        off, or have gone a turn further, so such a trial begins again."""
        names = {*names_in(self.body)}
        return self.body is not None and bool("messages" not in names or names & {*_OF_A_THREAD})

    async def preflight(self, context: Context) -> Sequence[Probe]:
        from truegate.providers.routes.preflight import probe_route

        signed = self._endpoint(self.url, self.headers, context)
        if sign_in := self._signer(signed, context):
            sign_in()
        headers = {
            name: value
            for name, value in self.headers.items()
            if name.lower() == "origin" or not (names_a_secret(name) or REFERENCE.search(value))
        }
        url = signed.url.without_query_params(*filter(names_a_secret, signed.url.query))
        anonymous = self._endpoint(str(url), headers, context)
        differ = (anonymous.url, anonymous.headers) != (signed.url, signed.headers)
        seconds = self.timeout or _PREFLIGHT_SECONDS
        return await probe_route(signed, anonymous if differ else None, seconds)

    def _endpoint(self, url: str, headers: dict[str, str], context: Context) -> "Endpoint":
        from truegate.providers.http import Endpoint
        from truegate.providers.streaming import EVENT_STREAM

        endpoint = Endpoint(url, headers, self.max_reply_bytes, context)
        endpoint.headers.setdefault("accept", EVENT_STREAM)
        endpoint.headers.setdefault("origin", str(endpoint.url.origin()))
        if self.cookie:  # A proxy would carry it off this machine.
            endpoint.proxy = None
        return endpoint

    def _signer(self, endpoint: "Endpoint", context: Context) -> Callable[[], None] | None:
        """The function that puts a fresh cookie in the endpoint's headers, beside any others."""
        if not self.cookie:
            return None
        mint = Mint(self.cookie, endpoint.url.host or "", context)
        others = f"{given}; " if (given := endpoint.headers.get("cookie")) else ""
        return lambda: endpoint.headers.update(cookie=others + mint.current())


def _bodies(
    template: Json, workspace: Workspace
) -> Callable[[Case, int], Callable[[Messages], Json]]:
    """For a case and its number of turns, the function from the messages so far to a body."""
    if template is None:
        return lambda case, turns: lambda messages: {"messages": messages}
    render = compile_template(template)

    def conversation(case: Case, turns: int) -> Callable[[Messages], Json]:
        variables = variables_of(case, workspace.variables)
        # New for every trial, so that an app which keeps threads never continues an earlier one.
        conversation_id = str(uuid4())

        def body(messages: Messages) -> Json:
            own = {
                "messages": messages,
                "message": messages[-1].get("content"),
                "ui_messages": _ui_messages(messages, conversation_id),
                "conversation_id": conversation_id,
                "turn_id": f"{conversation_id}-turn-{len(messages)}",
            }
            # The whole script would show the app the turns that are still to come.
            return render({**variables, **own, **({"input": own["message"]} if turns > 1 else {})})

        return body

    return conversation


def _ui_messages(messages: Messages, conversation_id: str) -> Messages:
    """With the `id` that AG-UI asks for, and the `parts` that the AI SDK reads."""
    return [
        {"id": f"{conversation_id}-{number}", "parts": _parts(message.get("content")), **message}
        for number, message in enumerate(messages, 1)
    ]


def _parts(content: Json) -> Json:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []
