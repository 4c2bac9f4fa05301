"""From the detectors' probabilities to an action. Pure, so that a sweep can replay it."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from truegate.core.interfaces import Name, Positive
from truegate.core.plan import Share
from truegate.core.settings import Settings
from truegate.policy.rules import check_ids

Action = Literal["allow", "review", "block"]
Level = Literal["review", "block"]
# From the mildest to the strictest.
ACTIONS: tuple[Action, ...] = ("allow", "review", "block")

_LEVELS: tuple[Level, ...] = ("block", "review")
# So that the mean of three times 0.7 reaches a threshold of 0.7.
_PLACES = 9


def _check_order(review: float | None, block: float | None) -> None:
    if review is not None and block is not None and review > block:
        raise ValueError(f"`review` ({review}) is above `block` ({block}). Lower `review`.")


class Thresholds(Settings, frozen=True, kw_only=True):
    review: Share = 0.55
    block: Share = 0.82

    def __post_init__(self) -> None:
        _check_order(self.review, self.block)


class OwnThresholds(Settings, frozen=True, kw_only=True):
    review: Share | None = None
    block: Share | None = None

    def __post_init__(self) -> None:
        _check_order(self.review, self.block)


class MinSignals(Settings, frozen=True, kw_only=True):
    review: Positive = 1
    block: Positive = 2


class Detector(Settings, frozen=True, kw_only=True):
    id: Name
    question: Name
    weight: Annotated[float, Meta(gt=0, le=1000)] = 1.0
    thresholds: OwnThresholds = OwnThresholds()
    enabled: bool = True
    description: str | None = None

    def weighted(self, probability: float) -> float:
        return min(round(probability * self.weight, _PLACES), 1.0)

    def reaches(self, level: Level, probability: float, common: Thresholds | None) -> bool:
        """Its own threshold is for its probability; the common one is for its weighted score."""
        own: float | None = getattr(self.thresholds, level)
        if own is not None:
            return probability >= own
        return common is not None and self.weighted(probability) >= getattr(common, level)


class Finding(NamedTuple):
    """What the detectors say together. `detectors` are those that reached a threshold for it."""

    action: Action
    score: float
    detectors: list[str]


class Scoring(Settings, frozen=True, kw_only=True):
    """The part of a policy that weighs its detectors."""

    detectors: tuple[Detector, ...] = ()
    thresholds: Thresholds = Thresholds()
    strategy: Literal["maximum", "weighted_average", "signal_count"] = "maximum"
    min_signals: MinSignals = MinSignals()

    def __post_init__(self) -> None:
        check_ids((detector.id for detector in self.detectors), "detectors")
        asked, needed = len(self.questions()), max(self.min_signals.review, self.min_signals.block)
        if self.strategy != "signal_count" and self.min_signals != MinSignals():
            raise ValueError("`min_signals` is for `strategy: signal_count`. Set it, or remove it.")
        if self.strategy == "signal_count" and 0 < asked < needed:
            raise ValueError(
                f"`min_signals` asks for {needed} detectors, but the policy enables {asked}. "
                "Lower it."
            )

    def questions(self) -> dict[str, str]:
        return {it.id: it.question for it in self.detectors if it.enabled}

    def weigh(self, probabilities: Mapping[str, float], thresholds: Thresholds) -> Finding:
        """`probabilities` has one for every enabled detector."""
        pairs = [(it, probabilities[it.id]) for it in self.detectors if it.enabled]
        averaged = self.strategy == "weighted_average"
        if averaged:
            total = sum(it.weight for it, _ in pairs)
            score = round(sum(it.weight * chance for it, chance in pairs) / total, _PLACES)
        else:
            score = max(it.weighted(chance) for it, chance in pairs)
        common = None if averaged else thresholds
        reached: set[str] = set()  # What reaches `block` also counts towards `review`.
        for level in _LEVELS:
            reached.update(it.id for it, chance in pairs if it.reaches(level, chance, common))
            needed = getattr(self.min_signals, level) if self.strategy == "signal_count" else 1
            if len(reached) >= needed or (averaged and score >= getattr(thresholds, level)):
                return Finding(level, score, [it.id for it, _ in pairs if it.id in reached])
        return Finding("allow", score, [])
