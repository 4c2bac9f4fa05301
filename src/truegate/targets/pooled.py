"""A Python target whose trials run in a pool of processes, with or without the proxy."""

from collections.abc import Awaitable, Callable, Mapping

from truegate.core.errors import Stop
from truegate.core.interfaces import Answer, Context, TrialContext
from truegate.core.jsontext import Json
from truegate.core.records import Case, Outcome
from truegate.proxy.server import ProxyServer, new_token
from truegate.targets.proxied import Proxied
from truegate.usercode.entry import Runner
from truegate.usercode.pool import Pool, Process

# The calls that a process makes while it loads are made for no case.
_LOADING = Case(None)


def in_a_pool(
    target: Proxied,
    reference: str,
    options: Mapping[str, Json],
    play: Callable[[TrialContext, Runner], Awaitable[Outcome]],
    context: Context,
) -> Answer:
    """Raises ValueError if the code cannot be loaded."""
    proxy = target.proxy and ProxyServer(target.proxy, target, context)

    def address() -> tuple[str, Mapping[str, str] | None]:
        return (token := new_token()), proxy.environment(token) if proxy else None

    pool = Pool(reference, options, context.workspace, address)
    context.stack.push_async_callback(pool.close)
    context.at_rest.insert(0, pool.close)
    pool.check(proxy.is_called if proxy else lambda: False)
    if context.workspace.variables or (target.proxy and target.proxy.port):
        pool.clear()  # Many runs may be opened before this one's turn comes.
        if proxy:
            proxy.release()

    async def load(trial: TrialContext, process: Process) -> None:
        own = TrialContext(_LOADING, trial.meter, position=trial.position, grader="import")
        loaded = await (proxy.serve(own, process.token, process.load) if proxy else process.load())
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
