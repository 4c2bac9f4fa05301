"""A distributed attempt as one worker sees it: opened once, then run shard by shard."""

import asyncio
import os
import tempfile
from collections import Counter
from collections.abc import Generator
from contextlib import AsyncExitStack, closing
from itertools import islice
from pathlib import Path

from msgspec import structs

from truegate.core.cancelling import GRACE_SECONDS
from truegate.core.digests import digest_value
from truegate.core.errors import Drift, Refused, Stop
from truegate.core.files import digest_file
from truegate.core.secrets import Secrets
from truegate.engine.plan.saved import failed
from truegate.engine.run.attempt import RunAttempt
from truegate.engine.run.worker_spec import check_code, find_suite, read_spec
from truegate.engine.spend import admission
from truegate.engine.spend.reuse import KeptCalls
from truegate.engine.suite.resume_info import resume_info_of
from truegate.store.database import FAILURES, describe_failure, is_passing, retry_on_outage
from truegate.store.dispatch import Claim, Dispatch, Flag
from truegate.store.run import StoredRun, Work
from truegate.store.shard_writer import ShardWriter
from truegate.store.store import Store

# Why this worker stops, which is no reason for the others to.
LEAVING = Stop("worker_leaving", "The worker is leaving.")
_OWN_TROUBLE = (LEAVING.code, "store_lost")
# A shard that has outlived this many workers is taken to be what ends them.
_MOST_EPOCHS = 10
_MOST_TRIES = 2

# Each source file that stays imported for as long as this process lives, and its digest then.
_imported: dict[Path, str] = {}


class ShardRunner:
    """Raises Refused where this worker lacks the plan's code or a key. `stack` closes it."""

    def __init__(
        self,
        store: Store,
        dispatch: Dispatch,
        run: StoredRun,
        brief: bytes,
        home: Path,
        stack: AsyncExitStack,
    ) -> None:
        self.dispatch = dispatch
        self._run = run
        self._store = store
        self._accounts = admission.accounts_of(run.id, run.plan)
        self._brief = read_spec(brief)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._suite, self._estimator = find_suite(self._brief, run.plan, home, scratch)
        self._check_imports()
        self._kept = stack.enter_context(KeptCalls.of(store, run, run.plan))
        subject = resume_info_of(run).subject
        self.attempt = RunAttempt(
            self._suite, self._estimator, run.plan, subject, Secrets(os.environ), stack
        )

    def check(self) -> None:
        """Before each shard: the code is still the plan's, and the servers are the others'."""
        check_code(self._brief, self._run.plan, self._suite, self._estimator)
        if mine := self.attempt.origins:
            agreed = self._run.plan.provenance.origins or self.dispatch.agree_origins(mine)
            if agreed and (moved := mine.difference(agreed)):
                raise Refused(f"its environment names {min(moved)}, not {', '.join(agreed)}.")

    def _check_imports(self) -> None:
        folder, code = self._suite.workspace.folder, self._estimator.files()
        for path in code.difference(self._suite.workspace.copies.values()):
            now = digest_file(path)  # Those in the folder are imported afresh for each run.
            if not path.is_relative_to(folder) and _imported.setdefault(path, now) != now:
                raise Refused(
                    f"{path} has changed since this worker loaded it. Restart the worker."
                )

    def claim(self, number: int, worker: str) -> Claim | None:
        with self._store.database.writing() as connection:
            if claim := self.dispatch.claim(connection, number, worker):
                with self._store.ledger(connection, *self._accounts) as found:
                    # Whoever held the shard can settle no more. Its calls keep their worst case.
                    for account in found.values():
                        account.open.pop(claim.holder, None)
        return claim

    async def work(self, claim: Claim) -> bool:
        """Run the loop on a shard. True if every row of it is then final."""
        cancel, span, left = self.attempt.cancel, claim.span, len(claim.span)
        if claim.epoch > _MOST_EPOCHS and not self._estimator.runs_user_code:
            message = f"Shard {claim.number} was begun {_MOST_EPOCHS} times, and never finished."
            cancel.request(Stop("worker_failed", message))
        writer = ShardWriter(self._store, self._run, self._accounts, cancel.request, claim)
        try:
            if claim.epoch > 1:
                self._kept.own = await asyncio.to_thread(
                    retry_on_outage, self._run.calls.unfinished
                )
            self.attempt.use(self._kept)
            if claim.epoch > 1 and self._estimator.runs_user_code:
                await self._try_suspects(writer, span)
            while left and not cancel.stop:
                with closing(self._until_outage(span)) as work:
                    await self.attempt.work(writer, work, left, Counter())
                await writer.flush()
                left = len(span) - await asyncio.to_thread(
                    retry_on_outage, self._run.count_final, span
                )
        except Stop as stop:
            cancel.request(stop, 0)
        finally:
            await writer.close()
        if not writer.failure:  # A worker that was fenced speaks for nobody.
            await self._tell_the_others()
        return not left

    async def _try_suspects(self, writer: ShardWriter, span: range) -> None:
        """One of the trials that were in flight may be what ended the last worker. Each now runs
        alone, with a mark in its row until it is done. Too many marks make it indeterminate."""
        with closing(self._until_outage(span)) as work:
            suspects = list(islice(work, self._run.plan.caps.concurrency))
        for item in suspects:
            if self.attempt.cancel.stop:
                return
            if (tries := item.saved.tries if item.saved else 0) >= _MOST_TRIES:
                item = failed(
                    item, "the suite's own code ended the worker each time it ran this case"
                )
            await self.attempt.work(writer, iter([item]), 1, Counter(), tries=tries + 1)
            await writer.flush()

    def _until_outage(self, span: range) -> Generator[Work, None, None]:
        """Calls in flight end and are saved while the database is away. Then reading goes on."""
        try:
            yield from self._run.work(span=span)
        except FAILURES as error:
            if not is_passing(error):
                raise Stop("store_lost", describe_failure(error)) from None

    async def _tell_the_others(self) -> None:
        cancel = self.attempt.cancel
        try:
            await asyncio.to_thread(
                check_code, self._brief, self._run.plan, self._suite, self._estimator
            )
        except Refused as refusal:
            message = f"A worker's code changed while it ran: {refusal}"
            pinned = digest_value(self._run.plan.provenance.files)
            cancel.request(Drift(message, "after_shard", pinned, "other files"))
        if (stop := cancel.stop) and stop.code not in _OWN_TROUBLE:
            flag = Flag.of(stop, GRACE_SECONDS if isinstance(stop, Drift) else None)
            told = structs.replace(flag, message=self.attempt.secrets.redact_error(flag.message))
            await asyncio.to_thread(retry_on_outage, self.dispatch.raise_flag, told)
