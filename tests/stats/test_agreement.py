import numpy
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import linregress
from statsmodels.stats.inter_rater import cohens_kappa

from truegate.stats.agreement import Table, corrected_rate, kappa, kappa_interval
from truegate.stats.rates import wilson


def tables(least, most):
    return st.tuples(*[st.integers(least, most)] * 4).map(lambda counts: Table(*counts))


@given(tables(200, 2000))
def test_kappa_and_its_interval_are_those_of_statsmodels(table):
    theirs = cohens_kappa(numpy.reshape(table, (2, 2)))
    assert kappa(table) == pytest.approx(theirs.kappa)
    assert kappa_interval(table) == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.002)


@given(tables(1, 60), st.floats(0, 1))
def test_the_corrected_rate_is_the_regression_of_labels_on_the_judge(table, judged):
    line = linregress(numpy.repeat((1, 1, 0, 0), table), numpy.repeat((1, 0, 1, 0), table))
    theirs = line.intercept + line.slope * judged if line.slope > 0 else table.labelled
    assert corrected_rate(table, judged, 1000, 1000)[0] == pytest.approx(theirs)


@given(tables(0, 5).filter(sum), st.floats(0, 1))
@example(Table(3, 0, 0, 4), 0.0)
def test_any_table_gives_an_interval_around_its_estimate(table, judged):
    rate, (low, high) = corrected_rate(table, judged, 100, 100)
    assert 0 <= low <= rate <= high <= 1 and low < high
    low, high = kappa_interval(table)
    assert kappa(table) is None or -1 <= low <= kappa(table) <= high <= 1


def test_a_useless_judge_leaves_the_labels_own_interval_and_a_good_one_narrows_it():
    assert corrected_rate(Table(30, 20, 30, 20), 0.9, 5000, 5000)[1] == pytest.approx(
        wilson(0.6, 100)
    )
    low, high = corrected_rate(Table(58, 2, 2, 38), 0.6, 5000, 5000)[1]
    assert high - low < 0.5 * numpy.ptp(wilson(0.6, 100))
