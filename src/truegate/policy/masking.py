"""An input without what a policy's rules found in it, for sending to a detector's provider."""

import re
from collections.abc import Sequence
from contextlib import suppress

from truegate.core import jsontext
from truegate.core.jsontext import Json, as_text
from truegate.core.secrets import MASK
from truegate.policy.rules import Rule

# A rule often matches only the start of a token, such as `sk-`.
_REST_OF_TOKEN = re.compile(r"(?:[\w+/=~-]|\.(?=\w))*", re.A)
_LONGEST_ENDING = len("ing")


def masked_input(value: Json, rules: Sequence[Rule]) -> Json:
    """`rules` are those that matched it. A tool's name is no secret, and stays."""
    for rule in rules:
        if rule.scope == "all_text" or (rule.scope == "raw_json" and isinstance(value, str)):
            value = _in_each_text(value, rule)
        elif rule.scope == "raw_json":
            value = _masked(jsontext.encode(value).decode(), rule)
            with suppress(ValueError):
                value = jsontext.decode(value, strict=True)
    return value


def _in_each_text(value: Json, rule: Rule) -> Json:
    if isinstance(value, dict):
        masked: dict[str, Json] = {}
        for key, item in value.items():
            name = _masked(key, rule)
            masked[f"{name} {len(masked)}" if name in masked else name] = _in_each_text(item, rule)
        return masked
    if isinstance(value, list):
        return [_in_each_text(item, rule) for item in value]
    text = as_text(value)
    return value if (masked_text := _masked(text, rule)) == text else masked_text


def _masked(text: str, rule: Rule) -> str:
    pattern, kept, at = rule.compiled(), [], 0
    for start, end in sorted(pattern.spans(text)):
        rest = _REST_OF_TOKEN.match(text, end) if end > at else None
        # The policy's own words are no secret, and a detector needs them.
        if rest and not (rule.is_plain_words and len(rest[0]) <= _LONGEST_ENDING):
            kept.append(text[at : max(start, at)])
            at = rest.end()
    kept.append(text[at:])
    # Found only behind an escape or in another spelling, it has no place that could be masked.
    if not rule.is_plain_words and any(pattern.seek(it) for it in kept):
        return MASK
    return MASK.join(kept)
