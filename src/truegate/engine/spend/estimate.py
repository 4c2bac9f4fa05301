"""The calls that a run still needs, and their worst case."""

from collections import Counter
from collections.abc import Sequence

from truegate.core.interfaces import Charge
from truegate.core.plan import Role


class CallEstimate:
    """The first attempts that an attempt needs, and their worst case in picodollars."""

    def __init__(self) -> None:
        self.rows = 0
        self.requests = 0  # To a route with a throttle, paid or not.
        self.calls: Counter[Role] = Counter()
        self.redone: Counter[Role] = Counter()
        self.worst = 0
        self.largest = 0
        # The most calls that go into one saved answer or score, and so that one crash can lose.
        self.at_stake = 0
        self.unbounded: set[str] = set()

    def add(self, role: Role, charges: Sequence[Charge], by: str, times: int, redo: bool) -> None:
        self.calls[role] += len(charges) * times
        if len(charges) > self.at_stake:
            self.at_stake = len(charges)
        if redo:
            self.redone[role] += len(charges) * times
        for charge in charges:
            if charge.worst is None:
                self.unbounded.add(by)
            else:
                self.worst += charge.worst * times
                self.largest = max(self.largest, charge.worst)
