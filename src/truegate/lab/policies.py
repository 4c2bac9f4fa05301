"""Policies: numbered revisions that never change, each a draft until it is published."""

import difflib
import threading
from collections.abc import Mapping
from functools import lru_cache
from itertools import groupby
from typing import Literal

import msgspec
import sqlalchemy as sa
from msgspec import Struct

from truegate.core.clock import timestamp
from truegate.core.errors import Refused
from truegate.core.money import picodollars, show_usd
from truegate.core.text import counted, excerpt
from truegate.core.yamltext import parse_yaml
from truegate.lab.errors import Conflict, NotFound
from truegate.lab.providers import Providers, Reach, destination, is_paid
from truegate.lab.values import MAX_NUMBER, check_id, is_id
from truegate.policy.policy import Policy, policy_of
from truegate.store.database import Database
from truegate.store.ledger import COST
from truegate.store.schema import revisions, serving

MAX_POLICY_CHARACTERS = 128 * 2**10


class Revision(Struct, frozen=True, kw_only=True):
    """`hash` also covers the server's settings for its provider, as a decision's does."""

    id: str
    revision: int
    status: Literal["draft", "published"]
    created_at: str
    published_at: str | None
    shadow: bool
    hash: str
    yaml: str


class DailyCap(Struct, frozen=True):
    """The most that may be spent in one day of UTC."""

    calls: int | None = None
    cost_usd: float | None = None

    def limits(self) -> dict[str, int]:
        cost = None if self.cost_usd is None else picodollars(self.cost_usd)
        return {name: it for name, it in (("calls", self.calls), (COST, cost)) if it is not None}

    def __str__(self) -> str:
        calls = [] if self.calls is None else [counted(self.calls, "call")]
        return " and ".join(calls + ([] if self.cost_usd is None else [show_usd(self.cost_usd)]))


class History(Struct, frozen=True, kw_only=True):
    """A policy's revisions, newest first.

    The gateway decides by `serving`, and did by `previous` before that. The paid calls of the one
    that is served are held to `cap`, and those of its shadows to `shadow_cap`.
    """

    id: str
    serving: int | None = None
    previous: int | None = None
    cap: DailyCap | None = None
    shadow_cap: DailyCap | None = None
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


class Policies:
    def __init__(self, database: Database, providers: Providers) -> None:
        self._database = database
        self._changing = threading.Lock()
        self._providers = providers
        # Of stored revisions only, so that typing in the editor cannot push out one that is served.
        self.compiled = lru_cache(maxsize=1024)(
            lambda text: providers.connected(parse_policy(text))
        )

    def checked(self, text: str) -> Policy:
        """A policy that is not saved yet. Raises Refused."""
        policy = parse_policy(text)
        parse_yaml(text, "policy")
        return self._providers.connected(policy)

    def validate(self, text: str) -> Validation:
        try:
            policy = self.checked(text)
        except Refused as refusal:
            return Validation(problem=str(refusal))
        return Validation(
            id=policy.id, hash=policy.hash, destination=destination(policy), paid=is_paid(policy)
        )

    def add(self, text: str, seen: Mapping[str, int] | None = None) -> Revision:
        """A draft, as the next revision of the policy that its `id` names.

        `seen` has the newest revision that its author knows of each policy. One not in it is new.
        """
        policy, columns = self.checked(text), revisions.c
        latest = sa.select(sa.func.max(columns.revision)).where(columns.policy == policy.id)
        with self._changing, self._database.writing() as connection:
            newest = connection.scalar(latest) or 0
            if seen is not None:
                _check_unchanged(policy.id, newest, seen.get(policy.id, 0))
            values = {"policy": policy.id, "hash": policy.hash, "yaml": text, "shadow": False}
            connection.execute(
                revisions.insert().values(created_at=timestamp(), revision=newest + 1, **values)
            )
        return self.revision(policy.id, newest + 1)

    def all(self) -> list[History]:
        return self._histories(self._where())

    def get(self, policy_id: str) -> History:
        if not (found := is_id(policy_id) and self._where(revisions.c.policy == policy_id)):
            raise NotFound(f"There is no policy {excerpt(policy_id, 70)!r}.")
        return self._histories(found)[0]

    def revision(self, policy_id: str, number: int) -> Revision:
        wanted = revisions.c.policy == policy_id, revisions.c.revision == number
        if not (found := is_id(policy_id) and 0 < number <= MAX_NUMBER and self._where(*wanted)):
            raise NotFound(f"The policy {excerpt(policy_id, 70)!r} has no revision {number}.")
        return found[0]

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
                    hash=self._hash(it.yaml) or it.hash,
                    yaml=it.yaml,
                )
                for it in records
            ]

    def _hash(self, text: str) -> str | None:
        try:
            return self.compiled(text).hash
        except Refused:  # It is still listed, and says what is wrong when it is used.
            return None

    def _histories(self, found: list[Revision]) -> list[History]:
        with self._database.engine.connect() as connection:
            served = {
                it.policy: {
                    "serving": it.revision,
                    "previous": it.previous,
                    "cap": _cap(it.cap),
                    "shadow_cap": _cap(it.shadow_cap),
                }
                for it in connection.execute(sa.select(serving))
            }
        return [
            History(id=name, revisions=list(own), **served.get(name, {}))
            for name, own in groupby(found, lambda it: it.id)
        ]


def _cap(stored: str | None) -> DailyCap | None:
    return msgspec.json.decode(stored, type=DailyCap) if stored else None


def _check_unchanged(policy_id: str, newest: int, seen: int) -> None:
    if newest and not seen:
        raise Conflict(
            f"The policy {policy_id!r} exists. Nothing was saved.",
            "Give this one another `id`, or edit that one.",
        )
    if newest != seen:
        raise Conflict(
            f"Revision {newest} of {policy_id!r} was saved since you began. Nothing was saved.",
            "Read it, and name it in `seen`.",
            code="stale_text",
        )
