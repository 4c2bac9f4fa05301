"""Settings of any grader that look like a check and are none."""

import re

from truegate.core.interfaces import Grader
from truegate.core.jsontext import leaves
from truegate.core.paths import check_path
from truegate.core.records import Case

_TEXT_SETTINGS = (
    "value",
    "required",
    "forbidden",
    "patterns",
    "forbidden_patterns",
    "rubric",
    "criteria",
)
_PLACEHOLDER = re.compile(r"\{\{-?\s*(?:(?:record|vars)\.)?(\w+)[^{}]*\}\}")


def check_settings(grader: Grader) -> None:
    """Raises ValueError."""
    for name in ("output", "field"):
        if path := getattr(grader, name, None):
            check_path(path, name)
    if grader.fenced and grader.negate:
        raise ValueError("what is forbidden is sought in the whole answer. Remove `fenced`.")
    if re.fullmatch(r"file://\S+\s*", getattr(grader, "rubric", None) or ""):
        raise ValueError(
            "the judge would be sent that address as its rubric. Write the rubric here."
        )


def placeholders(grader: Grader) -> dict[str, str]:
    """What its texts write as `{{ name }}`, by name. A grader's settings are no templates."""
    settings = (getattr(grader, name, None) for name in _TEXT_SETTINGS)
    texts = leaves([list(it) if isinstance(it, tuple) else it for it in settings])
    return {found[1]: found[0] for text in texts for found in _PLACEHOLDER.finditer(str(text))}


def check_placeholders(written: dict[str, str], case: Case) -> None:
    """Raise ValueError if the case has what a placeholder names. Else it may be meant as text."""
    for name, text in written.items():
        if name in case.source or name in ("input", "expected"):
            raise ValueError(
                f"{text} is not filled in, but taken as text. To use each case's {name!r}, give "
                f"the grader `field: {name}` in its place."
            )
