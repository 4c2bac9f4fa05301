"""The queue of shards, as both the submitter and the workers keep it in step with the store."""

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from truegate import __version__
from truegate.queue.launching import APPLICATION, VERSION, address
from truegate.store.database import IDLE_SECONDS, Database
from truegate.store.dispatch import Ticket, renew, tickets

# Only a worker of the submitter's version runs the loop that the plan pins.
QUEUE = f"shards-{__version__}"
WORKFLOW = "shard"


def _name(ticket: Ticket) -> str:
    return "/".join(map(str, ticket))


class ShardQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        DBOS.migrate(address(database))
        self._client = DBOSClient(
            system_database_url=address(database),
            application_name=APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
            sys_db_idle_transaction_timeout_sec=IDLE_SECONDS,
        )

    def tend(self) -> set[str]:
        """Queue each shard that waits and is not in the queue, whatever became of its last attempt.

        Returns the workers that the queue believes to have such a shard. Any process may do this.
        """
        if not (wanted := tickets(self._database, __version__)):
            return set()
        listed = self._client.list_workflows(
            workflow_ids=list(map(_name, wanted)), load_input=False, load_output=False
        )
        statuses = {it.workflow_id: it.status for it in listed}
        for ticket in wanted:
            if _name(ticket) not in statuses:
                self._enqueue(ticket)
            elif statuses[_name(ticket)] not in ("ENQUEUED", "PENDING"):
                self.hand_back(ticket)
        return {it.executor_id for it in listed if it.status == "PENDING" and it.executor_id}

    def hand_back(self, ticket: Ticket) -> None:
        if renewed := renew(self._database, ticket):
            self._enqueue(renewed)

    def withdraw(self, dispatch_id: str) -> None:
        """Take a closed dispatch's shards out of the way of other runs."""
        left = self._client.list_workflows(
            workflow_id_prefix=f"{dispatch_id}/",
            status="ENQUEUED",
            load_input=False,
            load_output=False,
        )
        if left:
            self._client.cancel_workflows([it.workflow_id for it in left])

    def close(self) -> None:
        self._client.destroy()

    def _enqueue(self, ticket: Ticket) -> None:
        options: EnqueueOptions = {
            "queue_name": QUEUE,
            "workflow_name": WORKFLOW,
            "workflow_id": _name(ticket),
            "app_version": VERSION,
        }
        self._client.enqueue(options, *ticket)
