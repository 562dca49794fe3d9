"""Whatever works with the bare regressor works wrapped."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import (
    clone,
    compose,
    config_context,
    ensemble,
    feature_selection,
    inspection,
    model_selection,
    multioutput,
)
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RANSACRegressor, Ridge, SGDRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_html_repr, get_tags
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, rmsle, rmsle_scorer
from tests.support.models import create_imputer

MODELS = {
    "linear": Ridge(),
    "tree": DecisionTreeRegressor(max_depth=4, random_state=0),
    "no weights": KNeighborsRegressor(),
    "pipeline": make_pipeline(StandardScaler(), Ridge()),
    "xgboost": XGBRegressor(n_estimators=5),
}
META = {
    "adaboost": lambda m: ensemble.AdaBoostRegressor(m, n_estimators=3, random_state=0),
    "bagging": lambda m: ensemble.BaggingRegressor(m, 3, random_state=0),
    "boosting init": lambda m: ensemble.GradientBoostingRegressor(
        init=m, random_state=0
    ),
    "voting": lambda m: ensemble.VotingRegressor([("a", m), ("b", m)]),
    "stacking": lambda m: ensemble.StackingRegressor([("a", m)], cv=2),
    "stacking final": lambda m: ensemble.StackingRegressor([("a", Ridge())], m, cv=2),
    "ransac": lambda m: RANSACRegressor(
        m, min_samples=99, max_trials=3, random_state=0
    ),
    "target": lambda m: compose.TransformedTargetRegressor(m),
    "pipeline": lambda m: make_pipeline(StandardScaler(), m),
    "grid": lambda m: model_selection.GridSearchCV(m, {}, cv=2),
    "multioutput": multioutput.MultiOutputRegressor,
    "chain": multioutput.RegressorChain,
    "rfe": lambda m: feature_selection.RFE(m, n_features_to_select=2),
    "rfecv": lambda m: feature_selection.RFECV(m, cv=2),
    "from model": lambda m: make_pipeline(
        feature_selection.SelectFromModel(m), Ridge()
    ),
    "sequential": lambda m: make_pipeline(
        feature_selection.SequentialFeatureSelector(m, cv=2), Ridge()
    ),
}
TOOLS = {
    "cross_val_predict": model_selection.cross_val_predict,
    "cross_val_score": model_selection.cross_val_score,
    "learning_curve": lambda m, X, y: model_selection.learning_curve(m, X, y, cv=2)[2],
    "permutation_test": lambda m, X, y: model_selection.permutation_test_score(
        m, X, y, cv=2, n_permutations=2
    )[1],
    "permutation_importance": lambda m, X, y: (
        inspection.permutation_importance(m.fit(X, y), X, y, random_state=0).importances
    ),
    "partial_dependence": lambda m, X, y: (
        inspection.partial_dependence(m.fit(X, y), X, [0], grid_resolution=5).average
    ),
    "frozen": lambda m, X, y: FrozenEstimator(m.fit(X, y)).fit(X, y).predict(X),
    "imputer": lambda m, X, y: create_imputer(m).fit_transform(
        np.where(np.eye(*X.shape), np.nan, abs(X))
    ),
}


class ManualLogRegressor(RegressorMixin, BaseEstimator):
    """The reference: the log transform in three lines."""

    def __init__(self, regressor):
        self.regressor = regressor

    def fit(self, X, y):
        self.regressor_ = clone(self.regressor).fit(X, np.log1p(y))
        return self

    def predict(self, X):
        return np.expm1(self.regressor_.predict(X), dtype=float).clip(0)


def fit_predict(model, X, y):
    return model.fit(X, y).predict(X)


# These pairs fail without the wrapper too: the model has no importances.
NEEDS_IMPORTANCES = {"rfe", "rfecv", "from model"}
PAIRS = [
    (tool, model)
    for tool in [*META, *TOOLS]
    for model in MODELS
    if not (tool in NEEDS_IMPORTANCES and model in ("no weights", "pipeline"))
]


@pytest.mark.parametrize(("tool", "name"), PAIRS)
def test_works_around_and_inside_the_wrapper(regression_data, tool, name):
    X, y = regression_data
    if tool in ("multioutput", "chain"):
        y = np.column_stack([y, y**0.5])
    bare = clone(MODELS[name])
    run = TOOLS.get(tool) or (lambda m, X, y: fit_predict(META[tool](m), X, y))
    expected, around = run(clone(bare), X, y), run(LogTargetRegressor(bare), X, y)
    assert np.shape(around) == np.shape(expected)
    assert np.isfinite(around).all()
    if tool in TOOLS:
        assert_allclose(around, run(ManualLogRegressor(bare), X, y), rtol=1e-6)
    else:
        inside = fit_predict(LogTargetRegressor(META[tool](bare)), X, y)
        reference = np.expm1(run(bare, X, np.log1p(y)), dtype=float)
        assert_allclose(inside, reference.clip(0), rtol=1e-6)


def test_precomputed_kernels_are_split_both_ways(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(SVR(kernel="precomputed"))
    scores = model_selection.cross_val_score(model, X @ X.T, y, scoring=rmsle_scorer)
    assert scores.min() > -0.4


def test_tags_follow_the_inner_model():
    default, svr = get_tags(LogTargetRegressor()), get_tags(LogTargetRegressor(SVR()))
    assert (default.input_tags.allow_nan, svr.input_tags.allow_nan) == (True, False)
    assert default.target_tags.multi_output
    assert not svr.target_tags.multi_output
    assert svr.target_tags.positive_only


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_weights_reach_the_fit_and_the_score(
    regression_data, weights, routing, in_pipeline
):
    X, y = regression_data
    with config_context(enable_metadata_routing=routing):
        ridge = Ridge().set_fit_request(sample_weight=True) if routing else Ridge()
        inner = make_pipeline(FunctionTransformer(), ridge) if in_pipeline else ridge
        rows = np.arange(400)
        result = model_selection.cross_validate(
            LogTargetRegressor(inner),
            X,
            y,
            cv=[(rows, rows)],
            params={"sample_weight": weights},
            return_estimator=True,
        )
    (model,) = result["estimator"]
    expected = Ridge().fit(X, np.log1p(y), weights).predict(X)
    assert_allclose(model.regressor_.predict(X), expected)
    assert result["test_score"] == model.score(X, y, weights if routing else None)


def test_routing_weights_the_default_model(regression_data, weights):
    expected = (
        LogTargetRegressor().fit(*regression_data, weights).predict(regression_data[0])
    )
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(LogTargetRegressor()).fit(
            *regression_data, sample_weight=weights
        )
    assert_allclose(model.predict(regression_data[0]), expected)


def test_only_what_the_inner_model_has_is_offered(regression_data):
    names = ["partial_fit", "staged_predict", "coef_", "feature_importances_"]
    for inner in (SGDRegressor(), ensemble.GradientBoostingRegressor(), SVR()):
        model = LogTargetRegressor(inner)
        assert [hasattr(model, n) for n in names] == [hasattr(inner, n) for n in names]
        inner = model.fit(*regression_data).regressor_
        assert [hasattr(model, n) for n in names] == [hasattr(inner, n) for n in names]


def test_partial_fit_matches_a_manual_log(regression_data, weights):
    X, y = regression_data
    reference = SGDRegressor(random_state=0)
    model = LogTargetRegressor(clone(reference), max_prediction="observed")
    for rows in np.split(np.argsort(-y), 4):
        reference.partial_fit(X[rows], np.log1p(y[rows]), weights[rows])
        model.partial_fit(X[rows], y[rows], weights[rows])
    with pytest.raises(ValueError, match="negative"):
        model.partial_fit(X, -y)
    assert_allclose(model.coef_, reference.coef_)
    assert_allclose(model.intercept_, reference.intercept_)
    assert model.max_prediction_ == y.max()


def test_staged_predict_is_in_original_units(regression_data):
    X, y = regression_data
    inner = make_pipeline(StandardScaler(), ensemble.GradientBoostingRegressor())
    model = LogTargetRegressor(inner).fit(X, y)
    first, *_, last = model.staged_predict(X)
    assert_allclose(last, model.predict(X))
    assert rmsle(y, last) < rmsle(y, first)


@pytest.mark.parametrize(
    "table", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("c")]
)
@pytest.mark.parametrize(
    ("step", "offered"),
    [
        (StandardScaler(), True),
        (compose.make_column_transformer((StandardScaler(), [0, 1, 2])), True),
        (compose.make_column_transformer((StandardScaler(), [2, 1, 0])), False),
        (PCA(), False),
        (FunctionTransformer(np.fliplr), False),
    ],
)
def test_coefficients_need_corresponding_columns(regression_data, table, step, offered):
    model = LogTargetRegressor(make_pipeline(step, Ridge()))
    model.fit(table(regression_data[0]), regression_data[1])
    assert hasattr(model, "coef_") == offered
    if offered:
        assert_allclose(model.coef_, [1, -0.5, 0], atol=0.1)


def test_warm_start_does_not_carry_over(regression_data):
    inner = SGDRegressor(warm_start=True, max_iter=1, tol=None, random_state=0)
    model = LogTargetRegressor(inner)
    first = model.fit(*regression_data).coef_.copy()
    assert_allclose(model.fit(*regression_data).coef_, first)
    assert not hasattr(inner, "coef_")


def test_notebook_diagram_shows_the_inner_steps():
    html = estimator_html_repr(LogTargetRegressor(MODELS["pipeline"]))
    assert all(
        name in html.rpartition("</pre><b>")[2] for name in ("StandardScaler", "Ridge")
    )
