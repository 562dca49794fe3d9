"""`predict_total` covers the total of new rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge

from rmsle_trick import CalibratedLogRegressor, GroupTimeSeriesSplit, LogTargetRegressor

CONSTANT = LogTargetRegressor(DummyRegressor())
FROZEN = FrozenEstimator(LogTargetRegressor(DummyRegressor()).fit([[0]], [100]))


def calibrate_constant(y):
    return CalibratedLogRegressor(FROZEN).fit(np.zeros((len(y), 1)), y)


def is_covered(model, X, y):
    _, low, high = model.predict_total(X)
    return low <= y.sum() <= high


@pytest.mark.parametrize("row_count", [50, 5000])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_bounds_match_the_closed_form(row_count, scale):
    model = calibrate_constant(scale * np.tile([90.0, 110], 500))
    total, low, high = model.predict_total(np.zeros((row_count, 1)), 0.95)
    margin = 1.96 * 10 * np.sqrt(row_count * (1 + row_count / 1000))
    assert total == pytest.approx(scale * 100 * row_count)
    assert_allclose([total - low, high - total], scale * margin, rtol=0.02)


@pytest.mark.parametrize("row_count", [50, 5000])
def test_random_sets_are_covered_at_the_level_asked_for(row_count):
    rng = np.random.default_rng(0)

    def draw_rows(count):
        X = rng.normal(size=(count, 1))
        return X, rng.poisson(rng.lognormal(2 + 0.5 * X[:, 0], 0.5))

    frozen = FrozenEstimator(LogTargetRegressor(Ridge()).fit(*draw_rows(500)))
    models = (CalibratedLogRegressor(frozen).fit(*draw_rows(2000)) for _ in range(300))
    coverage = np.mean([is_covered(model, *draw_rows(row_count)) for model in models])
    assert 0.85 <= coverage <= 0.95


@pytest.mark.parametrize("source", ["folds", "time column", "update"])
def test_an_error_that_a_period_shares_widens_the_total(source):
    rng, periods = np.random.default_rng(0), np.arange(60).repeat(100)
    shocks = rng.normal(0, 0.2, (60, 1))
    y = np.expm1(rng.normal(5 + shocks - shocks.mean(), 0.3, (60, 100))).ravel()
    X = periods[:, None] if source == "time column" else np.zeros((6000, 1))
    model = CalibratedLogRegressor(CONSTANT, random_state=0)
    if source == "folds":
        model.set_params(cv=GroupTimeSeriesSplit()).fit(X, y, groups=periods)
    else:
        model.fit(X, y)
    for period in range(60 if source == "update" else 0):
        model.update(X[periods == period], y[periods == period])
    _, low, high = model.predict_total(X[-100:])
    # The rows' noise alone would give 0.12.
    assert np.log(high / low) == pytest.approx(2 * 1.645 * 0.2, rel=0.35)


def test_an_error_that_one_store_shares_widens_only_its_total():
    rng, (periods, stores, _) = np.random.default_rng(0), np.indices((30, 25, 20))
    y = np.expm1(rng.normal(rng.normal(5, 0.2, (30, 25, 1)), 0.1, periods.shape))
    X = pd.DataFrame({"store": stores.ravel()})
    model = CalibratedLogRegressor(CONSTANT, cv=GroupTimeSeriesSplit(), by="store")
    model.fit(X, y.ravel(), groups=periods.ravel())
    for store_count in (1, 25):
        _, low, high = model.predict_total(X[: 20 * store_count])
        expected = 2 * 1.645 * 0.2 / np.sqrt(store_count)
        assert np.log(high / low) == pytest.approx(expected, rel=0.3)


def test_a_total_that_rests_on_a_few_claims_is_whole_wide_and_announced():
    y = np.random.default_rng(0).lognormal(5.5, 1, 20_000)
    y[:: len(y) // 81] = 250_000
    model = calibrate_constant(y)
    with pytest.warns(UserWarning, match="total is in 82 rows"):
        total, low, high = model.predict_total(np.zeros((20_000, 1)))
    assert total == pytest.approx(y.sum())
    assert low < 0.85 * total < 1.15 * total < high


def test_targets_of_zero_and_bad_levels():
    model = calibrate_constant(np.zeros(30))
    assert model.predict_total([[0]]) == (0, 0, 0)
    with pytest.raises(ValueError, match="confidence_level must be a number"):
        model.predict_total([[0]], 90)
    with pytest.raises(ValueError, match=r"0.99 needs at least 199 .* had 30"):
        model.predict_total([[0]], 0.99)
