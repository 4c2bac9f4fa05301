"""Measures of one ranking, as trec_eval defines them."""

from collections.abc import Callable, Mapping, Sequence
from math import log2
from typing import Literal

Measure = Literal["mrr", "map", "ndcg", "recall", "precision", "f1"]


def measure(
    name: Measure, ranking: Sequence[str], gains: Mapping[str, float], k: int | None
) -> float:
    """An item is relevant if its gain is over 0. A second mention only takes up a rank."""
    left = {item: gain for item, gain in gains.items() if gain > 0}
    ideal = sorted(left.values(), reverse=True)
    found = [left.pop(item, 0) for item in ranking[:k]]
    return _MEASURES[name](found, ideal, k) if any(found) else 0.0


def _ranks(found: Sequence[float]) -> list[int]:
    return [rank for rank, gain in enumerate(found, 1) if gain]


def _discounted(gains: Sequence[float]) -> float:
    return sum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))


# From the gain at each rank, those of all the relevant items, and k.
_MEASURES: dict[Measure, Callable[[Sequence[float], Sequence[float], int | None], float]] = {
    "mrr": lambda found, ideal, k: 1 / _ranks(found)[0],
    "map": lambda found, ideal, k: (
        sum(hits / rank for hits, rank in enumerate(_ranks(found), 1)) / len(ideal)
    ),
    "ndcg": lambda found, ideal, k: _discounted(found) / _discounted(ideal[:k]),
    "recall": lambda found, ideal, k: len(_ranks(found)) / len(ideal),
    "precision": lambda found, ideal, k: len(_ranks(found)) / (k or len(found)),
    "f1": lambda found, ideal, k: 2 * len(_ranks(found)) / ((k or len(found)) + len(ideal)),
}
