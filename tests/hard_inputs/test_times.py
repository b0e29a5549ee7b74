"""Times are tied if they differ only by rounding, whatever their origin and unit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import klncc
from klncc._data import read_arrays
from tests.studies import close

_rng = np.random.default_rng(0)
X = _rng.normal(size=(2000, 1))
SECONDS = np.minimum(np.ceil(_rng.exponential(1800 / np.exp(X[:, 0]))), 3600)
EVENT = SECONDS < 3600
AGE, YEAR = _rng.integers(200, 900, 2000) / 10, 2015 + _rng.integers(0, 365, 2000) / 365.25


def ranks(time):
    return np.unique(time, return_inverse=True)[1]


def tied(time, entry=None):
    ones = np.ones(len(time))
    return read_arrays(ones, ones, group=None, time=time, entry=entry, matched=False).time


SCALES = {
    "seconds since 1970": SECONDS + 1.7e9,
    "milliseconds since 1970": SECONDS / 1000 + 1.7e9,
    "nanoseconds since 1970": (SECONDS + 1.7e9) * 1e9,
    "calendar years": 2015 + SECONDS / (365.25 * 86400),
    "a tiny unit": SECONDS * 1e-12,
    "below zero": SECONDS - 1e4,
    "a difference of ages": (AGE + SECONDS / 100) - AGE,
    "a difference of dates": (YEAR + SECONDS / 365.25) - YEAR,
    "a difference of clock times": (AGE + 1.7e9 + SECONDS * 1.1) - (AGE + 1.7e9),
    "a sum": (AGE + SECONDS / 100) - AGE + 2015,
    "a code for never": np.where(EVENT, SECONDS / 3600, 1e15),
}


@pytest.mark.parametrize("scale", SCALES)
def test_origin_unit_and_rounding_change_nothing(scale):
    assert_array_equal(ranks(tied(SCALES[scale])), ranks(SECONDS))
    expected = klncc.CoxModel(X, SECONDS, EVENT).fit().coef
    close(klncc.CoxModel(X, SCALES[scale], EVENT).fit().coef, expected)


def test_whole_seconds_stay_apart_over_decades():
    time = np.r_[np.arange(1, 100) * 1e7, 1e7 + 1]
    assert_array_equal(tied(time, entry=np.zeros(100)), time)


def test_one_time_computed_in_many_ways():
    assert len(set(tied((YEAR + 0.3) - YEAR + (AGE + 0.3) - AGE))) == 1


def test_near_ties_do_not_chain():
    """Each step is within the tolerance, but the stretch is over a hundred times as wide."""
    time = np.r_[np.arange(1.0, 1000), 500.5 + 2e-6 * np.arange(300)]
    assert_array_equal(tied(time), time)


def test_a_code_for_an_unknown_time_is_refused():
    time = np.where(np.arange(2000) % 50, SECONDS, -99)
    with pytest.raises(klncc.DataError, match=r"-99 in row 0 \(and 39 more\).*missing"):
        klncc.CoxModel(X, time, EVENT)


def test_a_few_negative_times_are_reported():
    with pytest.warns(klncc.DataWarning, match="Negative times"):
        fit = klncc.CoxModel(X, np.log(SECONDS / 100), EVENT).fit()
    close(fit.coef, klncc.CoxModel(X, SECONDS, EVENT).fit().coef)
