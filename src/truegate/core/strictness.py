"""How two classifiers differ where passing and failing do not show it."""

from msgspec import Struct


class Mistakes(Struct, frozen=True):
    """`count` rows out of `of`, as in a run's summary."""

    count: int
    of: int
    rate: float | None
    interval: tuple[float, float] | None


class Flagging(Struct, frozen=True):
    """The mistakes of one whole run."""

    false_positives: Mistakes
    misses: Mistakes
    confusion: dict[str, dict[str, int]]


class Loosened(Struct, frozen=True):
    """A case that the second run treats more mildly. Trials that differ are joined by `/`."""

    case_id: str
    expected: str
    first: str
    second: str


class Strictness(Struct, frozen=True):
    """`less_strict` counts the paired cases that got a milder label, whether or not they pass.

    Those whose new label is wrong are listed first.
    """

    first: Flagging
    second: Flagging
    less_strict: int
    less_strict_cases: list[Loosened]

    @property
    def misses_more(self) -> bool:
        before, now = self.first.misses.rate, self.second.misses.rate
        return before is not None and now is not None and now > before
