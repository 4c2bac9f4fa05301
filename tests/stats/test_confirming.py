"""The rule for reruns, against playing it out and against SciPy's integral."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from truegate.stats.confirming import rule_for


def played(rule, rate, trials, rng):
    passes = sum(rng.random() < rate for _ in range(trials))
    failures, reruns = trials - passes, 0
    while failures and not (found := rule.finding(failures, passes, reruns)):
        passed, reruns = rng.random() < rate, reruns + 1
        passes, failures = passes + passed, failures + (not passed)
    return bool(failures) and found == "confirmed"


@pytest.mark.parametrize(("steady", "trials"), [(1, 1), (3, 1), (10, 1), (10, 3)])
def test_its_chances_are_those_of_playing_it_out(steady, trials):
    rule, rng = rule_for(steady, 10, trials, 20), random.Random(0)
    for rate in (0.1, 0.5):
        share = sum(played(rule, rate, trials, rng) for _ in range(20_000)) / 20_000
        assert rule.catches(rate, trials) == pytest.approx(share, abs=0.012)
    integral, _ = quad(lambda rate: rate**steady * rule.catches(rate, trials), 0, 1)
    assert rule.false_alarm(steady, trials) == pytest.approx(integral)


@given(st.integers(1, 12), st.integers(0, 500), st.integers(1, 4), st.integers(0, 20))
def test_a_broken_case_is_confirmed_and_one_slip_is_not(steady, unsteady, trials, most):
    rule = rule_for(steady, unsteady, trials, most)
    assert rule.catches(0, trials) == 1 and rule.catches(1, trials) == 0
    assert not most or rule.finding(1, trials - 1, 0) != "confirmed"
