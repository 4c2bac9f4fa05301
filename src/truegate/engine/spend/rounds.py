"""Rounds: named budgets that many runs share, and the cap context that states one as a file."""

from pathlib import Path
from typing import Literal

import msgspec

from truegate.core import jsontext
from truegate.core.digests import digest_value
from truegate.core.errors import Refused, suggest
from truegate.core.files import check_size, open_text, shown
from truegate.core.jsontext import Json
from truegate.core.money import dollars, picodollars
from truegate.core.plan import RoundUse
from truegate.core.records import Count
from truegate.core.settings import Origin, Settings, convert
from truegate.engine.suite.options import Dollars, RoundId, flag
from truegate.store.ledger import COST, Account, round_account
from truegate.store.store import Store

CONTRACT = "playground-semantic-round-cap/v1"
ROUND_FORMAT = "truegate-round/1"

# A cap context's figures: each limit under the name of its counter, then what was consumed of it.
_LIMITS = {
    "planned_answer_calls": "plannedAnswerCalls",
    "answer_calls": "absoluteAnswerCallCap",
    "planned_judge_calls": "plannedJudgeCalls",
    "judge_calls": "absoluteJudgeCallCap",
    "retries": "infraRetryReserve",
    "rejudges": "savedAnswerRejudgeReserve",
}
_CONSUMED = {
    "answer_calls": "answerCallsConsumedBeforeRun",
    "judge_calls": "judgeCallsConsumedBeforeRun",
    "retries": "infraRetryConsumedBeforeRun",
    "rejudges": "savedAnswerRejudgesConsumedBeforeRun",
}
_FIGURES = (*_LIMITS.values(), *_CONSUMED.values())
# What `round show` writes beside a cap context. Reading it back passes over these.
_SHOWN_ONLY = {"format", "id", "status", "answer_calls", "judge_calls", "cost_usd", "ledger"}


class Budget(Settings, frozen=True, kw_only=True):
    """The flags of `round open`."""

    id: RoundId
    max_answer_calls: Count | None = None
    max_judge_calls: Count | None = None
    planned_answer_calls: Count | None = None
    planned_judge_calls: Count | None = None
    infra_retry_reserve: Count | None = None
    rejudge_reserve: Count | None = None
    max_cost: Dollars | None = None
    amend: bool = False

    def limits(self, before: dict[str, int]) -> dict[str, int]:
        given = {
            "answer_calls": self.max_answer_calls,
            "judge_calls": self.max_judge_calls,
            "planned_answer_calls": self.planned_answer_calls,
            "planned_judge_calls": self.planned_judge_calls,
            "retries": self.infra_retry_reserve,
            "rejudges": self.rejudge_reserve,
            COST: None if self.max_cost is None else picodollars(self.max_cost),
        }
        limits = {"judge_calls": 0} | before | {k: v for k, v in given.items() if v is not None}
        if "answer_calls" not in limits:
            raise Refused("A new round needs --max-answer-calls.")
        for calls in ("answer_calls", "judge_calls"):
            planned = f"planned_{calls}"
            if given[planned] is None and before.get(planned) == before.get(calls):
                limits[planned] = limits[calls]
            if limits[planned] > limits[calls]:
                raise Refused(
                    f"{flag(planned)} ({limits[planned]:,}) is above {flag(f'max_{calls}')} "
                    f"({limits[calls]:,}). Lower the one or raise the other."
                )
        return limits


def open_round(store: Store, budget: Budget) -> tuple[Account, str]:
    """The round, and whether it was `opened`, `reopened` or `amended`. Its counts stay."""
    name = round_account(budget.id)
    with store.usable(), store.opening(name) as (_, accounts):
        known = accounts.get(name)
        if known and not known.closed and not budget.amend:
            raise Refused(
                f"Round {budget.id!r} is already open. Add --amend to change its caps; what it has "
                "spent stays counted."
            )
        action = "opened" if known is None else "reopened" if known.closed else "amended"
        account = accounts.setdefault(name, Account(id=name))
        limits = budget.limits(account.limits)
        account.from_context = account.from_context and limits == account.limits
        account.limits, account.closed = limits, None
    return account, action


def list_rounds(store: Store | None) -> list[Account]:
    return store.accounts(round_account("")) if store else []


def round_id(account: Account) -> str:
    return account.id.partition(":")[2]


def find_round(store: Store | None, name: str) -> Account:
    rounds = {round_id(account): account for account in list_rounds(store)}
    if name not in rounds:
        known = f" {suggest(name, rounds)}" if rounds else ""
        raise Refused(f"No round is named {name!r}. `truegate round open` makes one.{known}")
    return rounds[name]


def describe_round(account: Account) -> dict[str, Json]:
    """What the round has spent, and the cap context for its next planned run."""
    # A context has no way to say "no reserve", so it says that none is left.
    limits = {key: account.limits.get(name, account[name]) for name, key in _LIMITS.items()}
    unknown = account["calls"] > account["priced_calls"]
    most = account.limits.get(COST)
    return {
        "format": ROUND_FORMAT,
        "id": round_id(account),
        "status": "closed" if account.closed else "open",
        "answer_calls": account["answer_calls"],
        "judge_calls": account["judge_calls"],
        "cost_usd": None if unknown else dollars(account["reported"] + account["estimated"]),
        "ledger": {
            "max_cost_usd": None if most is None else dollars(most),
            "charged_usd": dollars(account[COST]),
            "calls_without_cost": account["calls"] - account["priced_calls"],
            "closed_by": account.closed,
        },
        "contract": CONTRACT,
        "experimentId": round_id(account),
        "kind": "reviewed-round",
        "runAllocation": "planned",
        **limits,
        **{key: account[name] for name, key in _CONSUMED.items()},
    }


_CapContext = msgspec.defstruct(
    "CapContext",
    [
        ("contract", Literal["playground-semantic-round-cap/v1"]),
        ("experimentId", RoundId),
        ("kind", Literal["reviewed-round", "not-applicable"]),
        ("runAllocation", Literal["planned", "infra-retry", None]),
        *((key, Count | None) for key in _FIGURES),
        ("reason", str | None, None),
    ],
)


def read_cap_context(path: Path) -> RoundUse:
    check_size(path, 2**20, "Name a cap context.")
    origin = Origin(shown(path))
    with open_text(path) as stream:
        text = stream.read()
    try:
        data = jsontext.decode(text)
    except ValueError as error:
        raise origin.refuse((), f"not valid JSON: {error}. Correct it.") from None
    if isinstance(data, dict) and data.get("format") == ROUND_FORMAT:
        data = {key: value for key, value in data.items() if key not in _SHOWN_ONLY}
    context: dict[str, Json] = msgspec.to_builtins(convert(data, _CapContext, origin))
    reviewed = context["kind"] == "reviewed-round"
    for key in ("runAllocation", *_FIGURES):
        if (context[key] is None) == reviewed:
            wanted = "a value" if reviewed else "null"
            raise origin.refuse((key,), f"the kind {context['kind']} needs {wanted} here.")
    if not reviewed and not (context["reason"] or "").strip():
        raise origin.refuse(("reason",), "say why no round applies.")
    within = [(_CONSUMED[name], _LIMITS[name]) for name in _CONSUMED]
    within += [(_LIMITS[f"planned_{it}"], _LIMITS[it]) for it in ("answer_calls", "judge_calls")]
    for part, whole in within if reviewed else ():
        if context[part] > context[whole]:
            problem = f"{context[part]} is above {whole} ({context[whole]}). Correct one."
            raise origin.refuse((part,), problem)
    figures = context | {"reason": None} if reviewed else context
    return RoundUse(
        id=context["experimentId"] if reviewed else None,
        allocation=context["runAllocation"],
        context=context,
        context_digest=digest_value(figures),
    )


def context_limits(use: RoundUse) -> dict[str, int]:
    return {name: use.context[key] for name, key in _LIMITS.items()} if use.context else {}


def raise_to_context(account: Account, use: RoundUse) -> None:
    """Count on from the file's figures where they are higher, so a stale one buys nothing."""
    assert use.context and use.context_digest
    for name, key in _CONSUMED.items():
        account.used[name] = max(account[name], use.context[key])
    for calls in ("answer_calls", "judge_calls"):
        # The file does not say how many of its calls were planned, so all count as planned.
        planned = f"planned_{calls}"
        account.used[planned] = max(account[planned], use.context[_CONSUMED[calls]])
    account.used["calls"] = account["answer_calls"] + account["judge_calls"]
    if use.context_digest not in account.contexts_seen:
        account.contexts_seen.append(use.context_digest)
        if account.from_context:
            account.limits = context_limits(use)
