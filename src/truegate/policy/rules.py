"""Rules: local, free, and linear in the input. All rules of a scope are one RE2 pass."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, get_args
from unicodedata import normalize

import msgspec
from msgspec import Struct

from truegate.core import jsontext
from truegate.core.errors import Refused
from truegate.core.interfaces import Name
from truegate.core.jsontext import Json
from truegate.core.settings import Origin, Settings, convert
from truegate.matching import translation
from truegate.matching.folding import readings, respelt
from truegate.matching.patterns import Pattern, compile_pattern, other_readings, re2_options
from truegate.policy.inputs import Input, Scope, Unreadable

Source = Literal["policy", "application"]

# Places in an RE2 set of rules.
_OTHER_READINGS, _FIRST_RULE = 1, 2
# White space in a phrase stands for any, except where the phrase must start a line.
_SPACES = re.compile(r"(\A\n\s*)|\s+")


class Rule(Settings, frozen=True, kw_only=True):
    id: Name
    match: Literal["contains", "equals", "regex"]
    pattern: Name
    action: Literal["review", "block"]
    scope: Scope = "all_text"
    case_sensitive: bool = False
    enabled: bool = True
    description: str | None = None

    def __post_init__(self) -> None:
        if self.match == "regex" or "\b" in self.pattern:
            self.compiled()
        if self.pattern.endswith("\n"):
            raise ValueError(
                "the pattern ends with a line break, as a YAML block does, so it would hardly ever "
                "match. Start the block with `|-`, or write `\\n` in a regex."
            )

    @property
    def is_plain_words(self) -> bool:
        return self.match != "regex" and "".join(self.pattern.split()).isalpha()

    def compiled(self) -> Pattern:
        source = self.pattern if self.match == "regex" else self._as_regex()
        return compile_pattern(source, ignore_case=not self.case_sensitive)

    def expression(self) -> str:
        """For an RE2 set. If the rule is `_screened`, it may match more than the rule does."""
        if self.match == "regex":
            return self.compiled().screen()
        return "(?i)" * (not self.case_sensitive) + translation.for_plain_text(self._as_regex())

    def _as_regex(self) -> str:
        # An accent is one character or two, as the editor or the keyboard chose.
        phrase = self.pattern
        spellings = {phrase, normalize("NFC", phrase), normalize("NFD", phrase), respelt(phrase)}
        body = f"(?:{'|'.join(map(_escaped, sorted(filter(None, spellings))))})"
        return rf"\A\s*{body}\s*\z" if self.match == "equals" else body


def _escaped(phrase: str) -> str:
    import re2

    head, *rest = _SPACES.split(phrase)
    gaps = (re2.escape(literal) if literal else r"\s+" for literal in rest[::2])
    return str(re2.escape(head)) + "".join(map(str.__add__, gaps, map(re2.escape, rest[1::2])))


def _screened(rule: Rule) -> bool:
    return rule.match == "regex" and translation.needs_tags(rule.pattern)


class Match(Struct, frozen=True):
    """A rule that matched. What it matched is left out, since that may be a secret."""

    id: str
    action: Literal["review", "block"]
    source: Source


def check_ids(ids: Iterable[str], kind: str) -> None:
    seen = set()
    for name in ids:
        if name in seen:
            raise ValueError(f"two {kind} have the id {name!r}. Rename one.")
        seen.add(name)


class Scanner:
    """Rules, compiled. Threads may share one. Raises ValueError."""

    def __init__(self, rules: Sequence[Rule], source: Source) -> None:
        check_ids((rule.id for rule in rules), "rules")
        self._rules = {Match(rule.id, rule.action, source): rule for rule in rules}
        self._matches = list(self._rules)
        self._exact = {at: rule.compiled() for at, rule in enumerate(rules) if _screened(rule)}
        self._sets: list[tuple[Scope, list[int], Any]] = []
        for scope in get_args(Scope):
            if own := [at for at, rule in enumerate(rules) if rule.enabled and rule.scope == scope]:
                self._sets.append((scope, own, _compile([rules[at] for at in own])))

    def scan(self, given: Input) -> list[Match]:
        """The rules that match, in the order in which they were written."""
        found: set[int] = set()
        for scope, positions, patterns in self._sets:
            for text in given.texts(scope):
                if len(hits := _hits(patterns, text)) == 1:
                    continue
                for reading in readings(text)[1:] if _OTHER_READINGS in hits else ():
                    hits += _hits(patterns, reading)
                for at in (positions[hit - _FIRST_RULE] for hit in hits if hit >= _FIRST_RULE):
                    exact = self._exact.get(at)
                    if at not in found and (not exact or exact.seek(text) is not None):
                        found.add(at)
        return [self._matches[at] for at in sorted(found)]

    def rules_of(self, matches: Iterable[Match]) -> list[Rule]:
        return [self._rules[match] for match in matches if match in self._rules]


def _hits(patterns: Any, text: str) -> list[int]:
    if not (matched := patterns.Match(text.encode())):
        raise Unreadable("RE2 ran out of memory on the input")
    return matched  # type: ignore[no-any-return]


def _compile(rules: Sequence[Rule]) -> Any:
    import re2

    patterns = re2.Set.SearchSet(re2_options())
    try:
        # The binding reports a failed scan as no match. With this first, a good scan has one.
        patterns.Add(r"\A")
        expressions = [rule.expression() for rule in rules]
        for expression in (other_readings(expressions), *expressions):
            patterns.Add(expression)
        patterns.Compile()
    except re2.error:
        raise ValueError("the rules are too large for RE2. Shorten or remove some.") from None
    return patterns


ApplicationRules = Sequence[Rule | Mapping[str, Json]]


def application_scanner(rules: ApplicationRules) -> Scanner:
    """Equal rules are checked and compiled once, however often a caller passes them."""
    try:
        return _application_scanner(jsontext.encode(rules))
    except (TypeError, ValueError) as error:
        raise Refused(f"application_rules: {error}") from None


@lru_cache(maxsize=256)
def _application_scanner(encoded: bytes) -> Scanner:
    rules = convert(msgspec.json.decode(encoded), list[Rule], Origin("application_rules"))
    return Scanner(rules, "application")
