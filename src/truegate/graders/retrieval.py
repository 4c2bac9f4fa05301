"""Whether a search found what it should and little else, and how well it ranked it."""

from collections.abc import Iterator
from typing import NamedTuple

from truegate.core.cells import structured
from truegate.core.interfaces import Name, Positive
from truegate.core.jsontext import Json, as_text, unpacked
from truegate.core.paths import lookup
from truegate.core.plan import Share
from truegate.core.records import Outcome, Score
from truegate.core.scores import ONLY_SCORED
from truegate.core.text import counted, excerpt, percent
from truegate.graders.reference import ReferenceGrader
from truegate.graders.text_checks import Threshold
from truegate.matching.folding import composed
from truegate.stats.ranking import Measure, measure

Kinds = dict[str, list[str]]
# By kind, the gain of each item that is expected.
Gains = dict[str, dict[str, float]]

# The one kind of an expectation that is a bare list.
_ITEMS = "items"
_MOST_LISTED = 20


class Tally(NamedTuple):
    """A duplicate counts as returned, and never as a hit. A rate of nothing is 1."""

    hits: int
    returned: int
    expected: int

    def rates(self) -> dict[str, float]:
        both = self.returned + self.expected
        return {
            "precision": self.hits / self.returned if self.returned else float(not self.expected),
            "recall": self.hits / self.expected if self.expected else 1.0,
            "f1": 2 * self.hits / both if both else 1.0,
        }


class Retrieval(ReferenceGrader, tag="retrieval", frozen=True, kw_only=True):
    """Each kind must meet every threshold. With `k`, only the first `k` of each list count.

    With a `metric`, that is its score, and only the thresholds that are written hold. If it is
    `graded`, what is expected maps each item to its gain.
    """

    min_precision: Share | None = None
    min_recall: Share | None = None
    min_f1: Share | None = None
    k: Positive | None = None
    key: Name | None = None

    metric: Measure | None = None
    min: Threshold | None = None
    graded: bool = False

    def __post_init__(self) -> None:
        if self.min and not self.metric:
            raise ValueError("`min` is a threshold on the `metric`. Name one, such as mrr.")
        if not (self.metric or any(self._thresholds().values())):
            raise ValueError("every answer meets thresholds of 0. Raise one, or remove them.")
        if self.only_scores and self.negate:
            raise ValueError("a number cannot be negated. Give the grader `min`.")
        super().__post_init__()

    @property
    def scores(self) -> bool:
        return True

    @property
    def only_scores(self) -> bool:
        return bool(self.metric) and not (self.min or any(self._thresholds().values()))

    def reference(self, value: Json) -> Gains:
        value = structured(value)
        if self.graded:
            return {_ITEMS: self._gains(value)}
        if (
            self.metric
            and isinstance(value, dict)
            and not any(isinstance(it, list) for it in value.values())
        ):
            raise ValueError(
                "a mapping is expected. If it has each item's gain, add `graded: true`."
            )
        if self.metric and isinstance(value, dict) and len(value) > 1:
            raise ValueError("a `metric` is of one ranking. Name one kind with `field`.")
        given = value if isinstance(value, dict) else {_ITEMS: value}
        if not given:
            raise ValueError("no kind is expected. Write a list, or such as {files: [app.py]}.")
        kinds = {}
        for kind, items in given.items():
            try:
                names = self._names(items if isinstance(items, list) else [items], kind)
            except ValueError as error:
                raise ValueError(f"in what is expected, {error}. Correct it.") from None
            if not all(names):
                raise ValueError(f"an expected item of {kind!r} is empty. Remove it.")
            kinds[kind] = dict.fromkeys(names, 1.0)
            self._check_reachable(kind, len(kinds[kind]))
        return kinds

    def _gains(self, value: Json) -> dict[str, float]:
        gains = value if isinstance(value, dict) else {}
        if not gains or not all(map(_is_a_number, gains.values())):
            raise ValueError("`graded` needs each item's gain, such as {doc-1: 3, doc-2: 1}.")
        relevant = {_name(item): float(gain) for item, gain in gains.items() if gain > 0}
        self._check_reachable(_ITEMS, len(relevant))
        return relevant

    def compare(self, outcome: Outcome, reference: Gains) -> Score:
        try:
            answer = self._read(outcome.output, reference)
        except ValueError as error:
            return Score("fail", 0.0, f"the answer cannot be read: {error}")
        tallies, problems, details = [], [], {}
        for kind, expected in reference.items():
            returned = answer[kind][: self.k]
            wanted, found = set(expected), dict.fromkeys(returned)
            missing = [name for name in expected if name not in found]
            extra = [name for name in found if name not in wanted]
            tally = Tally(len(expected) - len(missing), len(returned), len(expected))
            tallies.append(tally)
            details[kind] = tally.rates() | {
                "missing": missing[:_MOST_LISTED],
                "unexpected": [excerpt(name, 200) for name in extra[:_MOST_LISTED]],
                "duplicates": len(returned) - len(found),
            }
            if shortfalls := list(self._shortfalls(tally)):
                evidence = _evidence(missing, extra, len(returned) - len(found))
                problems.append(f"{kind}: {', '.join(shortfalls)} ({evidence})")
        if self.metric:
            ((kind, gains),) = reference.items()
            value = measure(self.metric, answer[kind], gains, self.k)
            return self._measured(value, problems, missing[:_MOST_LISTED])
        overall = Tally(*map(sum, zip(*tallies, strict=True))).rates()
        return Score(
            "fail" if problems else "pass",
            overall["recall" if self.k else "f1"],
            "; ".join(problems),
            overall | {"k": self.k, "kinds": details},
        )

    def _measured(self, value: float, problems: list[str], missing: list[str]) -> Score:
        found = f"{self.metric}{f' at {self.k}' if self.k else ''} is {value:.4g}"
        if self.min and round(value, 12) < self.min:
            problems = [f"{found}, under {self.min:g}", *problems]
        details = {"missing": missing} | ({ONLY_SCORED: True} if self.only_scores else {})
        return Score("fail" if problems else "pass", value, "; ".join(problems) or found, details)

    def _thresholds(self) -> dict[str, float]:
        """By default everything is found, and at least half of what is returned is wanted.

        `min_f1` weighs the two in place of that, and `k` already bounds what is returned.
        """
        recall, precision = (
            (0.0, 0.0) if self.min_f1 or self.metric else (1.0, 0.0 if self.k else 0.5)
        )
        return {
            "precision": precision if self.min_precision is None else self.min_precision,
            "recall": recall if self.min_recall is None else self.min_recall,
            "f1": self.min_f1 or 0.0,
        }

    def _shortfalls(self, tally: Tally) -> Iterator[str]:
        if tally.returned and not tally.expected and not self.metric:
            yield "none was expected"
            return
        rates, at = tally.rates(), f" at {self.k}" if self.k else ""
        for name, least in self._thresholds().items():
            if rates[name] < least:
                yield f"{name}{at} {percent(rates[name])} is under {percent(least)}"

    def _check_reachable(self, kind: str, expected: int) -> None:
        best = min(expected, self.k or expected)
        if any(self._shortfalls(Tally(best, best, expected))):
            raise ValueError(
                f"{expected} items of {kind!r} are expected, so the first {self.k} of an answer "
                "cannot meet the thresholds. Raise `k`, or lower them."
            )

    def _read(self, output: Json, reference: Gains) -> Kinds:
        output = unpacked(output)
        if self.metric and isinstance(output, dict) and all(map(_is_a_number, output.values())):
            # As trec_eval ranks: by score, and then by id, both falling.
            output = [item for _, item in sorted(zip(output.values(), output, strict=True))][::-1]
        if isinstance(output, list) and len(reference) == 1:
            output = dict.fromkeys(reference, output)
        if not isinstance(output, dict) or output.keys().isdisjoint(reference):
            shape = f"a mapping with a list under {', '.join(map(repr, reference))}"
            shape = "a list" if list(reference) == [_ITEMS] else shape
            raise ValueError(f"{excerpt(as_text(output), 60)!r} is not {shape}")
        return {kind: self._names(output.get(kind, []), kind) for kind in reference}

    def _names(self, items: Json, kind: str) -> list[str]:
        if not isinstance(items, list):
            raise ValueError(f"{kind!r} is {excerpt(as_text(items), 60)!r}, not a list")
        names = []
        for item in items:
            name = lookup(item, self.key or "id") if isinstance(item, dict) else item
            if not isinstance(name, str | int) or isinstance(name, bool):
                raise ValueError(
                    f"the item {excerpt(as_text(item), 60)} of {kind!r} is not text, a whole "
                    "number, or a mapping that has one at the grader's `key`"
                )
            names.append(_name(name))
        return names


def _name(item: Json) -> str:
    return composed(as_text(item)).strip()


def _is_a_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100


def _evidence(missing: list[str], extra: list[str], duplicates: int) -> str:
    parts = [
        f"{title} {', '.join(repr(excerpt(name, 60)) for name in names[:3])}"
        + (f" and {len(names) - 3:,} more" if names[3:] else "")
        for title, names in (("missing", missing), ("unexpected", extra))
        if names
    ]
    return "; ".join([*parts, counted(duplicates, "duplicate")] if duplicates else parts)
