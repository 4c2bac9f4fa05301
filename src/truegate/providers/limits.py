"""What a reply's headers say of a provider's rate limits, and of when to come back."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from multidict import istr

from truegate.core.interfaces import Limit

Headers = Mapping[str, str]

# By the header that says what remains: what the limit counts, and its two other headers.
_LIMITS = {
    pattern.format(part="remaining", of=of): (
        of,
        pattern.format(part="limit", of=of),
        pattern.format(part="reset", of=of),
    )
    for pattern, kinds in {
        "x-ratelimit-{part}": ["requests"],
        "x-ratelimit-{part}-{of}": ["requests", "tokens"],
        "anthropic-ratelimit-{of}-{part}": ["requests", "tokens", "input-tokens", "output-tokens"],
    }.items()
    for of in kinds
}
# A reply that states any limit has one of these.
_SIGNS = [istr(name) for name, (counts, *_) in _LIMITS.items() if counts in ("requests", "tokens")]
_NUMBER = r"\d{1,15}(?:\.\d{1,15})?"
_SPAN = re.compile(rf"({_NUMBER})(ms|[dhms])", re.A)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
# The two clocks are taken to agree unless they differ by more than a `Date` can show.
_SKEW_SECONDS = 2


def read_limits(headers: Headers) -> list[Limit]:
    if not any(map(headers.__contains__, _SIGNS)):
        return []
    limits = []
    for name, (counts, size_name, reset_name) in _LIMITS.items():
        if (remains := _number(headers.get(name))) is not None:
            size = _number(headers.get(size_name))
            seconds = _until(headers.get(reset_name, ""), headers)
            if size and remains <= size and seconds is not None:
                limits.append(Limit(counts, size, remains, seconds))
    return limits


def retry_after(headers: Headers) -> float | None:
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (seconds := _number(header := headers.get("retry-after", ""))) is not None:
        return seconds
    when = _http_date(header)
    return None if when is None else max(when - time.time(), 0)


def duration(text: str) -> float | None:
    """In seconds, from such as `6m0s`, `20ms` or `1.5`."""
    if (spans := _SPAN.findall(text)) and not _SPAN.sub("", text).strip():
        return sum(float(number) * _SECONDS[unit] for number, unit in spans)
    return _number(text)


def _until(reset: str, headers: Headers) -> float | None:
    """A reset is a duration, or a time: in RFC 3339, or in seconds or milliseconds since 1970."""
    when = duration(reset)
    if when is None:
        with suppress(ValueError, OverflowError):
            when = datetime.fromisoformat(reset).timestamp()
    if when is None or when < 10**9:
        return when
    now, theirs = time.time(), _http_date(headers.get("date", ""))
    now = theirs if theirs and abs(theirs - now) > _SKEW_SECONDS else now
    return max((when / 1000 if when > 10**12 else when) - now, 0)


def _number(text: str | None) -> float | None:
    return float(text) if text and re.fullmatch(_NUMBER, text.strip(), re.A) else None


def _http_date(text: str) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return None
