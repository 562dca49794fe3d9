"""Each booster, wrapped, against the same booster with every log taken manually."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor, Pool
from numpy.testing import assert_array_equal
from sklearn import clone, config_context
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, rmsle

BOOSTERS = {
    "xgboost": XGBRegressor(early_stopping_rounds=3, verbosity=0),
    "lightgbm": lightgbm.LGBMRegressor(
        learning_rate=0.3, early_stopping_round=3, metric="rmse", verbose=-1, n_jobs=1
    ),
    "catboost": CatBoostRegressor(
        learning_rate=0.5, early_stopping_rounds=3, verbose=0, allow_writing_files=False
    ),
}
if has_fit_parameter(HistGradientBoostingRegressor, "X_val"):
    BOOSTERS["hist"] = HistGradientBoostingRegressor(
        learning_rate=0.3, early_stopping=True, n_iter_no_change=3
    )

VALIDATION_FORMATS = {
    "xgboost list": lambda X, y: {"eval_set": [(X, y)]},
    "xgboost tuple": lambda X, y: {"eval_set": ((X, y), (X, y))},
    "xgboost lists": lambda X, y: {"eval_set": [[X, y]]},
    "lightgbm list": lambda X, y: {"eval_set": [(X, y)]},
    "lightgbm pair": lambda X, y: {"eval_set": (X, y)},
    "lightgbm one": lambda X, y: {"eval_X": X, "eval_y": y},
    "lightgbm tuple": lambda X, y: {"eval_X": (X, X), "eval_y": (y, y)},
    "catboost pair": lambda X, y: {"eval_set": (X, y)},
    "catboost list": lambda X, y: {"eval_set": [(X, y)]},
    "hist own": lambda X, y: {"X_val": X, "y_val": y},
}
WEIGHTED = {
    "xgboost": lambda X, y, w: {"eval_set": [(X, y)], "sample_weight_eval_set": [w]},
    "lightgbm": lambda X, y, w: {"eval_X": X, "eval_y": y, "eval_sample_weight": [w]},
    "catboost": lambda X, y, w: {"eval_set": Pool(X, y, weight=w)},
    "hist": lambda X, y, w: {"X_val": X, "y_val": y, "sample_weight_val": w},
}

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*'eval_set' is deprecated"),
    # LightGBM invents names for an array's columns, then misses them.
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
]


def get_best_round(model):
    """Return the round that the model predicts with, and its validation RMSE."""
    if isinstance(model, XGBRegressor):
        return model.best_iteration, model.best_score
    if isinstance(model, lightgbm.LGBMRegressor):
        return model.best_iteration_, model.best_score_["valid_0"]["rmse"]
    if isinstance(model, CatBoostRegressor):
        return model.best_iteration_, model.best_score_["validation"]["RMSE"]
    return model.n_iter_, np.sqrt(-2 * model.validation_score_[-1])


@pytest.fixture
def split(regression_data):
    X, y = regression_data
    X = 100 * X + 500
    return X[:300], y[:300], X[300:], y[300:]


@pytest.mark.parametrize(
    "case", [c for c in VALIDATION_FORMATS if c.split()[0] in BOOSTERS]
)
def test_native_format_matches_a_manual_log(split, case):
    X, y, Xv, yv = split
    booster, format_params = BOOSTERS[case.split()[0]], VALIDATION_FORMATS[case]
    reference = clone(booster).fit(X, np.log1p(y), **format_params(Xv, np.log1p(yv)))
    model = LogTargetRegressor(booster).fit(X, y, **format_params(Xv, yv))
    assert_array_equal(model.regressor_.predict(Xv), reference.predict(Xv))
    assert get_best_round(model.regressor_) == get_best_round(reference)
    assert 3 < get_best_round(reference)[0] < 90
    assert rmsle(yv, model.predict(Xv)) == pytest.approx(
        get_best_round(reference)[1], rel=1e-5
    )


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("layout", ["bare", "inside", "nested", "cached"])
@pytest.mark.parametrize("name", BOOSTERS)
def test_X_val_works_for_every_booster(
    split, weights, tmp_path, name, layout, weighted, routing
):
    X, y, Xv, yv = split
    booster, wv = BOOSTERS[name], weights[300:] if weighted else None
    scale = np.asarray if layout == "bare" else StandardScaler().fit(X).transform
    params = WEIGHTED[name](scale(Xv), np.log1p(yv), wv)
    params = {k: v for k, v in params.items() if weighted or "weight" not in k}
    reference = clone(booster).fit(scale(X), np.log1p(y), **params)
    inner = {
        "bare": booster,
        "inside": make_pipeline(StandardScaler(), booster),
        "nested": make_pipeline(make_pipeline(StandardScaler(), booster)),
        "cached": make_pipeline(StandardScaler(), booster, memory=str(tmp_path)),
    }[layout]
    with config_context(enable_metadata_routing=routing):
        model = LogTargetRegressor(inner)
        model.fit(X, y, X_val=Xv, y_val=yv, sample_weight_val=wv)
    assert_array_equal(model.regressor_.predict(Xv), reference.predict(scale(Xv)))
    actual = rmsle(yv, model.predict(Xv), sample_weight=wv)
    assert actual == pytest.approx(get_best_round(reference)[1], rel=1e-5)


@pytest.mark.parametrize("name", BOOSTERS)
def test_outer_pipeline_transforms_the_validation_set(split, name):
    X, y, Xv, yv = split
    with config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("m", LogTargetRegressor(BOOSTERS[name]))]
        model = Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=Xv, y_val=yv)
    score = get_best_round(model[-1].regressor_)[1]
    assert rmsle(yv, model.predict(Xv)) == pytest.approx(score, rel=1e-5)


def test_weighted_catboost_validation_keeps_categories(split, weights):
    X, y, Xv, yv = split
    X, Xv = (
        pd.DataFrame({"a": x[:, 0], "b": (x[:, 1] > 500).astype(str)}) for x in (X, Xv)
    )
    model = LogTargetRegressor(BOOSTERS["catboost"])
    model.fit(
        X, y, X_val=Xv, y_val=yv, sample_weight_val=weights[300:], cat_features=["b"]
    )
    actual = rmsle(yv, model.predict(Xv), sample_weight=weights[300:])
    assert actual == pytest.approx(get_best_round(model.regressor_)[1], rel=1e-5)


@pytest.mark.parametrize("key", ["xgb__eval_set", "holdout"])
def test_prefixes_and_aliases_are_resolved(split, key):
    X, y, Xv, yv = split
    with config_context(enable_metadata_routing=key == "holdout"):
        booster = clone(BOOSTERS["xgboost"])
        if key == "holdout":
            booster.set_fit_request(eval_set=key)
        model = LogTargetRegressor(Pipeline([("xgb", booster)]))
        model.fit(X, y, **{key: [(Xv, yv)]})
    score = model.regressor_[-1].best_score
    assert rmsle(yv, model.predict(Xv)) == pytest.approx(score, rel=1e-5)


def test_lightgbm_still_recognises_its_training_set(split):
    X, y, Xv, yv = split
    y = pd.Series(y.astype(int))
    model = LogTargetRegressor(BOOSTERS["lightgbm"])
    model.fit(X, y, eval_X=(X, Xv), eval_y=(y, yv))
    assert "training" in model.regressor_.evals_result_


def test_only_plainly_log_transformed_validation_targets_are_refused(split):
    X, y, Xv, yv = split
    model = LogTargetRegressor(BOOSTERS["xgboost"])
    with pytest.raises(ValueError, match="eval_set seem to be log-transformed already"):
        model.fit(X, y, eval_set=[(Xv, np.log1p(yv))])
    model.fit(X, y, X_val=Xv, y_val=yv % 7)
    model.fit(X, np.log1p(y), X_val=Xv, y_val=np.log1p(yv))
    model.fit(X, y, X_val=Xv[:1], y_val=[4.5])


X2, Y2 = np.eye(2), [1, 2]
FRAME = pd.DataFrame(X2, columns=["a", "b"])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"eval_set": [(X2, [1, -2])]}, "eval_set has a negative value"),
        ({"X_val": X2, "y_val": [1, None]}, "y_val has a missing value"),
        ({"X_val": X2}, "needs both X_val and y_val; got X_val"),
        ({"sample_weight_val": Y2}, "needs both X_val and y_val"),
        ({"X_val": X2, "y_val": Y2, "eval_set": [(X2, Y2)]}, "both X_val and eval_set"),
        ({"X_val": X2, "y_val": Y2, "sample_weight_val": [0, 0]}, "weight_val is zero"),
        ({"eval_set": (X2, Y2), "sample_weight_eval_set": [[1, -1]]}, "negative"),
        ({"eval_set": [np.eye(3)]}, r"must hold \(X, y\) pairs"),
        ({"eval_set": Pool(X2, Y2)}, "eval_set is given as Pool.*arrays"),
        ({"eval_set": [Pool(X2, Y2)]}, "eval_set is given as Pool.*arrays"),
        ({"eval_set": "val.tsv"}, "eval_set is given as a path.*arrays"),
        ({"eval_set": [Path("val.tsv")]}, "eval_set is given as a path.*arrays"),
        ({"X_val": FRAME[["b"]], "y_val": Y2}, "now missing:\n- a"),
        ({"eval_set": [(FRAME[["b"]], Y2)]}, "now missing:\n- a"),
        ({"init_score": Y2}, "init_score is not supported"),
        ({"step__eval_init_score": [Y2]}, "eval_init_score is not supported"),
        ({"baseline": Y2}, "baseline is not supported"),
    ],
)
def test_invalid_arguments_are_refused(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LogTargetRegressor().fit(FRAME, Y2, **params)


@pytest.mark.parametrize("X", [Pool(X2, Y2), "train.tsv"])
def test_packed_training_data_is_refused(X):
    with pytest.raises(TypeError, match=r"X is given as .*arrays"):
        LogTargetRegressor(BOOSTERS["catboost"]).fit(X, None)


@pytest.mark.parametrize("inner", [Ridge(), make_pipeline(StandardScaler(), Ridge())])
def test_a_model_without_validation_refuses_it(inner):
    with pytest.raises(TypeError, match="Ridge takes no validation set"):
        LogTargetRegressor(inner).fit(X2, Y2, X_val=X2, y_val=Y2)


def test_targets_must_match_the_rows_of_features(regression_data):
    X, y = regression_data
    for name, arguments in (
        ("y", {"X": X[:200], "y": y}),
        ("y_val", {"X": X, "y": y, "X_val": X[:200], "y_val": y}),
        ("eval_set", {"X": X, "y": y, "eval_set": [(X[:200], y)]}),
    ):
        with pytest.raises(ValueError, match=f" {name} has 400 targets for 200 rows"):
            LogTargetRegressor().fit(**arguments)


def test_outputs_in_another_order_are_refused(regression_data):
    X, y = (
        regression_data[0],
        pd.DataFrame({"a": regression_data[1], "b": 2 * regression_data[1]}),
    )
    with pytest.raises(ValueError, match="y_val has its columns in another order"):
        LogTargetRegressor().fit(X, y, X_val=X, y_val=y[["b", "a"]])
    with pytest.raises(ValueError, match="y_pred has its columns in another order"):
        rmsle(y, y[["b", "a"]])
    assert rmsle(y, y.add_suffix("_predicted")) == 0
