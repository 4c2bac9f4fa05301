"""An input without what a policy's rules found in it, for a detector's provider or a file."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from truegate.core import jsontext
from truegate.core.jsontext import Json, as_text
from truegate.core.secrets import MASK
from truegate.policy.rules import Rule

# A rule often matches only the start of a token, such as `sk-`, or a private key's first line.
_REST_OF_KEY = r"(?:(?<=KEY-----)|(?<=KEY BLOCK-----))(?s:.*?)(?:-----END [A-Z0-9 ]*-----|\Z)"
_REST_OF_TOKEN = re.compile(rf"{_REST_OF_KEY}|(?:[\w+/=~-]|\.(?=\w))*", re.A)
_LONGEST_ENDING = len("ing")


def masked_input(value: Json, rules: Sequence[Rule], *, keep_words: bool = True) -> Json:
    """The value with a mask over what `rules` matched in it. A tool's name is no secret, and stays.

    With `keep_words`, so does a rule's own phrase of plain words, which a detector needs.
    """
    for rule in rules:
        mask = partial(_masked, rule=rule, is_words=keep_words and rule.is_plain_words)
        if rule.scope == "all_text" or (rule.scope == "raw_json" and isinstance(value, str)):
            value = _in_each_text(value, mask)
        elif rule.scope == "raw_json":
            value = mask(jsontext.encode(value).decode())
            with suppress(ValueError):
                value = jsontext.decode(value, strict=True)
    return value


def _in_each_text(value: Json, mask: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        masked: dict[str, Json] = {}
        for key, item in value.items():
            name = mask(key)
            masked[f"{name} {len(masked)}" if name in masked else name] = _in_each_text(item, mask)
        return masked
    if isinstance(value, list):
        return [_in_each_text(item, mask) for item in value]
    text = as_text(value)
    return value if (masked_text := mask(text)) == text else masked_text


def _masked(text: str, rule: Rule, is_words: bool) -> str:
    pattern, kept, at = rule.compiled(), [], 0
    for start, end in sorted(pattern.spans(text)):
        rest = _REST_OF_TOKEN.match(text, end) if end > at else None
        # The policy's own words are no secret, and a detector needs them.
        if rest and not (is_words and len(rest[0]) <= _LONGEST_ENDING):
            kept.append(text[at : max(start, at)])
            at = rest.end()
    kept.append(text[at:])
    # Found only behind an escape or in another spelling, it has no place that could be masked.
    if not is_words and any(pattern.seek(it) for it in kept):
        return MASK
    return MASK.join(kept)
