"""The meter: a call is reused, or else paced, reserved in the ledger, sent, settled and kept."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from msgspec import structs

from truegate.core import jsontext
from truegate.core.bills import Cost, totals
from truegate.core.cancelling import CancelToken
from truegate.core.errors import CallError, Stop
from truegate.core.interfaces import Charge, ModelRequest, TrialContext
from truegate.core.money import dollars, picodollars
from truegate.core.plan import Caps, Role
from truegate.core.records import Outcome
from truegate.core.replies import is_finished
from truegate.core.secrets import Secrets
from truegate.engine.spend import admission
from truegate.engine.spend.deadlines import Deadlines
from truegate.engine.spend.outages import MAX_RETRY_AFTER, Outages, Resends
from truegate.engine.spend.queues import ModelQueue, Turn
from truegate.engine.spend.reuse import OWN, KeptCalls, call_key, next_key
from truegate.store.calls import KeptCall
from truegate.store.database import FAILURES, describe_failure
from truegate.store.ledger import COST, Amounts, Denial
from truegate.store.writer import Writer
from truegate.usercode.calling import describe_exception

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0
_LEDGER_POLL = 0.05
_FAR_MORE = 100

# Its own, because the user's code may seed the shared one.
_jitter = random.Random()

Tried = tuple[Outcome, CallError | None]


class LedgerMeter:
    """One for an attempt's answers, and one for its judges. The two share their `queues`."""

    writer: Writer
    # None if there is nothing to find.
    kept: KeptCalls | None = None

    def __init__(
        self,
        role: Role,
        caps: Caps,
        timeout: float,
        cancel: CancelToken,
        secrets: Secrets,
        queues: dict[str, ModelQueue],
    ) -> None:
        allocation = caps.round.allocation if caps.round else None
        self._first = admission.draw(role, allocation, retry=False)
        self._again = admission.draw(role, allocation, retry=True)
        self._role = role
        self._caps = caps
        self.timeout = timeout
        self._deadlines = Deadlines(timeout)
        self._cancel = cancel
        self._secrets = secrets
        self._queues = queues
        self._interval = 60 / caps.requests_per_minute if caps.requests_per_minute else 0
        self._spacing = asyncio.Lock()
        self._cap = None if caps.max_cost_usd is None else picodollars(caps.max_cost_usd)
        # The most that a model's call has cost beyond its worst case. The ledger keeps it too.
        self._dearest, self._overrun = 0, f"dearest_{role}_call"
        self._calls = 0
        self._outages = Outages(role, cancel)

    def count_as_admitted(self) -> None:
        """From here on, a call adds to what the run was admitted for, so that a resume does not
        take it for one that a crash lost."""
        self._first = self._first | {admission.admitted(self._role): 1}

    def excusing(self, held: Callable[[], float]) -> AbstractContextManager[None]:
        return self._deadlines.excusing(held)

    async def send(self, request: ModelRequest, trial: TrialContext) -> Outcome:
        to, key = request.destination, b""
        if to.identity and request.is_answer:
            key = call_key(to.identity, request.body, trial.case, trial.grader)
        elif to.identity:
            drawn = trial.drawn = trial.drawn or {}
            key = next_key(
                to.identity, request.matched or request.body, trial.case, trial.grader, drawn
            )
        if self.kept and key and (outcome := self._recall(self.kept, key, request, trial)):
            return outcome
        queue = None
        if to.pace and not (queue := self._queues.get(to.pace)):
            queue = self._queues[to.pace] = ModelQueue(self._cancel)
        number = self._calls = self._calls + 1
        draw = self._again if trial.redo else self._first
        tried = await (self._attempt_under_a_cap if self._cap else self._attempt)(
            request, queue, draw
        )
        if isinstance(tried, Denial):
            raise Stop("cap", admission.explain_stop(tried))
        outcome, fault = await self._try_again(request, queue, *tried) if tried[1] else tried
        if outcome.error is not None:
            if request.charge or outcome.error_kind == "transport":
                self._outages.note(number, outcome.error, fault)
        elif key:
            is_whole = is_finished(outcome.terminal_reason, to.finished_reasons)
            serves_others = to.model and is_whole and (outcome.output or outcome.tool_calls)
            self._keep(outcome, key if serves_others else key + OWN, request, trial)
        return outcome

    def _recall(
        self, kept: KeptCalls, key: bytes, request: ModelRequest, trial: TrialContext
    ) -> Outcome | None:
        if outcome := kept.resumed(key):
            return outcome
        afresh = trial.redo or trial.position < 0 or not request.destination.model
        try:
            outcome = None if afresh else kept.reused(key)
        except FAILURES as error:
            raise Stop("store_lost", describe_failure(error)) from None
        if outcome:
            self.writer.settle(0, {"reused_calls": 1})
            self._keep(outcome, key + OWN, request, trial)
        return outcome

    def _keep(
        self, outcome: Outcome, key: bytes, request: ModelRequest, trial: TrialContext
    ) -> None:
        """Nothing is awaited since it was settled, so both go in one commit."""
        if request.is_answer:
            trial.answered = outcome, key
        elif not self._secrets.occur_in(payload := jsontext.encode(outcome)):
            self.writer.keep(KeptCall(trial.position, key, payload))

    def _is_near_the_cap(self, charge: Charge | None) -> bool:
        """Whether calls in flight could pass it, if they cost far more than their worst case."""
        at_once = (charge.worst or 0) * self._caps.concurrency if charge else 0
        return self._cap is not None and _FAR_MORE * at_once > self._cap

    async def _attempt_under_a_cap(
        self, request: ModelRequest, queue: ModelQueue | None, draw: Amounts
    ) -> Tried | Denial:
        """A model's first answer shows whether its worst case holds. Other calls wait for it."""
        if queue and (alone := queue.first_call) and self._is_near_the_cap(request.charge):
            async with alone:
                if queue.first_call:
                    tried = await self._attempt(request, queue, draw)
                    if isinstance(tried, Denial) or not (tried[1] and tried[1].rejection):
                        queue.first_call = None
                    return tried
        return await self._attempt(request, queue, draw)

    async def _try_again(
        self,
        request: ModelRequest,
        queue: ModelQueue | None,
        outcome: Outcome,
        fault: CallError | None,
    ) -> Tried:
        """As often as `retries` says; or by default, while a model's API turns it away unbilled."""
        by_default = request.destination.model and self._caps.resends
        resends = Resends(queue.pacer, self._cancel) if queue and by_default else None
        draw, tries = admission.resending(self._again) if resends else self._again, 0
        while fault and fault.retryable and (fault.retry_after or 0) <= MAX_RETRY_AFTER:
            if not (resends.allow(fault) if resends else tries < self._caps.retries):
                break
            # After a 429, the queue knows better how long to wait.
            if not (resends and fault.rejection in ("rate_limit", "request")):
                backoff = min(_FIRST_BACKOFF * 2**tries, _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)
                await self._cancel.sleep(max(backoff, fault.retry_after or 0))
            tries += 1
            if not isinstance(
                tried := await self._attempt_under_a_cap(request, queue, draw), Denial
            ):
                outcome, fault = tried
            elif tried.counter == "retries":
                error = f"{outcome.error} (not retried: the round's reserve is spent)"
                return structs.replace(outcome, error=error), fault
            elif tried.counter == admission.RESENDS:
                raise Resends.spent(fault)
            else:
                raise Stop("cap", admission.explain_stop(tried))
        if fault and fault.rejection:
            self._outages.check_rejection(fault, resending=bool(resends))
        return outcome, fault

    async def _attempt(
        self, request: ModelRequest, queue: ModelQueue | None, draw: Amounts
    ) -> Tried | Denial:
        charge = request.charge
        if self._interval and (charge or self._role == "answer"):
            await self._space_out()
        turn, held = None, charge.worst if charge else None
        if queue:
            if queue.pacer.is_limited:
                book = partial(self.writer.take_turn, request.destination.pace or "")
                await queue.wait(book if self._caps.distributed else None)
            turn = Turn(queue.pacer)
            if held is not None:
                self._dearest = max(self._dearest, self.writer.used.get(self._overrun, 0))
                held = max(held, self._dearest)
        if charge is None:
            await self.writer.flush()
        else:
            draw = draw if held is None else {**draw, COST: held}
            self._cancel.check()
            while (denial := await self.writer.reserve(draw)) and denial.wait:
                await self._cancel.sleep(_LEDGER_POLL * _jitter.uniform(0.5, 1.5))
            if denial:
                return denial
        fault, started = None, time.perf_counter()
        if turn:
            turn.sent = started
        try:
            with self._deadlines:
                outcome = await request.route.send(request.body, turn)
        except CallError as raised:
            fault = raised.with_traceback(None)  # Its frames hold the answer, and this one.
            fault.__context__ = None
        except TimeoutError:
            fault = CallError(f"timed out after {self._deadlines.seconds:g} s", "transport")
        except Stop:
            raise
        except Exception as error:
            fault = CallError(describe_exception(error))
        latency = round((time.perf_counter() - started) * 1000, 3)
        if fault:
            outcome = Outcome(error=str(fault), error_kind=fault.kind, details=fault.details)
        if turn:
            turn.end(outcome.usage, fault)
        cost = self._settle(outcome, charge, held or 0, fault)
        if cost and queue and held is not None and cost.amount > max(held, self._dearest):
            self.writer.settle(0, {self._overrun: cost.amount - self._dearest})
            self._dearest = cost.amount
        outcome = structs.replace(
            outcome,
            usage=totals(outcome.usage),
            latency_ms=outcome.latency_ms or latency,
            cost_usd=dollars(cost.amount) if cost and cost.whole else None,
        )
        return outcome, fault

    async def _space_out(self) -> None:
        async with self._spacing:
            self._cancel.check()
            if (wait := await self.writer.take_turn(self._role, self._interval)) > 0:
                await self._cancel.sleep(wait)

    def _settle(
        self, outcome: Outcome, charge: Charge | None, held: int, fault: CallError | None
    ) -> Cost | None:
        """Post what the call used, and return its cost. An unknown one stays at its worst case."""
        cost, found = settlement(outcome, charge, held, fault)
        if found or held:
            self.writer.settle(held, found)
        return cost


def settlement(
    outcome: Outcome, charge: Charge | None, held: int, fault: CallError | None
) -> tuple[Cost | None, Amounts]:
    """What a call cost, and what to add to the accounts in which so much was `held` for it."""
    found, cost, source = {}, None, None
    if usage := outcome.usage:
        found = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    if outcome.cost_usd is not None:
        cost, source = Cost(picodollars(outcome.cost_usd)), "reported"
    elif usage and charge and charge.price and (usage.input_tokens or usage.output_tokens):
        cost, source = charge.price(usage, outcome.model), "estimated"
    elif fault and fault.rejection and charge:
        cost = Cost(0)
    if cost and cost.whole:
        found |= {source: cost.amount} if source else {}
        found |= {COST: cost.amount - held, "priced_calls": 1} if charge else {}
    elif cost and cost.amount > held:
        found[COST] = cost.amount - held
    return cost, found
