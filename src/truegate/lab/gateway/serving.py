"""What the gateway serves: publishing, serving, going back, and shadows."""

import threading
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from msgspec import Meta, Struct, structs

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.errors import Refused
from truegate.core.text import excerpt
from truegate.lab.errors import Conflict, NotFound, consent_required, not_as_agreed
from truegate.lab.gateway.ledger import Payer
from truegate.lab.policies import DailyCap, History, Policies, Revision
from truegate.lab.providers import check_key, destination, is_paid
from truegate.lab.values import MAX_NUMBER
from truegate.policy.policy import Policy
from truegate.store.database import Database
from truegate.store.schema import revisions, serving

MAX_SHADOWS = 3


class Terms(Struct, frozen=True, kw_only=True):
    """Consent to paid calls, and their cap for each day. With no cap given, the last one stands."""

    confirm_paid: bool = False
    max_daily_calls: Annotated[int, Meta(ge=1, le=MAX_NUMBER)] | None = None
    max_daily_cost_usd: Annotated[float, Meta(gt=0, le=1e9)] | None = None

    def cap(self) -> DailyCap | None:
        cap = DailyCap(self.max_daily_calls, self.max_daily_cost_usd)
        return cap if cap.limits() else None


class ServeOrder(Terms, frozen=True, kw_only=True):
    """`replaces` is the revision that you saw served, or 0. `agreed` is the provider's address."""

    replaces: int | None = None
    agreed: str | None = None


class Shadows(Terms, frozen=True, kw_only=True):
    """`replaces` are the shadows that you saw."""

    revisions: list[int] = []
    replaces: list[int] | None = None


class Served(NamedTuple):
    """A policy as the gateway runs it."""

    revision: Revision
    payer: Payer
    shadows: list[Revision]
    shadow_payer: Payer


class Serving:
    """What is served is also held in memory, so that a decision reads nothing from the store."""

    def __init__(self, database: Database, policies: Policies) -> None:
        self._database = database
        self._policies = policies
        self._changing = threading.Lock()
        self._served: dict[str, Served] = {}
        for history in policies.all():
            self._hold(history)

    def get(self, policy_id: str) -> Served:
        if found := self._served.get(policy_id):
            return found
        raise NotFound(f"No revision of {excerpt(policy_id, 70)!r} is served. Serve one.")

    def all(self) -> list[Served]:
        return [it for _, it in sorted(self._served.copy().items())]

    def publish(self, policy_id: str, number: int) -> Revision:
        """Let it be evaluated and served. A policy's first is served at once, if it is free."""
        with self._changing:
            revision = self._policies.revision(policy_id, number)
            history, policy = self._policies.get(policy_id), self._policies.compiled(revision.yaml)
            if revision.published_at:
                return revision
            if not (is_paid(policy) or any(it.published_at for it in history.revisions)):
                history = structs.replace(history, serving=number)
            self._save(history, _update(policy_id, number).values(published_at=timestamp()))
        return self._policies.revision(policy_id, number)

    def serve(self, policy_id: str, number: int, order: ServeOrder) -> History:
        with self._changing:
            revision = self._policies.revision(policy_id, number)
            history, policy = self._policies.get(policy_id), self._policies.compiled(revision.yaml)
            if not revision.published_at:
                raise Conflict(f"Revision {number} of {policy_id!r} is a draft. Publish it.")
            _check_unchanged(history, order.replaces)
            cap = order.cap() or history.cap
            _check_terms(policy, number, order, cap)
            previous = history.previous if history.serving in (None, number) else history.serving
            previous = None if previous == number else previous
            return self._save(structs.replace(history, serving=number, previous=previous, cap=cap))

    def stop(self, policy_id: str, replaces: int | None) -> History:
        """The gateway then refuses requests for it."""
        with self._changing:
            _check_unchanged(history := self._policies.get(policy_id), replaces)
            previous = history.serving or history.previous
            return self._save(structs.replace(history, serving=None, previous=previous))

    def set_shadows(self, policy_id: str, order: Shadows) -> History:
        """The revisions, drafts too, that the gateway also runs, and that never decide."""
        if len(numbers := set(order.revisions)) > MAX_SHADOWS:
            raise Refused(f"A policy has at most {MAX_SHADOWS} shadow revisions. Choose fewer.")
        with self._changing:
            history = self._policies.get(policy_id)
            before = {it.revision for it in history.revisions if it.shadow}
            if order.replaces is not None and set(order.replaces) != before:
                raise Conflict("The shadows have changed meanwhile.", _READ_AGAIN, code="stale")
            cap = order.cap() or history.shadow_cap or history.cap
            for number in numbers:
                policy = self._policies.compiled(self._policies.revision(policy_id, number).yaml)
                if not is_paid(policy) or (number in before and not order.cap()):
                    continue
                if not order.confirm_paid:
                    raise consent_required(
                        f"As a shadow, revision {number} would make up to one more paid call for "
                        f"each request to the gateway, to {destination(policy)}."
                    )
                if cap:
                    _check_cap(policy, number, cap)
            marked = revisions.update().where(revisions.c.policy == policy_id)
            marked = marked.values(shadow=revisions.c.revision.in_(numbers))
            return self._save(structs.replace(history, shadow_cap=cap), marked)

    def _save(self, history: History, *changes: sa.Update) -> History:
        caps = [it and jsontext.encode(it).decode() for it in (history.cap, history.shadow_cap)]
        record = history.id, history.serving, history.previous, *caps
        with self._database.writing() as connection:
            for change in (*changes, _update(history.id, history.serving).values(shadow=False)):
                connection.execute(change)
            self._database.upsert(connection, serving, [record])
        self._hold(saved := self._policies.get(history.id))
        return saved

    def _hold(self, history: History) -> None:
        name, own = history.id, history.revisions
        if revision := next((it for it in own if it.revision == history.serving), None):
            self._served[name] = Served(
                revision,
                Payer("gateway", name, history.cap),
                [it for it in own if it.shadow],
                Payer("shadow", name, history.shadow_cap),
            )
        else:
            self._served.pop(name, None)


_READ_AGAIN = "Nothing was changed. Read the policy again, and set `replaces` by it."


def _update(policy_id: str, number: int | None) -> sa.Update:
    return revisions.update().where(revisions.c.policy == policy_id, revisions.c.revision == number)


def _check_unchanged(history: History, replaces: int | None) -> None:
    if replaces not in (None, history.serving or 0):
        now = f"revision {history.serving}" if history.serving else "no revision"
        raise Conflict(f"The gateway now serves {now} of this policy.", _READ_AGAIN, code="stale")


def _check_terms(policy: Policy, number: int, order: ServeOrder, cap: DailyCap | None) -> None:
    if order.agreed not in (None, address := destination(policy)):
        raise not_as_agreed(f"Revision {number} would send inputs to {address}. It is not served.")
    if is_paid(policy):
        if not order.confirm_paid:
            raise consent_required(
                f"Revision {number} would make up to one paid call for each request to the "
                f"gateway, and send its input to {address}. It takes consent and a daily cap."
            )
        _check_cap(policy, number, cap)
    check_key(policy)


def _check_cap(policy: Policy, number: int, cap: DailyCap | None) -> None:
    if not cap:
        raise Refused(
            f"Revision {number} makes paid calls, so it needs a daily cap.",
            "Set `max_daily_calls`, `max_daily_cost_usd` or both.",
            code="no_cap",
        )
    assert policy.provider
    charge = policy.provider.as_model().charger()(
        policy.provider.request("", policy.questions()), 0
    )
    if cap.cost_usd is not None and charge and charge.worst is None:
        raise Refused(
            f"The most that a call of revision {number} can cost is unknown.",
            "Cap its calls and not their cost, or give its provider a `max_call_cost`.",
        )
