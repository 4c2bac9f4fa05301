"""The pages of policies, applications and the gateway."""

from contextlib import suppress

from litestar.params import FromPath, FromQuery

from truegate.core.errors import Refused
from truegate.core.money import dollars
from truegate.core.yamltext import as_yaml
from truegate.engine.spend.admission import spend_of
from truegate.lab.applications import NEW
from truegate.lab.errors import NotFound
from truegate.lab.gateway.decision_log import KEPT_DAYS
from truegate.lab.lab import Lab
from truegate.lab.policies import Revision
from truegate.lab.providers import destination, is_paid
from truegate.lab.values import Page
from truegate.lab.web.access import AnyRequest
from truegate.lab.web.api_policies import Draft, Tryout
from truegate.lab.web.drawing import (
    PAGE_SIZE,
    Html,
    asset,
    draw,
    draw_part,
    get,
    post,
    post_async,
)
from truegate.lab.web.routing import TheLab
from truegate.store.ledger import COST


def _reach(lab: Lab, revision: Revision) -> dict[str, object]:
    """Where a revision sends an input, and whether that is paid."""
    with suppress(Refused):
        policy = lab.policies.compiled(revision.yaml)
        return {"destination": destination(policy), "paid": is_paid(policy)}
    return {"destination": None, "paid": False}


def _uncapped(lab: Lab) -> list[Revision]:
    """The paid revisions that the gateway runs with no daily cap, as an earlier lab let it."""
    return [
        revision
        for it in lab.gateway.serving.all()
        for revisions, payer in (([it.revision], it.payer), (it.shadows, it.shadow_payer))
        for revision in revisions
        if not payer.cap and _reach(lab, revision)["paid"]
    ]


@get("/policies")
def policies(lab: TheLab, request: AnyRequest) -> Html:
    return draw(
        "policies",
        request,
        policies=lab.policies.all(),
        applications=lab.applications.all(),
        uncapped=_uncapped(lab),
    )


@get("/new/policy")
def new_policy(
    lab: TheLab, request: AnyRequest, id: FromQuery[str] = "", revision: FromQuery[int] = 0
) -> Html:
    base = lab.policies.revision(id, revision) if id else None
    return draw(
        "policy_new",
        request,
        base=base,
        newest=base and lab.policies.get(id).revisions[0],
        yaml=base.yaml if base else asset("starter.yaml"),
        applications=lab.applications.all(),
    )


@post("/parts/validation")
def validated(lab: TheLab, data: Draft) -> Html:
    return draw_part("work:validation", lab.policies.validate(data.yaml))


@post_async("/parts/decision")
async def decided(lab: TheLab, data: Tryout) -> Html:
    return draw_part("work:decision", await data.decision(lab))


@get("/policies/{id:str}")
def policy(
    lab: TheLab,
    request: AnyRequest,
    id: FromPath[str],
    revision: FromQuery[int] = 0,
    against: FromQuery[int] = 0,
) -> Html:
    history = lab.policies.get(id)
    shown = lab.policies.revision(id, revision) if revision else history.revisions[0]
    against = against or shown.revision - 1
    return draw(
        "policy",
        request,
        history=history,
        shown=shown,
        difference=lab.policies.diff(id, against, shown.revision) if against else None,
        reach={it.revision: _reach(lab, it) for it in history.revisions},
        uncapped=[it for it in _uncapped(lab) if it.id == id],
    )


@get("/new/application")
def new_application(request: AnyRequest) -> Html:
    return draw("application", request, id="", version=NEW, yaml="")


@get("/applications/{id:str}")
def application(lab: TheLab, request: AnyRequest, id: FromPath[str]) -> Html:
    found = lab.applications.get(id)
    yaml = found.yaml or (as_yaml(found.written()) if found.rules else "")
    return draw("application", request, id=found.id, version=found.version, yaml=yaml)


@get("/gateway")
def gateway(
    lab: TheLab,
    request: AnyRequest,
    offset: FromQuery[int] = 0,
    id: FromQuery[str] = "",
    undelivered: FromQuery[bool] = False,
) -> Html:
    log, ledger = lab.gateway.log, lab.gateway.ledger
    today = [(it, ledger.used_today(it.payer)) for it in lab.gateway.serving.all()]
    try:
        if id := id.strip():
            found = Page.of([log.get(id)], 0, 1)
        else:
            found = log.page(offset, PAGE_SIZE, undelivered=undelivered)
    except NotFound:
        found = Page.of([], 0, 0)
    return draw(
        "gateway",
        request,
        found=found,
        offset=offset,
        id=id,
        undelivered=undelivered,
        serving=[(it, spend_of(used), dollars(used.get(COST, 0))) for it, used in today],
        uncapped=_uncapped(lab),
        health=lab.gateway.health(),
        lost=log.lost,
        webhook=lab.gateway.webhook,
        address=f"{request.scope['scheme']}://{request.headers['host']}",
        kept_days=KEPT_DAYS,
    )


handlers = [
    *(policies, new_policy, validated, decided, policy),
    *(new_application, application, gateway),
]
