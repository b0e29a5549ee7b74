"""No argument that can reach the compiled module may crash the interpreter."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from klncc import _core

GROUP, EVENT = np.repeat([0, 1], 2), np.array([True, False] * 2)
X = np.array([[1.0, 2], [0, 1], [0, 5], [1, 3]])


def outcome(**changes):
    parts = {"group": GROUP, "event": EVENT} | dict.fromkeys(["time", "entry", "weight", "offset"])
    return _core.Outcome(*(parts | {"ties": _core.Ties.EXACT} | changes).values())


def problem(**changes):
    parts = {
        "blocks": [(_core.Study.dense(X, outcome(), 1), 1.0, [0, 1])],
        "scale": [1, 1],
        "linear_terms": np.zeros((0, 2)),
        "start": [0, 1, 2],
        "lasso": [1, 1],
        "ridge": [1, 1],
    }
    return _core.Problem(*(parts | changes).values())


def scan(directions=((1.0, 0.0),), ray=(), units=None, rows=(0, 1, 2, 3), test=0):
    return _core.scan(STUDY, [0.0, 0.0], directions, ray, units, 1.0, X, rows, test, False)


STUDY = _core.Study.dense(X, outcome(), 1)
BAD_CALLS = {
    "no rows": lambda: outcome(group=[], event=[]),
    "negative group": lambda: outcome(group=[-1, 0, 0, 0]),
    "huge group": lambda: outcome(group=[0, 0, 0, 2**60]),
    "short event": lambda: outcome(event=[True]),
    "event bytes": lambda: outcome(event=np.array([7, 0, 1, 0], np.uint8).view(bool)),
    "nan time": lambda: outcome(time=[1, 2, 3, np.nan]),
    "entry alone": lambda: outcome(entry=[0, 0, 0, 0]),
    "entry at exit": lambda: outcome(time=[1, 2, 3, 4], entry=[1, 0, 0, 0]),
    "zero weight": lambda: outcome(weight=[0, 0, 1, 1]),
    "short x": lambda: _core.Study.dense(X[:3], outcome(), 1),
    "flat x": lambda: _core.Study.dense(X[:, 0], outcome(), 1),
    "complex x": lambda: _core.Study.dense(X.astype(complex), outcome(), 1),
    "byte-swapped x": lambda: _core.Study.dense(X.astype(">f8"), outcome(), 1),
    "no such row of the whole": lambda: _core.Study.on_rows(
        STUDY, [0, 1, 2, 4], outcome(), True, 1
    ),
    "no such row of the markers": lambda: scan(rows=[0, 1, 2, 4]),
    "no such unit": lambda: scan(units=[0, 0, 1, -1]),
    "short directions": lambda: scan(directions=[[1.0]]),
    "short ray": lambda: scan(ray=[1.0]),
    "no such test": lambda: scan(test=3),
    "no threads": lambda: _core.Study.dense(X, outcome(), 0),
    "sparse row": lambda: _core.Study.sparse([0, 1], [4], [1.0], outcome()),
    "sparse start": lambda: _core.Study.sparse([0, 9, 1], [0], [1.0], outcome()),
    "sparse empty": lambda: _core.Study.sparse([], [], [], outcome()),
    "no targets": lambda: _core.Study.least_squares([0], [], [], []),
    "offset length": lambda: STUDY.with_added_offset([1.0]),
    "firth column": lambda: STUDY.with_firth_penalty([2]),
    "column": lambda: STUDY.columns([-1], [0]),
    "row": lambda: STUDY.columns([0], [4]),
    "coef width": lambda: STUDY.losses(np.zeros((1, 3)), 1),
    "events on sets": lambda: STUDY.times_curvature([0, 0], X.T, [1.0]),
    "risk sets of sets": lambda: STUDY.risk_sets(np.zeros(4), X.T),
    "inverse of a row": lambda: _core.invert(np.ones((1, 2))),
    "table of labels": lambda: _core.number_by_counting(np.ones((2, 2), int)),
    "no blocks": lambda: problem(blocks=[]),
    "block column": lambda: problem(blocks=[(STUDY, 1.0, [0, 2])]),
    "block length": lambda: problem(blocks=[(STUDY, 1.0, [0])]),
    "zero scale": lambda: problem(scale=[0, 1]),
    "groups": lambda: problem(start=[0, 3, 2]),
    "no groups": lambda: problem(start=[]),
    "linear term width": lambda: problem(linear_terms=np.zeros((1, 3))),
    "no points": lambda: problem().solve(np.zeros((0, 2)), 1e-6, False, -1, None, 1),
    "mixed points": lambda: problem().solve([[0, 0], [1, 0]], 1e-6, False, -1, None, 1),
    "nan point": lambda: problem().solve([[np.nan, 0]], 1e-6, False, -1, None, 1),
    "start length": lambda: problem().solve([[0, 0]], 1e-6, False, -1, [0.0], 1),
    "optima with linear terms": lambda: problem(linear_terms=np.ones((1, 2))).other_optima(1e-6, 1),
    "linear weights": lambda: problem().largest_lasso([1.0], 1),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_malformed_argument_is_a_value_error(call):
    with pytest.raises(ValueError, match=r"\w+ \w+"):
        call()


def test_a_number_is_not_a_tie_rule():
    with pytest.raises(TypeError):
        outcome(ties=3)


def test_none_is_not_a_study():
    with pytest.raises((TypeError, RuntimeError)):
        problem(blocks=[(None, 1.0, [0, 1])])
    with pytest.raises(TypeError):
        _core.Study.weighted_events(None)


def test_negative_and_zero_strides_are_read_as_numpy_reads_them():
    for x in (X[::-1, ::-1], np.broadcast_to(X[0], X.shape), np.asfortranarray(X, np.float32)):
        study = _core.Study.dense(x, outcome(), 1)
        np.testing.assert_array_equal(study.columns([0, 1], range(4)).T, x)


WILD = st.sampled_from([0.0, 1, -1, 0.5, 3, 1e-300, 1e300, -1e300, 800, np.inf, np.nan])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.integers(1, 9), st.integers(0, 5), st.sampled_from(_core.Ties), st.booleans())
def test_wild_numbers_end_in_a_result_of_the_right_shape(data, rows, columns, ties, cohort):
    def draw(shape, elements=WILD, dtype=float):
        return data.draw(arrays(dtype, shape, elements=elements))

    time = draw(rows, st.integers(1, 4)) if cohort else None
    entry = time - draw(rows, st.integers(1, 3)) if cohort else None
    group, event = draw(rows, st.integers(0, min(rows - 1, 2)), int), draw(rows, None, bool)
    rows_of = _core.Outcome(group, event, time, entry, None, None, ties)
    study = _core.Study.dense(draw((rows, columns)), rows_of, 1)
    coef, every = draw((3, columns)), np.arange(columns)
    assert study.gradients(coef, 1).shape == (3, columns)
    assert study.information(coef[0], every, 1).shape == (columns, columns)
    assert rows_of.concordance(study.linear(coef, 1)).shape == (3, 2)
    with contextlib.suppress(ValueError):
        study.risk_sets(draw(rows), draw((2, rows)))
    ones = np.ones(columns)
    for each in (study, study.with_firth_penalty(every)):
        task = _core.Problem(
            [(each, 1, every)], ones, draw((1, columns)), range(columns + 1), ones, ones
        )
        for points in ([[0, 0, 0.5]], [[1e300, 0, 0], [0.1, 0.1, 0], [1e-300, 0, 1]]):
            solved, status, *_ = task.solve(points, 1e-6, True, 2, draw(columns), 1)
            assert solved.shape == (len(status), columns)
