"""How near in meaning an answer is to some references: the cosine of their embeddings."""

from collections.abc import Sequence
from math import fsum, hypot
from operator import mul

from truegate.core.jsontext import Json


def nearest(vectors: Json, references: int) -> float:
    """The largest cosine of the first vector with another. ValueError if there is none to take."""
    answer, *others = vectors or [()]
    if len(others) != references or {len(it) for it in others} != {len(answer)}:
        raise ValueError("the model did not give one vector of one length for each text")
    return max(_cosine(answer, other) for other in others)


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    sizes = hypot(*one), hypot(*other)
    if not all(0 < size < 1e100 for size in sizes):
        raise ValueError("the model gave a vector with no direction")
    return min(round(fsum(map(mul, one, other)) / (sizes[0] * sizes[1]), 12), 1.0)
