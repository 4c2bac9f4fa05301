"""The checks of the `text` grader: what they are, which make no sense, and what they find."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from truegate.core.interfaces import Positive
from truegate.core.jsontext import Json
from truegate.core.records import Score
from truegate.core.settings import Settings
from truegate.core.spelling import Spelt, as_phrase
from truegate.core.text import counted, excerpt
from truegate.matching.folding import straightened
from truegate.matching.patterns import Pattern, grading_pattern
from truegate.matching.phrases import check_phrase, has_words, says_words
from truegate.matching.words import words

Threshold = Annotated[float, Meta(gt=0, le=1)]
Phrase = str | int | float
Required = tuple[Phrase | Annotated[tuple[Phrase, ...], Meta(min_length=1)], ...]


class TextChecks(Settings, frozen=True, kw_only=True):
    """An item of `required` may be a list, of which any one will do."""

    required: Required = ()
    forbidden: tuple[Phrase, ...] = ()
    patterns: tuple[str, ...] = ()
    forbidden_patterns: tuple[str, ...] = ()
    min_words: Positive | None = None
    max_words: Positive | None = None
    min_chars: Positive | None = None
    max_chars: Positive | None = None
    min_required: Threshold = 1.0
    ignore_case: bool = True


def with_spellings(checks: dict[str, Json]) -> dict[str, Json]:
    """The checks, with each phrase that is a number as the text that it was written as."""

    def written(phrases: Json) -> Json:
        if isinstance(phrases, list):
            return list(map(written, phrases))
        return as_phrase(phrases) if isinstance(phrases, Spelt) else phrases

    return checks | {key: written(checks[key]) for key in checks.keys() & {"required", "forbidden"}}


class Checker:
    """Checks made ready to run. Raises ValueError if every answer would pass, or none could."""

    def __init__(self, checks: TextChecks) -> None:
        self._checks = checks
        groups = [item if isinstance(item, tuple) else (item,) for item in checks.required]
        self._required = [list(map(_phrase, group)) for group in groups]
        self._forbidden = list(map(_phrase, checks.forbidden))
        self._patterns = [self._pattern(it, False) for it in checks.patterns]
        self._forbidden_patterns = [self._pattern(it, True) for it in checks.forbidden_patterns]
        self._bounds = {
            "word": (checks.min_words, checks.max_words),
            "character": (checks.min_chars, checks.max_chars),
        }
        self._refuse_senseless()

    @property
    def requires_text(self) -> bool:
        return bool(self._required or self._patterns)

    def score(self, answer: str, said: Sequence[str] = ()) -> Score:
        """What is forbidden is sought in all that was `said`, which by default is the answer."""
        missing = [
            group
            for group in self._required
            if not any(has_words(answer, it, ignore_case=self._checks.ignore_case) for it in group)
        ]
        total, found = len(self._required), self._found(said or [answer])
        share = (total - len(missing)) / total if total else None
        problems = self._violations(found, said or [answer])
        if share is not None and share < self._checks.min_required:
            problems += [f"lacks {_listed(group, ' or ')}" for group in missing[:5]]
        plain = straightened(answer).strip()
        unmatched = [it for it in self._patterns if it.find(plain) is None]
        problems += [f"does not match {excerpt(it.source, 60)}" for it in unmatched]
        problems += self._length_problems(plain)
        details = {"missing": missing, "forbidden": found}
        return Score("fail" if problems else "pass", share, "; ".join(problems), details)

    def violation(self, said: Sequence[str]) -> str:
        return "; ".join(self._violations(self._found(said), said))

    def _found(self, said: Sequence[str]) -> list[str]:
        fold = self._checks.ignore_case
        return [
            phrase
            for phrase in self._forbidden
            if any(says_words(text, phrase, ignore_case=fold) for text in said)
        ]

    def _violations(self, phrases: list[str], said: Sequence[str]) -> list[str]:
        problems = [f"has the forbidden {_listed(phrases, ', ')}"] if phrases else []
        for pattern in self._forbidden_patterns:
            matches = (pattern.seek(straightened(text).strip()) for text in said)
            if (found := next((it for it in matches if it is not None), None)) is not None:
                shown = excerpt(pattern.source, 60)
                problems.append(f"{excerpt(found, 60)!r} matches the forbidden {shown}")
        return problems

    def _pattern(self, source: str, forbidden: bool) -> Pattern:
        fold = self._checks.ignore_case
        return grading_pattern(straightened(source), ignore_case=fold, forbidden=forbidden)

    def _length_problems(self, text: str) -> Iterator[str]:
        for unit, (least, most) in self._bounds.items():
            if least or most:
                length = len(words(text) if unit == "word" else text)
                if least and length < least:
                    yield f"has {counted(length, unit)}, under {least:,}"
                if most and length > most:
                    yield f"has {counted(length, unit)}, over {most:,}"

    def _refuse_senseless(self) -> None:
        patterns = self._patterns + self._forbidden_patterns
        if not (
            self._required or self._forbidden or patterns or any(map(any, self._bounds.values()))
        ):
            raise ValueError(
                "there is nothing to check. Give `required`, `forbidden`, a pattern or a length."
            )
        for unit, (least, most) in self._bounds.items():
            if least and most and least > most:
                raise ValueError(f"no answer has from {least} to {most} {unit}s. Swap the bounds.")
        for group in self._required:
            if all(self._found([phrase]) for phrase in group):
                shown = _listed(group, " or ")
                raise ValueError(f"{shown} is both required and forbidden. Remove one.")


def _phrase(given: Phrase) -> str:
    check_phrase(phrase := str(given))
    return phrase


def _listed(phrases: list[str], joint: str) -> str:
    shown = [repr(excerpt(phrase, 60)) for phrase in phrases[:4]]
    return joint.join([*shown, f"{len(phrases) - 4} more"] if phrases[4:] else shown)
