"""The lab as a whole: its services on one store, its queue, and the sweep."""

import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from truegate.core.errors import Refused, Stop
from truegate.core.files import replacing, shown
from truegate.lab.applications import Applications
from truegate.lab.comparing import Comparisons
from truegate.lab.datasets import Datasets
from truegate.lab.errors import log_failure
from truegate.lab.evaluation_worker import EXPIRED
from truegate.lab.evaluations import Evaluations
from truegate.lab.gateway import Gateway
from truegate.lab.policies import Policies
from truegate.lab.reviews import Reviews
from truegate.lab.runs import Runs
from truegate.lab.settings import LabSettings
from truegate.queue.evaluations import serving
from truegate.store.database import Database, Locked, locate
from truegate.store.encryption import MasterKey, Undecryptable
from truegate.store.store import Store

_SWEEP_SECONDS = 5


class Lab:
    def __init__(self, settings: LabSettings, store: Store, datasets: Datasets) -> None:
        database = store.database
        self.settings = settings
        self.store = store
        self.datasets = datasets
        self.policies = Policies(database, settings.providers)
        self.applications = Applications(database)
        self.evaluations = Evaluations(settings, store, datasets, self.policies, self.applications)
        self.runs = Runs(store, datasets)
        self.comparisons = Comparisons(self.runs)
        self.reviews = Reviews(database, self.runs)
        self.gateway = Gateway(
            settings, database, datasets.master, self.policies, self.applications
        )

    def delete_dataset(self, dataset_id: str) -> None:
        self.datasets.get(dataset_id)
        self._destroy(dataset_id, Stop("deleted", "Its dataset was deleted."))
        self.datasets.tidy()

    def sweep(self) -> None:
        for dataset_id in self.datasets.expired():
            self._destroy(dataset_id, EXPIRED)
        self.datasets.tidy()
        self.gateway.forget_old_events()
        self.evaluations.keep_queued()

    def _destroy(self, dataset_id: str, why: Stop) -> None:
        self.datasets.destroy(dataset_id, why.code)
        self.evaluations.cancel_on(dataset_id, why)
        self.runs.memo.forget()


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
            lab = Lab(settings, store, _unlocked(database, settings))
            stack.enter_context(serving(database, lab.evaluations.worker.perform))
            stack.callback(lab.evaluations.worker.close)
            lab.sweep()
        stack.enter_context(_sweeping(lab))
        yield lab


def _unlocked(database: Database, settings: LabSettings) -> Datasets:
    """Nothing is written or swept until the master key has opened what the store holds."""
    file, new = database.folder / "lab.key", secrets.token_urlsafe(32).encode()
    key = settings.master_key
    if not key and file.exists():
        if os.name == "posix" and file.stat().st_mode & 0o077:
            raise Refused(f"Others can read the master key. Run: chmod 600 {shown(file)}")
        key = file.read_bytes().strip()
    datasets = Datasets(database, MasterKey(key or new))
    live = datasets.all()
    try:
        for version in live:
            datasets.open(version.id)
    except Undecryptable:
        source = "TRUEGATE_KEY" if settings.master_key else shown(file)
        problem = "is not the master key that" if key else "is missing, and a master key"
        raise Refused(
            f"{source} {problem} encrypted the datasets in {database.name}. Nothing was changed. "
            "Set TRUEGATE_KEY to that key. If it is lost, name another --store, or wait until "
            f"{max(it.expires_at for it in live)}, when the last dataset expires."
        ) from None
    if not key:
        database.make_folder()
        with replacing(file, mode=0o600) as stream:
            stream.write(new + b"\n")
    return datasets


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
