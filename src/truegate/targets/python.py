"""Python code, sync or async: a function that answers an input, or a session that holds a talk."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing

from msgspec import field, structs

from truegate.core import jsontext
from truegate.core.errors import CallError, Stop
from truegate.core.interfaces import (
    Answer,
    Charge,
    Context,
    Name,
    Requirements,
    Target,
    TrialContext,
    Workspace,
)
from truegate.core.jsontext import Json
from truegate.core.paths import check_paths
from truegate.core.records import Case, Outcome
from truegate.proxy.settings import Proxy
from truegate.targets.picking import picked
from truegate.targets.session import converse, scripted
from truegate.targets.simulated_user import User
from truegate.usercode.entry import Entry, Runner, Verb
from truegate.usercode.importing import import_function, with_options
from truegate.usercode.in_process import InProcess
from truegate.usercode.pinning import function_needs

Play = Callable[[TrialContext, Runner], Awaitable[Outcome]]

# The calls that a process makes while it loads are made for no case.
_LOADING = Case(None)


class Python(Target, tag="python", frozen=True, kw_only=True):
    """`output` and `context` are paths in what it returns. `options` are keyword arguments."""

    function: Name | None = None
    session: Name | None = None
    options: dict[str, Json] = field(default_factory=dict)
    output: Name | None = None
    context: Name | None = None
    process: bool = False
    proxy: Proxy | None = None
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

    def charge(self) -> Charge | None:
        return None if self.proxy else super().charge()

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
        return self.proxy.planned(needs) if self.proxy else needs

    def _turns(self, case: Case) -> Sequence[Charge]:
        given = len(scripted(case))
        return [*self.charges(case)] * (self.user.max_turns if self.user else given)

    def open(self, context: Context) -> Answer:
        play = self._player(context)
        if self.process or self.proxy:
            return self._in_a_pool(play, context)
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
            if not (self.session):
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

    def _in_a_pool(self, play: Play, context: Context) -> Answer:
        from truegate.proxy.server import ProxyServer, new_token
        from truegate.usercode.pool import Pool, Process

        proxy = self.proxy and ProxyServer(self.proxy, self, context)

        def address() -> tuple[str, Mapping[str, str] | None]:
            return (token := new_token()), proxy.environment(token) if proxy else None

        pool = Pool(self.reference, self.options, context.workspace, address)
        context.stack.push_async_callback(pool.close)
        context.at_rest.insert(0, pool.close)
        pool.check(proxy.is_called if proxy else lambda: False)
        if context.workspace.variables or (self.proxy and self.proxy.port):
            pool.clear()  # Many runs may be opened before this one's turn comes.
            if proxy:
                proxy.release()

        async def load(trial: TrialContext, process: Process) -> None:
            own = TrialContext(_LOADING, trial.meter, position=trial.position, grader="import")
            loaded = await (
                proxy.serve(own, process.token, process.load) if proxy else process.load()
            )
            if loaded.error is not None:
                raise Stop("target_failed", f"The target's code did not load: {loaded.error}")

        async def answer(trial: TrialContext) -> Outcome:
            process = pool.take()
            while proxy and process.token in proxy.called_idle:  # It is still at an earlier trial.
                pool.discard(process)
                process = pool.take()
            try:
                if process.loading:
                    await load(trial, process)
                if not proxy:
                    return await play(trial, process)
                return await proxy.serve(trial, process.token, lambda: play(trial, process))
            except BaseException:
                pool.discard(process)
                raise
            finally:
                pool.give_back(process)

        return answer
