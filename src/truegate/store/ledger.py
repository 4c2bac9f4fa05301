"""The ledger's rules. Pure: the caller holds the accounts inside one transaction.

An account is a set of named counters, some with limits. A run has one, and so has a round. A
reservation draws on all of a run's accounts or on none.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

Amounts = Mapping[str, int]

# In picodollars: what settled calls cost, plus the worst case of every other call that started.
COST = "cost"


class Account(Struct, kw_only=True):
    """`open` is the part of the cost, by run or shard, that calls in flight may still give back."""

    id: str
    limits: dict[str, int] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)
    open: dict[str, int] = field(default_factory=dict)
    closed: str | None = None
    # A round that cap contexts made takes its limits from the newest of them.
    from_context: bool = False
    contexts_seen: list[str] = field(default_factory=list)

    def __getitem__(self, counter: str) -> int:
        return self.used.get(counter, 0)

    def add(self, amounts: Amounts) -> None:
        used = self.used
        for counter, amount in amounts.items():
            used[counter] = used.get(counter, 0) + amount


class Denial(Struct, frozen=True):
    """The limit that a draw would pass. With `wait`, calls in flight may yet make room."""

    account: str
    counter: str
    limit: int = 0
    used: int = 0
    wanted: int | None = None
    wait: bool = False


def run_account(run_id: str) -> str:
    return f"run:{run_id}"


def round_account(round_id: str) -> str:
    return f"round:{round_id}"


def check(account: Account, draw: Amounts, extra_limits: Amounts | None = None) -> Denial | None:
    """Why the account cannot bear the draw. A draw with no cost is one whose cost is unknown."""
    if account.closed:
        return Denial(account.id, "closed")
    limits = account.limits
    if extra_limits:
        limits = limits | {name: min(it, limits.get(name, it)) for name, it in extra_limits.items()}
    waiting = None
    for counter, limit in limits.items():
        wanted, used = draw.get(counter), account.used.get(counter, 0)
        if counter == COST and wanted is None:
            return Denial(account.id, COST, limit, used)
        if wanted and used + wanted > limit:
            wait = counter == COST and used - sum(account.open.values()) + wanted <= limit
            waiting = Denial(account.id, counter, limit, used, wanted, wait)
            if not wait:
                break
    return waiting


def reserve(
    accounts: Sequence[Account], holder: str, draw: Amounts, extra_limits: Mapping[str, Amounts]
) -> Denial | None:
    """Count a call before it is sent, or say why it may not be."""
    denial = None
    for account in accounts:
        denial = check(account, draw, extra_limits.get(account.id)) or denial
        if denial and not denial.wait:
            break
    if denial:
        return denial
    for account in accounts:
        account.add(draw)
        if worst := draw.get(COST):
            account.open[holder] = account.open.get(holder, 0) + worst
    return None


def reserve_together(
    accounts: Sequence[Account],
    holder: str,
    draws: Sequence[Amounts],
    extra_limits: Mapping[str, Amounts],
) -> bool:
    """Reserve equal draws in one step, if they all fit. Most batches are such."""
    first = draws[0]
    if any(draw != first for draw in draws):
        return False
    total = {counter: amount * len(draws) for counter, amount in first.items()}
    return reserve(accounts, holder, total, extra_limits) is None


def settle(accounts: Sequence[Account], holder: str, held: int, found: Amounts) -> None:
    """Close reservations that `held` so much. `found` adds their usage and corrects their cost."""
    for account in accounts:
        account.add(found)
        if held and (left := account.open.pop(holder, 0) - held) > 0:
            account.open[holder] = left
