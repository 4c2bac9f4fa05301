"""Reruns of the cases that regressed: what a plan allows for them, and what a report keeps."""

from msgspec import Struct


class RerunPlan(Struct, frozen=True, kw_only=True):
    """At most `allowance` trials are rerun. The rest is the most that one of them can take: its
    calls, its `requests` to a route with a throttle, and its `worst` cost in picodollars."""

    allowance: int
    answer_calls: int = 0
    judge_calls: int = 0
    requests: int = 0
    worst: int | None = 0


class Rerun(Struct, frozen=True, omit_defaults=True):
    """One more trial of a case. It is `forbidden` if it said or called what a check forbids."""

    case_id: str
    status: str
    output: str
    problem: str = ""
    forbidden: bool = False
