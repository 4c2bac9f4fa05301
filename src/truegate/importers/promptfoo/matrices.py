"""Variants as matrices, where they can be.

A matrix runs every combination of its values on one type of target. So variants share one only if
that adds no run which the configuration did not have.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from truegate.core.jsontext import Json, encode_sorted
from truegate.engine.suite.loading import MAX_CELLS
from truegate.importers.promptfoo.targets import Variant

# What a target's setting is when it is left out, if that is not null.
_UNSET: dict[str, Json] = {"api": "chat", "stream": False, "accept_cut": False}
_UNSET |= {"tools": [], "headers": {}, "extra_body": {}}


class Grid(NamedTuple):
    """Variants that are all the combinations of the `values` of their targets' settings."""

    variants: list[Variant]
    values: dict[str, list[Json]]

    @property
    def settings(self) -> dict[str, Json]:
        """A suite's `target`, and its `matrix` if it has several variants."""
        matrix = {key: values for key, values in self.values.items() if values[1:]}
        target = {key: it for key, it in self.variants[0].target.items() if key not in matrix}
        if "provider" in matrix:
            target = {"type": self.values["type"][0]} | target
        return {"target": target} | ({"matrix": matrix} if matrix else {})


def grids_of(variants: Sequence[Variant]) -> list[Grid]:
    targets = [{"type": "openai"} | it.target for it in variants]  # Which a `provider` implies.
    keys = list(dict.fromkeys(key for target in targets for key in target))
    grids = [
        Grid([variant], {key: [target.get(key, _UNSET.get(key))] for key in keys})
        for variant, target in zip(variants, targets, strict=True)
    ]
    # The settings that hold the prompt go first, so that each provider keeps its prompts together.
    for key in sorted(keys, key=lambda it: it not in ("prompt", "body", "options")):
        grids = grids if key == "type" else _joined(grids, key)
    return grids


def _joined(grids: list[Grid], key: str) -> list[Grid]:
    """With those made one that differ only in this setting."""
    kept: list[Grid] = []
    places: dict[bytes, int] = {}
    for grid in grids:
        rest = encode_sorted(grid.values | {key: None})
        if (at := places.get(rest)) is not None:
            first, more = kept[at].values[key], grid.values[key]
            values = grid.values | {key: first + more}
            if math.prod(map(len, values.values())) <= MAX_CELLS and all(
                it not in first for it in more
            ):
                kept[at] = Grid(kept[at].variants + grid.variants, values)
                continue
        places[rest] = len(kept)
        kept.append(grid)
    return kept
