"""Where a trial's time goes, when its calls may overlap."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class CallClock:
    """A call is with the meter from when the agent asks, and for part of that it is being sent."""

    def __init__(self) -> None:
        self._metered = self._sending = 0
        self._since = time.monotonic()
        self._held = self._busy = 0.0

    def _change(self, metered: int = 0, sending: int = 0) -> None:
        self._since, passed = (now := time.monotonic()), now - self._since
        self._busy += passed * bool(self._sending)
        self._held += passed * (self._metered > 0 and not self._sending)
        self._metered += metered
        self._sending += sending

    @contextmanager
    def metering(self) -> Iterator[None]:
        self._change(metered=1)
        try:
            yield
        finally:
            self._change(metered=-1)

    @contextmanager
    def sending(self) -> Iterator[None]:
        self._change(sending=1)
        try:
            yield
        finally:
            self._change(sending=-1)

    def held(self) -> float:
        """The seconds in which the agent waited only for Truegate, as for a rate limit."""
        self._change()
        return self._held

    def take_share(self) -> int:
        """The milliseconds of sending since the last share. Calls that overlap count them once."""
        self._change()
        share, self._busy = self._busy, 0.0
        return round(share * 1000)
