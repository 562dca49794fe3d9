import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from rmsle_trick import LogBlendRegressor, LogTargetRegressor, TableEncoder

parametrize_ensembles = pytest.mark.parametrize(
    "ensemble", [VotingRegressor, LogBlendRegressor]
)


@parametrize_ensembles
def test_members_are_set_by_name(regression_data, ensemble):
    model = ensemble([("a", Ridge()), ("b", Ridge()), ("c", Ridge())])
    model.set_params(a__alpha=7, b=KNeighborsRegressor(), b__n_neighbors=2, c="drop")
    params = model.set_params(weights=[1, 3, 4]).get_params()
    assert (params["a__alpha"], params["b__n_neighbors"], params["c"]) == (7, 2, "drop")
    assert model.fit(*regression_data).named_estimators_["a"].alpha == 7
    search = GridSearchCV(model, {"a__alpha": [1e9, 1]}).fit(*regression_data)
    assert search.best_params_ == {"a__alpha": 1}
    with pytest.raises(ValueError, match="Invalid parameter 'd'"):
        model.set_params(d__alpha=1)


def test_a_dropped_member_loses_its_weight(regression_data):
    members = [("a", Ridge()), ("b", "drop"), ("c", Ridge())]
    blend = LogBlendRegressor(members, [1, 4, 3]).fit(*regression_data)
    assert blend.weights_ == {"a": 0.25, "c": 0.75}


@parametrize_ensembles
def test_a_member_may_decline_weights(regression_data, weights, ensemble):
    with config_context(enable_metadata_routing=True):
        members = [
            ("weighted", Ridge().set_fit_request(sample_weight=True)),
            ("declines", Ridge().set_fit_request(sample_weight=False)),
            ("takes none", KNeighborsRegressor()),
        ]
        model = ensemble(members).fit(*regression_data, sample_weight=weights)
    for name, expected in (("weighted", weights), ("declines", None)):
        coefficients = Ridge().fit(*regression_data, expected).coef_
        assert_allclose(model.named_estimators_[name].coef_, coefficients)


@parametrize_ensembles
def test_nan_is_allowed_only_if_every_member_allows_it(ensemble):
    booster = HistGradientBoostingRegressor()
    for other, expected in ((Ridge(), False), (booster, True)):
        tags = get_tags(ensemble([("a", booster), ("b", other)]))
        assert tags.input_tags.allow_nan is expected


@pytest.mark.parametrize("library", [pickle, skops.io])
def test_equal_encoders_run_once(regression_data, monkeypatch, library):
    X, y = regression_data
    X = pd.DataFrame(X).add_prefix("c").assign(name=[f"n{i % 70}" for i in range(400)])
    in_place = make_pipeline(StandardScaler(copy=False), Ridge())
    members = {
        "a": make_pipeline(TableEncoder(), LogTargetRegressor(in_place)),
        "b": make_pipeline(TableEncoder(), LogTargetRegressor(Ridge(99))),
        "c": make_pipeline(TableEncoder(kinds={"c0": "drop"}), Ridge()),
    }
    data = library.dumps(LogBlendRegressor(list(members.items())).fit(X, y))
    if library is pickle:
        blend = pickle.loads(data)
    else:
        blend = library.loads(data, library.get_untrusted_types(data=data))
    logs = [np.log1p(m.fit(X, y).predict(X).clip(0)) for m in members.values()]
    calls, transform = [], TableEncoder.transform

    def record_transform(encoder, X):
        calls.append(encoder)
        return transform(encoder, X)

    monkeypatch.setattr(TableEncoder, "transform", record_transform)
    assert_allclose(blend.predict(X), np.expm1(np.mean(logs, axis=0)))
    assert len(calls) == 2
