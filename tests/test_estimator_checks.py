import warnings

import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBRegressor

from rmsle_trick import (
    CalibratedLogRegressor,
    LogBlendRegressor,
    LogTargetRegressor,
    RMSLESearchCV,
)

# This check ignores the positive_only tag.
FEEDS_NEGATIVE_TARGETS = {"check_regressor_multioutput"}


def get_failed_checks(estimator):
    with warnings.catch_warnings():
        # The checks provoke warnings on purpose, and assert on those that matter.
        warnings.simplefilter("ignore")
        results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 30
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize(
    ("inner", "bare"),
    [
        (Ridge(), Ridge()),
        (RandomForestRegressor(5, random_state=0), RandomForestRegressor(5)),
        (None, XGBRegressor(enable_categorical=True)),
    ],
    ids=["linear", "forest", "default"],
)
def test_wrapper_fails_only_what_the_bare_model_fails(inner, bare):
    failed = get_failed_checks(LogTargetRegressor(inner))
    for check in FEEDS_NEGATIVE_TARGETS:
        assert "negative value" in str(failed.pop(check))
    bare_failures = get_failed_checks(bare)
    assert {check: e for check, e in failed.items() if check not in bare_failures} == {}


def test_calibration_passes_every_check():
    model = CalibratedLogRegressor(LogTargetRegressor(Ridge()), random_state=0)
    assert get_failed_checks(model).keys() <= get_failed_checks(Ridge()).keys()


def test_blend_passes_every_check():
    failed = get_failed_checks(
        LogBlendRegressor([("a", LogTargetRegressor(Ridge())), ("b", Ridge())])
    )
    assert failed.keys() <= FEEDS_NEGATIVE_TARGETS | get_failed_checks(Ridge()).keys()


def test_search_passes_every_check():
    search = RMSLESearchCV(Ridge(), {"alpha": [1.0]}, cv=2, error_score="raise")
    assert get_failed_checks(search).keys() <= FEEDS_NEGATIVE_TARGETS
