"""All that the store has spent. It is read from the ledger, which outlives runs and datasets."""

from collections import Counter
from contextlib import suppress
from typing import Literal, cast

from msgspec import Struct

from truegate.core.errors import Refused
from truegate.core.report import Spend
from truegate.engine.spend.admission import spend_of
from truegate.lab.evaluations import Evaluations
from truegate.lab.gateway.ledger import GatewayLedger, Use
from truegate.lab.run_list import Listed, RunList
from truegate.lab.values import Page, check_page
from truegate.store.ledger import Account
from truegate.store.store import Store

Kind = Literal["run", Use]


class Item(Struct, frozen=True, kw_only=True):
    """A run, or one day of a policy's calls outside any run. `id` is the run's or the policy's.

    A run that is still in the store is also listed as `run`.
    """

    kind: Kind
    id: str
    name: str
    day: str
    spend: Spend
    run: Listed | None = None


class Spending(Struct, frozen=True):
    """`total` and `by_kind` are of all items, and not only those on the page."""

    total: Spend
    by_kind: dict[str, Spend]
    items: Page[Item]


class SpendList:
    def __init__(
        self, store: Store, gateway: GatewayLedger, runs: RunList, evaluations: Evaluations
    ) -> None:
        self._store = store
        self._gateway = gateway
        self._runs = runs
        self._evaluations = evaluations

    def page(self, offset: int, limit: int) -> Spending:
        """Newest first."""
        check_page(offset, limit)
        accounts = [*self._store.accounts("run:"), *self._gateway.accounts()]
        paid = [it for it in accounts if it["calls"] or it["reported"]]
        paid.sort(key=lambda it: (_day(it), not it.id.startswith("run:"), it.id), reverse=True)
        total, kinds = Counter[str](), dict[str, Counter[str]]()
        for account in paid:
            used = account.used.copy()
            total.update(used)
            kinds.setdefault(account.id.partition(":")[0], Counter()).update(used)
        items = Page.of(list(map(self._item, paid[offset : offset + limit])), offset, len(paid))
        return Spending(spend_of(total), {it: spend_of(kinds[it]) for it in kinds}, items)

    def _item(self, account: Account) -> Item:
        prefix, own_id = account.id.split(":")[:2]
        kind = cast(Kind, prefix)
        name, run = own_id, None
        if kind == "run":
            with suppress(Refused):
                run = self._runs.get(own_id)
            name = run.suite if run else self._evaluations.name_of_run(own_id) or "A deleted run"
        spend = spend_of(account.used.copy())
        return Item(kind=kind, id=own_id, name=name, day=_day(account), spend=spend, run=run)


def _day(account: Account) -> str:
    """A run's id begins with its day, and any other account's ends with it."""
    if not account.id.startswith("run:"):
        return account.id[-10:]
    return f"{account.id[4:8]}-{account.id[8:10]}-{account.id[10:12]}"
