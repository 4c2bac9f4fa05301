"""The graders of a case: the suite's and its own, each under a name that is unique in its row."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

from msgspec import structs

from truegate.core.interfaces import Grader
from truegate.core.settings import Origin, convert
from truegate.core.spelling import decode_spelt, encode_spelt
from truegate.engine.suite.loading import LoadedSuite, expand_grader
from truegate.graders import AnyGrader

T = TypeVar("T")


def suite_graders(suite: LoadedSuite) -> list[Grader]:
    try:
        return _named(suite.settings.graders, set())
    except ValueError as error:
        raise suite.origin.refuse(("graders",), str(error)) from None


def _named(graders: Sequence[Grader], taken: set[str]) -> list[Grader]:
    for name in (grader.name for grader in graders if grader.name):
        if name in taken:
            raise ValueError(f"two graders are named {name!r}. Rename one.")
        taken.add(name)
    named = []
    for grader in graders:
        if not grader.name:
            name, number = grader.default_name(), 1
            while name in taken:
                number += 1
                name = f"{grader.default_name()}-{number}"
            taken.add(name)
            grader = structs.replace(grader, name=name)
        named.append(grader)
    return named


class GraderSet(Generic[T]):
    """Each case's graders, as `prepare` makes them ready. Equal lists share the work."""

    def __init__(self, suite: LoadedSuite, prepare: Callable[[Grader], T]) -> None:
        graders = suite_graders(suite)
        self._names = {grader.name for grader in graders}
        self._prepare = prepare
        self._with_own = lru_cache(maxsize=1024)(self._prepare_own)
        self.common = []
        for index, grader in enumerate(graders):
            try:
                self.common.append(prepare(grader))
            except ValueError as error:
                raise suite.origin.refuse(("graders", index), str(error)) from None

    def of(self, own: Sequence[object]) -> list[T]:
        """For a case whose `graders` are `own`. Raises Refused, without a place, or ValueError."""
        return self._with_own(encode_spelt(own)) if own else self.common

    def _prepare_own(self, encoded: bytes) -> list[T]:
        data = [expand_grader(grader) for grader in decode_spelt(encoded)]
        graders: list[Grader] = convert(data, list[AnyGrader], Origin(""), ("graders",))
        return self.common + [self._prepare(it) for it in _named(graders, set(self._names))]


def is_left_out(grader: Grader, judging: bool) -> bool:
    """`--no-judge` leaves out whatever asks a model or is paid."""
    return not judging and (grader.is_judge or getattr(grader, "paid", False))
