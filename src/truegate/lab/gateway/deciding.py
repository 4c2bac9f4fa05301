"""A decision outside a run. A call is sent once, and only its count and cost are kept."""

import os
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec import structs

from truegate.core import jsontext
from truegate.core.errors import CallError, Refused
from truegate.core.interfaces import Context, Workspace
from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.core.secrets import Secrets
from truegate.engine.spend.meter import settlement
from truegate.lab.errors import consent_required, not_as_agreed
from truegate.lab.gateway.ledger import GatewayLedger, Payer
from truegate.lab.providers import destination, is_paid
from truegate.policy.connection import Connection
from truegate.policy.deciding import Decision, Screening
from truegate.policy.policy import Policy
from truegate.policy.rules import Rule, application_scanner
from truegate.providers.http import session_of
from truegate.providers.wire.format import Body

# A decision in production should seldom wait for a new connection.
_IDLE_SECONDS = 4


class Decider:
    """Use it on one event loop, and close `stack` there."""

    def __init__(self, ledger: GatewayLedger, stack: AsyncExitStack) -> None:
        self._ledger = ledger
        self.context = Context(Workspace(Path()), Secrets(os.environ), stack, {})

    async def decide(
        self, policy: Policy, given: Json, rules: Sequence[Rule], payer: Payer
    ) -> Decision:
        screening = Screening(policy, given, application_scanner(rules) if rules else None)
        if not screening.request:
            return screening.decide()
        started = time.perf_counter()
        try:
            answer = await self._ask(policy, screening.request, payer)
        except (CallError, Refused, ValueError) as unsent:
            answer = Outcome(error=str(unsent))
        latency = (time.perf_counter() - started) * 1000
        return screening.decide(structs.replace(answer, latency_ms=latency))

    async def try_out(
        self, policy: Policy, given: Json, rules: Sequence[Rule], consent: bool, agreed: str | None
    ) -> Decision:
        """By a policy that need not be saved. `agreed` is the address that its author was shown."""
        if Screening(policy, given, application_scanner(rules)).request:
            if agreed not in (None, address := destination(policy)):
                raise not_as_agreed(f"The input would go to {address}. Nothing was sent.")
            if is_paid(policy) and not consent:
                raise consent_required(
                    f"This would make 1 paid call and send the input to {address}. "
                    "Nothing was sent."
                )
        return await self.decide(policy, given, rules, Payer("try", policy.id))

    async def _ask(self, policy: Policy, request: Body, payer: Payer) -> Outcome:
        """Raises only if nothing was sent."""
        assert policy.provider
        session_of(self.context, _IDLE_SECONDS)
        connection = Connection(policy.provider, policy.questions(), self.context)
        body = jsontext.encode(request)
        charge = policy.provider.as_model().charger()(request, len(body))
        account = charge and await self._ledger.reserve(payer, charge.worst)
        fault = None
        try:
            outcome = await connection.send(body)
        except CallError as raised:
            outcome, fault = Outcome(error=str(raised)), raised
        except Exception as error:
            outcome = Outcome(error=type(error).__name__)  # Its message might quote the input.
        if charge and account:
            self._ledger.post(account, settlement(outcome, charge, charge.worst or 0, fault)[1])
        return outcome
