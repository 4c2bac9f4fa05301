"""Users' regular expressions. They mean what they do in Python, and run on RE2 in linear time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from truegate.matching import translation
from truegate.matching.folding import RESPELT_SIGNS, UNCHANGED, composed, one_i, readings, respelt

_MEMORY = 64 * 2**20
_JAVASCRIPT = re.compile(r"/(.+)/([gimsu]{1,5})", re.S)
# A pattern that is found in every one of these is taken to be found in any answer.
_UNLIKE_TEXTS = ("", " ", "a", "Z", "7", "?", "\u4e2d", "Two lines,\nof 5 words.\n")
# What RE2's complaint holds, and the form that works.
_HINTS = {
    r"\\Z": "Write `\\z` for the end of the text.",
    r"repetition size": "A count goes up to 1000. Write `x{1,2000}` as `x{1,1000}x{0,1000}`.",
    r"\(\?<?[=!]|: \(\?<$": "Look-around cannot be had in linear time. Match the neighbour too, "
    "or split the check in two and negate one.",
    r"\\[1-9]|\(\?P=?$": "Back-references cannot be had in linear time. Use a python grader.",
    r"\(\?>|[*+?}]\+$": "Nothing backtracks here, so write it without `?>` or the second `+`.",
    r"\(\?[a-zA-Z#]": "The flags are i, m and s. Write it without others, and without comments.",
    r"too large": "Shorten it, or lower its counts.",
}


class Pattern:
    """A compiled pattern. Threads may share one. Raises ValueError."""

    def __init__(self, source: str, *, ignore_case: bool) -> None:
        if "\b" in source:
            raise ValueError(
                "the pattern holds a backspace, which is what `\\b` means between double quotes, "
                "so it would hardly ever match. Use single quotes, or write `\\\\b`."
            )
        self.source = source
        self._ignore_case = ignore_case
        self._one_i = ignore_case or source.startswith("(?i")
        self._normal = self._prepared(source)
        self._plain = self._compile(translation.for_plain_text(self._normal))
        self._tagged = None
        if translation.needs_tags(source):
            self._tagged = self._compile(translation.for_tagged_text(self._normal))
        self._others = [*self._other_meanings()]

    def find(self, text: str) -> str | None:
        """What matches first, as Python would find it. For a pattern that is required."""
        text = self._prepared(text)
        if self._tagged and not text.isascii():
            found = self._tagged.search(translation.tagged(text))
            return found and translation.untagged(found[1])
        found = self._plain.search(text)
        return found and found[0]  # type: ignore[no-any-return]

    def seek(self, text: str) -> str | None:
        """What matches in any reading of the text or the pattern. For one that is forbidden."""
        for reading in readings(text):
            if (found := self.find(reading)) is not None:
                return found
            for other in self._others:
                if match := other.search(reading):
                    return str(match[0])
        return None

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Where it matches the text as it is written. `seek` may find more."""
        for compiled in (self._plain, *self._others):
            yield from (found.span() for found in compiled.finditer(text))

    def screen(self) -> str:
        """An RE2 expression that matches some reading of every text in which `seek` finds this."""
        meanings = [translation.for_screening(self._normal), *(it.pattern for it in self._others)]
        return "(?i)" * self._ignore_case + "|".join(f"(?:{it})" for it in meanings)

    def _prepared(self, text: str) -> str:
        return one_i(composed(text)) if self._one_i else composed(text)

    def _other_meanings(self) -> Iterator[Any]:
        """As RE2 itself reads it, in plain typography, and as JavaScript does."""
        meanings = [self.source, translation.for_plain_text(_respelt_literals(self.source))]
        if found := _JAVASCRIPT.fullmatch(self.source):
            meanings.append(f"(?{re.sub('[gu]', '', found[2])}:{found[1]})")
        for meaning in dict.fromkeys(meanings):
            if meaning != self._plain.pattern or self._tagged or self._normal != self.source:
                with suppress(ValueError):
                    self._compile(f"(?:{meaning})")  # As `screen` will write it.
                    yield self._compile(meaning)

    def _compile(self, expression: str) -> Any:
        import re2

        try:
            return re2.compile(expression, re2_options(ignore_case=self._ignore_case))
        except re2.error as error:
            problem = error.args[0].decode(errors="replace")
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, problem))
        hint = next(hints, "Correct it.")
        raise ValueError(f"the pattern {self.source!r} is not valid RE2 ({problem}). {hint}")


def re2_options(*, ignore_case: bool = False) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.max_mem = _MEMORY
    options.case_sensitive = not ignore_case
    return options


def other_readings(expressions: Iterable[str]) -> str:
    """An RE2 expression for the texts in which one of these may match only another reading.

    Making those readings takes several times as long as matching, and most texts need none.
    """
    import re2

    pieces = re2.Set.FullMatchSet(re2_options())
    for atom in {atom for expression in expressions for atom in translation.atoms(expression)}:
        pieces.Add(atom)
    pieces.Add("(?s:.)")
    pieces.Compile()
    harmless = (it for it in RESPELT_SIGNS if {*pieces.Match(respelt(it))} <= {*pieces.Match(it)})
    return rf"[^\x00-\x5b\x5d-\x7f{UNCHANGED}{''.join(harmless)}]"


def _respelt_literals(source: str) -> str:
    """The pattern with a plain apostrophe for a curly one, and so on. Its classes stay."""

    def plain(found: re.Match[str]) -> str:
        spelling = respelt(found[1]) if found[1] else found[0]
        return found[0] if spelling == found[0] else f"(?:\\Q{spelling}\\E)"

    return re.sub(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|([^\x00-\x7f])", plain, source, flags=re.S)


@lru_cache(maxsize=1024)
def compile_pattern(source: str, *, ignore_case: bool = False) -> Pattern:
    return Pattern(source, ignore_case=ignore_case)


@lru_cache(maxsize=1024)
def grading_pattern(source: str, *, ignore_case: bool, forbidden: bool) -> Pattern:
    """A grader's pattern, or ValueError if it could not tell answers apart."""
    if found := _JAVASCRIPT.fullmatch(source):
        flags = re.sub("[gu]", "", found[2])
        raise ValueError(
            f"the pattern {source!r} is written for JavaScript, and would need its slashes in the "
            f"answer. Write {f'(?{flags})' * bool(flags)}{found[1]}, or `\\/` for a real slash."
        )
    if forbidden and source.endswith("\n") and source.strip():
        raise ValueError(
            "the pattern ends with a line break, as a YAML block does, so it would hardly ever "
            "match. Start the block with `|-`, or write `\\n` between single quotes."
        )
    pattern = compile_pattern(source, ignore_case=ignore_case)
    if all(pattern.find(text) is not None for text in _UNLIKE_TEXTS):
        raise ValueError(f"every answer matches the pattern {source!r}. Narrow it.")
    return pattern
