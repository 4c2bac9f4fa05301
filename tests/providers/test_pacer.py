"""The pacer against each kind of limit, in simulated time."""

import heapq
import math
import random

import pytest

from tests.limiters import Bucket, FixedWindow, SlidingWindow
from truegate import Usage
from truegate.core.interfaces import Limit
from truegate.engine.spend.pacing import Pacer

KINDS = [Bucket, FixedWindow, SlidingWindow]


def simulate(limiter, says, latency, need=1, used=None, calls=300, concurrency=8, noise=0.0):
    """The seconds that the calls take, and the share of the requests that are refused."""
    pacer, chance, replies = Pacer(), random.Random(1), []
    now, left, answered, refused = 1.0, calls, 0, 0
    while answered < calls:
        wait = pacer.wait(now) if left and len(replies) < concurrency else math.inf
        if not wait:
            pacer.start(now)
            pacer.started, left = pacer.started + 1, left - 1
            passes, remains, reset, retry = limiter.admit(now + 0.002, need)
            passes &= chance.random() >= noise
            limits = [Limit(says, limiter.size, remains, reset)] * (says in ("requests", "tokens"))
            after = math.ceil(retry) if says == "retry-after" else None
            due = now + (latency * chance.uniform(0.8, 1.2) if passes else 0.004)
            heapq.heappush(replies, (due, pacer.started, now, passes, limits, after))
            now += 0.0003
        elif not replies or now + wait < replies[0][0]:
            now += wait + 0.001
        else:
            due, number, sent, passes, limits, after = heapq.heappop(replies)
            now = max(now, due)
            if limits:
                pacer.hear(limits, number, sent, now)
            if passes:
                answered += 1
                pacer.note_answer(number, sent, Usage(used or need, 0))
            else:
                refused, left = refused + 1, left + 1
                pacer.note_refusal(number, limits, after, sent, now)
    return now - 1, refused / (refused + calls)


@pytest.mark.parametrize("latency", [0.005, 0.2])
@pytest.mark.parametrize("size, seconds", [(20, 1), (60, 60)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_stated_limit_on_requests_is_used_in_full_and_seldom_passed(kind, size, seconds, latency):
    taken, refused = simulate(kind(size, seconds), "requests", latency)
    assert taken <= 1.15 * 300 / size * seconds
    assert refused <= 0.05


@pytest.mark.parametrize("used", [100, 15])
@pytest.mark.parametrize("latency", [0.005, 0.2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_on_tokens_is_followed_even_if_it_counts_more_than_is_used(kind, latency, used):
    taken, refused = simulate(kind(2000, 1), "tokens", latency, need=100, used=used)
    assert taken <= 1.3 * 15
    assert refused <= (0.4 if kind is SlidingWindow else 0.1)


@pytest.mark.parametrize("says", ["nothing", "retry-after"])
@pytest.mark.parametrize("latency", [0.005, 0.2])
@pytest.mark.parametrize("size, seconds", [(20, 1), (60, 60), (5, 60)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_limit_that_is_never_stated_is_found_from_its_refusals(
    kind, size, seconds, latency, says
):
    taken, refused = simulate(kind(size, seconds), says, latency)
    assert taken <= (1.6 if says == "retry-after" else 1.3) * 300 / size * seconds
    assert refused < 0.35  # The allowance is as many again as the planned calls.


def test_refusals_that_have_nothing_to_do_with_the_rate_do_not_bring_a_run_to_a_crawl():
    assert simulate(Bucket(10**6, 1), "nothing", 0.2, noise=0.05)[0] < 2 * 300 * 0.2 / 8
    assert simulate(Bucket(10**6, 1), "nothing", 0.2, noise=0.2)[0] < 300 * 0.2
