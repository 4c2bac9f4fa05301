"""Applications: the callers of a policy, each with rules of its own."""

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.clock import timestamp
from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.settings import Origin, convert
from truegate.core.text import excerpt
from truegate.core.yamltext import parse_yaml
from truegate.lab.errors import NotFound
from truegate.lab.values import check_id, is_id
from truegate.policy.policy import chosen
from truegate.policy.rules import Rule, application_scanner
from truegate.store.database import Database
from truegate.store.schema import applications

# Always there, with no rules until it is given some.
DEFAULT = "default"


class Application(Struct, frozen=True):
    id: str
    rules: tuple[Rule, ...] = ()
    updated_at: str | None = None

    def written(self) -> list[dict[str, Json]]:
        """Its rules as a person would write them: without the settings at their defaults."""
        return list(map(chosen, self.rules))


class Applications:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Application]:
        found = {DEFAULT: Application(DEFAULT)} | {it.id: it for it in self._where()}
        return list(found.values())

    def get(self, application_id: str | None) -> Application:
        name = application_id or DEFAULT
        if is_id(name) and (found := self._where(applications.c.id == name)):
            return found[0]
        if name == DEFAULT:
            return Application(DEFAULT)
        raise NotFound(f"There is no application {excerpt(name, 70)!r}. Create it first.")

    def put(self, application_id: str, rules: list[Rule] | str) -> Application:
        """Create it, or replace its rules. Text is the YAML of a list."""
        check_id(application_id, "an application")
        data, origin = (
            parse_yaml(rules, "rules") if isinstance(rules, str) else (rules, Origin("rules"))
        )
        checked: tuple[Rule, ...] = convert([] if data is None else data, tuple[Rule, ...], origin)
        application_scanner(checked)
        made = Application(application_id, checked, timestamp())
        record = made.id, made.updated_at, jsontext.encode(checked).decode()
        with self._database.writing() as connection:
            self._database.upsert(connection, applications, [record])
        return made

    def delete(self, application_id: str) -> None:
        """Evaluations keep the rules that they were created with."""
        if self.get(application_id).id == DEFAULT:
            raise Refused("The default application cannot be deleted. Empty its rules.")
        with self._database.writing() as connection:
            connection.execute(applications.delete().where(applications.c.id == application_id))

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Application]:
        query = sa.select(applications).where(*conditions).order_by(applications.c.id)
        with self._database.engine.connect() as connection:
            return [
                Application(name, msgspec.json.decode(rules, type=tuple[Rule, ...]), updated_at)
                for name, updated_at, rules in connection.execute(query)
            ]
