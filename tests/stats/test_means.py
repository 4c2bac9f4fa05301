import random
from math import exp

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from truegate.stats.means import Estimate, Sample
from truegate.stats.student import t95, two_sided

UNIT = (0, 1)
# How a value is drawn, its true mean, and the scale that it is known to lie on.
SCORES = {
    "even": (lambda r: r.random(), 0.5, UNIT),
    "reciprocal rank": (lambda r: r.choices([1, 1 / 2, 1 / 3, 0], [70, 15, 6, 9])[0], 0.795, UNIT),
    "nearly always perfect": (lambda r: r.choices([1, 0.5, 0], [94, 3, 3])[0], 0.955, UNIT),
    "skewed": (lambda r: r.betavariate(0.3, 4), 0.3 / 4.3, UNIT),
    "normal": (lambda r: r.gauss(3, 1), 3, None),
    "exponential cost": (lambda r: r.expovariate(1), 1, None),
    "lognormal cost": (lambda r: r.lognormvariate(0, 1), exp(0.5), None),
    "one in ten costs ten times more": (lambda r: r.uniform(0.5, 1.5) * r.choices([1, 10], [9, 1])[0], 1.9, None),
}  # fmt: skip


def coverage(sample, truth, scale, times=1500):
    chance = random.Random(1)
    spans = (Estimate(sample(chance)).interval(scale) for _ in range(times))
    return sum(low <= truth <= high for low, high in spans) / times


@pytest.mark.parametrize("cases", [30, 100])
@pytest.mark.parametrize("name", SCORES)
def test_an_interval_covers_the_mean_and_the_paired_difference(name, cases):
    draw, mean, scale = SCORES[name]
    assert coverage(lambda r: Sample([draw(r) for _ in range(cases)]), mean, scale) >= 0.93

    def change(r):  # The second run is as the first in a third of the cases, and a fifth lower.
        first = draw(r)
        return 0.8 * (first if r.random() < 1 / 3 else draw(r)) - first

    span = scale and (-1, 1)
    assert coverage(lambda r: Sample([change(r) for _ in range(cases)]), -0.2 * mean, span) >= 0.93


def test_repeats_clusters_and_weights_keep_their_coverage():
    def clustered(r):
        levels = [r.lognormvariate(0, 0.7) for _ in range(30)]
        return Sample.of(
            (at, level * r.uniform(0.5, 1.5), 1)
            for at, level in enumerate(levels)
            for _ in range(1 + at % 6)
        )

    def stratified(r):
        return Sample.of(
            (at, r.expovariate(1 if at < 10 else 4), 8 if at < 10 else 1) for at in range(30)
        )

    assert coverage(clustered, exp(0.7**2 / 2), None, 600) >= 0.93
    assert coverage(stratified, 0.85, None) >= 0.93


def test_an_interval_is_little_wider_than_students_for_many_cases():
    values = [random.Random(n).gauss(0, 1) for n in range(1000)]
    low, high = Estimate(Sample(values)).interval()
    theirs = stats.ttest_1samp(values, 0).confidence_interval()
    assert low < theirs.low and theirs.high < high and high - low < 1.1 * (theirs.high - theirs.low)


@given(
    st.lists(st.integers(-1000, 1000), min_size=2, max_size=40).filter(lambda it: len(set(it)) > 1)
)
def test_the_test_is_scipys(values):
    assert Estimate(Sample(values)).p_value() == pytest.approx(
        stats.ttest_1samp(values, 0).pvalue, abs=1e-9
    )


@pytest.mark.parametrize("degrees", [1, 2, 5, 29, 300, 10**4, 10**6, 10**8])
def test_the_distribution_is_scipys(degrees):
    assert t95(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), abs=1e-5)
    for t in (0.01, 0.7, 1.7, 1.8, 2.5, 9):
        assert two_sided(t, degrees) == pytest.approx(2 * stats.t.sf(t, degrees), rel=1e-4)
