"""The routes of policies and applications, and the gateway's."""

from typing import Annotated

import litestar
from litestar import Router
from litestar.params import FromPath, FromQuery
from msgspec import Meta, Struct

from truegate.core.jsontext import Json
from truegate.lab.applications import Application
from truegate.lab.gateway import Event, Question
from truegate.lab.lab import Lab
from truegate.lab.policies import Difference, History, Revision, Validation
from truegate.lab.values import Page
from truegate.lab.web.routing import REFUSALS, TheLab, create, delete, get, post, put
from truegate.policy.deciding import Decision
from truegate.policy.rules import Rule


class Draft(Struct, frozen=True):
    yaml: str


class Tryout(Draft, frozen=True, kw_only=True):
    input: Json
    application: str | None = None
    confirm_paid: bool = False

    def decision(self, lab: Lab) -> Decision:
        rules = lab.applications.get(self.application).rules
        return lab.policies.try_out(self.yaml, self.input, rules, confirm_paid=self.confirm_paid)


class Shadows(Struct, frozen=True):
    revisions: list[int] = []
    confirm_paid: bool = False


class Rules(Struct, frozen=True):
    """A list of rules, or the YAML of one."""

    rules: Annotated[list[Rule], Meta(max_length=1000)] | str


class ApplicationRules(Struct, frozen=True):
    id: str
    rules: list[dict[str, Json]]
    updated_at: str | None

    @classmethod
    def of(cls, found: Application) -> "ApplicationRules":
        return cls(found.id, found.written(), found.updated_at)


@create()
def add_revision(lab: TheLab, data: Draft) -> Revision:
    """Save a draft, as the next revision of the policy that its `id` names."""
    return lab.policies.add(data.yaml)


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
    return lab.policies.publish(id, n)


@get("/{id:str}/diff")
def diff_revisions(
    lab: TheLab, id: FromPath[str], first: FromQuery[int], second: FromQuery[int]
) -> Difference:
    return lab.policies.diff(id, first, second)


@put("/{id:str}/shadows")
def set_shadows(lab: TheLab, id: FromPath[str], data: Shadows) -> History:
    """Name the revisions that the gateway also runs, and that never decide."""
    return lab.policies.set_shadows(id, data.revisions, confirm_paid=data.confirm_paid)


@post("/validate")
def validate_policy(lab: TheLab, data: Draft) -> Validation:
    return lab.policies.validate(data.yaml)


@post("/try")
def try_policy(lab: TheLab, data: Tryout) -> Decision:
    """Decide on one input by a policy that need not be saved. Nothing is stored."""
    return data.decision(lab)


@get()
def list_applications(lab: TheLab) -> list[ApplicationRules]:
    return list(map(ApplicationRules.of, lab.applications.all()))


@get("/{id:str}")
def get_application(lab: TheLab, id: FromPath[str]) -> ApplicationRules:
    return ApplicationRules.of(lab.applications.get(id))


@put("/{id:str}")
def put_application(lab: TheLab, id: FromPath[str], data: Rules) -> ApplicationRules:
    """Create an application, or replace its rules."""
    return ApplicationRules.of(lab.applications.put(id, data.rules))


@delete("/{id:str}")
def delete_application(lab: TheLab, id: FromPath[str]) -> None:
    lab.applications.delete(id)


@litestar.post("/v1/classify", status_code=200, responses=REFUSALS)
async def classify(lab: TheLab, data: Question) -> Event:
    """Decide by the policy's newest published revision. The gateway's token works here."""
    return await lab.gateway.classify(data)


@get("/api/decisions")
def list_decisions(
    lab: TheLab, offset: FromQuery[int] = 0, limit: FromQuery[int] = 50
) -> Page[Event]:
    return lab.gateway.page(offset, limit)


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
    Router("/", tags=["Gateway"], route_handlers=[classify, list_decisions]),
]
