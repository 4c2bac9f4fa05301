"""The ledger of the calls made outside any run: an account for each policy, use and day."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from msgspec import Struct

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.errors import CallError
from truegate.engine.spend.admission import draw
from truegate.lab.policies import DailyCap
from truegate.lab.values import log
from truegate.store import ledger, schema
from truegate.store.database import FAILURES, Sqlite, describe_failure
from truegate.store.ledger import COST, Account, Amounts
from truegate.store.store import Store

Use = Literal["gateway", "shadow", "try"]
USES: tuple[Use, ...] = ("gateway", "shadow", "try")

_COMMIT_SECONDS = 2
_RETRY_SECONDS = 1


class Payer(Struct, frozen=True):
    """Whose account a call goes to."""

    use: Use
    policy: str
    cap: DailyCap | None = None

    def account(self) -> str:
        return f"{self.use}:{self.policy}:{timestamp()[:10]}"


class GatewayLedger:
    """Only this lab writes these accounts, so it holds them in memory and commits them in groups.

    SQLite has one lock for all writers, which any run may hold. So there they have their own file.
    """

    def __init__(self, store: Store) -> None:
        database = store.database
        shared = not isinstance(database, Sqlite)
        self._store = store if shared else Store(Sqlite(database.folder / "gateway"))
        today = timestamp()[:10]
        self._accounts = {it.id: it for it in self._stored() if it.id[-10:] >= today}
        self._changed: set[str] = set()
        self._next: asyncio.Task[bool] | None = None
        self._writing = asyncio.Lock()
        # Its own, since requests that wait for the store may fill the shared threads.
        self._thread = ThreadPoolExecutor(1, "truegate-ledger")
        self.failing = False

    def accounts(self) -> list[Account]:
        return list(({it.id: it for it in self._stored()} | self._accounts.copy()).values())

    def used_today(self, payer: Payer) -> Amounts:
        account = self._accounts.get(payer.account())
        return account.used.copy() if account else {}

    async def reserve(self, payer: Payer, worst: int | None) -> Account:
        """Commit one call before it is sent. Raises CallError if it may not be."""
        account = self._accounts.setdefault(name := payer.account(), Account(id=name))
        amounts = draw("answer", None, retry=False) | ({} if worst is None else {COST: worst})
        if denial := ledger.check(account, amounts, payer.cap.limits() if payer.cap else None):
            unpriced = denial.wanted is None
            problem = "cannot bound a call with no price" if unpriced else "is reached"
            raise CallError(f"it was not asked, as the daily cap of {payer.cap} {problem}")
        commit = self.post(account, amounts)
        await asyncio.wait([commit], timeout=_COMMIT_SECONDS)
        self.failing = not (commit.done() and commit.result())
        if self.failing:
            self.post(account, {counter: -amount for counter, amount in amounts.items()})
            raise CallError("it was not asked, as the ledger could not record the call")
        return account

    def post(self, account: Account, amounts: Amounts) -> asyncio.Task[bool]:
        """Add to an account. The task says whether that was committed."""
        account.add(amounts)
        self._changed.add(account.id)
        return self._commit_soon()

    def _commit_soon(self) -> asyncio.Task[bool]:
        self._next = self._next or asyncio.create_task(self._commit())
        return self._next

    async def close(self) -> None:
        await self._commit()
        self._thread.shutdown()

    async def _commit(self) -> bool:
        async with self._writing:
            names, self._changed, self._next = self._changed, set(), None
            states = [(it, jsontext.encode(self._accounts[it]).decode()) for it in names]
            try:
                if states:
                    await asyncio.wrap_future(self._thread.submit(self._write, states))
            except FAILURES as error:
                log.error("The gateway's ledger failed: %s", describe_failure(error))
                self._changed |= names
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._commit_soon)
                return False
            self.failing = False
            return True

    def _write(self, states: list[tuple[str, str]]) -> None:
        with self._store.database.writing() as connection:
            self._store.database.upsert(connection, schema.accounts, states)

    def _stored(self) -> Iterator[Account]:
        for use in USES:
            yield from self._store.accounts(f"{use}:")
