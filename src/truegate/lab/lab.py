"""The lab as a whole: its services on one store, its queue, and the sweep."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from truegate.core.errors import Refused, Stop
from truegate.lab.applications import Applications
from truegate.lab.comparing import Comparisons
from truegate.lab.errors import log_failure
from truegate.lab.evaluation_worker import EXPIRED
from truegate.lab.evaluations import Evaluations
from truegate.lab.gateway.gateway import Gateway
from truegate.lab.labels import Labels
from truegate.lab.master_key import Unlocked, unlock
from truegate.lab.policies import Policies
from truegate.lab.reviews import Reviews
from truegate.lab.row_search import RowSearch
from truegate.lab.run_list import RunList
from truegate.lab.runs import Runs
from truegate.lab.sessions import Sessions
from truegate.lab.settings import LabSettings
from truegate.lab.spending import SpendList
from truegate.queue.evaluations import serving
from truegate.store.database import Locked, locate
from truegate.store.store import Store

_SWEEP_SECONDS = 5


class Lab:
    def __init__(self, settings: LabSettings, store: Store, unlocked: Unlocked) -> None:
        database, datasets = store.database, unlocked.datasets
        self.key_note = unlocked.note
        self.sessions = Sessions(database, settings)
        self.settings = settings
        self.store = store
        self.datasets = datasets
        self.policies = Policies(database, settings.providers)
        self.applications = Applications(database)
        self.runs = Runs(store, datasets)
        self.evaluations = Evaluations(
            settings, store, datasets, self.policies, self.applications, self.runs
        )
        self.run_list = RunList(store, self.runs)
        self.rows = RowSearch(self.runs)
        self.comparisons = Comparisons(self.runs, self.rows)
        self.labels = Labels(store, self.runs)
        self.reviews = Reviews(self.runs, self.labels)
        self.gateway = Gateway(settings, store, datasets.master, self.policies, self.applications)
        self.spend = SpendList(store, self.gateway.ledger, self.run_list, self.evaluations)

    def delete_dataset(self, dataset_id: str) -> None:
        self.datasets.get(dataset_id)
        self._destroy(dataset_id, Stop("deleted", "Its dataset was deleted."))
        self.datasets.tidy()

    def sweep(self) -> None:
        for dataset_id in self.datasets.expired():
            self._destroy(dataset_id, EXPIRED)
        self.datasets.tidy()
        self.gateway.log.forget_old()
        self.evaluations.keep_queued()

    def _destroy(self, dataset_id: str, why: Stop) -> None:
        self.datasets.destroy(dataset_id, why.code)
        self.evaluations.cancel_on(dataset_id, why)
        self.runs.memo.forget()
        self.run_list.forget()


@contextmanager
def opened(settings: LabSettings) -> Iterator[Lab]:
    """A lab with its queue at work. Enter it outside any event loop. Raises Refused."""
    with ExitStack() as stack:
        database = locate(settings.store, pooled=True)
        stack.callback(database.engine.dispose)
        store = Store(database)
        with store.usable():
            try:
                stack.enter_context(database.lock("lab", wait=2))
            except Locked:
                raise Refused(
                    f"Another lab is using {database.name}. Stop it, or name another --store."
                ) from None
            lab = Lab(settings, store, unlock(database, settings.master_key))
            stack.enter_context(serving(database, lab.evaluations.worker.perform))
            stack.callback(lab.evaluations.worker.close)
            lab.sweep()
        stack.enter_context(_sweeping(lab))
        yield lab


@contextmanager
def _sweeping(lab: Lab) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(_SWEEP_SECONDS):
            try:
                lab.sweep()
            except Exception as error:
                log_failure("The sweep", error)

    thread = threading.Thread(target=repeat, name="truegate-sweep")
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
