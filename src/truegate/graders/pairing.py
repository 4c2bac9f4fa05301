"""Pairing expected tool calls with the calls that were made."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truegate.core.jsontext import MISSING, Json
from truegate.graders.equals import same_json

# For each expected call, the positions of the calls that would do for it, in rising order.
Candidates = Sequence[Sequence[int]]


class Difference(NamedTuple):
    """One place where arguments differ. Either side may be MISSING."""

    path: tuple[str | int, ...]
    expected: Json
    found: Json


def differences(
    expected: Json, found: Json, *, subset: bool, path: tuple[str | int, ...] = ()
) -> Iterator[Difference]:
    """With `subset`, a mapping at any depth may have more keys. A list never has more items."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in expected if subset else expected | found:
            pair = expected.get(key, MISSING), found.get(key, MISSING)
            yield from differences(*pair, subset=subset, path=(*path, key))
    elif isinstance(expected, list) and isinstance(found, list):
        for index in range(max(len(expected), len(found))):
            left, right = (it[index] if index < len(it) else MISSING for it in (expected, found))
            yield from differences(left, right, subset=subset, path=(*path, index))
    elif not same_json(expected, found):
        yield Difference(path, expected, found)


def largest_pairing(candidates: Candidates) -> dict[int, int]:
    """A call for as many expected calls as can have one to themselves (Kuhn's algorithm).

    Taking the first that fits would let a loose expectation use up a strict one's only call.
    """
    owners: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for call in sorted(candidates[wanted][: len(candidates)], key=owners.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in owners or place(owners[call], tried):
                    owners[call] = wanted
                    return True
        return False

    for wanted in range(len(candidates)):
        place(wanted, set())
    return {wanted: call for call, wanted in owners.items()}


def ordered_pairing(candidates: Candidates) -> list[int]:
    """The earliest calls that meet the expected ones in order, as far as that can be done."""
    chosen = [-1]
    for calls in candidates:
        if (call := next((it for it in calls if it > chosen[-1]), None)) is None:
            break
        chosen.append(call)
    return chosen[1:]
