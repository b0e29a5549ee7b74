import datetime
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import klncc

pytestmark = pytest.mark.usefixtures("r")

FRAME = pd.DataFrame(
    {
        "count": pd.array([1, None, -3], "Int64"),
        "small": np.array([1, 2, 3], np.int8),
        "R's NA as a number": [-(2**31), 0, 2**31],
        "id": [2**53 + 1, 2**53, 2**63 - 1],
        "id with a gap": pd.array([2**53 + 1, None, 2**53], "Int64"),
        "x": [0.1, np.nan, -np.inf],
        "flag": pd.array([True, None, False], "boolean"),
        "stage": pd.Categorical(["NA", None, "b"], ["z", "b", "NA"], ordered=True),
        "grade": pd.Categorical([3, 1, None], [3, 1, 2]),
        '`"); stop("é': ["NA", None, '"); stop("ü'],
        "day": pd.to_datetime(["2020-02-29", None, "1931-01-01"]),
        "moment": pd.to_datetime(["2020-02-29 10:00:00.25", None, None]).tz_localize("Asia/Tokyo"),
    }
)


@pytest.fixture
def run(r):
    from rpy2 import robjects

    return robjects.r


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME[::-1], FRAME.set_axis(["c", "a", "b"]), FRAME[["x", "count"]][:0], FRAME[:1]],
)
def test_a_round_trip_changes_nothing(frame):
    assert_frame_equal(klncc.r.from_r(klncc.r.to_r(frame)), frame, check_exact=True)


def test_r_sees_the_same_values(run):
    check = run("""function(d) c(
        identical(c(d$count), c(1L, NA, -3L)), identical(d$x, c(0.1, NA, -Inf)),
        identical(levels(d$stage), c("z", "b", "NA")),
        identical(as.integer(d$stage), c(3L, NA, 2L)),
        d$id[1] == "9007199254740993", !anyNA(d[[3]]), identical(is.na(d[[10]]), 1:3 == 2))""")
    assert list(check(klncc.r.to_r(FRAME))) == [True] * 7


def test_a_fixed_offset_from_utc_keeps_its_sign(run):
    frame = pd.DataFrame({"t": pd.to_datetime(["2020-01-01 12:00+02:00"])})
    in_r = klncc.r.to_r(frame)
    assert run("function(d) format(d$t, '%H:%M %Z')")(in_r)[0] == "10:00 UTC"
    assert_frame_equal(klncc.r.from_r(in_r), frame)


def test_values_that_r_would_merge_are_refused():
    with pytest.raises(klncc.DataError, match="NUL character"):
        klncc.r.to_r(pd.DataFrame({"id": ["a\0b", "a\0c"]}))
    with pytest.raises(klncc.DataError, match=r"both be '0\.3'"):
        klncc.r.to_r(pd.DataFrame({"dose": pd.Categorical([0.1 + 0.2, 0.3])}))


def test_a_frame_made_in_r(run):
    made = run("""data.frame(n = c(2L, NA), f = factor(c(NA, "a"), c("b", "a")), l = c(NA, TRUE),
        g = addNA(factor(c("u", NA))), d = as.Date(c("2020-01-02", NA)))""")
    expected = {
        "n": pd.array([2, None], "Int64"),
        "f": pd.Categorical([None, "a"], ["b", "a"]),
        "l": pd.array([None, True], "boolean"),
        "g": pd.Categorical(["u", None]),
    }
    frame = klncc.r.from_r(made)
    assert_frame_equal(frame.drop(columns="d"), pd.DataFrame(expected))
    assert frame["d"].tolist() == [pd.Timestamp("2020-01-02"), pd.NaT]
    assert_frame_equal(
        klncc.r.from_r(run("datasets::infert")),
        klncc.datasets.load_infert(),
        check_dtype=False,
        check_index_type=False,
    )


def test_changes_made_in_r_outlive_the_old_type(run):
    change = run("function(d) { d$small <- d$small / 2; levels(d$grade)[1] <- 'high'; d }")
    frame = klncc.r.from_r(change(klncc.r.to_r(FRAME)))
    assert frame["small"].tolist() == [0.5, 1, 1.5]
    assert list(frame["grade"].cat.categories) == ["high", "1", "2"]


def test_threads_and_the_callers_converter_make_no_difference(run):
    from rpy2.rinterface_lib.openrlib import rlock
    from rpy2.robjects import default_converter, pandas2ri

    infert = klncc.datasets.load_infert()
    fit = klncc.ConditionalLogit.from_formula("case ~ induced + strata(stratum)", infert).fit()

    def work(_=None):
        with rlock:  # The R frame is freed here, outside klncc.
            assert_frame_equal(klncc.r.from_r(klncc.r.to_r(FRAME)), FRAME)
        return klncc.r.verify(fit)["difference"].abs().max()

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(work, range(6))) < 1e-7
    with (default_converter + pandas2ri.converter).context():
        assert work() < 1e-7


def test_what_cannot_travel_is_named(run):
    with pytest.raises(klncc.DataError, match="'mixed'"):
        klncc.r.to_r(pd.DataFrame({"mixed": [1, "a"]}))
    with pytest.raises(klncc.DataError, match="'m' is not a plain vector"):
        klncc.r.from_r(run("data.frame(m = I(diag(2)))"))


def test_calendar_dates_are_rs_dates(run):
    frame = pd.DataFrame({"day": [datetime.date(2020, 1, 1), None, datetime.date(9999, 12, 31)]})
    check = run("function(d) identical(c(d$day), as.Date(c('2020-01-01', NA, '9999-12-31')))")
    for dates in (frame, frame.astype("date32[pyarrow]")):
        assert check(klncc.r.to_r(dates))[0]
        assert_frame_equal(klncc.r.from_r(klncc.r.to_r(dates)), dates)
    far = klncc.r.from_r(run("data.frame(day = as.Date('9999-12-31'))"))
    assert run("function(d) format(d$day)")(klncc.r.to_r(far))[0] == "9999-12-31"


def test_times_keep_their_clock_however_they_are_held(run):
    tokyo = pd.Series(pd.to_datetime(["2020-01-01 22:00", None])).dt.tz_localize("Asia/Tokyo")
    naive = tokyo.dt.tz_localize(None)
    for times in (
        tokyo.astype(object),
        tokyo.astype("timestamp[us, tz=Asia/Tokyo][pyarrow]"),
        naive.astype(object),
        naive.astype("timestamp[us][pyarrow]"),
    ):
        in_r = klncc.r.to_r(times.to_frame("t"))
        assert run("function(d) identical(format(d$t), c('2020-01-01 22:00:00', NA))")(in_r)[0]
        assert klncc.r.from_r(in_r)["t"][0] == times[0]
    with pytest.raises(klncc.DataError, match="time zone"):
        klncc.r.to_r(pd.DataFrame({"t": [tokyo[0], naive[0]]}))


@pytest.mark.parametrize("kind", ["as.POSIXct", "as.POSIXlt"])
def test_a_time_with_no_zone_is_in_the_sessions(run, kind):
    before = run("Sys.getenv('TZ')")
    run("Sys.setenv(TZ = 'America/New_York')")
    try:
        frame = klncc.r.from_r(run(f"list2DF(list(t = {kind}('2020-01-01 22:00')), 1)"))
    finally:
        run("function(zone) if (nzchar(zone)) Sys.setenv(TZ = zone) else Sys.unsetenv('TZ')")(
            before
        )
    assert frame["t"][0].isoformat() == "2020-01-01T22:00:00-05:00"


def test_an_infinite_date_is_refused(run):
    with pytest.raises(klncc.DataError, match="infinite date"):
        klncc.r.from_r(run("data.frame(day = .Date(Inf))"))
