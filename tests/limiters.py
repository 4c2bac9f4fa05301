"""Rate limits as servers keep them. `admit` gives whether a request passes, what then remains, the
seconds until the reset, and the seconds until such a request would pass."""

import time
from collections import deque

from aiohttp import web


class Bucket:
    """Fills evenly, as OpenAI's and Anthropic's limits do."""

    def __init__(self, size, seconds):
        self.size, self.seconds, self.level, self.at = size, seconds, size, None

    def admit(self, now, need):
        rate = self.size / self.seconds
        self.level = min(self.size, self.level + (now - (self.at or now)) * rate)
        self.at, passes = now, self.level >= need
        self.level -= need * passes
        return passes, int(self.level), (self.size - self.level) / rate, (need - self.level) / rate


class FixedWindow:
    def __init__(self, size, seconds):
        self.size, self.seconds, self.began, self.used = size, seconds, None, 0

    def admit(self, now, need):
        self.began = self.began or now
        if now >= self.began + self.seconds:
            self.began, self.used = now - (now - self.began) % self.seconds, 0
        passes = self.used + need <= self.size
        self.used += need * passes
        reset = self.began + self.seconds - now
        return passes, self.size - self.used, reset, reset


class SlidingWindow:
    """Its reset is when the oldest request leaves it."""

    def __init__(self, size, seconds):
        self.size, self.seconds, self.log = size, seconds, deque()

    def admit(self, now, need):
        while self.log and self.log[0][0] <= now - self.seconds:
            self.log.popleft()
        if passes := sum(used for _, used in self.log) + need <= self.size:
            self.log.append((now, need))
        reset = self.log[0][0] + self.seconds - now
        return passes, self.size - sum(used for _, used in self.log), reset, reset


def limited(limiter, says, need, answer):
    """A server's `reply` under a limit, which OpenAI's headers state if it `says` what it counts."""

    def reply(seen):
        passes, remains, reset, _ = limiter.admit(time.monotonic(), need)
        stated = {"limit": limiter.size, "remaining": remains, "reset": f"{reset * 1000:.0f}ms"}
        headers = {f"x-ratelimit-{name}-{says}": str(it) for name, it in stated.items() if says}
        body = answer(seen) if passes else {"error": {"code": "rate_limit_exceeded"}}
        return web.json_response(body, status=200 if passes else 429, headers=headers)

    return reply
