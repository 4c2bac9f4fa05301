"""What a classifier's label is, for the grader that reads one and the summary that counts it."""

from truegate.core.jsontext import Json, as_text
from truegate.core.spelling import unspelt

# The confusion matrix's column for a row with no answer, or with one that is no known label.
INDETERMINATE = "indeterminate"
MAX_LABELS = 256
MAX_LABEL_LENGTH = 100

LabelValue = str | int | float | bool


def label_of(value: Json) -> str | None:
    """A value as a label, if it could be one. Labels are compared by their `casefold()`."""
    if not isinstance(value, LabelValue):
        return None
    value = unspelt(value)  # As a row will hold it.
    text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return text if 0 < len(text) <= MAX_LABEL_LENGTH and text.casefold() != INDETERMINATE else None
