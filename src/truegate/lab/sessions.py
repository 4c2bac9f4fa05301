"""Who holds which token, and the browsers that have traded one for a session."""

import hmac
import secrets
from typing import Literal

import sqlalchemy as sa

from truegate.core.clock import timestamp
from truegate.lab.settings import LabSettings
from truegate.store.database import Database
from truegate.store.schema import sessions

Role = Literal["owner", "reviewer"]

SESSION_DAYS = 1


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def keyed(key: str, text: str) -> str:
    return hmac.digest(key.encode(errors="replace"), text.encode(errors="replace"), "sha256").hex()


class Sessions:
    """A session is kept under a hash that its token keys, so it ends when that token changes.

    They are all in memory too, so that no request waits for the store to be let in.
    """

    def __init__(self, database: Database, settings: LabSettings) -> None:
        self._database = database
        self._tokens: dict[Role, str] = {"owner": settings.token}
        if settings.reviewer_token:
            self._tokens["reviewer"] = settings.reviewer_token
        with database.engine.connect() as connection:
            self._ends: dict[str, str] = {
                it.id: it.expires_at for it in connection.execute(sa.select(sessions))
            }

    def role_of_token(self, given: str) -> Role | None:
        return next((role for role, token in self._tokens.items() if same(given, token)), None)

    def role_of_cookie(self, cookie: str) -> Role | None:
        for role, token in self._tokens.items():
            if self._ends.get(keyed(token, cookie), "") > timestamp():
                return role
        return None

    def begin(self, role: Role) -> str:
        """Returns the value of its cookie."""
        cookie, ends = secrets.token_urlsafe(32), timestamp(SESSION_DAYS)
        name = keyed(self._tokens[role], cookie)
        with self._database.writing() as connection:
            connection.execute(sessions.delete().where(sessions.c.expires_at < timestamp()))
            connection.execute(sessions.insert().values(id=name, expires_at=ends))
        self._ends[name] = ends
        return cookie

    def end(self, cookie: str) -> None:
        names = [keyed(token, cookie) for token in self._tokens.values()]
        if not (known := [name for name in names if name in self._ends]):
            return
        # Access ends at once. The name stays until it is out of the store, for another try.
        self._ends.update(dict.fromkeys(known, ""))
        with self._database.writing() as connection:
            connection.execute(sessions.delete().where(sessions.c.id.in_(known)))
        for name in known:
            self._ends.pop(name, None)
