import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn import config_context, model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

from rmsle_trick import LogTargetRegressor, rmsle, rmsle_scorer

SEARCHES = {
    "GridSearchCV": {"n_jobs": 2},
    "RandomizedSearchCV": {"n_iter": 2},
    "HalvingGridSearchCV": {},
    "HalvingRandomSearchCV": {"n_candidates": 2, "min_resources": 100},
}


def compute_expected(X, y, w):
    return [
        -rmsle(
            y[test],
            Ridge().fit(X[train], y[train], w[train]).predict(X[test]),
            sample_weight=w[test],
        )
        for train, test in KFold().split(X)
    ]


@pytest.mark.parametrize("name", SEARCHES)
def test_searches_pick_the_better_model(regression_data, name):
    search = getattr(model_selection, name)(
        LogTargetRegressor(Ridge()),
        {"regressor__alpha": [1e6, 1]},
        scoring=rmsle_scorer,
        **SEARCHES[name],
    ).fit(*regression_data)
    assert search.best_params_ == {"regressor__alpha": 1}
    assert -0.4 < search.best_score_ < -0.25


def test_negative_predictions_score_in_a_multi_metric_dict(regression_data):
    assert Ridge().fit(*regression_data).predict(regression_data[0]).min() < -1
    scores = cross_validate(
        Ridge(), *regression_data, scoring={"a": rmsle_scorer, "b": "r2"}
    )
    assert_allclose(scores["test_a"], compute_expected(*regression_data, np.ones(400)))


def test_a_search_weights_the_scorer(regression_data, weights):
    # scikit-learn 1.6 hands weights to a scorer only through routing.
    for routing in [True] if sklearn.__version__.startswith("1.6") else [True, False]:
        with config_context(enable_metadata_routing=routing):
            model = Ridge().set_fit_request(sample_weight=True) if routing else Ridge()
            search = GridSearchCV(model, {}, scoring=rmsle_scorer)
            search.fit(*regression_data, sample_weight=weights)
        assert search.best_score_ == pytest.approx(
            np.mean(compute_expected(*regression_data, weights))
        )


@pytest.mark.parametrize("alias", [False, "score_weight"])
def test_a_request_is_honoured(regression_data, weights, alias):
    with config_context(enable_metadata_routing=True):
        scorer = rmsle_scorer.set_score_request(sample_weight=alias)
        params = {"sample_weight": np.ones(400) if alias else weights}
        params.update({alias: weights} if alias else {})
        model = Ridge().set_fit_request(sample_weight=True)
        result = cross_validate(
            model,
            *regression_data,
            scoring={"a": scorer},
            params=params,
            return_estimator=True,
        )
    X, y, w = (
        regression_data[0][:80],
        regression_data[1][:80],
        weights[:80] if alias else None,
    )
    expected = rmsle(y, result["estimator"][0].predict(X), sample_weight=w)
    assert result["test_a"][0] == -expected


def test_one_callers_request_does_not_reach_another():
    def get_request(scorer):
        return scorer.get_metadata_routing().score.requests["sample_weight"]

    with config_context(enable_metadata_routing=True):
        own = rmsle_scorer.set_score_request(sample_weight=False)
        assert get_request(pickle.loads(pickle.dumps(own))) is False
        assert get_request(rmsle_scorer) is True
