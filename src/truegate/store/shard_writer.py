"""The writer of one shard: fenced by its epoch, and patient with a database that restarts."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping

import sqlalchemy as sa

from truegate.core import jsontext
from truegate.core.errors import Stop
from truegate.store.database import FAILURES, describe_failure, retry_on_outage
from truegate.store.dispatch import LET_GO, Claim, Dispatch, read_flag
from truegate.store.ledger import Account, Amounts, Denial, settle
from truegate.store.run import StoredRun
from truegate.store.store import Store
from truegate.store.writer import Batch, Posted, Writer

# First in every commit. It locks the shard, so no new epoch begins before the commit ends.
_FENCE = (
    "UPDATE shards SET commits = commits + 1, statuses = %s "
    "WHERE dispatch = %s AND number = %s AND epoch = %s "
    f"RETURNING commits, (SELECT flag FROM dispatches WHERE id = shards.dispatch), {LET_GO}"
)


class _Committed(Exception):
    """The last try did commit, and only its reply was lost."""


class ShardWriter(Writer):
    def __init__(
        self,
        store: Store,
        run: StoredRun,
        accounts: Mapping[str, Amounts],
        cancel: Callable[[Stop, float | None], None],
        claim: Claim,
    ) -> None:
        super().__init__(store, run, accounts, cancel)
        self._holder = claim.holder
        self._claim = claim
        self._statuses = claim.statuses
        self._commits = 0
        self._stopped = False
        self._results: list[Denial | None] = []

    async def take_turn(self, name: str, interval: float) -> float:
        dispatch = Dispatch(self._store.database, self._claim.dispatch)
        try:
            return await asyncio.to_thread(retry_on_outage, dispatch.take_turn, name, interval)
        except FAILURES as error:
            raise Stop("store_lost", describe_failure(error)) from None

    def _commit(self, batch: Batch) -> list[Denial | None]:
        self._commits += 1
        self._statuses += Counter(row.status for row in batch.rows if row.final)
        return retry_on_outage(self._try, batch)

    def _try(self, batch: Batch) -> list[Denial | None]:
        try:
            return super()._commit(batch)
        except _Committed:  # Posting it again would give back the same reservations twice.
            return self._results

    def _check_fence(self, connection: sa.Connection) -> None:
        claim, statuses = self._claim, jsontext.encode(self._statuses).decode()
        values = (statuses, claim.dispatch, claim.number, claim.epoch)
        if not (found := self._store.database.execute(connection, _FENCE, values).first()):
            raise OSError("the shard was taken over, or its run has ended")
        if found.commits > self._commits:
            raise _Committed
        self._stopped = bool(flag := read_flag(found.flag))
        if flag:
            self._loop.call_soon_threadsafe(self._cancel, flag.stop(), flag.grace)

    def _write(self, connection: sa.Connection, batch: Batch) -> Posted:
        self._results, used = super()._write(connection, batch)
        return self._results, used

    def _post(self, batch: Batch, accounts: list[Account]) -> list[Denial | None]:
        if not self._stopped:
            return super()._post(batch, accounts)
        settle(accounts, self._holder, batch.held, batch.found)
        return [Denial(accounts[0].id, "closed") if draw else None for _, draw in batch.waiters]
