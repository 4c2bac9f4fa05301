"""The gateway: a decision by the served revision, and what follows from one.

No evaluation passes through here, so none causes an event, a webhook or a shadow call.
"""

import asyncio
from contextlib import AsyncExitStack
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from truegate.core.clock import timestamp
from truegate.core.jsontext import Json
from truegate.lab.applications import Application, Applications
from truegate.lab.gateway.deciding import Decider
from truegate.lab.gateway.decision_log import MOST_WAITING, DecisionLog, Event, Shadow
from truegate.lab.gateway.ledger import GatewayLedger
from truegate.lab.gateway.serving import Served, Serving
from truegate.lab.gateway.webhook import Signer, Webhook
from truegate.lab.policies import Policies, Revision
from truegate.lab.settings import LabSettings
from truegate.lab.values import random_id
from truegate.providers.http import Endpoint
from truegate.store.encryption import MasterKey
from truegate.store.store import Store

# Past so many decisions whose shadows are still running, a decision gets none.
_MOST_SHADOWED = 100


class Question(Struct, frozen=True):
    policy: str
    input: Json
    application: str | None = None


class Health(Struct, frozen=True, omit_defaults=True):
    """`degraded`: it decides, and its log is behind. `failing`: it loses records, or cannot pay."""

    status: Literal["ok", "degraded", "failing"]
    problem: str = ""


class _Following:
    """An event, which is logged again as its webhook and its shadows end."""

    def __init__(self, event: Event, log: DecisionLog) -> None:
        self.event = event
        self._log = log

    def note(self, **changes: Any) -> None:
        self.event = structs.replace(self.event, **changes)
        self._log.add(self.event, new=False)

    def delivered(self, result: str) -> None:
        self.note(webhook=result)


class Gateway:
    """Use it on one event loop, inside `async with`."""

    def __init__(
        self,
        settings: LabSettings,
        store: Store,
        master: MasterKey,
        policies: Policies,
        applications: Applications,
    ) -> None:
        self._url = settings.webhook
        self._signer = Signer(settings.webhook_secret) if settings.webhook_secret else None
        self._master = master
        self._policies = policies
        self._applications = applications
        self._stack = AsyncExitStack()
        self._shadowing: set[asyncio.Task[None]] = set()
        self.serving = Serving(store.database, policies)
        self.ledger = GatewayLedger(store)
        self.decider = Decider(self.ledger, self._stack)
        self.log = DecisionLog(store.database)
        self.webhook: Webhook | None = None

    async def __aenter__(self) -> None:
        self.log.start()
        self._stack.callback(self.log.close)
        self._stack.push_async_callback(self.ledger.close)
        if self._url:
            context = structs.replace(self.decider.context, shared={})
            self.webhook = Webhook(Endpoint(self._url, {}, 0, context), self._signer)
            self._stack.push_async_callback(self.webhook.close)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.gather(*self._shadowing, return_exceptions=True)
        await self._stack.aclose()

    async def classify(self, question: Question) -> Event:
        """The caller waits for the decision, and for nothing that follows."""
        served = self.serving.get(question.policy)
        application = self._applications.get(question.application)
        policy = self._policies.compiled(served.revision.yaml)
        found = await self.decider.decide(policy, question.input, application.rules, served.payer)
        event = Event(
            **structs.asdict(found),
            id=random_id(),
            created_at=timestamp(),
            revision=served.revision.revision,
            application=application.id,
            input_hash=self._master.digest(question.input),
        )
        following = _Following(event, self.log)
        if self.webhook and event.action != "allow":
            state = self.webhook.offer(event.id, msgspec.json.encode(event), following.delivered)
            following.event = structs.replace(event, webhook=state)
        self.log.add(following.event, new=True)
        if served.shadows and len(self._shadowing) < _MOST_SHADOWED:
            task = asyncio.create_task(self._shadow(following, served, question, application))
            self._shadowing.add(task)
            task.add_done_callback(self._shadowing.discard)
        return event

    def health(self) -> Health:
        if self.ledger.failing:
            return Health("failing", "The ledger takes no writes, so no paid call is made.")
        if (backlog := self.log.backlog) >= MOST_WAITING:
            return Health("failing", "The store takes no writes, and decisions go unrecorded.")
        if backlog:
            return Health("degraded", "The store takes no writes. Decisions wait to be recorded.")
        return Health("ok")

    async def _shadow(
        self, following: _Following, served: Served, question: Question, application: Application
    ) -> None:
        async def by(revision: Revision) -> Shadow:
            policy, payer = self._policies.compiled(revision.yaml), served.shadow_payer
            found = await self.decider.decide(policy, question.input, application.rules, payer)
            return Shadow(revision.revision, found.action, found.indeterminate)

        following.note(shadows=tuple(await asyncio.gather(*map(by, served.shadows))))
