"""Being the one process that works on a run."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from truegate.core.errors import Refused
from truegate.store.database import Locked
from truegate.store.store import Store


@contextmanager
def holding(store: Store, run_id: str) -> Iterator[None]:
    """Be the one process that works on a run."""
    with ExitStack() as stack:
        with store.usable():
            try:
                stack.enter_context(store.database.lock(run_id, wait=1))
            except Locked:
                raise Refused(
                    f"Run {run_id} is in progress in another process. Wait for it, or stop it."
                ) from None
        yield
