"""A golden: what a right answer to a case holds, and what it must not."""

import re
from typing import NamedTuple

from truegate.core import jsontext
from truegate.core.cells import structured, value_at
from truegate.core.jsontext import MISSING, Json, as_text, unpacked
from truegate.core.records import Case
from truegate.core.text import excerpt
from truegate.graders.expectation import SHARED_KEYS, check_shared_keys

# The keys of a golden that a flat record may have beside its `expected`.
BESIDE = ("key_facts", "keyFacts", "avoid")


class Golden(NamedTuple):
    answer: str = ""
    key_facts: tuple[str, ...] = ()
    avoid: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def text(self) -> str:
        """As the judge reads it. Empty if the golden is."""
        sections = [f"Reference answer:\n{self.answer}"] if self.answer else []
        lists = {"Key facts": self.key_facts, "Avoid": self.avoid, "Notes": self.notes}
        for title, items in lists.items():
            if items:
                sections.append("\n- ".join([f"{title}:", *items]))
        return "\n\n".join(sections)


def read_golden(value: Json) -> Golden:
    """From a mapping or plain text, or ValueError. Nothing gives an empty golden."""
    if isinstance(value, str) and _meant_as_mapping(value):
        try:
            value = jsontext.decode(value)
        except ValueError as error:
            raise ValueError(f"the golden is not valid JSON: {error}. Correct it.") from None
    if isinstance(value, list):
        raise ValueError(
            "a golden is text or a mapping, not a list. If an answer must hold every item, "
            "write {key_facts: [...]}."
        )
    if not isinstance(value, dict):
        return Golden(_text(value))
    check_shared_keys(value)
    if "key_facts" in value and "keyFacts" in value:
        raise ValueError("the golden has both `key_facts` and `keyFacts`. Keep one.")
    return Golden(
        _text(value.get("answer")),
        _items(value, "keyFacts" if "keyFacts" in value else "key_facts"),
        _items(value, "avoid"),
        _items(value, "notes"),
    )


def golden_of(case: Case) -> Golden:
    """Its `expected`, with the facts and the avoid list that a flat record has beside it.

    Left out, they would be checks that the case's author wrote and nobody made.
    """
    inner = read_golden(case.expected)
    beside = {key: value_at(case, key) for key in BESIDE}
    outer = read_golden({key: structured(it) for key, it in beside.items() if it is not MISSING})
    return inner._replace(
        key_facts=inner.key_facts + outer.key_facts, avoid=inner.avoid + outer.avoid
    )


def _meant_as_mapping(text: str) -> bool:
    """A table's cell may hold a golden as JSON. Other JSON is a reference answer as it stands."""
    from difflib import get_close_matches

    if not text.lstrip().startswith("{"):
        return False
    parsed = unpacked(text)
    keys = parsed if isinstance(parsed, dict) else re.findall(r"(\w++)['\"]?\s*+:", text[:1000])
    return any(get_close_matches(key, SHARED_KEYS, cutoff=0.8) for key in keys)


def _text(value: Json) -> str:
    return "" if value is None else as_text(value).strip()


def _items(golden: dict[str, Json], key: str) -> tuple[str, ...]:
    items = golden[key] if isinstance(golden.get(key), list) else [golden.get(key)]
    for item in items:
        if isinstance(item, dict | list):
            raise ValueError(
                f"the golden's `{key}` is a list of texts, but holds {excerpt(as_text(item))}. "
                "Put quotes around an item that has a colon."
            )
    return tuple(filter(None, map(_text, items)))
