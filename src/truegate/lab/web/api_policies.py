"""The routes of policies and applications, and the gateway's."""

import asyncio
from typing import Annotated

from litestar import Router
from litestar.params import FromPath, FromQuery
from msgspec import Meta, Struct

from truegate.core.jsontext import Json
from truegate.lab.applications import Application
from truegate.lab.gateway.decision_log import Event
from truegate.lab.gateway.gateway import Question
from truegate.lab.gateway.serving import ServeOrder, Shadows
from truegate.lab.lab import Lab
from truegate.lab.policies import Difference, History, Revision, Validation
from truegate.lab.values import Page
from truegate.lab.web.routing import TheLab, create, delete, get, post, post_async, put
from truegate.policy.deciding import Decision
from truegate.policy.rules import Rule

_NO_CONSENT = ServeOrder()


class Draft(Struct, frozen=True):
    yaml: str


class NewRevision(Draft, frozen=True):
    """`seen` maps the policy's id to the newest revision that you know. `{}` makes a new policy."""

    seen: dict[str, int] | None = None


class Tryout(Draft, frozen=True, kw_only=True):
    """`agreed` is the `destination` that you were shown."""

    input: Json
    application: str | None = None
    confirm_paid: bool = False
    agreed: str | None = None

    async def decision(self, lab: Lab) -> Decision:
        rules = lab.applications.get(self.application).rules
        policy = await asyncio.to_thread(lab.policies.checked, self.yaml)
        decider = lab.gateway.decider
        return await decider.try_out(policy, self.input, rules, self.confirm_paid, self.agreed)


class Rules(Struct, frozen=True):
    """A list of rules, or the YAML of one. `version` is the one that you read, or `new`."""

    rules: Annotated[list[Rule], Meta(max_length=1000)] | str
    version: str | None = None


class ApplicationRules(Struct, frozen=True):
    id: str
    rules: list[dict[str, Json]]
    updated_at: str | None
    yaml: str | None
    version: str

    @classmethod
    def of(cls, found: Application) -> "ApplicationRules":
        return cls(found.id, found.written(), found.updated_at, found.yaml, found.version)


@create()
def add_revision(lab: TheLab, data: NewRevision) -> Revision:
    """Save a draft, as the next revision of the policy that its `id` names."""
    return lab.policies.add(data.yaml, data.seen)


@get()
def list_policies(lab: TheLab) -> list[History]:
    return lab.policies.all()


@get("/{id:str}")
def get_policy(lab: TheLab, id: FromPath[str]) -> History:
    return lab.policies.get(id)


@get("/{id:str}/revisions/{n:int}")
def get_revision(lab: TheLab, id: FromPath[str], n: FromPath[int]) -> Revision:
    return lab.policies.revision(id, n)


@post("/{id:str}/revisions/{n:int}/publish")
def publish_revision(lab: TheLab, id: FromPath[str], n: FromPath[int]) -> Revision:
    """Let it be evaluated and served. Only a policy's first, if it is free, is served by this."""
    return lab.gateway.serving.publish(id, n)


@post("/{id:str}/revisions/{n:int}/serve")
def serve_revision(
    lab: TheLab, id: FromPath[str], n: FromPath[int], data: ServeOrder = _NO_CONSENT
) -> History:
    """Have the gateway decide by it. A paid one takes consent and a daily cap."""
    return lab.gateway.serving.serve(id, n, data)


@delete("/{id:str}/serving", status_code=200)
def stop_serving(lab: TheLab, id: FromPath[str], replaces: FromQuery[int | None] = None) -> History:
    """Have the gateway refuse requests for the policy."""
    return lab.gateway.serving.stop(id, replaces)


@get("/{id:str}/diff")
def diff_revisions(
    lab: TheLab, id: FromPath[str], first: FromQuery[int], second: FromQuery[int]
) -> Difference:
    return lab.policies.diff(id, first, second)


@put("/{id:str}/shadows")
def set_shadows(lab: TheLab, id: FromPath[str], data: Shadows) -> History:
    """Name the revisions that the gateway also runs, and that never decide."""
    return lab.gateway.serving.set_shadows(id, data)


@post("/validate")
def validate_policy(lab: TheLab, data: Draft) -> Validation:
    return lab.policies.validate(data.yaml)


@post_async("/try")
async def try_policy(lab: TheLab, data: Tryout) -> Decision:
    """Decide on one input by a policy that need not be saved. Only its spend is stored."""
    return await data.decision(lab)


@get()
def list_applications(lab: TheLab) -> list[ApplicationRules]:
    return list(map(ApplicationRules.of, lab.applications.all()))


@get("/{id:str}")
def get_application(lab: TheLab, id: FromPath[str]) -> ApplicationRules:
    return ApplicationRules.of(lab.applications.get(id))


@put("/{id:str}")
def put_application(lab: TheLab, id: FromPath[str], data: Rules) -> ApplicationRules:
    """Create an application, or replace its rules."""
    return ApplicationRules.of(lab.applications.put(id, data.rules, data.version))


@delete("/{id:str}")
def delete_application(
    lab: TheLab, id: FromPath[str], version: FromQuery[str | None] = None
) -> None:
    lab.applications.delete(id, version)


@post_async("/v1/classify")
async def classify(lab: TheLab, data: Question) -> Event:
    """Decide by the revision that is served. The gateway's token works here."""
    return await lab.gateway.classify(data)


@get("/api/decisions")
def list_decisions(
    lab: TheLab,
    offset: FromQuery[int] = 0,
    limit: FromQuery[int] = 50,
    undelivered: FromQuery[bool] = False,
) -> Page[Event]:
    """Newest first. With `undelivered`, only those of which the webhook could not be told."""
    return lab.gateway.log.page(offset, limit, undelivered=undelivered)


@get("/api/decisions/{id:str}")
def get_decision(lab: TheLab, id: FromPath[str]) -> Event:
    return lab.gateway.log.get(id)


routers = [
    Router(
        "/api/policies",
        tags=["Policies"],
        route_handlers=[
            add_revision,
            list_policies,
            get_policy,
            get_revision,
            publish_revision,
            serve_revision,
            stop_serving,
            diff_revisions,
            set_shadows,
        ],
    ),
    # Apart from the policies, one of which may be named `try`.
    Router("/api/drafts", tags=["Policies"], route_handlers=[validate_policy, try_policy]),
    Router(
        "/api/applications",
        tags=["Applications"],
        route_handlers=[list_applications, get_application, put_application, delete_application],
    ),
    Router("/", tags=["Gateway"], route_handlers=[classify, list_decisions, get_decision]),
]
