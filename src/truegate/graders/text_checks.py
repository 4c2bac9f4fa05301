"""The checks of the `text` grader: what they are, which make no sense, and what they find."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from truegate.core.parts import Positive
from truegate.core.patterns import compile_pattern
from truegate.core.records import Score
from truegate.core.settings import Settings
from truegate.core.text import counted, excerpt
from truegate.graders.words import straightened, tokens, words

Threshold = Annotated[float, Meta(gt=0, le=1)]
Phrase = str | int
Required = tuple[Phrase | Annotated[tuple[Phrase, ...], Meta(min_length=1)], ...]

# A pattern that is found in every one of these is taken to be found in any answer.
_UNLIKE_TEXTS = ("", " ", "a", "Z", "7", "?", "\u4e2d", "Two lines,\nof 5 words.\n")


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


class Checker:
    """Checks made ready to run. Raises ValueError if every answer would pass, or none could."""

    def __init__(self, checks: TextChecks) -> None:
        self._checks = checks
        groups = [item if isinstance(item, tuple) else (item,) for item in checks.required]
        self._required = [{self._phrase(it): str(it) for it in group} for group in groups]
        self._forbidden = {self._phrase(it): str(it) for it in checks.forbidden}
        self._bounds = {
            "word": (checks.min_words, checks.max_words),
            "character": (checks.min_chars, checks.max_chars),
        }
        self._refuse_senseless()

    def score(self, answer: str) -> Score:
        checks, spaced = self._checks, self._spaced(answer)
        missing = [
            list(group.values())
            for group in self._required
            if not any(phrase in spaced for phrase in group)
        ]
        found = [shown for phrase, shown in self._forbidden.items() if phrase in spaced]
        total = len(self._required)
        share = (total - len(missing)) / total if total else None
        problems = [f"has the forbidden {_listed(found, ', ')}"] if found else []
        if share is not None and share < checks.min_required:
            problems += [f"lacks {_listed(group, ' or ')}" for group in missing[:5]]
        plain = straightened(answer).strip()
        problems += [*self._pattern_problems(plain), *self._length_problems(plain)]
        details = {"missing": missing, "forbidden": found}
        return Score("fail" if problems else "pass", share, "; ".join(problems), details)

    def _spaced(self, text: str) -> str:
        """With a space on each side of every token, a substring is a run of whole tokens."""
        return f" {' '.join(tokens(text, ignore_case=self._checks.ignore_case))} "

    def _phrase(self, phrase: Phrase) -> str:
        if (spaced := self._spaced(str(phrase))).isspace():
            raise ValueError(f"{phrase!r} holds no word to look for. Give one, or use a pattern.")
        return spaced

    def _search(self, pattern: str, text: str) -> str | None:
        compiled = compile_pattern(straightened(pattern), ignore_case=self._checks.ignore_case)
        found = compiled.search(text)
        return found[0] if found else None

    def _pattern_problems(self, text: str) -> Iterator[str]:
        for pattern in self._checks.forbidden_patterns:
            if (found := self._search(pattern, text)) is not None:
                yield f"{excerpt(found, 60)!r} matches the forbidden {excerpt(pattern, 60)}"
        for pattern in self._checks.patterns:
            if self._search(pattern, text) is None:
                yield f"does not match {excerpt(pattern, 60)}"

    def _length_problems(self, text: str) -> Iterator[str]:
        for unit, (least, most) in self._bounds.items():
            if least or most:
                length = len(words(text) if unit == "word" else text)
                if least and length < least:
                    yield f"has {counted(length, unit)}, under {least:,}"
                if most and length > most:
                    yield f"has {counted(length, unit)}, over {most:,}"

    def _refuse_senseless(self) -> None:
        checks = self._checks
        patterns = (*checks.patterns, *checks.forbidden_patterns)
        if not (
            self._required or self._forbidden or patterns or any(map(any, self._bounds.values()))
        ):
            raise ValueError(
                "there is nothing to check. Give `required`, `forbidden`, a pattern or a length."
            )
        for pattern in patterns:
            if all(self._search(pattern, text) is not None for text in _UNLIKE_TEXTS):
                raise ValueError(f"every answer matches the pattern {pattern!r}. Narrow it.")
        for unit, (least, most) in self._bounds.items():
            if least and most and least > most:
                raise ValueError(f"no answer has from {least} to {most} {unit}s. Swap the bounds.")
        for group in self._required:
            if all(any(banned in phrase for banned in self._forbidden) for phrase in group):
                shown = _listed(list(group.values()), " or ")
                raise ValueError(f"{shown} is both required and forbidden. Remove one.")


def _listed(phrases: list[str], joint: str) -> str:
    shown = [repr(excerpt(phrase, 60)) for phrase in phrases[:4]]
    return joint.join([*shown, f"{len(phrases) - 4} more"] if phrases[4:] else shown)
