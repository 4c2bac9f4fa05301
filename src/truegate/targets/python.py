"""Python code, sync or async: a function that answers an input, or a session that holds a talk."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing

from msgspec import field, structs

from truegate.core import jsontext
from truegate.core.errors import CallError
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    Name,
    Requirements,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json
from truegate.core.paths import check_paths
from truegate.core.records import Case, Outcome
from truegate.targets.picking import picked
from truegate.targets.proxied import Proxied
from truegate.targets.session import converse, scripted
from truegate.targets.simulated_user import User
from truegate.usercode.entry import Entry, Runner, Verb
from truegate.usercode.importing import import_function, with_options
from truegate.usercode.in_process import InProcess
from truegate.usercode.pinning import function_needs

Play = Callable[[TrialContext, Runner], Awaitable[Outcome]]


class Python(Proxied, tag="python", frozen=True, kw_only=True):
    """`output` and `context` are paths in what it returns. `options` are keyword arguments."""

    function: Name | None = None
    session: Name | None = None
    options: dict[str, Json] = field(default_factory=dict)
    output: Name | None = None
    context: Name | None = None
    process: bool = False
    user: User | None = None
    paid: bool | None = None

    def __post_init__(self) -> None:
        check_paths(output=self.output, context=self.context)
        if not (self.function or self.session):
            raise ValueError("`function` is missing. Add it, or a `session`.")
        if self.function and self.session:
            raise ValueError("`function` and `session` both name the code. Keep one.")
        if self.user and not self.session:
            raise ValueError("a simulated `user` talks to a `session`. Name one for `function`.")

    @property
    def reference(self) -> str:
        return self.function or self.session or ""

    def plan(self, workspace: Workspace) -> Requirements:
        needs = structs.replace(function_needs(self.reference, workspace), charges=self.charges)
        if self.session:
            user = self.user and self.user.plan(workspace, lambda case: len(scripted(case)))
            needs = structs.replace(
                needs,
                charges=self._turns,
                restarts=True,
                user=user,
                reads=user.reads if user else (),
                may_call_less=bool(user),
            )
        return self.with_proxy(needs)

    def _turns(self, case: Case) -> Sequence[Charge]:
        given = len(scripted(case))
        return [*self.charges(case)] * (self.user.max_turns if self.user else given)

    def open(self, context: Context) -> Answer:
        play = self._player(context)
        if self.process or self.proxy:
            from truegate.targets.pooled import in_a_pool

            return in_a_pool(self, self.reference, self.options, play, context)
        function = with_options(import_function(self.reference, context.workspace), self.options)

        async def answer(trial: TrialContext) -> Outcome:
            entry = Entry(function, self.reference)
            with closing(InProcess(entry, trial, alone=context.one_at_a_time)) as runner:
                return await play(trial, runner)

        return answer

    def _player(self, context: Context) -> Play:
        user, charge = self.user and self.user.open(context), self.charge()

        def ask(
            trial: TrialContext, runner: Runner, verb: Verb, argument: Json
        ) -> Awaitable[Outcome]:
            async def attempt() -> Outcome:
                try:
                    # A copy, so that a function that appends to a conversation changes no row.
                    return self._checked(verb, await runner.ask(verb, jsontext.plain(argument)))
                except CallError as fault:
                    fault.retryable &= verb == "answer"  # A session may have acted on it.
                    raise

            return trial.run(attempt, charge if verb in ("answer", "send") else None)

        def play(trial: TrialContext, runner: Runner) -> Awaitable[Outcome]:
            if not self.session:
                return ask(trial, runner, "answer", trial.case.input)
            turns = self.user.max_turns if self.user else 0
            speak = user(trial) if user else None
            return converse(trial, lambda *what: ask(trial, runner, *what), speak, turns)

        return play

    def _checked(self, verb: Verb, outcome: Outcome) -> Outcome:
        if verb in ("answer", "send"):
            outcome = picked(outcome, self.output, self.context)
            if outcome.output is None and not outcome.tool_calls and outcome.error is None:
                raise CallError(f"{self.reference} returned None. Return the answer.")
        size = len(jsontext.encode((outcome.output, outcome.context, outcome.state)))
        if size > self.max_reply_bytes:
            raise CallError.too_large(self.max_reply_bytes)
        return outcome
