"""When the next call to a model may start, from the limits that its replies state and its 429s.

It is pure: the caller gives the time. docs/models.md describes the rules.
"""

from collections import deque
from collections.abc import Sequence

from truegate.core.interfaces import Limit
from truegate.core.records import Usage

_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 10.0
# A server counts a request a little after it is sent.
_TRANSIT_SECONDS = 0.03
# A rate that was found from 429s creeps up, by a share for each answer and by so much a second.
_GAIN, _CREEP = 1.05, 0.5
_STEEPEST_FALL = 0.7


class Gauge:
    """What is thought to remain of one stated limit.

    Most limits fill up evenly. One that turns out to come back all at once is `stepped`.
    """

    def __init__(self, counts: str) -> None:
        self.stepped = False
        self.number = -1  # Of the call whose reply was heard last.
        self._counts = counts
        self._size = self._level = self._rate = 1.0
        self._from = 0.0  # When it has that level, and begins to fill.
        self._window = 0.0
        # What a call uses of it: by the replies' usage, and by how what remains falls in a burst.
        self._used = 1.0
        self._falls: deque[float] = deque(maxlen=8)
        self._mean = 1.0
        self._last: tuple[int, float, float] | None = None
        self._least = 0.0  # A provider may want more to be left, such as all of `max_tokens`.
        self._answers = 0

    @property
    def need(self) -> float:
        return min(max(self._mean, self._least), self._size)

    @property
    def spacing(self) -> float:
        """The seconds between calls that it can bear for long, once it is running low."""
        return self._mean / self._rate if self.stepped or self._level < self._size / 2 else 0

    def note_fall(self, limit: Limit, number: int, at: float) -> None:
        """Other clients only add to a fall, so the least of them is taken."""
        if self._last and self._counts != "requests" and (calls := number - self._last[0]):
            fall = self._last[1] - limit.remains
            filled = 0 if self.stepped else max(at - self._last[2], 0) * self._rate
            if fall > filled:
                self._falls.append((fall + filled) / calls)
                self._mean = max(self._used, min(self._falls))
        self._last = number, limit.remains, at

    def hear(self, limit: Limit, at: float, later_calls: int) -> None:
        self._size, self._window = limit.size, max(self._window, limit.seconds, 0.001)
        self._level, self._from = limit.remains - later_calls * self._mean, at
        if self.stepped:  # After the reset, calls trickle until a reply shows what there is.
            self._rate = limit.size / self._window
            self._level = self._level // self.need * self.need
            self._from = at + limit.seconds - self.need / self._rate
        elif limit.remains < limit.size:
            self._rate = (limit.size - limit.remains) / max(limit.seconds, 0.001)
        else:
            self._rate = limit.size / self._window

    def wait(self, now: float) -> float:
        short = self.need - self._level_at(now)
        return max(self._from - now, 0) + short / self._rate if short > 1e-6 else 0

    def take(self, now: float) -> None:
        self._level, self._from = self._level_at(now) - self._mean, max(self._from, now)

    def _level_at(self, now: float) -> float:
        return min(self._size, self._level + max(now - self._from, 0) * self._rate)

    def note_answer(self, usage: Usage) -> None:
        if self._counts != "requests":
            used = usage.input_tokens * (self._counts != "output-tokens")
            used += usage.output_tokens * (self._counts != "input-tokens")
            self._answers += 1
            self._used += (max(used, 1) - self._used) / min(self._answers, 10)
            self._mean = max(self._used, min(self._falls, default=0))
            self._least *= 0.995

    def explains(self, limit: Limit) -> bool:
        """Whether this limit is why a request was refused. What it needs is then raised to fit."""
        if self._counts == "requests" or limit.remains > limit.size / 2:
            return limit.remains < self.need
        self._least = max(self._least, limit.remains * 1.25)
        return True


class Pacer:
    """For all the calls to one model at one address."""

    def __init__(self) -> None:
        self.is_limited = False  # Until it is, nothing waits.
        self.started = 0
        self.answers = 0
        self.refused_since: float | None = None  # While no later call has been answered.
        self._gauges: dict[str, Gauge] = {}
        self._next = self._not_before = 0.0
        self._pause = 0.0
        self._rate = 0.0
        self._rate_at = 0.0
        self._known = 0  # Calls up to this one had begun when it last slowed down.
        self._last_spell: tuple[float, int] | None = None  # When it began, and the answers by then.
        self._last_wait = self._longest_wait = 0.0

    def wait(self, now: float) -> float:
        waits = (gauge.wait(now) for gauge in self._gauges.values())
        return max(self._next - now, self._not_before - now, 0, *waits)

    @property
    def spacing(self) -> float:
        return max((gauge.spacing for gauge in self._gauges.values()), default=0)

    def start(self, now: float) -> None:
        """Count a call that has waited its turn."""
        for gauge in self._gauges.values():
            gauge.take(now)
        if self._rate and self.refused_since is None:
            self._rate += _CREEP * min(now - self._rate_at, 1) * min(self._rate / 5, 1) ** 2
            self._rate_at = now
        self._next = now + max(self._gap(), 0 if self.refused_since is None else self._pause)

    def _gap(self) -> float:
        return 1 / self._rate if self._rate else 0

    def hear(self, limits: Sequence[Limit], number: int, sent: float, now: float) -> None:
        at = min(now, sent + _TRANSIT_SECONDS)
        self.is_limited = True
        for limit in limits:
            if not (gauge := self._gauges.get(limit.counts)):
                gauge = self._gauges[limit.counts] = Gauge(limit.counts)
            if number >= gauge.number:
                gauge.number = number
                gauge.note_fall(limit, number, at)
                gauge.hear(limit, at, self.started - number)

    def note_answer(self, number: int, sent: float, usage: Usage | None) -> None:
        self.answers += 1
        if not self.is_limited:
            return
        for gauge in self._gauges.values() if usage else ():
            gauge.note_answer(usage)  # type: ignore[arg-type]
        self._rate *= _GAIN
        if self.refused_since is not None and sent > self.refused_since:
            self._last_wait, self.refused_since = sent - self.refused_since, None
            if not self._rate:
                self._longest_wait = max(self._last_wait, self._longest_wait)
            self._next = sent + self._gap()

    def note_failure(self, number: int) -> None:
        """Any other error. The limit let it through."""
        if number > self._known:
            self.refused_since = None

    def note_refusal(
        self,
        number: int,
        limits: Sequence[Limit],
        retry_after: float | None,
        sent: float,
        now: float,
    ) -> None:
        """A 429. Calls that were already on their way when it slowed down tell nothing new."""
        self.is_limited = True
        self._not_before = max(self._not_before, now + (retry_after or 0))
        spent = [it for it in limits if self._gauges[it.counts].explains(it)]
        if number <= self._known:
            return
        self._known, is_first = self.started, self.refused_since is None
        if self.refused_since is None:
            self.refused_since = now
        for limit in spent:
            gauge = self._gauges[limit.counts]
            if not is_first or retry_after:
                gauge.stepped = (retry_after or limit.seconds) >= limit.seconds / 2
                gauge.hear(limit, min(now, sent + _TRANSIT_SECONDS), 0)
        if is_first and not spent:
            self._measure(now)
        expected = min(self._last_wait, self._longest_wait)
        pause = expected if is_first and not spent else now - self.refused_since
        self._pause = min(max(pause / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if retry_after:
            self._pause = _SHORTEST_PAUSE if is_first else self._pause
        self._next = max(self._next, now + self._pause)

    def _measure(self, now: float) -> None:
        """Between two spells of refusals, the answers came as fast as the limit allows."""
        if self._last_spell:
            began, answers = self._last_spell
            measured = max(self.answers - answers, 1) / max(now - began, 0.001)
            # Refusals that come by chance end at once, and must not bring a run to a crawl.
            least = 1 / (2 * max(self._longest_wait, _SHORTEST_PAUSE))
            self._rate, self._rate_at = max(measured, self._rate * _STEEPEST_FALL, least), now
        self._last_spell = now, self.answers
