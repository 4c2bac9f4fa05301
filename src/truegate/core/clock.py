"""Times as reports and the store keep them: in UTC, and in order when sorted as text."""

from datetime import UTC, datetime, timedelta


def timestamp(days_on: float = 0) -> str:
    return f"{datetime.now(UTC) + timedelta(days=days_on):%Y-%m-%dT%H:%M:%SZ}"


def seconds_until(time: str) -> float:
    return (datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds()
