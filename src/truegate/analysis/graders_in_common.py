"""Two runs are compared on the deciding graders that they share."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from truegate.core.errors import Refused
from truegate.core.jsontext import Json
from truegate.core.records import Row

Graders = Sequence[Mapping[str, Json]]


class GraderChanges(NamedTuple):
    """A grader that was edited is in both lists."""

    new: list[str]
    dropped: list[str]


def deciding(graders: Graders, *, former: bool = False) -> dict[str, str]:
    """The digest of each by its name. A `former` one is as the first rules made it."""
    return {
        it["name"]: (former and it.get("former_digest")) or it["digest"]
        for it in graders
        if not it.get("report_only")
    }


def changes(
    was: Mapping[str, str], now: Mapping[str, str], name: str, remedy: str
) -> GraderChanges:
    """Refuses if none is left of those that decided the baseline, which has this `name`."""
    new = sorted(it for it in now if now[it] not in was.values())
    dropped = sorted(it for it in was if was[it] not in now.values())
    if was and len(dropped) == len(was):
        raise Refused(
            f"{name} had other graders ({', '.join(sorted({*new, *dropped}))}), so a difference "
            "might be theirs and not the target's.",
            remedy,
        )
    return GraderChanges(new, dropped)


def left_out(names: Collection[str], graders: Graders) -> frozenset[str]:
    """For `status_without`: these graders, and if there are any, those that decide nothing."""
    idle = [it["name"] for it in graders if it.get("report_only")]
    return frozenset([*names, *idle] if names else ())


def status_without(row: Row, graders: frozenset[str]) -> str:
    if graders and row.status == "fail" and row.error is None:
        return (
            "pass"
            if all(it.status == "pass" or it.grader in graders for it in row.scores)
            else "fail"
        )
    return row.status
