"""When the reruns of a case that has always passed show that it broke, and did not just slip."""

from collections import Counter
from functools import lru_cache
from math import comb, exp, lgamma
from typing import Literal, NamedTuple

Finding = Literal["confirmed", "flaky"]

# The wrong confirmations to expect in a whole suite that has not changed.
_FALSE_ALARMS = 0.01
# However steady the baseline, one or two slips confirm nothing.
_LEAST_FAILURES = 3
_CREDITS = (1, 2, 3, 5)
# The pass rates that a rule is chosen to catch.
_FALLEN = (0.1, 0.5)


class Rule(NamedTuple):
    """Each failure adds one to a case's score, and each pass takes off `credit`.

    At `limit` the regression is confirmed, and below 0 the case is flaky. After `most` reruns, it
    is flaky if it ever passed.
    """

    limit: int
    credit: int
    most: int

    def finding(self, failures: int, passes: int, reruns: int) -> Finding | None:
        """The counts include the run's own trials. None means that it needs another rerun."""
        score = failures - self.credit * passes
        if score >= self.limit:
            return "confirmed"
        if score < 0 or reruns >= self.most:
            return "flaky" if passes else "confirmed"
        return None

    def confirmations(self, trials: int) -> Counter[tuple[int, int]]:
        """The ways in which a run of so many `trials` ends in one, by failures and passes."""
        ways = Counter({(trials - it, it): comb(trials, it) for it in range(trials)})
        confirmed: Counter[tuple[int, int]] = Counter()
        for reruns in range(self.most + 1):
            going, ways = ways, Counter()
            for (failures, passes), count in going.items():
                if not (found := self.finding(failures, passes, reruns)):
                    ways[failures + 1, passes] += count
                    ways[failures, passes + 1] += count
                elif found == "confirmed":
                    confirmed[failures, passes] += count
        return confirmed

    def catches(self, rate: float, trials: int) -> float:
        """The chance that a case with this pass rate is confirmed."""
        endings = self.confirmations(trials).items()
        return sum(ways * (1 - rate) ** fails * rate**passes for (fails, passes), ways in endings)

    def false_alarm(self, steady_trials: int, trials: int) -> float:
        """The chance that a case of any pass rate looks steady, and is then confirmed."""
        return sum(
            ways * _beta(steady_trials + passes + 1, failures + 1)
            for (failures, passes), ways in self.confirmations(trials).items()
        )


def _beta(a: int, b: int) -> float:
    return exp(lgamma(a) + lgamma(b) - lgamma(a + b))


@lru_cache(maxsize=256)
def rule_for(steady_trials: int, unsteady_cases: int, trials: int, most: int) -> Rule:
    """The keenest rule that keeps false alarms rare, for a case that passed all `steady_trials`.

    The baseline's `unsteady_cases` tell how many more there are that only look steady. A baseline
    of one trial tells nothing of that, so there one pass clears a case.
    """
    plain = Rule(trials + most, trials + most + 1, most)
    if steady_trials < 2 or not most:
        return plain
    # Of cases whose rates are spread evenly, (n - 1) / (n + 1) show both results in n trials.
    suspects = (unsteady_cases + 1) * (steady_trials + 1) / (steady_trials - 1)
    rules = [plain]
    for credit in (*_CREDITS, plain.credit):
        # Confirming gets harder as the limit rises, so the first that is safe is the keenest.
        low, high = _LEAST_FAILURES, plain.limit + 1
        while low < high:
            middle = (low + high) // 2
            risk = Rule(middle, credit, most).false_alarm(steady_trials, trials) * suspects
            low, high = (low, middle) if risk <= _FALSE_ALARMS else (middle + 1, high)
        rules += [Rule(low, credit, most)] * (low <= plain.limit)
    return max(rules, key=lambda it: round(sum(it.catches(rate, trials) for rate in _FALLEN), 9))
