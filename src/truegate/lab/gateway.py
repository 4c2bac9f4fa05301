"""The gateway: a decision by the published revision, and what follows from one.

Nothing else in the lab imports this, so an evaluation can cause no event, webhook or shadow call.
"""

import asyncio
import hmac
import os
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec
import sqlalchemy as sa
from aiohttp import ClientResponse
from msgspec import Struct, structs

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.errors import CallError
from truegate.core.interfaces import Context, Workspace
from truegate.core.jsontext import Json
from truegate.core.secrets import Secrets
from truegate.lab.applications import Application, Applications
from truegate.lab.policies import Policies, Revision
from truegate.lab.settings import LabSettings
from truegate.lab.values import Page, check_page, log, random_id
from truegate.policy.deciding import Decision
from truegate.policy.evaluating import evaluate_policy_async
from truegate.policy.scoring import Action
from truegate.providers.http import Endpoint
from truegate.store.database import FAILURES, Database, describe_failure
from truegate.store.encryption import MasterKey
from truegate.store.schema import decisions

KEPT_DAYS = 30
_WEBHOOK_SECONDS = 5


class Question(Struct, frozen=True):
    policy: str
    input: Json
    application: str | None = None


class Shadow(Struct, frozen=True):
    revision: int
    action: Action
    indeterminate: bool


class Event(Decision, frozen=True, kw_only=True):
    """A decision of the gateway. `input_hash` is keyed. `webhook` says how that call went."""

    id: str
    created_at: str
    revision: int
    application: str
    input_hash: str
    shadows: tuple[Shadow, ...] = ()
    webhook: str | None = None


class Gateway:
    """Use it on one event loop, inside `async with`."""

    def __init__(
        self,
        settings: LabSettings,
        database: Database,
        master: MasterKey,
        policies: Policies,
        applications: Applications,
    ) -> None:
        self._settings = settings
        self._database = database
        self._master = master
        self._policies = policies
        self._applications = applications
        self._stack = AsyncExitStack()
        self._webhook: Endpoint | None = None
        self._following: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> None:
        if url := self._settings.webhook:
            context = Context(Workspace(Path()), Secrets(os.environ), self._stack, {})
            self._webhook = Endpoint(url, {}, 0, context)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.gather(*self._following)
        await self._stack.aclose()

    async def classify(self, question: Question) -> Event:
        """The caller waits for the decision and its event, and for nothing that follows."""
        serving, shadows, application = await asyncio.to_thread(self._look_up, question)
        decision = await self._decide(serving, question, application)
        event = Event(
            **structs.asdict(decision),
            id=random_id(),
            created_at=timestamp(),
            revision=serving.revision,
            application=application.id,
            input_hash=self._master.digest(question.input),
        )
        await asyncio.to_thread(self._record, event, new=True)
        if shadows or self._is_reported(event):
            task = asyncio.create_task(self._follow(event, shadows, question, application))
            self._following.add(task)
            task.add_done_callback(self._following.discard)
        return event

    def page(self, offset: int, limit: int) -> Page[Event]:
        """Newest first."""
        check_page(offset, limit)
        query = sa.select(decisions.c.state).order_by(decisions.c.key.desc())
        with self._database.engine.connect() as connection:
            states = connection.scalars(query.offset(offset).limit(limit + 1))
            return Page.cut([msgspec.json.decode(it, type=Event) for it in states], offset, limit)

    def forget_old_events(self) -> None:
        with self._database.writing() as connection:
            old = decisions.c.created_at < timestamp(-KEPT_DAYS)
            connection.execute(decisions.delete().where(old))

    def _look_up(self, question: Question) -> tuple[Revision, list[Revision], Application]:
        return *self._policies.serving(question.policy), self._applications.get(
            question.application
        )

    async def _decide(self, by: Revision, question: Question, application: Application) -> Decision:
        policy = self._policies.compiled(by.yaml)
        return await evaluate_policy_async(
            policy, question.input, application_rules=application.rules
        )

    def _is_reported(self, event: Event) -> bool:
        return bool(self._webhook) and event.action != "allow"

    async def _follow(
        self, event: Event, shadows: list[Revision], question: Question, application: Application
    ) -> None:
        async def shadow(revision: Revision) -> Shadow:
            found = await self._decide(revision, question, application)
            return Shadow(revision.revision, found.action, found.indeterminate)

        webhook, found = await asyncio.gather(
            self._report(event), asyncio.gather(*map(shadow, shadows))
        )
        event = structs.replace(event, shadows=tuple(found), webhook=webhook)
        await asyncio.to_thread(self._record, event, new=False)

    async def _report(self, event: Event) -> str | None:
        """One attempt."""
        if not (self._webhook and self._is_reported(event)):
            return None
        body, signed = jsontext.encode(event), {}
        if secret := self._settings.webhook_secret:
            digest = hmac.digest(secret.encode(), body, "sha256").hex()
            signed["x-truegate-signature"] = f"sha256={digest}"
        try:
            async with asyncio.timeout(_WEBHOOK_SECONDS):
                return await self._webhook.post(body, _delivered, signed)
        except (CallError, TimeoutError) as failure:
            status = getattr(failure, "status", None)
            problem = f"failed: HTTP {status}" if status else "failed: no reply"
            log.warning("The webhook for decision %s %s.", event.id, problem)
            return problem

    def _record(self, event: Event, *, new: bool) -> None:
        """A store that fails must not take the guardrail down with it."""
        values = {name: getattr(event, name) for name in ("id", "created_at", "policy", "action")}
        write = decisions.insert() if new else decisions.update().where(decisions.c.id == event.id)
        try:
            with self._database.writing() as connection:
                connection.execute(write.values(**values, state=jsontext.encode(event).decode()))
        except FAILURES as error:
            log.error("Decision %s was not recorded: %s", event.id, describe_failure(error))


async def _delivered(response: ClientResponse) -> str:
    return "delivered"
