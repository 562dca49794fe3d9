import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.metrics import (
    mean_absolute_error,
    mean_absolute_percentage_error,
    root_mean_squared_log_error,
)

from rmsle_trick import mape, rmsle, wape
from tests.support.inputs import CONTAINERS, INVALID_TARGETS

parametrize_metrics = pytest.mark.parametrize("metric", [rmsle, mape, wape])


def compute_reference(metric, y, p, w, multioutput="raw_values"):
    options = {"sample_weight": w, "multioutput": multioutput}
    if metric is rmsle:
        return root_mean_squared_log_error(y, np.maximum(p, 0), **options)
    if metric is mape:
        return mean_absolute_percentage_error(y, p, **options)
    return mean_absolute_error(y, p, **options) / np.average(y, axis=0, weights=w)


@parametrize_metrics
@given(data=st.data(), rows=st.integers(1, 20), outputs=st.integers(1, 3))
def test_agrees_with_scikit_learn(metric, data, rows, outputs):
    y = data.draw(arrays(float, (rows, outputs), elements=st.floats(1e-3, 1e9)))
    p = data.draw(arrays(float, (rows, outputs), elements=st.floats(-10, 1e9)))
    w = data.draw(st.none() | arrays(float, rows, elements=st.floats(1e-3, 1e3)))
    actual = metric(y, p, sample_weight=w, multioutput="raw_values")
    assert_allclose(actual, compute_reference(metric, y, p, w), rtol=1e-9, atol=1e-14)
    assert metric(y, p, sample_weight=w) == pytest.approx(actual.mean())


@parametrize_metrics
@pytest.mark.parametrize("shape", [(100_001,), (50_001, 3)])
def test_blocks_add_up_even_where_one_has_no_weight(metric, shape):
    rng = np.random.default_rng(0)
    y, p = rng.lognormal(size=shape), rng.normal(2, 2, size=shape)
    w = rng.random(shape[0]) * np.arange(shape[0])
    w[:40_000] = 0
    for weights in (None, w):
        actual = metric(y, p, sample_weight=weights, multioutput="raw_values")
        assert_allclose(actual, compute_reference(metric, y, p, weights), rtol=1e-12)


@parametrize_metrics
@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_gives_the_float64_result(metric, container):
    y, p, w = [100, 3, 127], [90, 120, 1], [1, 100, 100]
    convert = CONTAINERS[container]
    actual = metric(convert(y), convert(p), sample_weight=convert(w))
    assert type(actual) is float
    assert actual == pytest.approx(compute_reference(metric, y, p, w)[0], rel=1e-14)


def test_bool_memory_mapped_and_negative_zero(tmp_path):
    assert rmsle([True, False], [False, True]) == pytest.approx(math.log(2))
    np.save(tmp_path / "y.npy", [1.0, -0.0])
    mapped = np.load(tmp_path / "y.npy", mmap_mode="r")
    assert rmsle(mapped, [-0.0, 1]) == pytest.approx(math.log(2))


@parametrize_metrics
@pytest.mark.parametrize("case", INVALID_TARGETS)
def test_invalid_targets_are_refused(metric, case):
    y, message = INVALID_TARGETS[case]
    with pytest.raises((ValueError, TypeError), match=f"y_true .*{message}"):
        metric(y, [1, 2, 3])


def test_error_counts_rows_beyond_the_first_block_and_survives_pickle():
    y = np.ones(200_000)
    y[[70_000, 199_999]] = -2
    with pytest.raises(ValueError, match=r"2 rows; .* position 70000") as caught:
        rmsle(y, y)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_only_rmsle_clips_predictions():
    assert rmsle([0, 3], [-5, 3]) == 0
    assert mape([5], [-5]) == wape([5], [-5]) == 2


@parametrize_metrics
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None])
def test_invalid_predictions_are_named(metric, bad):
    with pytest.raises(ValueError, match=r"y_pred has .* position 1"):
        metric([1, 2], [1, bad])


@parametrize_metrics
def test_a_column_is_not_broadcast_and_indexes_are_ignored(metric):
    assert metric([1, 2, 3], [[1], [2], [3]]) == metric([[1], [2]], [1, 2]) == 0
    assert metric(pd.Series([1, 9], index=[1, 0]), pd.Series([1, 9])) == 0
    assert "by position" in metric.__doc__


def test_outputs_can_be_weighted():
    y, p = [[1, 1], [1, 1]], [[3, 7], [3, 7]]
    assert rmsle(y, p) == pytest.approx(1.5 * math.log(2))
    assert rmsle(y, p, multioutput=[3, 1]) == pytest.approx(1.25 * math.log(2))
    for bad in ("mean", None, [1], [-1, 2]):
        with pytest.raises(ValueError, match="multioutput"):
            rmsle(y, p, multioutput=bad)


@parametrize_metrics
@pytest.mark.parametrize(
    ("w", "message"),
    [
        ([1, -1], "sample_weight has a negative value"),
        ([1, np.nan], "sample_weight has a missing value"),
        ([0, 0], "sample_weight is zero"),
        ([1], "sample_weight must hold one weight per row"),
        ([[1], [1]], "sample_weight must hold one weight per row"),
    ],
)
def test_invalid_weights_are_refused(metric, w, message):
    with pytest.raises(ValueError, match=message):
        metric([1, 2], [1, 2], sample_weight=w)


@parametrize_metrics
@pytest.mark.parametrize("scale", [5e307, 5e-324])
def test_the_scale_of_weights_does_not_matter(metric, scale):
    y, p, w = (np.tile(v, 30_000) for v in ([1.0, 2, 3], [2.0, 2, 9], [1.0, 2, 3]))
    expected = metric(y, p, sample_weight=w)
    assert metric(y, p, sample_weight=w * scale) == pytest.approx(expected, rel=1e-12)


def test_extreme_values_keep_their_precision():
    assert rmsle([1e-12], [3e-12]) == pytest.approx(2e-12, rel=1e-9, abs=0)
    assert rmsle([1e300], [2e300]) == pytest.approx(math.log(2), rel=1e-9)
    for size in (1e-12, 1e300, 1e307):
        y = np.full(1000, size)
        assert (mape(y, 2 * y), wape(y, 2 * y)) == pytest.approx((1, 1), rel=1e-9)


def test_tiny_errors_stay_exact_beside_large_ones():
    y, p = [[1e-12, 5], [5, 5]], [[3e-12, 50], [50, 50]]
    actual = rmsle(y, p, sample_weight=[1, 0], multioutput="raw_values")
    assert_allclose(actual, [2e-12, math.log(51 / 6)], rtol=1e-9)


def test_division_by_zero_is_refused():
    with pytest.raises(ValueError, match=r"y_true has a zero in 1 row.*use wape"):
        mape([1, 0], [1, 1])
    with pytest.raises(ValueError, match="sum of y_true, which is 0"):
        wape([0, 5], [1, 1], sample_weight=[1, 0])


@parametrize_metrics
def test_no_rows_and_unequal_lengths_are_refused(metric):
    with pytest.raises(ValueError, match="y_true has no rows"):
        metric([], [])
    with pytest.raises(ValueError, match=r"shapes \(2,\) and \(1,\)"):
        metric([1, 2], [1])


@parametrize_metrics
@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
def test_input_is_neither_copied_whole_nor_changed(metric, dtype):
    y, p = np.ones(2_000_000, dtype), np.full(2_000_000, -2, dtype)
    tracemalloc.start()
    metric(y, p, sample_weight=y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4e6
    assert (y == 1).all()
    assert (p == -2).all()
