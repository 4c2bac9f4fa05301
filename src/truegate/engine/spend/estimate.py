"""The calls that a run still needs, and their worst case."""

from collections import Counter
from collections.abc import Sequence

from truegate.core.interfaces import Charge, Requirements
from truegate.core.money import picodollars
from truegate.core.plan import Role
from truegate.core.records import Outcome


class CallEstimate:
    """The first attempts that an attempt needs, and their worst case in picodollars."""

    def __init__(self, *, replaying: bool = False) -> None:
        self._replaying = replaying
        self.rows = 0
        self.requests = 0  # To a route with a throttle, paid or not.
        self.calls: Counter[Role] = Counter()
        self.redone: Counter[Role] = Counter()
        # Of the calls, those that may yet be reused: they judge an answer that is not known.
        self.unsure = 0
        # And those that an agent may not make, by role and by whether they are redone.
        self.optional: Counter[tuple[Role, bool]] = Counter()
        self.to_models = 0
        self.calls_models = False  # Even if only a rerun would.
        self.worst = 0
        self.largest = 0
        # The most calls of one trial that a crash can lose.
        self.at_stake = 1
        self.unbounded: set[str] = set()
        # Whether the worst case of some calls is known only as they are sent.
        self.bounded_later = False
        # The paid calls that are not needed, since their replies are kept.
        self.kept: Counter[Role] = Counter()
        self.kept_worst = 0
        # The calls that other runs' replies stand in for, paid or not, and what those cost.
        self.reused = 0
        self.reused_cost: int | None = 0

    def add(
        self,
        role: Role,
        charges: Sequence[Charge],
        needs: Requirements,
        by: str,
        times: int,
        redo: bool,
        kept: int = 0,
    ) -> None:
        """The first so many of the charges are `kept`."""
        if self._replaying and needs.calls_a_model:
            return
        if kept:
            self.kept[role] += len(charges[:kept])
            self.kept_worst += sum(charge.worst or 0 for charge in charges[:kept])
            if any(charge.worst is None for charge in charges):
                self.unbounded.add(by)
            charges = charges[kept:]
        count = len(charges) * times
        self.calls[role] += count
        if needs.calls_a_model:
            self.to_models, self.calls_models = self.to_models + count, True
        if needs.restarts and len(charges) > self.at_stake:
            self.at_stake = len(charges)
        if redo:
            self.redone[role] += count
        if needs.may_call_less:
            self.optional[role, redo] += count
        for charge in charges:
            if charge.worst is None and needs.bounded_when_sent:
                self.bounded_later = True
            elif charge.worst is None:
                self.unbounded.add(by)
            else:
                self.worst += charge.worst * times
                self.largest = max(self.largest, charge.worst)

    def add_reused(self, replies: Sequence[Outcome]) -> None:
        self.reused += len(replies)
        for reply in replies:
            known = reply.cost_usd is not None and self.reused_cost is not None
            self.reused_cost = self.reused_cost + picodollars(reply.cost_usd) if known else None  # type: ignore[operator,arg-type]
