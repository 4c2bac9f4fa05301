"""The meter: every attempt is paced, reserved in the ledger, sent, and settled."""

import asyncio
import random
import time
from collections.abc import Awaitable
from functools import partial

from msgspec import structs

from truegate.core.cancelling import CancelToken
from truegate.core.errors import CallError, Stop
from truegate.core.interfaces import Attempt, Charge, ModelRequest
from truegate.core.money import dollars, picodollars
from truegate.core.plan import Caps, Role
from truegate.core.records import Outcome
from truegate.core.text import excerpt
from truegate.engine.spend import admission
from truegate.engine.spend.deadlines import Deadlines
from truegate.store.ledger import COST, Denial
from truegate.store.writer import Writer
from truegate.usercode.calling import describe_exception

MAX_RETRY_AFTER = 60.0
OUTAGE_AFTER = 10
_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 30.0
_LEDGER_POLL = 0.05

# Its own, because the user's code may seed the shared one.
_jitter = random.Random()


class LedgerMeter:
    """One for an attempt's answers, and one for its judges."""

    writer: Writer

    def __init__(self, role: Role, caps: Caps, timeout: float, cancel: CancelToken) -> None:
        allocation = caps.round.allocation if caps.round else None
        self._first = admission.draw(role, allocation, retry=False)
        self._again = admission.draw(role, allocation, retry=True)
        self._role = role
        self._retries = caps.retries
        self.timeout = timeout
        self._deadlines = Deadlines(timeout)
        self._cancel = cancel
        self._interval = 60 / caps.requests_per_minute if caps.requests_per_minute else 0
        self._pacing = asyncio.Lock()
        self._calls = 0
        self._failures = Streaks()

    def count_as_admitted(self) -> None:
        """From here on, a call adds to what the run was admitted for, so that a resume does not
        take it for one that a crash lost."""
        self._first = self._first | {admission.admitted(self._role): 1}

    def send(self, request: ModelRequest, redo: bool) -> Awaitable[Outcome]:
        return self.run(partial(request.route.send, request.body), request.charge, redo)

    async def run(self, send: Attempt, charge: Charge | None, redo: bool) -> Outcome:
        number = self._calls = self._calls + 1
        if denial := await self._reserve(charge, retry=redo):
            raise Stop("cap", admission.explain_stop(denial))
        outcome, fault = await self._attempt(send, charge)
        for attempt in range(self._retries):
            if not fault or not fault.retryable or (fault.retry_after or 0) > MAX_RETRY_AFTER:
                break
            backoff = min(_FIRST_BACKOFF * 2**attempt, _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)
            await self._cancel.sleep(max(backoff, fault.retry_after or 0))
            if denial := await self._reserve(charge, retry=True):
                if denial.counter != "retries":
                    raise Stop("cap", admission.explain_stop(denial))
                error = f"{outcome.error} (not retried: the round's reserve is spent)"
                outcome = structs.replace(outcome, error=error)
                break
            outcome, fault = await self._attempt(send, charge)
        if outcome.error is not None and (charge or outcome.error_kind == "transport"):
            self._note_failure(number, outcome.error, fault)
        return outcome

    async def _reserve(self, charge: Charge | None, *, retry: bool) -> Denial | None:
        if self._interval and (charge or self._role == "answer"):
            await self._pace()
        if charge is None:
            await self.writer.flush()
            return None
        draw = self._again if retry else self._first
        if charge.worst is not None:
            draw = {**draw, COST: charge.worst}
        self._cancel.check()
        while (denial := await self.writer.reserve(draw)) and denial.wait:
            await self._cancel.sleep(_LEDGER_POLL * _jitter.uniform(0.5, 1.5))
        return denial

    async def _pace(self) -> None:
        async with self._pacing:
            self._cancel.check()
            if (wait := await self.writer.take_turn(self._role, self._interval)) > 0:
                await self._cancel.sleep(wait)

    async def _attempt(
        self, send: Attempt, charge: Charge | None
    ) -> tuple[Outcome, CallError | None]:
        fault = None
        started = time.perf_counter()
        try:
            outcome = await self._deadlines.within(send())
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
            outcome = Outcome(error=str(fault), error_kind=fault.kind)
        outcome = structs.replace(
            outcome,
            latency_ms=outcome.latency_ms or latency,
            cost_usd=self._settle(outcome, charge),
        )
        return outcome, fault

    def _settle(self, outcome: Outcome, charge: Charge | None) -> float | None:
        """Post what the call used, and return its cost. An unknown one stays at its worst case."""
        found, cost = {}, None
        if usage := outcome.usage:
            found = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
        if outcome.cost_usd is not None:
            cost = found["reported"] = picodollars(outcome.cost_usd)
        elif usage and (usage.input_tokens or usage.output_tokens) and charge and charge.price:
            cost = found["estimated"] = charge.price(usage)
        held = (charge and charge.worst) or 0
        if charge and cost is not None:
            found |= {COST: cost - held, "priced_calls": 1}
        if found or held:
            self.writer.settle(held, found)
        return None if cost is None else dollars(cost)

    def _note_failure(self, number: int, error: str, fault: CallError | None) -> None:
        calls = "target" if self._role == "answer" else "judge"
        if fault and (wait := fault.retry_after or 0) > MAX_RETRY_AFTER:
            message = (
                f"The {calls} asks to wait {wait:,.0f} s, over the {MAX_RETRY_AFTER:g} s allowed"
            )
        elif self._failures.add(number) >= OUTAGE_AFTER:
            message = f"{OUTAGE_AFTER} calls in a row to the {calls} failed"
        else:
            return
        self._cancel.request(Stop("outage", f"{message}: {excerpt(error, 300)}"))


class Streaks:
    """Runs of consecutive numbers. Calls are numbered as they start: errors come back sooner than
    answers, so in finishing order a few errors would look like an outage."""

    def __init__(self) -> None:
        self._length_at_end: dict[int, int] = {}

    def add(self, number: int) -> int:
        """The length of the run that `number` is now in."""
        before = self._length_at_end.pop(number - 1, 0)
        after = self._length_at_end.pop(number + 1, 0)
        length = before + 1 + after
        self._length_at_end[number - before] = self._length_at_end[number + after] = length
        return length
