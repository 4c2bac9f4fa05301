"""An attempt at a run, with every key read and every function imported before any call."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from truegate.analysis.seeding import SEEDED
from truegate.core import jsontext
from truegate.core.cancelling import CancelToken
from truegate.core.errors import Refused
from truegate.core.interfaces import Answer, Context
from truegate.core.plan import Plan
from truegate.core.records import RowStatus
from truegate.core.secrets import Secrets
from truegate.engine.plan.estimator import Estimator
from truegate.engine.run.grading import Check
from truegate.engine.run.loop import Guard, Loop
from truegate.engine.run.seeding import seeded
from truegate.engine.spend.meter import LedgerMeter
from truegate.engine.spend.queues import ModelQueue
from truegate.engine.spend.recording import read_recording
from truegate.engine.spend.replay import RecordingMeter, Replay, ReplayingMeter
from truegate.engine.spend.reuse import KeptCalls
from truegate.engine.suite.graders import GraderSet
from truegate.engine.suite.loading import LoadedSuite
from truegate.store.run import Work
from truegate.store.writer import Writer
from truegate.targets.command import Command
from truegate.targets.proxied import Proxied
from truegate.targets.python import Python
from truegate.usercode.exits import hold_exits, release_exits

_OTHER_DESCRIPTORS = 64


class RunAttempt:
    """`origins` are the servers that the environment named, which a plan alone cannot know."""

    def __init__(
        self,
        suite: LoadedSuite,
        estimator: Estimator,
        plan: Plan,
        subject: str,
        secrets: Secrets,
        stack: AsyncExitStack,
    ) -> None:
        caps, settings = plan.caps, suite.settings
        self.cancel = CancelToken()
        self.secrets = secrets
        self._concurrency = caps.concurrency
        self._target, self._gate = settings.target, plan.gate
        self._queues: dict[str, ModelQueue] = {}
        shared_by_meters = self.cancel, secrets, self._queues
        pin, timeout = plan.recording, settings.target.timeout or caps.timeout
        kind = (ReplayingMeter if pin.replays else RecordingMeter) if pin else LedgerMeter
        self._meters = (
            kind("answer", caps, timeout, *shared_by_meters),
            kind("judge", caps, caps.timeout, *shared_by_meters),
        )
        if replay := _replay_of(suite, plan):
            for meter in self._meters:
                assert isinstance(meter, ReplayingMeter)
                meter.replay = replay
        self.origins: set[str] = set()
        shared: dict[str, Any] = {"origins": self.origins}
        self._context = context = Context(
            suite.workspace,
            secrets,
            stack,
            shared,
            subject,
            one_at_a_time=caps.concurrency == 1,
            replaying=bool(replay),
            judge_meter=self._meters[1],
        )
        _allow_descriptors(min(caps.concurrency, plan.selection.rows), suite)
        secrets.keep_literals(jsontext.builtins([settings.target, settings.graders]))
        if estimator.runs_user_code:
            hold_exits()
            stack.callback(release_exits)
        try:
            self._answer = _open_target(suite, context) if estimator.answering else None
            if self._answer and SEEDED in plan.labels:
                self._answer = seeded(self._answer)
            self._grader_set = GraderSet(
                suite, lambda grader: Check.open(grader, context, plan.judging)
            )
            self._open_own_graders(estimator)
        except Refused as refusal:
            raise Refused(secrets.scan().redact_error(str(refusal))) from None
        secrets.scan()  # Importing the user's code may have loaded a dotenv file.

    def _open_own_graders(self, estimator: Estimator) -> None:
        for place, graders in estimator.own_graders.values():
            try:
                self._grader_set.of(graders)
            except ValueError as error:
                raise Refused(f"{place}: {error}") from None

    def use(self, kept: KeptCalls) -> None:
        for meter in self._meters:
            meter.kept = kept or None

    async def rest(self) -> None:
        for free in self._context.at_rest:
            await free()

    def is_waiting(self) -> bool:
        """Whether a rate limit has just held a call back."""
        return any(it.waited_at > time.perf_counter() - 1 for it in self._queues.values())

    def begin_reruns(self) -> None:
        for meter in self._meters:
            meter.count_as_admitted()

    async def work(
        self,
        writer: Writer,
        work: Iterator[Work],
        rows: int,
        statuses: Counter[str],
        guards: Sequence[Guard] = (),
        finished: Callable[[Work, RowStatus], None] | None = None,
        tries: int = 0,
    ) -> None:
        """Run the loop over `work`, which has at most so many `rows`."""
        for meter in self._meters:
            meter.writer = writer
        loop = Loop(
            answer=self._answer,
            answer_meter=self._meters[0],
            judge_meter=self._meters[1],
            target=self._target,
            gate=self._gate,
            grader_set=self._grader_set,
            guards=guards,
            writer=writer,
            secrets=self.secrets,
            cancel=self.cancel,
            statuses=statuses,
            finished=finished,
            tries=tries,
        )
        await loop.run(work, min(self._concurrency, rows))


def _replay_of(suite: LoadedSuite, plan: Plan) -> Replay | None:
    if not ((pin := plan.recording) and pin.replays):
        return None
    proxy = target.proxy if isinstance(target := suite.settings.target, Proxied) else None
    matched = proxy.matched if proxy and proxy.ignore else None
    return Replay(read_recording(suite.workspace.folder / pin.path), pin.scope, matched)


def _allow_descriptors(in_flight: int, suite: LoadedSuite) -> None:
    """Raise this process's limit on open files to what so many calls take, or refuse."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # A command has three pipes and a process. A judge keeps a connection beside the target's.
    target = suite.settings.target
    each = (
        5 if isinstance(target, Command) or (isinstance(target, Python) and target.process) else 2
    )
    each += 6 * bool(isinstance(target, Proxied) and target.proxy)
    if soft == resource.RLIM_INFINITY or (needed := in_flight * each + _OTHER_DESCRIPTORS) <= soft:
        return
    if hard != resource.RLIM_INFINITY and needed > hard:
        most = max((hard - _OTHER_DESCRIPTORS) // each, 1)
        message = f"this may take {needed:,} open files, and the system allows {hard:,}."
        raise suite.origin.refuse(
            ("concurrency",), f"{message} Lower it to {most:,}, or raise `ulimit -n`."
        )
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (min(2 * needed, hard) if hard > 0 else needed, hard)
    )


def _open_target(suite: LoadedSuite, context: Context) -> Answer:
    try:
        return suite.settings.target.open(context)
    except ValueError as error:
        raise suite.origin.refuse(("target",), str(error)) from None
