"""When failed calls stop a run, so that it can be resumed with no row lost."""

import time

from truegate.core.cancelling import CancelToken
from truegate.core.errors import CallError, Stop
from truegate.core.plan import Role
from truegate.core.text import excerpt
from truegate.engine.spend.pacing import Pacer

MAX_RETRY_AFTER = 60.0
OUTAGE_AFTER = 10
# Longer than a limit for the minute can last.
_PATIENCE_SECONDS = 70
_MOST_RESENDS = 10


class Outages:
    def __init__(self, role: Role, cancel: CancelToken) -> None:
        self._called = "target" if role == "answer" else "judge"
        self._cancel = cancel
        self._failures = Streaks()

    def note(self, number: int, error: str, fault: CallError | None) -> None:
        """A call has failed for good."""
        if fault and (fault.retry_after or 0) > MAX_RETRY_AFTER:
            message = self._too_long(fault)
        elif self._failures.add(number) >= OUTAGE_AFTER:
            message = f"{OUTAGE_AFTER} calls in a row to the {self._called} failed"
        else:
            return
        self._cancel.request(Stop("outage", f"{message}: {excerpt(error, 300)}"))

    def check_rejection(self, fault: CallError, *, resending: bool) -> None:
        """Raise Stop where waiting cannot help. Nothing was billed, so the trial is left to do."""
        said = excerpt(str(fault), 300)
        if fault.rejection == "quota":
            message = f"The {self._called}'s quota or credit is exhausted, so add to it first"
            raise Stop("quota", f"{message}: {said}")
        if resending and (fault.retry_after or 0) > MAX_RETRY_AFTER:
            raise Stop("rate_limit", f"{self._too_long(fault)}: {said}")

    def _too_long(self, fault: CallError) -> str:
        wait = f"{fault.retry_after:,.0f} s, over the {MAX_RETRY_AFTER:g} s allowed"
        return f"The {self._called} asks to wait {wait}"


class Resends:
    """Whether one call that was turned away is sent again."""

    def __init__(self, pacer: Pacer, cancel: CancelToken) -> None:
        self._cancel = cancel
        self._pacer = pacer
        self._answers = pacer.answers
        self._since = time.perf_counter()
        self._times = 0
        self._passed_over = 0

    def allow(self, fault: CallError) -> bool:
        """Not if it alone is refused, time after time. If all calls are, the run is stopped too.

        This one then ends in its error, in case it is the cause, so that a resume gets past it.
        """
        if not fault.rejection or (fault.rejection == "request" and self._times > _MOST_RESENDS):
            return False
        self._times += 1
        if self._pacer.answers > self._answers:
            self._answers, self._since = self._pacer.answers, time.perf_counter()
            self._passed_over += 1
        elif time.perf_counter() - self._since > _PATIENCE_SECONDS and self._times > 2:
            waited = f"The provider has turned every call away for {_PATIENCE_SECONDS} s"
            self._cancel.request(Stop("outage", f"{waited}: {excerpt(str(fault), 300)}"))
            return False
        return self._passed_over <= _MOST_RESENDS

    @staticmethod
    def spent(fault: CallError) -> Stop:
        message = "The provider has turned away as many calls as the consent allows for"
        return Stop("rate_limit", f"{message}: {excerpt(str(fault), 300)}")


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
