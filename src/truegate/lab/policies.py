"""Policies: numbered revisions that never change, each a draft until it is published."""

import difflib
import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Literal

import sqlalchemy as sa
from msgspec import Struct

from truegate.core.clock import timestamp
from truegate.core.errors import ConsentRequired, Refused
from truegate.core.jsontext import Json
from truegate.core.text import excerpt
from truegate.core.yamltext import parse_yaml
from truegate.lab.errors import NotFound
from truegate.lab.providers import Providers, Reach, destination, provider_of
from truegate.lab.values import MAX_NUMBER, check_id, is_id
from truegate.policy.deciding import Decision, Screening
from truegate.policy.evaluating import evaluate_policy
from truegate.policy.policy import Policy, policy_of
from truegate.policy.rules import Rule, application_scanner
from truegate.store.database import Database
from truegate.store.schema import revisions

MAX_POLICY_CHARACTERS = 128 * 2**10
MAX_SHADOWS = 3


class Revision(Struct, frozen=True, kw_only=True):
    id: str
    revision: int
    status: Literal["draft", "published"]
    created_at: str
    published_at: str | None
    shadow: bool
    hash: str
    yaml: str


class History(Struct, frozen=True):
    """A policy's revisions, newest first. `serving` is the one that the gateway decides by."""

    id: str
    serving: int | None
    revisions: list[Revision]


class Validation(Struct, frozen=True, kw_only=True):
    """`destination` is where its detectors would send an input."""

    problem: str | None = None
    id: str | None = None
    hash: str | None = None
    destination: str | None = None
    paid: bool = False


class Difference(Struct, frozen=True):
    """`lines` are a unified diff. With `same_settings`, only comments or layout differ."""

    first: int
    second: int
    same_settings: bool
    lines: list[str]


@lru_cache(maxsize=64)
def parse_policy(text: str) -> Policy:
    """A policy as the lab allows one: it says which model to ask, but not where or with what.

    A stored revision is read as it always was, so a `#` that cuts a text is refused only if new.
    """
    if len(text) > MAX_POLICY_CHARACTERS:
        raise Refused(f"policy: it is over {MAX_POLICY_CHARACTERS:,} characters. Shorten it.")
    data, origin = parse_yaml(text, "policy", any_comment=True)
    provider = data.get("provider") if isinstance(data, dict) else None
    for key in Reach.__struct_fields__ if isinstance(provider, dict) else ():
        if key in data["provider"]:
            message = "in the lab, this comes from the server's own settings. Remove it."
            raise origin.refuse(("provider", key), message)
    policy = policy_of(data, origin)
    check_id(policy.id, "a policy")
    return policy


def _checked(text: str) -> str:
    parse_policy(text)
    parse_yaml(text, "policy")
    return text


class Policies:
    def __init__(self, database: Database, providers: Providers) -> None:
        self._database = database
        self._changing = threading.Lock()
        self.compiled = lru_cache(maxsize=64)(lambda text: providers.connected(parse_policy(text)))

    def validate(self, text: str) -> Validation:
        try:
            policy = self.compiled(_checked(text))
        except Refused as refusal:
            return Validation(problem=str(refusal))
        return Validation(
            id=policy.id,
            hash=parse_policy(text).hash,
            destination=destination(policy),
            paid=_is_paid(policy),
        )

    def try_out(
        self, text: str, given: Json, rules: Sequence[Rule] = (), *, confirm_paid: bool = False
    ) -> Decision:
        """Decide on one input by a policy that need not be saved. Nothing is stored."""
        policy = self.compiled(_checked(text))
        asks = Screening(policy, given, application_scanner(rules)).request
        if asks and _is_paid(policy) and not confirm_paid:
            raise ConsentRequired(
                f"This would make 1 paid call and send the input to {destination(policy)}. "
                "Nothing was sent. To agree, set `confirm_paid`."
            )
        return evaluate_policy(policy, given, application_rules=rules)

    def add(self, text: str) -> Revision:
        """A draft, as the next revision of the policy that its `id` names."""
        policy, columns = parse_policy(_checked(text)), revisions.c
        latest = sa.select(sa.func.max(columns.revision)).where(columns.policy == policy.id)
        with self._changing, self._database.writing() as connection:
            number = (connection.scalar(latest) or 0) + 1
            values = {"policy": policy.id, "revision": number, "hash": policy.hash, "yaml": text}
            connection.execute(
                revisions.insert().values(created_at=timestamp(), shadow=False, **values)
            )
        return self.revision(policy.id, number)

    def publish(self, policy_id: str, number: int) -> Revision:
        self.revision(policy_id, number)
        columns = revisions.c
        draft = columns.policy == policy_id, columns.revision == number, ~_PUBLISHED
        with self._database.writing() as connection:
            connection.execute(revisions.update().where(*draft).values(published_at=timestamp()))
        return self.revision(policy_id, number)

    def set_shadows(
        self, policy_id: str, numbers: Sequence[int], *, confirm_paid: bool = False
    ) -> History:
        """The revisions, drafts too, that the gateway also runs, and that never decide."""
        if len(set(numbers)) > MAX_SHADOWS:
            raise Refused(f"A policy has at most {MAX_SHADOWS} shadow revisions. Choose fewer.")
        self.get(policy_id)
        for revision in [self.revision(policy_id, number) for number in set(numbers)]:
            if _is_paid(self.compiled(revision.yaml)) and not (confirm_paid or revision.shadow):
                raise ConsentRequired(
                    f"As a shadow, revision {revision.revision} would make up to one more paid "
                    "call for each request to the gateway. To agree, set `confirm_paid`."
                )
        own = revisions.update().where(revisions.c.policy == policy_id)
        with self._database.writing() as connection:
            connection.execute(own.values(shadow=revisions.c.revision.in_(set(numbers))))
        return self.get(policy_id)

    def all(self) -> list[History]:
        return [_history(list(own)) for _, own in groupby(self._where(), lambda it: it.id)]

    def get(self, policy_id: str) -> History:
        if not (found := is_id(policy_id) and self._where(revisions.c.policy == policy_id)):
            raise NotFound(f"There is no policy {excerpt(policy_id, 70)!r}.")
        return _history(found)

    def revision(self, policy_id: str, number: int) -> Revision:
        wanted = revisions.c.policy == policy_id, revisions.c.revision == number
        if not (found := is_id(policy_id) and 0 < number <= MAX_NUMBER and self._where(*wanted)):
            raise NotFound(f"The policy {excerpt(policy_id, 70)!r} has no revision {number}.")
        return found[0]

    def serving(self, policy_id: str) -> tuple[Revision, list[Revision]]:
        """The highest revision that is published, and its shadows."""
        columns = revisions.c
        own = columns.policy == policy_id
        newest = sa.select(sa.func.max(columns.revision)).where(own, _PUBLISHED)
        wanted = columns.shadow | (columns.revision == newest.correlate(None).scalar_subquery())
        found = self._where(own, wanted) if is_id(policy_id) else []
        if not (serving := next((it for it in found if it.published_at), None)):
            raise NotFound(f"No revision of {excerpt(policy_id, 70)!r} is published. Publish one.")
        return serving, [it for it in found if it is not serving]

    def diff(self, policy_id: str, first: int, second: int) -> Difference:
        old, new = self.revision(policy_id, first), self.revision(policy_id, second)
        names = f"revision {first}", f"revision {second}"
        lines = difflib.unified_diff(
            old.yaml.splitlines(), new.yaml.splitlines(), *names, lineterm=""
        )
        return Difference(first, second, old.hash == new.hash, list(lines))

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Revision]:
        order = revisions.c.policy, revisions.c.revision.desc()
        with self._database.engine.connect() as connection:
            records = connection.execute(sa.select(revisions).where(*conditions).order_by(*order))
            return [
                Revision(
                    id=it.policy,
                    revision=it.revision,
                    status="published" if it.published_at else "draft",
                    created_at=it.created_at,
                    published_at=it.published_at,
                    shadow=it.shadow,
                    hash=it.hash,
                    yaml=it.yaml,
                )
                for it in records
            ]


_PUBLISHED = revisions.c.published_at.is_not(None)


def _is_paid(policy: Policy) -> bool:
    provider = provider_of(policy)
    return provider is not None and provider.paid


def _history(own: list[Revision]) -> History:
    return History(own[0].id, next((it.revision for it in own if it.published_at), None), own)
