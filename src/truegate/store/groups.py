"""Groups of runs: a matrix, a release gate, a selftest or an evaluation in the lab."""

from typing import Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.jsontext import Json
from truegate.store.database import Database
from truegate.store.schema import groups

GroupKind = Literal["matrix", "gate", "selftest", "evaluation"]


class StoredGroup(Struct, frozen=True):
    """`id` is also its account in the ledger. `members` are the ids of its runs, by name.

    It `is_open` while its verdict needs more than those runs, as a gate needs its checks.
    """

    id: str
    kind: GroupKind
    members: dict[str, str]
    state: Json = None
    is_open: bool = False


def save_group(database: Database, connection: sa.Connection, group: StoredGroup) -> None:
    database.upsert(connection, groups, [(group.id, jsontext.encode(group).decode())])


def find_group(database: Database, group_id: str) -> StoredGroup | None:
    with database.engine.connect() as connection:
        state = connection.scalar(sa.select(groups.c.state).where(groups.c.id == group_id))
    return state and msgspec.json.decode(state, type=StoredGroup)
