"""Student's t distribution."""

from functools import lru_cache
from math import erfc, exp, isinf, lgamma, log, log1p, sqrt

# From here on the normal curve is within a part in a million of it.
_MANY = 10**7


def two_sided(t: float, degrees: float) -> float:
    """The chance of a value at least so far from zero."""
    if not t or isinf(t * t):
        return float(not t)
    if degrees > _MANY:
        return erfc(abs(t) / sqrt(2))
    return _incomplete_beta(degrees / 2, 0.5, degrees / (degrees + t * t))


@lru_cache(maxsize=1024)
def t95(degrees: int) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    low, high = 1.9, 13.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided(middle, degrees) > 0.05 else (low, middle)
    return high


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularized function, by its continued fraction, which is evaluated from its far end."""
    if not 0 < x < 1:
        return x
    if x > (a + 1) / (a + b + 2):  # It converges quickly only on this side.
        return 1 - _incomplete_beta(b, a, 1 - x)
    tail = 1.0
    for m in range(60 + int(3 * sqrt(min(a, b))), 0, -1):
        tail = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / tail
        tail = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / tail
    tail = 1 - (a + b) * x / (a + 1) / tail
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / a / tail
