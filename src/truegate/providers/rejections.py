"""Why a model's API turned a request away, from its status and its error. It bills for none."""

import re

from truegate.core.errors import Rejection
from truegate.core.jsontext import Json, as_text
from truegate.providers.limits import duration

# Gemini words a limit for the minute as a quota too, so that word alone shows nothing.
_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|billing_not_active|spend_limit|billing_error"
    r"|credit balance is too low|reached your specified (workspace )?API usage limits"
    r"|insufficient (balance|credits)|used all available credits"
    r'|"quota(Id|_limit)": ?"[^"]*PerDay',
    re.I,
)
_OVERLOADED = re.compile(r'overloaded|slow_down|"UNAVAILABLE"|capacity|loading model', re.I)
_RATE_LIMITED = ("429", "rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED")
_BUSY = ("529", "overloaded_error", "server_is_overloaded", "slow_down", "UNAVAILABLE")
_RETRY_DELAY = re.compile(r'"retryDelay": ?"([^"]{1,30})"')
_WANTS_THE_NEW_LIMIT = re.compile(r"max_tokens.{0,200}?use\W+max_completion_tokens", re.I)


def own_words(error: Json) -> str:
    """Of an error, what the provider itself says. The rest may echo the request."""
    if isinstance(error, list) and error:
        return own_words(error[0])
    if not isinstance(error, dict):
        return as_text(error)
    if isinstance(error.get("error"), dict):
        return own_words(error["error"])
    return as_text(
        [error.get(key) for key in ("error", "code", "type", "status", "message", "details")]
    )


def rejection_of(status: int, text: str) -> Rejection | None:
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(text)):
        return "quota"
    if status == 429:  # One that is larger than the whole limit would never pass.
        return "request" if "Request too large" in text else "rate_limit"
    if status == 529 or (status == 503 and _OVERLOADED.search(text)):
        return "overloaded"
    return None


def rejection_within(error: Json) -> Rejection | None:
    """Of an error that came in a reply whose status was 200."""
    if not isinstance(error, dict):
        return None
    codes = {str(error.get(key)) for key in ("code", "type", "status")}
    if codes & {"402", "insufficient_quota"}:
        return "quota"
    status = 429 if codes & {*_RATE_LIMITED} else 529 if codes & {*_BUSY} else 0
    return rejection_of(503 if "503" in codes else status, own_words(error))


def delay_in(text: str) -> float | None:
    """Gemini says in its error, and in no header, when to come back."""
    return duration(found[1]) if (found := _RETRY_DELAY.search(text)) else None


def wants_the_new_limit(status: int, text: str) -> bool:
    """Whether the server asks for `max_completion_tokens` in place of `max_tokens`."""
    return status == 400 and _WANTS_THE_NEW_LIMIT.search(text) is not None
