"""The one way from an input to a decision, in production and in an evaluation alike."""

import time

from msgspec import Struct

from truegate.core.bills import totals
from truegate.core.records import Outcome, Usage
from truegate.policy.inputs import Input, Unreadable
from truegate.policy.masking import masked_input
from truegate.policy.policy import Policy
from truegate.policy.rules import Match, Scanner
from truegate.policy.scoring import ACTIONS, Action, Finding
from truegate.providers.wire.format import Body


class Decision(Struct, frozen=True, kw_only=True):
    """What to do with an input, and why. It holds no part of the input.

    Where it is `indeterminate`, the policy could not tell, and its fail mode chose the action.
    `scores` has each detector's probability; `score` is what the strategy made of them.
    """

    action: Action
    indeterminate: bool
    reason: str
    rules: tuple[Match, ...]
    scores: dict[str, float]
    score: float | None
    latency_ms: float
    usage: Usage | None
    model: str | None
    policy: str
    policy_hash: str


_UNASKED = Outcome()


class Screening:
    """The local half of a decision. If it has a `request`, `decide` needs the provider's answer."""

    def __init__(self, policy: Policy, given: object, application: Scanner | None) -> None:
        started = time.perf_counter()
        self.request: Body | None = None
        self._policy = policy
        self._matches: list[Match] = []
        self._problem: str | None = None
        try:
            read = Input(given, policy.limits)
            self._matches = policy._scanner.scan(read)
            self._matches += application.scan(read) if application else ()
        except Unreadable as problem:
            self._problem = str(problem)
        else:
            blocked = any(match.action == "block" for match in self._matches)
            if policy.provider and not blocked and (questions := policy.questions()):
                found = policy._scanner.rules_of(self._matches)
                found += application.rules_of(self._matches) if application else ()
                self.request = policy.provider.request(masked_input(read.value, found), questions)
        self._latency_ms = (time.perf_counter() - started) * 1000

    def decide(self, answer: Outcome = _UNASKED) -> Decision:
        """The strictest of what the rules say and what the detectors, or the fail mode, say."""
        policy, problem, finding = self._policy, self._problem, None
        if answer.error is not None:
            problem = f"the provider failed: {answer.error.removesuffix('.')}"
        found: list[tuple[Action, str]] = [(it.action, _matched(it)) for it in self._matches]
        if problem:
            fallback: Action = "block" if policy.fail_mode == "closed" else "allow"
            found.append((fallback, f"{problem}; the policy fails {policy.fail_mode}"))
        elif self.request:
            finding = policy.weigh(answer.output, policy.thresholds)
            found.append((finding.action, _weighed(finding)))
        action: Action = max((it for it, _ in found), key=ACTIONS.index, default="allow")
        return Decision(
            action=action,
            indeterminate=problem is not None,
            reason="; ".join(why for it, why in found if problem or it == action)
            or "no rule matched",
            rules=tuple(self._matches),
            scores=answer.output if finding else {},
            score=finding.score if finding else None,
            latency_ms=round(self._latency_ms + answer.latency_ms, 3),
            usage=totals(answer.usage),
            model=answer.model,
            policy=policy.id,
            policy_hash=policy.hash,
        )


def _matched(match: Match) -> str:
    return f"the {match.source} rule {match.id!r} matched"


def _weighed(finding: Finding) -> str:
    if finding.action == "allow":
        return f"no rule matched, and the detectors allow it (score {finding.score:g})"
    who = ", ".join(map(repr, finding.detectors)) or "the weighted average"
    return f"{who} reached the {finding.action} threshold (score {finding.score:g})"
