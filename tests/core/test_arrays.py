"""The core's functions of plain arrays, against NumPy's."""

import numpy as np
import pytest

from klncc import _core
from klncc._data import read_labels


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("step", [1, 3, 30])
@pytest.mark.parametrize("end", ["min", "max"])
def test_labels_at_the_ends_of_their_type_are_numbered_in_order(dtype, step, end):
    limit = getattr(np.iinfo(dtype), end)
    # The very lowest 32-bit and 64-bit integers are codes for a missing value.
    labels = [limit + (1 if end == "min" else -1) * (1 + step * k) for k in (2, 0, 3, 3, 1, 0)]
    found = read_labels(np.array(labels, dtype), "sets")
    assert list(found.labels) == sorted(set(labels))
    assert found.per_row() == labels


def test_labels_that_span_all_integers():
    assert read_labels(np.array([2**63 - 1, 1 - 2**63, 0]), "sets").codes.tolist() == [2, 0, 1]


@pytest.mark.parametrize("size", [0, 1, 6, 70])
def test_an_inverse_does_not_depend_on_the_columns_units(size):
    rng = np.random.default_rng(size)
    root, unit = rng.normal(size=(size, 2 * size)), 10.0 ** rng.integers(-60, 60, size)
    plain, scale = root @ root.T, np.outer(unit, unit)
    inverse = _core.invert(plain * scale)
    np.testing.assert_allclose(inverse * scale, np.linalg.inv(plain), rtol=1e-9, atol=1e-13)
    assert (inverse == inverse.T).all()


def test_a_singular_matrix_has_no_inverse():
    assert np.isnan(_core.invert(np.ones((2, 2)))).all()
