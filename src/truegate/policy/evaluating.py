"""The two doors that production calls. A local decision starts no thread and no event loop."""

from typing import TYPE_CHECKING

from truegate.core.records import Outcome
from truegate.policy.deciding import Decision, Screening
from truegate.policy.policy import Policy
from truegate.policy.rules import ApplicationRules, application_scanner
from truegate.providers.wire.format import Body

if TYPE_CHECKING:
    from concurrent.futures import Future


def evaluate_policy(
    policy: Policy, input: object, *, application_rules: ApplicationRules = ()
) -> Decision:
    """Decide on text or JSON data, with at most one provider request. Works in any thread or loop.

    A failure is an indeterminate Decision. Only invalid `application_rules` raise Refused.
    """
    screening = _screen(policy, input, application_rules)
    if not screening.request:
        return screening.decide()
    return screening.decide(_ask(policy, screening.request).result())


async def evaluate_policy_async(
    policy: Policy, input: object, *, application_rules: ApplicationRules = ()
) -> Decision:
    """`evaluate_policy`, without blocking the loop on the provider."""
    import asyncio

    screening = _screen(policy, input, application_rules)
    if not screening.request:
        return screening.decide()
    return screening.decide(await asyncio.wrap_future(_ask(policy, screening.request)))


def _screen(policy: Policy, given: object, rules: ApplicationRules) -> Screening:
    if not isinstance(policy, Policy):
        raise TypeError("The first argument must be a Policy. Get one from truegate.load_policy.")
    return Screening(policy, given, application_scanner(rules) if rules else None)


def _ask(policy: Policy, request: Body) -> "Future[Outcome]":
    from truegate.policy.caller import Caller

    return Caller.of_this_process().ask(policy, request)
