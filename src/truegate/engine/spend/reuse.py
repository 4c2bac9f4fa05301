"""Kept calls, found again: a run's own after a crash, and with `reuse`, those of other runs.

A call's key is a hash of its request and its draw, and then two tags: one for its case's input,
and one for its case's id and its grader.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import NamedTuple, Self
from zlib import crc32

import sqlalchemy as sa
from msgspec import structs

from truegate import __version__
from truegate.core.interfaces import Destination
from truegate.core.jsontext import encode
from truegate.core.plan import Plan, RoundUse
from truegate.core.records import Case, Outcome, Row
from truegate.core.trace import was_redacted
from truegate.store.calls import Place
from truegate.store.run import StoredRun
from truegate.store.store import Store

# After the key of a call that serves no other run: an app's, or one that was itself reused.
OWN = b"-"
# They are held in memory, the newest first.
MOST_CALLS = 500_000

_REQUEST = 16
_KEY = _REQUEST + 8


def call_key(identity: bytes, body: bytes, case: Case, grader: str, drawn: int = 0) -> bytes:
    """`drawn` counts the times that the trial's target, or this grader, has made the request."""
    request = sha256(b"%b %d %d %b" % (identity, case.repeat, drawn, body)).digest()[:_REQUEST]
    asked = case.input.encode() if type(case.input) is str else encode(case.input)
    # A number is no name: it moves to another case when one is inserted.
    name = f"{case.id} {grader}".encode()
    return request + (crc32(asked) << 32 | crc32(name, crc32(asked) * case.numbered)).to_bytes(8)


def next_key(
    identity: bytes, body: bytes, case: Case, grader: str, drawn: dict[bytes, int]
) -> bytes:
    first = call_key(identity, body, case, grader)
    drawn[first] = (times := drawn.get(first, 0)) + 1
    return call_key(identity, body, case, grader, times) if times else first


class Reuser(NamedTuple):
    """What of a run decides whose calls it may take."""

    days: float
    run_id: str | None
    group_id: str | None
    round: RoundUse | None
    generation: str | None

    @classmethod
    def of(cls, run_id: str, plan: Plan, days: float) -> "Reuser":
        return cls(days, run_id, plan.group_id, plan.caps.round, plan.provenance.generation)


def sources(store: Store, reuser: Reuser) -> Iterator[StoredRun]:
    """The runs whose calls may be reused, newest first. One that is still going may yet be
    quarantined, and another version may have read a reply otherwise."""
    oldest = datetime.now(UTC) - timedelta(days=reuser.days)
    for run in store.runs():
        if datetime.fromisoformat(run.created_at) < oldest:
            return
        if run.id == reuser.run_id or run.status == "quarantined":
            continue
        if run.status == "running" and store.is_live(run.id):
            continue
        if _may_serve(run.plan, reuser):
            yield run


def _may_serve(other: Plan, reuser: Reuser) -> bool:
    pins, use = other.provenance, reuser.round
    return (
        pins.truegate == __version__
        and reuser.generation in (None, pins.generation)
        and not (reuser.group_id and other.group_id == reuser.group_id)
        and not (use and use.id and "diagnostic" in other.labels)
    )


class KeptCalls:
    """Each call of another run serves one trial: of its own case, even if that has been edited or
    renamed since.

    Workers cannot agree on which of two twins was first, so there a call is `bound` to both tags.
    """

    def __init__(
        self,
        store: Store,
        others: Sequence[StoredRun] = (),
        *,
        bound: bool = False,
        before: int = 2**31,
    ) -> None:
        self.own: dict[bytes, Outcome] = {}
        self._store = store
        self._bound = bound
        self._connection: sa.Connection | None = None
        # By request, and then by tag.
        self._others: dict[bytes, dict[bytes, tuple[StoredRun, Place]]] = {}
        places = ((run, place) for run in others for place in run.calls.places(before))
        for run, place in places:
            if len(self._others) >= MOST_CALLS:
                break
            if len(key := place.key) == _KEY:
                self._others.setdefault(key[:_REQUEST], {}).setdefault(key[_REQUEST:], (run, place))

    @classmethod
    def of(cls, store: Store, run: StoredRun, plan: Plan) -> "KeptCalls":
        """For an attempt at a stored run, less what its earlier attempts took."""
        days = plan.reuse_days
        others = [*sources(store, Reuser.of(run.id, plan, days))] if days else []
        kept = cls(store, others, bound=plan.caps.distributed)
        for place in run.calls.places(2**31) if others else ():
            if len(place.key) > _KEY:
                kept._claim(place.key[: -len(OWN)])
        kept.own = run.calls.unfinished()
        return kept

    def __bool__(self) -> bool:
        return bool(self.own or self._others)

    @property
    def has_others(self) -> bool:
        return bool(self._others)

    def resumed(self, key: bytes) -> Outcome | None:
        """The run's own call, which a crash kept from reaching a row."""
        return self.own.pop(key, None) or self.own.pop(key + OWN, None)

    def reused(self, key: bytes) -> Outcome | None:
        if not (claimed := self._claim(key)):
            return None
        run, place = claimed
        self._connection = self._connection or self._store.database.at_once()
        found = run.calls.read(self._connection, place)
        if isinstance(found, Row):
            found = found.outcome if found.error is None and not was_redacted(found) else None
        return found and structs.replace(found, reused=True, reused_from=run.id)

    def _claim(self, key: bytes) -> tuple[StoredRun, Place] | None:
        if not (by_tag := self._others.get(key[:_REQUEST])):
            return None
        tag = key[_REQUEST:]
        if tag not in by_tag and not self._bound:
            tag = next((it for it in by_tag if it[:4] == tag[:4] or it[4:] == tag[4:]), tag)
        return by_tag.pop(tag, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


class Rehearsal:
    """What a plan finds kept of the calls of one target or grader, for one trial."""

    def __init__(self, kept: KeptCalls, case: Case, grader: str, *, afresh: bool) -> None:
        self.found: list[Outcome] = []
        self.reused: list[Outcome] = []
        self._kept = kept
        self._asker = case, grader
        self._afresh = afresh
        self._drawn: dict[bytes, int] = {}

    def __call__(self, destination: Destination, body: bytes) -> Outcome | None:
        assert destination.identity
        key = next_key(destination.identity, body, *self._asker, self._drawn)
        reply = self._kept.resumed(key)
        if not reply and destination.model and not self._afresh:
            reply = self._kept.reused(key)
            self.reused += [reply] if reply else []
        self.found += [reply] if reply else []
        return reply
