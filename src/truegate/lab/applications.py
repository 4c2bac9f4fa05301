"""Applications: the callers of a policy, each with rules of its own."""

import threading

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.digests import digest_value
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.settings import Origin, convert
from truegate.core.text import excerpt
from truegate.core.yamltext import parse_yaml
from truegate.lab.errors import Conflict, NotFound
from truegate.lab.values import check_id
from truegate.policy.policy import chosen
from truegate.policy.rules import Rule, application_scanner
from truegate.store.database import Database
from truegate.store.schema import applications

# Always there, with no rules until it is given some.
DEFAULT = "default"
# The version of an application that does not exist yet.
NEW = "new"


class Application(Struct, frozen=True):
    """`yaml` is its rules as they were typed, if they were."""

    id: str
    rules: tuple[Rule, ...] = ()
    updated_at: str | None = None
    yaml: str | None = None

    @property
    def version(self) -> str:
        return digest_value([self.written(), self.yaml])[-16:]

    def written(self) -> list[dict[str, Json]]:
        """Its rules as a person would write them: without the settings at their defaults."""
        return list(map(chosen, self.rules))


class Applications:
    """Read from memory, for the gateway's sake. One lab has a store to itself."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._changing = threading.Lock()
        self._known = {DEFAULT: Application(DEFAULT)}
        with database.engine.connect() as connection:
            for it in connection.execute(sa.select(applications)):
                rules = msgspec.json.decode(it.rules, type=tuple[Rule, ...])
                self._known[it.id] = Application(it.id, rules, it.updated_at, it.yaml)

    def all(self) -> list[Application]:
        return sorted(self._known.copy().values(), key=lambda it: (it.id != DEFAULT, it.id))

    def get(self, application_id: str | None) -> Application:
        if found := self._known.get(name := application_id or DEFAULT):
            return found
        raise NotFound(f"There is no application {excerpt(name, 70)!r}. Create it first.")

    def put(
        self, application_id: str, rules: list[Rule] | str, version: str | None = None
    ) -> Application:
        """Create it, or replace its rules. Text is the YAML of a list.

        With a `version`, it is refused unless the application is still that.
        """
        check_id(application_id, "an application")
        typed = rules if isinstance(rules, str) else None
        data, origin = (rules, Origin("rules")) if typed is None else parse_yaml(typed, "rules")
        checked: tuple[Rule, ...] = convert([] if data is None else data, tuple[Rule, ...], origin)
        application_scanner(checked)
        made = Application(application_id, checked, timestamp(), typed)
        record = made.id, made.updated_at, jsontext.encode(checked).decode(), typed
        with self._changing:
            self._check_unchanged(application_id, version)
            with self._database.writing() as connection:
                self._database.upsert(connection, applications, [record])
            self._known[made.id] = made
        return made

    def delete(self, application_id: str, version: str | None = None) -> None:
        """Evaluations keep the rules that they were created with."""
        with self._changing:
            if self.get(application_id).id == DEFAULT:
                raise Refused("The default application cannot be deleted. Empty its rules.")
            self._check_unchanged(application_id, version)
            with self._database.writing() as connection:
                connection.execute(applications.delete().where(applications.c.id == application_id))
            del self._known[application_id]

    def _check_unchanged(self, name: str, version: str | None) -> None:
        now = self._known.get(name)
        if version is None or version == (now.version if now else NEW):
            return
        if version == NEW:
            raise Conflict(f"The application {name!r} exists.", "Choose another id, or edit it.")
        if not now:
            raise Conflict(f"The application {name!r} was deleted.", "Make it again as a new one.")
        raise Conflict(
            f"The application {name!r} has changed since you read it. Nothing was changed.",
            "Read it again, and send its `version`.",
            code="stale_text",
        )
