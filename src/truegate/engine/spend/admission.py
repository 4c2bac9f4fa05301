"""What an attempt may spend: the bound that consent covers, and admission under every cap."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from truegate.core.errors import Refused
from truegate.core.money import dollars, picodollars, show_usd
from truegate.core.plan import Allocation, Bound, Caps, Plan, Role
from truegate.core.report import Spend
from truegate.core.reruns import RerunPlan
from truegate.core.text import counted
from truegate.engine.spend import rounds
from truegate.engine.spend.estimate import CallEstimate
from truegate.store import ledger
from truegate.store.ledger import COST, Account, Amounts, Denial, round_account, run_account

# The crash allowance of a distributed run is for the calls in flight on so many workers.
LOST_WORKERS = 8

# The counter of the calls that were sent again because a model's API turned them away.
RESENDS = "resends"
# Finding a limit that is not stated takes some tries, however small the run.
_SPARE_RESENDS = 40

_NAMES = {
    "calls": "cap on calls",
    "consented": "consent",
    "answer_calls": "absolute cap on answer calls",
    "judge_calls": "absolute cap on judge calls",
    "planned_answer_calls": "planned figure for answer calls",
    "planned_judge_calls": "planned figure for judge calls",
    "retries": "reserve for retries",
    "rejudges": "reserve for re-judging",
    COST: "cap on dollars",
}


def bound(
    estimate: CallEstimate,
    concurrency: int,
    retries: int,
    calls_left: int | None,
    reruns: RerunPlan | None = None,
    resending: bool = False,
) -> Bound:
    """Every first attempt, rerun and retry, and the calls that a crash could cut off and repeat.

    A resend follows a call that cost nothing, so it adds no dollars.
    """
    first, again = estimate.calls.total(), reruns or RerunPlan(allowance=0)
    rerun_calls = again.allowance * (again.answer_calls + again.judge_calls)
    crash_allowance = min(concurrency * estimate.at_stake, first)
    resends = estimate.to_models + _SPARE_RESENDS if resending and estimate.calls_models else 0
    resends *= bool(first + rerun_calls)
    calls = (first + rerun_calls) * (1 + retries) + crash_allowance + resends
    planned = estimate.worst + again.allowance * (again.worst or 0)
    worst = planned * (1 + retries) + estimate.largest * crash_allowance
    is_known = not (estimate.unbounded or estimate.bounded_later or again.worst is None)
    return Bound(
        rerun_calls=rerun_calls,
        answer_calls=estimate.calls["answer"],
        judge_calls=estimate.calls["judge"],
        retries=(first + rerun_calls) * retries,
        resends=resends,
        crash_allowance=crash_allowance,
        calls=calls if calls_left is None else min(calls, max(calls_left, 0)),
        cost_usd=dollars(worst) if is_known else None,
    )


def admitted(role: str) -> str:
    """The counter of the planned calls that a run was let in for."""
    return f"admitted_{role}_calls"


def draw(role: Role, allocation: Allocation | None, *, retry: bool) -> dict[str, int]:
    """The counters that one call adds to."""
    counters = ["calls", "consented", f"{role}_calls"]
    if retry or (allocation == "infra-retry" and role == "answer"):
        counters.append("retries")
    elif allocation == "rejudge":
        counters.append("rejudges")
    elif allocation != "infra-retry":
        counters.append(f"planned_{role}_calls")
    return dict.fromkeys(counters, 1)


def resending(retry: Amounts) -> Amounts:
    """The draw of a resend, which the consent bounds apart, so that nothing else can use it."""
    return {RESENDS if counter == "consented" else counter: 1 for counter in retry}


class Applicant(NamedTuple):
    """An attempt that asks to be admitted."""

    run_id: str
    plan: Plan
    estimate: CallEstimate


def total_bound(plans: Sequence[Plan]) -> Bound:
    """Of runs under one consent and one cap."""
    bounds, cap = [structs.asdict(plan.caps.bound) for plan in plans], plans[0].caps.max_calls
    costs = [bound.pop("cost_usd") for bound in bounds]
    total = {name: sum(bound[name] for bound in bounds) for name in bounds[0]}
    total["calls"] = total["calls"] if cap is None else min(total["calls"], cap)
    return Bound(**total, cost_usd=None if None in costs else sum(costs))


def capped_account(run_id: str, plan: Plan) -> str:
    """The account that --max-calls and --max-cost limit."""
    return plan.group_id or run_account(run_id)


def accounts_of(run_id: str, plan: Plan) -> dict[str, Amounts]:
    """The accounts that a run draws on, its own first, with the limits that a cap context adds."""
    accounts: dict[str, Amounts] = {run_account(run_id): {}, capped_account(run_id, plan): {}}
    if (use := plan.caps.round) and use.id:
        accounts[round_account(use.id)] = rounds.context_limits(use)
    return accounts


def admit(accounts: dict[str, Account], legs: Sequence[Applicant]) -> None:
    """Open the attempts' accounts, or raise Refused if their first attempts alone pass a cap."""
    wanted: Counter[str] = Counter()
    for attempt in legs:
        wanted.update(_open_accounts(accounts, attempt))
    unbounded = {part for attempt in legs for part in attempt.estimate.unbounded}
    if not unbounded:
        # The whole may still fit, since most calls cost far less than their worst case.
        needed = (it.estimate for it in legs if it.estimate.calls.total() > it.estimate.unsure)
        wanted[COST] = max((estimate.largest for estimate in needed), default=0)
    for name, limits in accounts_of(*legs[0][:2]).items():
        denial = ledger.check(accounts[name], wanted, limits)
        if denial and not denial.wait:
            raise _refusal(denial, accounts[name], unbounded)
    for run_id, plan, _ in legs:
        own = accounts[run_account(run_id)]
        most = plan.caps.bound
        billed = most.answer_calls + most.judge_calls + most.rerun_calls + most.retries
        own.limits["consented"] = own["consented"] + min(billed + most.crash_allowance, most.calls)
        own.limits[RESENDS] = own[RESENDS] + most.resends


def _open_accounts(accounts: dict[str, Account], attempt: Applicant) -> Counter[str]:
    """Returns what the attempt's first attempts will add to the counters."""
    run_id, plan, estimate = attempt
    caps, resumed = plan.caps, run_account(run_id) in accounts
    for name in (run_account(run_id), capped_account(run_id, plan)):
        capped = accounts.setdefault(name, Account(id=name))
        capped.limits = {}
    if caps.max_calls is not None:
        capped.limits["calls"] = caps.max_calls
    if caps.max_cost_usd is not None:
        capped.limits[COST] = picodollars(caps.max_cost_usd)
    if caps.round and caps.round.id:
        _join_round(accounts, caps, resumed)
    wanted = _projection(estimate, allocation := caps.round.allocation if caps.round else None)
    _write_off([accounts[name] for name in accounts_of(run_id, plan)], run_id, wanted)
    wanted.subtract(dict.fromkeys(draw("judge", allocation, retry=False), estimate.unsure))
    for (role, redo), calls in estimate.optional.items():
        wanted.subtract(dict.fromkeys(draw(role, allocation, retry=redo), calls))
    return wanted


def _join_round(accounts: dict[str, Account], caps: Caps, resumed: bool) -> None:
    use = caps.round
    assert use and use.id
    name = round_account(use.id)
    if use.context:
        account = accounts.setdefault(name, Account(id=name, from_context=True))
        if not resumed or use.context_digest not in account.contexts_seen:
            rounds.raise_to_context(account, use)
    if use.allocation == "infra-retry" and "retries" not in accounts[name].limits:
        raise Refused(
            f"Round {use.id!r} has no reserve for retries. "
            "Give it one with `truegate round open --amend --infra-retry-reserve N`."
        )


def _projection(estimate: CallEstimate, allocation: Allocation | None) -> Counter[str]:
    wanted: Counter[str] = Counter()
    for role, calls in estimate.calls.items():
        redone = estimate.redone[role]
        wanted.update(dict.fromkeys(draw(role, allocation, retry=False), calls - redone))
        wanted.update(dict.fromkeys(draw(role, allocation, retry=True), redone))
    return wanted


def _write_off(accounts: list[Account], run_id: str, wanted: Amounts) -> None:
    """Close what was left open before. Its lost calls stay spent, but leave the plan, so that
    a run that was admitted within a planned figure can finish within it."""
    own = accounts[0]
    for role in ("answer", "judge"):
        planned = f"planned_{role}_calls"
        promised = own.used.setdefault(admitted(role), wanted.get(planned, 0))
        lost = min(max(own[planned] + wanted.get(planned, 0) - promised, 0), own[planned])
        for account in accounts:
            account.add({planned: -lost})
    for account in accounts:
        account.open.pop(run_id, None)


def _owner(denial: Denial) -> str:
    kind, _, name = denial.account.partition(":")
    return f"round {name!r}" if kind == "round" else f"this {kind}"


def _amount(denial: Denial, amount: int) -> str:
    return show_usd(dollars(amount)) if denial.counter == COST else f"{amount:,}"


def _remedy(denial: Denial) -> str:
    if denial.account.startswith("round:"):
        return "raise it: `truegate round open --amend`, or a new file for --round-cap-context"
    needed = denial.used + (denial.wanted or 0)
    return "raise --max-cost" if denial.counter == COST else f"raise --max-calls to {needed}"


def _refusal(denial: Denial, account: Account, unbounded: set[str]) -> Refused:
    if denial.counter == "closed":
        return Refused(
            f"The {_owner(denial)} was closed by the quarantine of run {account.closed}.",
            "Reconcile its spend, then reopen it with `truegate round open`.",
        )
    if denial.wanted is None:
        return Refused(
            f"A cap on dollars needs the worst case of every call, and that of "
            f"{' and '.join(sorted(unbounded))} is unknown. Give a model or a proxy `max_tokens` "
            "and "
            "`price: {input: ..., output: ...}` in USD a million tokens, or anything paid a "
            "`max_call_cost` in USD. Only that can bound a request with the provider's own tools, "
            "a file or image by reference, a dearer tier, or reasoning that has no limit."
        )
    need = counted(denial.wanted, "call")
    if denial.counter == COST:
        need = f"up to {_amount(denial, denial.wanted)} for one call"
    spent = f", of which {_amount(denial, denial.used)} is spent" if denial.used else ""
    return Refused(
        f"The run needs {need}, but the {_NAMES[denial.counter]} of {_owner(denial)} is "
        f"{_amount(denial, denial.limit)}{spent}.",
        f"Select fewer cases, or {_remedy(denial)}.",
        code="cap_on_calls" if denial.counter == "calls" else "cap",
    )


def explain_stop(denial: Denial) -> str:
    if denial.counter == "closed":
        return f"The {_owner(denial)} was closed by another run's quarantine."
    if denial.wanted is None:
        return (
            f"There is a cap on dollars for {_owner(denial)}, and the next call's cost is unknown. "
            "Give its model a `price` and `max_tokens`, or a `max_call_cost`."
        )
    return (
        f"The next call would pass the {_NAMES[denial.counter]} of {_owner(denial)} "
        f"({_amount(denial, denial.used)} of {_amount(denial, denial.limit)} is spent)."
    )


def spend_of(used: Mapping[str, int]) -> Spend:
    count = Counter(used)
    unknown = count["calls"] - count["priced_calls"]
    return Spend(
        answer_calls=count["answer_calls"],
        judge_calls=count["judge_calls"],
        retries=count["retries"],
        reused_calls=count["reused_calls"],
        input_tokens=count["input_tokens"],
        output_tokens=count["output_tokens"],
        cost_usd=None if unknown else dollars(count["reported"] + count["estimated"]),
        reported_cost_usd=dollars(count["reported"]) if "reported" in count else None,
        estimated_cost_usd=dollars(count["estimated"]) if "estimated" in count else None,
        calls_without_cost=unknown,
    )
